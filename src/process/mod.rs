//! The processes that this one can see, and where each imports a package from.
//!
//! Their environments and arguments may hold keys, so nothing of those leaves this folder but the
//! paths of overlays.

mod imports;
mod outdated;

use std::time::{Duration, SystemTime};

pub use outdated::{AppliedPatch, Outdated, OutdatedList};
use procfs::process::{Stat, StatFlags};
use procfs::{Current, Uptime};
use serde::{Deserialize, Serialize};

/// Tells a process from a later one with the same number.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// In clock ticks since the machine started.
    start: u64,
}

/// A live process. Whatever cannot be read of it counts as empty, since it may end at any moment.
pub struct Process {
    handle: procfs::process::Process,
    stat: Stat,
}

impl Process {
    /// Every one but this.
    pub fn all() -> impl Iterator<Item = Self> {
        let all = procfs::process::all_processes().into_iter().flatten().flatten();
        all.filter(|one| one.pid.unsigned_abs() != std::process::id()).filter_map(Self::of)
    }

    fn with_pid(pid: i32) -> Option<Self> {
        Self::of(procfs::process::Process::new(pid).ok()?)
    }

    fn of(handle: procfs::process::Process) -> Option<Self> {
        let stat = handle.stat().ok().filter(|stat| stat.state != 'Z')?;
        Some(Self { handle, stat })
    }

    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.stat.pid, start: self.stat.starttime }
    }

    /// As `ps` shows it: at most 15 bytes, and no arguments.
    pub fn name(&self) -> &str {
        self.stat.comm.split(' ').next().unwrap_or_default()
    }

    pub fn is_python(&self) -> bool {
        let program = self.handle.exe().unwrap_or_default();
        program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    }

    /// Whether it started this process.
    pub fn is_caller(&self) -> bool {
        self.stat.pid.unsigned_abs() == std::os::unix::process::parent_id()
    }

    /// The process whose code it has, if it was forked and has started no program since.
    fn forked_from(&self) -> Option<Self> {
        let is_fork = self.stat.flags().ok()?.contains(StatFlags::PF_FORKNOEXEC);
        Self::with_pid(self.stat.ppid).filter(|_| is_fork)
    }

    pub fn started(&self) -> Option<SystemTime> {
        time_of(self.stat.starttime)
    }

    /// A time by which its program was surely running. Its own start tells only if it has never waited
    /// for a child, since a shell keeps that through `apply && exec vllm`. Its other threads are
    /// the program's.
    pub fn running_since(&self) -> Option<SystemTime> {
        let is_telling = |tid| tid != self.stat.pid || self.stat.cminflt == 0;
        let threads = self.handle.tasks().ok()?.flatten().filter(|task| is_telling(task.tid));
        // Both a start and the uptime are rounded down to a tick.
        time_of(threads.filter_map(|task| Some(task.stat().ok()?.starttime)).min()? + 2)
    }

    /// Whether it may run `package`, and belongs to a user whose processes this one cannot inspect.
    pub fn is_hidden_user_of(&self, package: &str) -> bool {
        matches!(self.handle.exe(), Err(procfs::ProcError::PermissionDenied(_)))
            && self.mentions(package)
    }
}

fn time_of(ticks: u64) -> Option<SystemTime> {
    let since_boot = Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64);
    Some(SystemTime::now() - Uptime::current().ok()?.uptime_duration() + since_boot)
}
