//! What a new thread inherits from the thread that starts it, and what it should have instead.
//!
//! The main thread stands for the process: it has what `taskset`, `nice` or `chrt` gave the program.

#[cfg(target_os = "linux")]
pub(super) use linux::{Attributes, block_signals};
#[cfg(not(target_os = "linux"))]
pub(super) use other::{Attributes, block_signals};

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::time::Duration;
    use std::{fs, thread};

    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    use nix::unistd::{Pid, getpid, gettid};

    use crate::sync::global;
    use crate::sys;

    const THIS_THREAD: Pid = Pid::from_raw(0);

    global! {
        /// It is read once, so that a main thread that later pins itself does not pin the pools.
        static SCHEDULING: Scheduling = Scheduling::of(getpid());
    }

    #[derive(Clone, Copy, PartialEq)]
    struct Scheduling {
        cpus: Option<CpuSet>,
        nice: i32,
        policy: (i32, i32),
    }

    impl Scheduling {
        fn of(thread: Pid) -> Self {
            let id = thread.as_raw();
            Self { cpus: sched_getaffinity(thread).ok(), nice: sys::thread::nice(id), policy: sys::thread::policy(id) }
        }
    }

    /// A thread's CPU affinity, nice value, scheduling policy and signal mask.
    #[derive(Clone, Copy, PartialEq)]
    pub(in crate::rt) struct Attributes {
        scheduling: Scheduling,
        signal_mask: u64,
    }

    impl Attributes {
        pub(in crate::rt) fn of_process() -> Self {
            Self { scheduling: *SCHEDULING, signal_mask: main_signal_mask() }
        }

        pub(in crate::rt) fn of_this_thread() -> Self {
            Self { scheduling: Scheduling::of(THIS_THREAD), signal_mask: sys::thread::signal_mask() }
        }

        /// How many CPUs the affinity allows.
        pub(in crate::rt) fn cpus(&self) -> Option<usize> {
            let cpus = self.scheduling.cpus?;
            Some((0..CpuSet::count()).filter(|cpu| cpus.is_set(*cpu) == Ok(true)).count())
        }

        /// Gives these to the calling thread, as far as it has the privilege.
        pub(in crate::rt) fn apply(&self) {
            if let Some(cpus) = &self.scheduling.cpus {
                // It fails if those CPUs have been taken from the process, and then there is nothing better.
                let _ = sched_setaffinity(THIS_THREAD, cpus);
            }
            sys::thread::set_nice(self.scheduling.nice);
            sys::thread::set_policy(self.scheduling.policy);
            self.apply_signal_mask();
        }

        pub(in crate::rt) fn apply_signal_mask(&self) {
            sys::thread::set_signal_mask(self.signal_mask);
        }
    }

    pub(in crate::rt) fn block_signals() {
        sys::thread::set_signal_mask(u64::MAX);
    }

    /// This follows the main thread's changes: a program that blocks a signal there in order to
    /// wait for it would be killed through any new thread that did not block it too.
    fn main_signal_mask() -> u64 {
        static LAST_SEEN: AtomicU64 = AtomicU64::new(0);
        let own = sys::thread::signal_mask();
        if gettid() == getpid() {
            LAST_SEEN.store(own, Ordering::Relaxed);
            return own;
        }
        // Only `/proc` shows another thread's mask, and it is slow.
        if own == LAST_SEEN.load(Ordering::Relaxed) {
            return own;
        }
        let main = read_main_signal_mask().unwrap_or(own);
        LAST_SEEN.store(main, Ordering::Relaxed);
        main
    }

    /// The C library blocks every signal for a moment while it starts a thread or a process. Programs
    /// seldom block `SIGSEGV`, so such a mask is believed only if it lasts.
    fn read_main_signal_mask() -> Option<u64> {
        let read = || {
            let status = fs::read_to_string("/proc/self/status").ok()?;
            u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?.trim(), 16).ok()
        };
        for _ in 0..10 {
            let mask = read()?;
            if mask >> (libc::SIGSEGV - 1) & 1 == 0 || mask == sys::thread::signal_mask() {
                return Some(mask);
            }
            thread::sleep(Duration::from_micros(100));
        }
        read()
    }
}

/// Elsewhere a thread's affinity and nice value do not pass to the threads that it starts.
#[cfg(not(target_os = "linux"))]
mod other {
    #[derive(Clone, Copy, PartialEq)]
    pub(in crate::rt) struct Attributes;

    impl Attributes {
        pub(in crate::rt) fn of_process() -> Self {
            Self
        }

        pub(in crate::rt) fn of_this_thread() -> Self {
            Self
        }

        pub(in crate::rt) fn cpus(&self) -> Option<usize> {
            None
        }

        pub(in crate::rt) fn apply(&self) {}

        pub(in crate::rt) fn apply_signal_mask(&self) {}
    }

    pub(in crate::rt) fn block_signals() {}
}
