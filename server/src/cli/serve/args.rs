//! The flags of `taproom serve`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use taproom_store::Options;
use taproom_views::ScriptConfig;
use tokio_rustls::TlsAcceptor;

use crate::access::DEFAULT_ADMINISTRATOR;
use crate::cli::password::PasswordSource;
use crate::net::{Limits, tls_acceptor};

/// The longest that any timeout can be set to: a year.
const MAX_SECONDS: u64 = 365 * 24 * 3600;
/// The most that any memory limit can be set to: a TiB.
const MAX_MIB: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(mut_arg("password", |arg| {
    arg.help("The administrator's password. Without one, the server stays on loopback")
}))]
pub struct Args {
    /// The data folder, created if need be
    #[arg(
        long,
        env = "TAPROOM_DATA",
        value_name = "DIR",
        default_value = "taproom-data"
    )]
    pub data: PathBuf,
    /// Where to serve HTTP; may be repeated. Port 0 picks a free one [default: 127.0.0.1:8091 and
    /// 127.0.0.1:8092, and 127.0.0.1:8093 if it is free]
    #[arg(long, env = "TAPROOM_HTTP", value_name = "ADDR", value_parser = address,
        value_delimiter = ',')]
    http: Vec<SocketAddr>,
    /// Where to serve the binary protocol of Couchbase SDKs and memcached
    #[arg(long, env = "TAPROOM_KV", value_name = "ADDR", value_parser = address,
        default_value = "127.0.0.1:11210")]
    pub kv: SocketAddr,
    /// Load generated sample data, unless its bucket exists
    #[arg(long, env = "TAPROOM_SAMPLE", value_name = "NAME")]
    pub sample: Option<Sample>,
    /// The bucket for plain memcached clients, which cannot select one
    #[arg(long, env = "TAPROOM_MEMCACHED_BUCKET", value_name = "NAME")]
    pub memcached_bucket: Option<String>,
    /// Show keys in the log. They are hidden by default, since they are often tokens
    #[arg(long, env = "TAPROOM_LOG_KEYS", value_parser = BoolishValueParser::new())]
    pub log_keys: bool,

    /// The administrator's name
    #[arg(long, env = "TAPROOM_USER", value_name = "NAME", default_value = DEFAULT_ADMINISTRATOR,
        help_heading = "Access")]
    pub user: String,
    #[command(flatten, next_help_heading = "Access")]
    password: PasswordSource,
    /// Without a password: listen on any address, and serve no data until a Couchbase set-up
    /// script has named the administrator. Whoever calls first names it
    #[arg(long, env = "TAPROOM_AWAIT_SETUP", value_parser = BoolishValueParser::new(),
        help_heading = "Access")]
    pub await_setup: bool,
    /// A PEM certificate chain, which turns on TLS for every port
    #[arg(
        long,
        env = "TAPROOM_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key",
        help_heading = "Access"
    )]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(
        long,
        env = "TAPROOM_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert",
        help_heading = "Access"
    )]
    pub tls_key: Option<PathBuf>,

    /// The host that SDKs are told to use, and other nodes too [default: the one they connected
    /// to; in a cluster, the address of --kv]
    #[arg(
        long,
        env = "TAPROOM_ADVERTISE_HOST",
        value_name = "HOST",
        help_heading = "Port mapping"
    )]
    pub advertise_host: Option<String>,
    /// The HTTP port that SDKs are told to use [default: the first of --http]
    #[arg(long, env = "TAPROOM_ADVERTISE_HTTP_PORT", value_name = "PORT",
        value_parser = value_parser!(u16).range(1..), help_heading = "Port mapping")]
    pub advertise_http_port: Option<u16>,
    /// The binary port that SDKs are told to use [default: that of --kv]
    #[arg(long, env = "TAPROOM_ADVERTISE_KV_PORT", value_name = "PORT",
        value_parser = value_parser!(u16).range(1..), help_heading = "Port mapping")]
    pub advertise_kv_port: Option<u16>,

    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterArgs,

    /// Connections open at once, on all ports together
    #[arg(long, env = "TAPROOM_MAX_CONNECTIONS", value_name = "N", default_value_t = 4096,
        value_parser = value_parser!(u32).range(1..), help_heading = "Limits")]
    max_connections: u32,
    /// Memory for large requests and replies in flight
    #[arg(long, env = "TAPROOM_MAX_IN_FLIGHT_MB", value_name = "MIB", default_value_t = 256,
        value_parser = value_parser!(u64).range(1..=MAX_MIB), help_heading = "Limits")]
    max_in_flight_mb: u64,
    /// Memory for the sorts, groups and joins of SQL++. One statement may have half
    #[arg(long, env = "TAPROOM_QUERY_MEMORY_MB", value_name = "MIB", default_value_t = 512,
        value_parser = value_parser!(u64).range(1..=MAX_MIB), help_heading = "Limits")]
    pub query_memory_mb: u64,
    /// How long a request may wait to start before it gets 503
    #[arg(long, env = "TAPROOM_DEADLINE_MS", value_name = "MS", default_value_t = 2000,
        value_parser = value_parser!(u64).range(1..=MAX_SECONDS * 1000), help_heading = "Limits")]
    deadline_ms: u64,
    /// How long a client may take over a TLS handshake or a request's headers
    #[arg(long, env = "TAPROOM_HEADER_TIMEOUT_S", value_name = "S", default_value_t = 10,
        value_parser = value_parser!(u64).range(1..=MAX_SECONDS), help_heading = "Limits")]
    header_timeout_s: u64,
    /// How long an HTTP connection may be idle between requests
    #[arg(long, env = "TAPROOM_IDLE_TIMEOUT_S", value_name = "S", default_value_t = 300,
        value_parser = value_parser!(u64).range(1..=MAX_SECONDS), help_heading = "Limits")]
    idle_timeout_s: u64,
    /// How long a client may stall while it sends a request's body or reads a reply
    #[arg(long, env = "TAPROOM_STALL_TIMEOUT_S", value_name = "S", default_value_t = 60,
        value_parser = value_parser!(u64).range(1..=MAX_SECONDS), help_heading = "Limits")]
    stall_timeout_s: u64,
    /// How long requests under way may take to finish once the server is told to stop
    #[arg(long, env = "TAPROOM_DRAIN_TIMEOUT_S", value_name = "S", default_value_t = 5,
        value_parser = value_parser!(u64).range(..=MAX_SECONDS), help_heading = "Limits")]
    pub drain_timeout_s: u64,
    /// The processor time that a view function may spend on one document
    #[arg(long, env = "TAPROOM_SCRIPT_TIMEOUT_MS", value_name = "MS", default_value_t = 10_000,
        value_parser = value_parser!(u64).range(1..=MAX_SECONDS * 1000), help_heading = "Limits")]
    script_timeout_ms: u64,
    /// The memory of each process that runs view functions
    #[arg(long, env = "TAPROOM_SCRIPT_MEMORY_MB", value_name = "MIB", default_value_t = 512,
        value_parser = value_parser!(u64).range(1..=MAX_MIB), help_heading = "Limits")]
    script_memory_mb: u64,

    /// The size at which the log starts a new file [default: 32 MiB]
    #[arg(long, env = "TAPROOM_SEGMENT_BYTES", value_name = "BYTES",
        value_parser = value_parser!(u64).range(4096..=1 << 30), help_heading = "Storage")]
    segment_bytes: Option<u64>,
    /// Write the key index out as soon as this many keys wait, so that small tests reach sled
    #[arg(long, env = "TAPROOM_CHECKPOINT_KEYS", hide = true)]
    checkpoint_keys: Option<std::num::NonZero<usize>>,
    /// Open buckets whose log is damaged, giving up the unreadable records
    #[arg(long, env = "TAPROOM_SKIP_DAMAGED", value_parser = BoolishValueParser::new(),
        help_heading = "Storage")]
    skip_damaged: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ClusterArgs {
    /// Join the cluster that this PostgreSQL database holds, or begin one there. Repeat it to
    /// spread the data over several; the first also holds the catalog
    #[arg(
        long = "cluster",
        env = "TAPROOM_CLUSTER",
        value_name = "URL",
        hide_env_values = true
    )]
    pub urls: Vec<String>,
    /// Accept a database that has no synchronous replica. Losing it loses data
    #[arg(long, env = "TAPROOM_CLUSTER_UNREPLICATED", value_parser = BoolishValueParser::new())]
    pub cluster_unreplicated: bool,
    /// How long a node that has stopped answering keeps its partitions
    #[arg(long, env = "TAPROOM_CLUSTER_LEASE_S", value_name = "S", default_value_t = 5,
        value_parser = value_parser!(u64).range(3..=600))]
    pub cluster_lease_s: u64,
    /// Where to listen for the other nodes [default: the address of --kv, and a free port]
    #[arg(long, env = "TAPROOM_PEER", value_name = "ADDR", value_parser = address)]
    pub peer: Option<SocketAddr>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Sample {
    /// Breweries, beers, users and reviews, in bucket beer-sample
    #[value(alias = "beer-sample")]
    Beer,
}

impl Args {
    /// The HTTP addresses that must be served, and one to serve too if it is free.
    pub fn http(&self) -> (Vec<SocketAddr>, Option<SocketAddr>) {
        if !self.http.is_empty() {
            return (self.http.clone(), None);
        }
        let [management, views, queries] =
            [8091, 8092, 8093].map(|port| (Ipv4Addr::LOCALHOST, port).into());
        (vec![management, views], Some(queries))
    }

    pub fn password(&self) -> Result<Option<String>> {
        self.password.read()
    }

    pub fn tls(&self) -> Result<Option<TlsAcceptor>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        files.map(|(cert, key)| tls_acceptor(cert, key)).transpose()
    }

    pub fn limits(&self) -> Limits {
        Limits {
            max_connections: self.max_connections as usize,
            in_flight_bytes: (self.max_in_flight_mb << 20) as usize,
            header_timeout: Duration::from_secs(self.header_timeout_s),
            idle_timeout: Duration::from_secs(self.idle_timeout_s),
            stall_timeout: Duration::from_secs(self.stall_timeout_s),
        }
    }

    pub fn store_options(&self) -> Options {
        let defaults = Options::default();
        Options {
            deadline: Duration::from_millis(self.deadline_ms),
            segment_bytes: self.segment_bytes.unwrap_or(defaults.segment_bytes),
            checkpoint_keys: (self.checkpoint_keys).map_or(defaults.checkpoint_keys, usize::from),
            skip_damaged: self.skip_damaged,
            ..defaults
        }
    }

    pub fn script_config(&self) -> Result<ScriptConfig> {
        let mut config = ScriptConfig::for_this_program().context("cannot find this program")?;
        config.timeout = Duration::from_millis(self.script_timeout_ms);
        config.memory_bytes = self.script_memory_mb << 20;
        Ok(config)
    }
}

/// `HOST:PORT`, or a bare port on loopback. Of a name's addresses, IPv4 comes first.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let expected = "expected HOST:PORT, such as 127.0.0.1:8091, or a port";
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; {expected}"))?;
    found
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or_else(|| expected.to_owned())
}
