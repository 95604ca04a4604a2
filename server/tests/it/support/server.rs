//! A server process that lives as long as its handle.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Client, PATIENCE, eventually};

/// The binary under test, free of the caller's `TAPROOM_*` settings.
pub fn taproom() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taproom"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("TAPROOM_") {
            command.env_remove(name);
        }
    }
    command
}

/// The command that serves `data`. Unless `args` say otherwise, it takes free ports, and its
/// requests wait for a slow disk as long as the test would. Key indexes are checkpointed
/// every 8 keys, so that even a test's small buckets reach sled.
pub fn serve_command(data: &Path, args: &[&str]) -> Command {
    let mut command = taproom();
    command.arg("serve").arg("--data").arg(data).args(args);
    command.env("TAPROOM_DEADLINE_MS", PATIENCE.as_millis().to_string());
    command.env("TAPROOM_CHECKPOINT_KEYS", "8");
    for flag in ["--http", "--kv"] {
        if !args.contains(&flag) {
            command.args([flag, "127.0.0.1:0"]);
        }
    }
    command
}

/// A running `taproom serve`. It is also a [`Client`], logged in as the administrator.
pub struct Server {
    process: Process,
    client: Client,
    kv: SocketAddr,
    args: Vec<String>,
    folder: TempDir,
}

/// Killed on drop, before the folder is deleted.
struct Process {
    child: Child,
    output: Arc<Mutex<String>>,
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Starts with more flags for `serve`.
    pub fn start_with(args: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), args)
    }

    /// Starts with an empty bucket of 64 MiB that may be flushed.
    pub fn with_bucket(name: &str) -> Self {
        let server = Self::start();
        server.create_bucket(name);
        server
    }

    /// Starts on a data folder that may hold something already.
    pub fn start_in(folder: TempDir, args: &[&str]) -> Self {
        Self::launch(serve_command(folder.path(), args), folder, args)
    }

    /// Starts with a variable set in its environment.
    pub fn start_with_variable(name: &str, value: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = serve_command(folder.path(), &[]);
        command.env(name, value);
        Self::launch(command, folder, &[])
    }

    /// Starts with its data on a disk of this size, in memory, which only it has mounted. Gives the
    /// path by which a test can reach that disk. `None` if the machine does not allow this.
    #[cfg(target_os = "linux")]
    pub fn start_on_small_disk(bytes: u64) -> Option<(Self, std::path::PathBuf)> {
        let folder = tempfile::tempdir().unwrap();
        let with_disk = || {
            let script = format!(r#"mount -t tmpfs -o size={bytes} tmpfs "$0" && exec "$@""#);
            let mut command = Command::new("unshare");
            command.args(["--map-root-user", "--mount", "sh", "-c", &script]);
            command.arg(folder.path());
            command
        };
        let tried = with_disk().arg("true").output();
        if !tried.is_ok_and(|output| output.status.success()) {
            eprintln!("skipped: this machine does not let a test mount a small disk");
            return None;
        }
        let server = Self::start_under(with_disk(), folder, &[]);
        let data = format!("/proc/{}/root{}", server.pid(), server.data_dir().display());
        Some((server, data.into()))
    }

    /// Starts by way of a command that runs its further arguments.
    pub fn start_under(mut command: Command, folder: TempDir, args: &[&str]) -> Self {
        let serve = serve_command(folder.path(), args);
        command.arg(serve.get_program()).args(serve.get_args());
        for (name, value) in serve.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Self::launch(command, folder, args)
    }

    fn launch(command: Command, folder: TempDir, args: &[&str]) -> Self {
        let (process, http, kv) = Process::start(command);
        let flag = |name| Some(args[args.iter().position(|arg| *arg == name)? + 1]);
        let mut client = Client::new(http);
        if let Some(password) = flag("--password") {
            client = client.as_user(flag("--user").unwrap_or("Administrator"), password);
        }
        Self {
            process,
            client,
            kv,
            args: args.iter().map(ToString::to_string).collect(),
            folder,
        }
    }

    pub fn kv_address(&self) -> SocketAddr {
        self.kv
    }

    pub fn data_dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    /// A figure of the server's memory, such as `VmHWM`, from Linux.
    pub fn memory_bytes(&self, name: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(name));
        let kib = line.unwrap().trim_matches(|c: char| !c.is_ascii_digit());
        kib.parse::<u64>().unwrap() << 10
    }

    /// All that the server has printed so far, on both streams.
    pub fn output(&self) -> String {
        self.process.output.lock().clone()
    }

    /// Sends SIGTERM, without waiting.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.process.child), Signal::TERM).unwrap();
    }

    /// Sends SIGHUP, without waiting.
    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.process.child), Signal::HUP).unwrap();
    }

    /// Waits until the server has printed `text`.
    pub fn await_output(&self, text: &str) {
        eventually(text, || self.output().contains(text));
    }

    /// Waits until the process has exited.
    pub fn wait(&mut self) -> ExitStatus {
        let child = &mut self.process.child;
        eventually("the server exits", || child.try_wait().unwrap().is_some());
        child.wait().unwrap()
    }

    /// Stops with SIGTERM, checks that the stop was clean, and hands over the folder.
    pub fn stop(mut self) -> TempDir {
        self.terminate();
        let status = self.wait();
        assert!(status.success(), "{status}\n{}", self.output());
        self.folder
    }

    /// Stops with SIGKILL, and hands over the folder.
    pub fn kill(self) -> TempDir {
        drop(self.process);
        self.folder
    }

    /// Stops cleanly, and starts with the same folder and flags on new ports.
    pub fn restart(self) -> Self {
        self.start_again(Self::stop)
    }

    pub fn kill_and_restart(self) -> Self {
        self.start_again(Self::kill)
    }

    fn start_again(self, end: fn(Self) -> TempDir) -> Self {
        let args = self.args.clone();
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        Self::start_in(end(self), &args)
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Process {
    fn start(mut command: Command) -> (Self, SocketAddr, SocketAddr) {
        let command = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = Self {
            child: command.spawn().unwrap(),
            output: Arc::default(),
        };
        let (sender, lines) = mpsc::channel();
        collect(
            process.child.stdout.take().unwrap(),
            &process.output,
            sender.clone(),
        );
        collect(
            process.child.stderr.take().unwrap(),
            &process.output,
            sender,
        );

        let address_after = |prefix: &str| loop {
            let Ok(line) = lines.recv_timeout(PATIENCE) else {
                panic!("the server did not start:\n{}", process.output.lock());
            };
            if let Some(url) = line.strip_prefix(prefix) {
                break url.split_once("://").unwrap().1.parse().unwrap();
            }
        };
        let (http, kv) = (address_after("HTTP on "), address_after("KV on "));
        (process, http, kv)
    }
}

fn collect(
    pipe: impl Read + Send + 'static,
    all: &Arc<Mutex<String>>,
    lines: mpsc::Sender<String>,
) {
    let all = all.clone();
    thread::spawn(move || {
        for line in BufReader::new(pipe).lines().map_while(Result::ok) {
            all.lock().extend([&line, "\n"]);
            let _ = lines.send(line);
        }
    });
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("The server printed:\n{}", self.output.lock());
        }
    }
}
