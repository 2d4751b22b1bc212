//! Runs a command to its end, and leaves none of its processes behind.

use std::collections::HashSet;
use std::fmt;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use procfs::process::Process;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::Serialize;

use crate::base::{Error, Result, interrupt, invalid};

/// How long a server has to shut down before it is killed.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);
/// The bytes that are kept of the end of a command's output.
const TAIL: u64 = 16 << 10;

/// How a command ended.
#[derive(Clone, Serialize)]
pub struct Ending {
    /// As a shell gives it. `None` if the time ran out.
    pub exit_code: Option<i32>,
    pub seconds: f64,
    /// The end of its standard output and standard error.
    pub output: String,
}

impl Ending {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }

    /// Whether it says that it cannot tell, as for `git bisect run`.
    pub fn is_skip(&self) -> bool {
        self.exit_code == Some(125)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exit_code {
            Some(code) => write!(f, "exit code {code} after {:.1} s", self.seconds),
            None => write!(f, "timed out after {:.1} s", self.seconds),
        }
    }
}

/// Makes Ctrl-C and Ctrl-\ an error. So is the terminal's hangup, which a command in its own group would
/// outlive, unless `nohup` has us ignore it.
pub fn catch_interrupts() -> Result<()> {
    let (own, hangup) = (Process::myself().and_then(|own| own.status()), Signal::HUP.as_raw());
    if own.is_ok_and(|status| status.sigign & (1 << (hangup - 1)) == 0) {
        interrupt::catch_signal(hangup)?;
    }
    interrupt::catch_signal(Signal::QUIT.as_raw())?;
    interrupt::catch()
}

pub fn run(mut command: Command, limit: Option<Duration>) -> Result<Ending> {
    interrupt::check()?;
    // Orphans then become our children, so a server that leaves the group can still be found.
    process::set_child_subreaper(Some(process::getpid())).map_err(Error::io)?;
    let (mut log, start) = (tempfile::tempfile()?, Instant::now());
    command.process_group(0).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = (command.spawn())
        .map_err(|cause| invalid!("cannot run {}: {cause}", command.get_program().display()))?;
    let status = wait(&mut child, limit);
    let seconds = start.elapsed().as_secs_f64();
    end_descendants(Pid::from_child(&child));
    let exit_code = status?.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));

    let (skipped, mut output) = (log.metadata()?.len().saturating_sub(TAIL), Vec::new());
    log.seek(SeekFrom::Start(skipped))?;
    log.take(TAIL).read_to_end(&mut output)?;
    let cut = if skipped > 0 { "…" } else { "" };
    Ok(Ending { exit_code, seconds, output: format!("{cut}{}", String::from_utf8_lossy(&output)) })
}

/// `None` if the time runs out.
fn wait(child: &mut Child, limit: Option<Duration>) -> Result<Option<ExitStatus>> {
    let (start, mut reaped) = (Instant::now(), Instant::now());
    while limit.is_none_or(|limit| start.elapsed() < limit) {
        interrupt::check()?;
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if reaped.elapsed() > Duration::from_secs(1) {
            reap_orphans(Pid::from_child(child));
            reaped = Instant::now();
        }
        sleep(POLL);
    }
    Ok(None)
}

/// A script that waits for a daemon to go would otherwise see its zombie for ever.
fn reap_orphans(command: Pid) {
    for orphan in children().into_iter().filter(|&pid| pid != command) {
        _ = process::waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}

/// A server that outlived one run would answer the next with the wrong code.
fn end_descendants(group: Pid) {
    let (start, mut asked) = (Instant::now(), HashSet::new());
    _ = process::kill_process_group(group, Signal::TERM);
    // One that another user owns, or that is stuck in a driver, cannot be ended.
    while start.elapsed() < 2 * GRACE {
        while let Ok(Some(_)) = process::wait(WaitOptions::NOHANG) {}
        let left = children();
        if left.is_empty() {
            return;
        }
        for pid in left {
            if start.elapsed() >= GRACE {
                _ = process::kill_process_group(group, Signal::KILL);
                _ = process::kill_process(pid, Signal::KILL);
            } else if process::getpgid(Some(pid)) != Ok(group) && asked.insert(pid) {
                _ = process::kill_process(pid, Signal::TERM);
            }
        }
        sleep(POLL);
    }
}

fn children() -> Vec<Pid> {
    let (all, this) = (procfs::process::all_processes().into_iter().flatten(), process::getpid());
    let own = all.flatten().filter(|one| one.stat().is_ok_and(|now| now.ppid == this.as_raw_pid()));
    own.filter_map(|one| Pid::from_raw(one.pid)).collect()
}
