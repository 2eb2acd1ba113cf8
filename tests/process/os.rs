//! What the tests ask of Linux. Each changes the whole process or thread, so call these in a child.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fs, thread};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, Uid, alarm, fork, gettid, setuid};

use crate::support::PATIENCE;

/// Root is exempt from the limits on threads and on nice values.
pub fn give_up_privileges() {
    setrlimit(Resource::RLIMIT_NICE, 0, 0).unwrap();
    if Uid::effective().is_root() {
        setuid(Uid::from_raw(65534)).unwrap();
    }
}

/// Lowers the user's limit on threads below the number that exist.
pub fn refuse_threads() {
    give_up_privileges();
    setrlimit(Resource::RLIMIT_NPROC, 1, getrlimit(Resource::RLIMIT_NPROC).unwrap().1).unwrap();
    assert!(thread::Builder::new().spawn(|| ()).is_err());
}

pub fn allow_threads() {
    let (_, most) = getrlimit(Resource::RLIMIT_NPROC).unwrap();
    setrlimit(Resource::RLIMIT_NPROC, most, most).unwrap();
}

/// Runs `body` on the only thread of a forked child. Fails if it panics or hangs.
#[track_caller]
pub fn in_fork(body: impl FnOnce()) {
    // SAFETY: the child uses only the allocator, which the C library keeps working, and the code under test.
    match unsafe { fork() }.unwrap() {
        ForkResult::Parent { child } => assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0))),
        ForkResult::Child => {
            alarm::set(PATIENCE.as_secs() as u32);
            let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
            // SAFETY: it takes only a number.
            unsafe { libc::_exit(failed.into()) }
        }
    }
}

/// What a thread passes on to those that it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Inherited {
    pub cpus: Vec<usize>,
    pub nice: i32,
    pub policy: i32,
}

impl Inherited {
    pub fn here() -> Self {
        Self::of(gettid()).unwrap()
    }

    fn of(thread: Pid) -> Option<Self> {
        let set = sched_getaffinity(thread).ok()?;
        let stat = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).ok()?;
        // proc(5) numbers the fields from 1, and the name in brackets is the second.
        let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse().ok();
        let cpus = (0..CpuSet::count()).filter(|cpu| set.is_set(*cpu).unwrap()).collect();
        Some(Self { cpus, nice: field(19)?, policy: field(41)? })
    }

    /// That of each thread whose name starts with `prefix`.
    pub fn of_threads(prefix: &str) -> Vec<Self> {
        let describe = |entry: fs::DirEntry| {
            fs::read_to_string(entry.path().join("comm")).ok().filter(|name| name.starts_with(prefix))?;
            Self::of(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        };
        fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(describe).collect()
    }
}

pub fn pin_this_thread() {
    let mut set = CpuSet::new();
    set.set(Inherited::here().cpus[0]).unwrap();
    sched_setaffinity(Pid::from_raw(0), &set).unwrap();
}

/// Gives the calling thread the highest nice value, and the policy for batch work.
pub fn demote_this_thread() {
    // SAFETY: the calls take numbers, and a reference to plain data.
    unsafe {
        assert_eq!(libc::setpriority(libc::PRIO_PROCESS, 0, 19), 0);
        assert_eq!(libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &std::mem::zeroed()), 0);
    }
}

pub fn block(signal: Signal) {
    SigSet::from(signal).thread_block().unwrap();
}

pub fn blocked_signals() -> Vec<Signal> {
    SigSet::thread_get_mask().unwrap().iter().collect()
}

pub fn on_another_thread<T: Send>(code: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(code).join().unwrap())
}
