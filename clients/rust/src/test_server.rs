//! A throwaway server for an application's tests.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use tempfile::TempDir;

use crate::{Client, Result};

const START_TIMEOUT: Duration = Duration::from_mins(1);

/// A `taproom serve` on free loopback ports with an empty temporary folder. Dropping it ends the
/// process and deletes the folder.
///
/// ```no_run
/// # fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let server = taproom_client::TestServer::start(&["--sample", "beer"])?;
/// let beers = server.client()?.bucket("beer-sample");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct TestServer {
    process: Child,
    url: String,
    folder: TempDir,
}

impl TestServer {
    /// Starts the program named by `TAPROOM_BIN`, or else `taproom` on the `PATH`, with these
    /// extra arguments to `serve`. Blocks until it is ready.
    pub fn start(arguments: &[&str]) -> io::Result<Self> {
        Self::start_program(
            env::var_os("TAPROOM_BIN").unwrap_or("taproom".into()),
            arguments,
        )
    }

    /// Like [`start`](Self::start), with the program at a given path.
    pub fn start_program(program: impl AsRef<OsStr>, arguments: &[&str]) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut command = Command::new(&program);
        // The developer's own settings, such as a password, are not meant for this server.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"TAPROOM_") {
                command.env_remove(name);
            }
        }
        let process = command
            .args([
                "serve",
                "--http",
                "127.0.0.1:0",
                "--kv",
                "127.0.0.1:0",
                "--data",
            ])
            .arg(folder.path().join("data"))
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("log"))?)
            .spawn()
            .map_err(|error| {
                let program = program.as_ref().display();
                io::Error::new(error.kind(), format!("cannot run {program}: {error}"))
            })?;
        let mut server = Self {
            process,
            url: String::new(),
            folder,
        };
        server.url = server.announced_url()?;
        Ok(server)
    }

    /// The server's HTTP address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A client for it, without credentials.
    pub fn client(&self) -> Result<Client> {
        Client::new(&self.url)
    }

    fn announced_url(&mut self) -> io::Result<String> {
        let output = self
            .process
            .stdout
            .take()
            .expect("standard output is piped");
        let (sender, urls) = mpsc::channel();
        // Reads to the end, so that the server never blocks on a full pipe.
        thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(io::Result::ok) {
                if let Some(url) = line.strip_prefix("HTTP on ") {
                    sender.send(url.to_owned()).ok();
                }
            }
        });
        urls.recv_timeout(START_TIMEOUT).map_err(|_| {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            io::Error::other(format!("the server did not start: {}", log.trim()))
        })
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        // It may have ended already, which is as good.
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
