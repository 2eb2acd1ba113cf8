//! Calls to the operating system that std does not offer. All of the crate's `unsafe` is here.
//!
//! # Safety
//!
//! Every block is a foreign call of one of three kinds, and no pointer outlives its block.
//!
//! - It takes only numbers, which the OS checks.
//! - It reads or fills in a local of the type that its signature names. Those types are plain C
//!   data, for which all zeroes is a valid value.
//! - It registers a safe `extern "C"` function, which cannot unwind. The C library forgets such
//!   functions when it unloads the code that they are in.

#![allow(unsafe_code)]

use std::ops::Range;

type ForkHandler = Option<extern "C" fn()>;

/// Has `before` called on any thread that is about to fork, and then one of the others on each side.
///
/// `in_child` must not wait for another thread, since the child has none.
pub(crate) fn at_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    #[cfg(unix)]
    // SAFETY: it registers safe functions.
    unsafe {
        let [before, in_parent, in_child] = [before, in_parent, in_child].map(|handler| handler.map(|call| call as _));
        libc::pthread_atfork(before, in_parent, in_child);
    }
    #[cfg(not(unix))]
    let _ = (before, in_parent, in_child);
}

/// Has `handler` called by the thread that ends the process, while the other threads still run.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    #[cfg(any(unix, windows))]
    // SAFETY: it registers a safe function.
    unsafe {
        libc::atexit(handler);
    }
    #[cfg(not(any(unix, windows)))]
    let _ = handler;
}

/// The addresses of the calling thread's stack.
#[cfg(target_os = "linux")]
pub(crate) fn stack_bounds() -> Option<Range<usize>> {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: it fills in locals. The attributes are read and destroyed only if they were filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&raw const attributes, &raw mut low, &raw mut size);
        libc::pthread_attr_destroy(&raw mut attributes);
    }
    Some(low.addr()..low.addr() + size)
}

#[cfg(target_vendor = "apple")]
pub(crate) fn stack_bounds() -> Option<Range<usize>> {
    // SAFETY: it takes only the id of the calling thread, which is alive.
    let (high, size) = unsafe {
        let thread = libc::pthread_self();
        (libc::pthread_get_stackaddr_np(thread).addr(), libc::pthread_get_stacksize_np(thread))
    };
    Some(high.checked_sub(size)?..high)
}

#[cfg(windows)]
pub(crate) fn stack_bounds() -> Option<Range<usize>> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetCurrentThreadStackLimits(low: *mut usize, high: *mut usize);
    }
    let (mut low, mut high) = (0, 0);
    // SAFETY: it fills in locals.
    unsafe { GetCurrentThreadStackLimits(&raw mut low, &raw mut high) };
    Some(low..high)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple", windows)))]
pub(crate) fn stack_bounds() -> Option<Range<usize>> {
    None
}

/// What only Linux sets for each thread apart. A thread's id of zero means the calling thread.
#[cfg(target_os = "linux")]
pub(crate) mod thread {
    use std::{mem, ptr};

    use libc::{c_int, pid_t};

    pub(crate) fn nice(thread: pid_t) -> c_int {
        // SAFETY: it takes only numbers.
        unsafe { libc::getpriority(libc::PRIO_PROCESS, thread as _) }
    }

    /// Does nothing if the calling thread lacks the privilege.
    pub(crate) fn set_nice(nice: c_int) {
        // SAFETY: it takes only numbers.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
    }

    /// The scheduling policy, and the priority within it. musl has no working wrappers for these calls.
    pub(crate) fn policy(thread: pid_t) -> (c_int, c_int) {
        let mut priority: c_int = 0;
        // SAFETY: the kernel's `sched_param` is one `int`, and it fills in a local one.
        let policy = unsafe {
            libc::syscall(libc::SYS_sched_getparam, thread, &raw mut priority);
            libc::syscall(libc::SYS_sched_getscheduler, thread)
        };
        (policy as c_int, priority)
    }

    /// Does nothing if the calling thread lacks the privilege.
    pub(crate) fn set_policy((policy, priority): (c_int, c_int)) {
        // SAFETY: the kernel's `sched_param` is one `int`, and it reads a local one.
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) };
    }

    /// The signals that the calling thread blocks. Signal `n` is bit `n - 1`.
    pub(crate) fn signal_mask() -> u64 {
        // SAFETY: it fills in a local set, then reads it.
        unsafe {
            let mut set = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &raw mut set);
            (0..64).filter(|bit| libc::sigismember(&raw const set, bit + 1) == 1).map(|bit| 1 << bit).sum()
        }
    }

    pub(crate) fn set_signal_mask(mask: u64) {
        // SAFETY: it fills in a local set, then reads it.
        unsafe {
            let mut set = mem::zeroed();
            for bit in (0..64).filter(|bit| mask >> bit & 1 == 1) {
                libc::sigaddset(&raw mut set, bit + 1);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const set, ptr::null_mut());
        }
    }
}
