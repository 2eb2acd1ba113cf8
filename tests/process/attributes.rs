//! Threads have the affinity, priority and signal mask of the process, whoever starts them.

use corepool::{Pool, Queue, StageExt};
use nix::sys::signal::Signal;

use crate::os::*;
use crate::support::child::in_child;
use crate::support::*;

fn alter_this_thread() {
    pin_this_thread();
    demote_this_thread();
    block(Signal::SIGUSR1);
}

fn look() -> (Inherited, Vec<Signal>) {
    (Inherited::here(), blocked_signals())
}

fn default_core() -> usize {
    Pool::builder("sized").build().unwrap().settings().get_core()
}

#[test]
fn no_thread_takes_after_the_job_that_started_it() {
    in_child(|| {
        give_up_privileges();
        let (api, own) = (fixed_pool(2, Queue::unbounded()), look());
        let batch = Pool::builder("batch").max(1).on_thread_start(alter_this_thread).build().unwrap();
        let seen =
            batch.supply_async(move || [api.supply_async(look), api.supply_async(|| ()).then_apply(|()| look())]);
        assert_eq!(seen.join().unwrap().map(|seen| seen.join().unwrap()), [own.clone(), own]);
    });
}

#[test]
fn a_pinned_thread_that_comes_first_pins_nothing() {
    in_child(|| {
        let own = look();
        let (cores, seen) = on_another_thread(|| {
            pin_this_thread();
            block(Signal::SIGUSR1);
            (default_core(), fixed_pool(1, Queue::unbounded()).supply_async(look).join().unwrap())
        });
        assert_eq!(seen, own);
        eventually("the crate's threads to be like the process", || {
            let threads = Inherited::of_threads("corepool-");
            threads.len() >= 3 && threads.iter().all(|thread| *thread == own.0)
        });
        assert!((std::thread::available_parallelism().unwrap().get()..=own.0.cpus.len()).contains(&cores));
    });
}

#[test]
fn a_process_that_starts_restricted_stays_so() {
    in_child(|| {
        alter_this_thread();
        let own = look();
        in_fork(|| {
            let pool = fixed_pool(1, Queue::unbounded());
            assert_eq!(on_another_thread(|| pool.supply_async(look).join()), Ok(own));
            assert_eq!(default_core(), 1);
        });
    });
}

#[test]
fn a_demoted_thread_that_comes_first_does_no_lasting_harm() {
    in_child(|| {
        give_up_privileges();
        let own = look();
        let first_job = || fixed_pool(1, Queue::unbounded()).supply_async(look).join().unwrap();
        let from_altered_thread = || on_another_thread(|| (alter_this_thread(), first_job()).1);
        assert_eq!(from_altered_thread().0.cpus, own.0.cpus);
        assert_eq!([first_job(), from_altered_thread()], [own.clone(), own]);
    });
}

#[test]
fn a_signal_that_main_blocks_to_wait_for_is_blocked_in_new_workers() {
    in_child(|| {
        in_fork(|| {
            let pools = [(); 2].map(|()| fixed_pool(1, Queue::unbounded()));
            block(Signal::SIGTERM);
            let from_another = on_another_thread(|| {
                alter_this_thread();
                pools[0].supply_async(blocked_signals).join()
            });
            assert_eq!(from_another, Ok(vec![Signal::SIGTERM]));
            assert_eq!(pools[1].supply_async(blocked_signals).join(), Ok(vec![Signal::SIGTERM]));
        });
    });
}
