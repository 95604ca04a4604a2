//! A child process, and what it costs.
//!
//! Every figure covers the process, all its threads and all its descendants, because servers put
//! real work there: Taproom's and CouchDB's script workers, and Valkey's log rewrites.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine;
use crate::options::Options;

/// `/proc` counts CPU time in hundredths of a second, whatever the kernel's own rate.
const TICK: Duration = Duration::from_millis(10);
const START_LIMIT: Duration = Duration::from_mins(2);
const STOP_LIMIT: Duration = Duration::from_mins(2);
/// Longer than the second between one look for background work and the next.
const SETTLE_WINDOW: Duration = Duration::from_millis(1200);
const SETTLE_SAMPLES: u32 = 12;
const SETTLE_LIMIT: Duration = Duration::from_mins(2);

/// A running program, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output in the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let output = File::create(log)?;
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        let child = (command.spawn())
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self {
            child,
            log: log.to_owned(),
        })
    }

    pub fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Tries `ready` every millisecond until it gives something, while the process lives.
    pub fn wait_until<T>(&mut self, mut ready: impl FnMut(&Self) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                bail!("the server ended with {status}: {}", self.output().trim());
            }
            if let Some(found) = ready(self) {
                return Ok(found);
            }
            ensure!(
                started.elapsed() < START_LIMIT,
                "the server did not start: {}",
                self.output()
            );
            sleep(Duration::from_millis(1));
        }
    }

    /// Sends SIGTERM and waits for the end.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        let started = Instant::now();
        while started.elapsed() < STOP_LIMIT {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            sleep(Duration::from_millis(1));
        }
        bail!("still running {STOP_LIMIT:?} after SIGTERM")
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    /// User and system time so far.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(self.family()?.iter().map(|member| member.cpu).sum())
    }

    /// How many threads the process itself has, without those of its children.
    pub fn threads(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/task", self.child.id()))?.count())
    }

    pub fn rss_bytes(&self) -> Result<u64> {
        self.memory_bytes("VmRSS")
    }

    /// The RSS without its children, which may end meanwhile and hide a rise.
    pub fn own_rss_bytes(&self) -> Result<u64> {
        machine::proc_bytes(&format!("/proc/{}/status", self.child.id()), "VmRSS")
    }

    /// The kernel's high-water mark, so that no spike falls between samples.
    pub fn peak_rss_bytes(&self) -> Result<u64> {
        self.memory_bytes("VmHWM")
    }

    /// Waits for background work to end.
    pub fn settle(&self) -> Result<()> {
        self.settle_when(|| Ok(true))
    }

    /// Waits until the server is `done`, and has then used 2% of a core or less for a while.
    pub fn settle_when(&self, done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        let mut samples = VecDeque::new();
        while started.elapsed() < SETTLE_LIMIT {
            // Asking costs the server CPU, so it is asked only until it says yes.
            if !samples.is_empty() || done()? {
                let cpu = self.cpu()?;
                samples.push_back(cpu);
                if samples.len() > SETTLE_SAMPLES as usize
                    && let Some(before) = samples.pop_front()
                    && cpu.saturating_sub(before) <= SETTLE_WINDOW / 50
                {
                    return Ok(());
                }
            }
            sleep(SETTLE_WINDOW / SETTLE_SAMPLES);
        }
        bail!("the server is still busy {SETTLE_LIMIT:?} after the last request")
    }

    /// Runs `work`, under `perf record` if `--profile` asks for it.
    pub fn profiled<T>(
        &self,
        options: &Options,
        row: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(folder) = &options.profile else {
            return work();
        };
        fs::create_dir_all(folder)?;
        let mut command = Command::new("perf");
        command.args(["record", "--no-buildid-cache", "-F", "2000", "-p"]);
        command.arg(self.child.id().to_string());
        command.arg("-o").arg(folder.join(format!("{row}.perf")));
        let mut perf = Self::spawn(&mut command, &folder.join(format!("{row}.log")))?;
        // perf does not say when it has attached.
        sleep(Duration::from_millis(500));
        let result = work();
        perf.terminate()?;
        result
    }

    fn memory_bytes(&self, field: &str) -> Result<u64> {
        let bytes =
            |member: &Stat| machine::proc_bytes(&format!("/proc/{}/status", member.id), field);
        // A worker may end between the listing and the reading.
        Ok(self
            .family()?
            .iter()
            .filter_map(|member| bytes(member).ok())
            .sum())
    }

    fn family(&self) -> Result<Vec<Stat>> {
        let everybody: Vec<Stat> = (fs::read_dir("/proc")?.flatten())
            .filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit())
            .filter_map(|entry| Stat::parse(&fs::read_to_string(entry.path().join("stat")).ok()?))
            .collect();
        let root = everybody.iter().find(|stat| stat.id == self.child.id());
        let mut family = vec![*root.context("the server has gone")?];
        let mut next = 0;
        while let Some(&Stat { id, .. }) = family.get(next) {
            family.extend(everybody.iter().filter(|stat| stat.parent == id));
            next += 1;
        }
        Ok(family)
    }
}

/// Waits for the background work of several servers at once.
pub fn settle_all<'a>(servers: impl IntoIterator<Item = &'a Process>) -> Result<()> {
    thread::scope(|scope| {
        let waits = (servers.into_iter()).map(|server| scope.spawn(|| server.settle()));
        (waits.collect::<Vec<_>>().into_iter()).try_for_each(machine::join)
    })
}

impl Drop for Process {
    fn drop(&mut self) {
        // This fails only if it has already ended.
        _ = self.kill();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stat {
    id: u32,
    parent: u32,
    /// Includes threads and children that have ended.
    cpu: Duration,
}

impl Stat {
    fn parse(line: &str) -> Option<Self> {
        let (id, _) = line.split_once(' ')?;
        // The program's name, in parentheses, may hold anything.
        let fields: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields
            .get(11..15)?
            .iter()
            .map(|field| field.parse::<u32>().ok());
        Some(Self {
            id: id.parse().ok()?,
            parent: fields[1].parse().ok()?,
            cpu: TICK * ticks.sum::<Option<u32>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_adds_user_system_and_ended_children() {
        let line = "7 (odd) name) S 3 7 7 0 -1 4194560 90 0 0 0 100 20 3 1 20 0 4 0 55";
        let expected = Stat {
            id: 7,
            parent: 3,
            cpu: Duration::from_millis(1240),
        };
        assert_eq!(Stat::parse(line), Some(expected));
    }
}
