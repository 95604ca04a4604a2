//! The flags that say which server to talk to, and as whom.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use taproom_client::{Client, Error};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The server's HTTP address
    #[arg(
        long,
        env = "TAPROOM_URL",
        default_value = "http://127.0.0.1:8091",
        global = true
    )]
    url: String,
    /// The user to log in as
    #[arg(
        long,
        env = "TAPROOM_USER",
        value_name = "NAME",
        default_value = "Administrator",
        global = true
    )]
    user: String,
    /// The user's password; prefer the variable, which other users cannot see
    #[arg(
        long,
        env = "TAPROOM_PASSWORD",
        value_name = "TEXT",
        hide_env_values = true,
        allow_hyphen_values = true,
        global = true
    )]
    password: Option<String>,
    /// Read the password from the first line of this file
    #[arg(
        long,
        env = "TAPROOM_PASSWORD_FILE",
        value_name = "FILE",
        conflicts_with = "password",
        global = true
    )]
    password_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file instead of the system's
    #[arg(long, env = "TAPROOM_CA_CERT", value_name = "FILE", global = true)]
    ca_cert: Option<PathBuf>,
    /// How long to wait for each reply
    #[arg(
        long,
        env = "TAPROOM_TIMEOUT",
        value_name = "SECONDS",
        default_value_t = 75,
        global = true
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        let scheme = if self.url.contains("://") {
            ""
        } else {
            "http://"
        };
        let mut builder = Client::builder(&format!("{scheme}{}", self.url))
            .timeout(Duration::from_secs(self.timeout.into()));
        let from_file = self
            .password_file
            .as_deref()
            .map(read_password)
            .transpose()?;
        if let Some(password) = from_file.as_ref().or(self.password.as_ref()) {
            builder = builder.credentials(&self.user, password);
        }
        if let Some(path) = &self.ca_cert {
            let pem = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            builder = builder.root_certificates(pem);
        }
        Ok(builder.build()?)
    }
}

/// The first line of a file, without any byte order mark.
pub fn read_password(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{name} is not UTF-8 text");
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    ensure!(!line.is_empty(), "the first line of {name} is empty");
    Ok(line.to_owned())
}

/// Names the flag that would help, which the client cannot know.
pub fn add_remedy(error: anyhow::Error) -> anyhow::Error {
    let remedy = match error.downcast_ref() {
        Some(Error::Connection { cause, .. }) if cause.contains("certificate") => "see --ca-cert",
        Some(Error::Connection { .. }) => "is `taproom serve` running there? See --url",
        Some(Error::Denied(_)) => "see --user and --password",
        Some(Error::Timeout(_)) => "see --timeout",
        _ => return error,
    };
    anyhow!("{error:#}; {remedy}")
}
