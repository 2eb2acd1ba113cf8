//! What can only be seen with a process to oneself: exit, OS threads, CPU time and the global log.

use std::thread;

use corepool::{Pool, Queue};
use tracing::{Span, info, info_span};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::support::child::in_child;
use crate::support::*;

#[test]
fn a_stuck_job_does_not_hold_the_process_after_a_deadline() {
    #[tokio::main]
    async fn main() {
        let (pool, started) = (Pool::builder("stuck").build().unwrap(), Counter::new());
        let start = started.adder();
        pool.execute(move || (start(), thread::sleep(HOUR)).1).unwrap();
        started.wait_for(1);
        let report = pool.shutdown_gracefully(ms(200)).await;
        assert_eq!((report.terminated, report.running.len()), (false, 1));
    }
    in_child(main);
}

#[test]
fn returning_from_main_waits_for_jobs_but_not_for_idle_workers() {
    #[tokio::main]
    async fn main() {
        let pool = Box::leak(Box::new(fixed_pool(2, Queue::unbounded())));
        (0..20).for_each(|_| pool.execute(|| (thread::sleep(ms(10)), println!("job ended")).1).unwrap());
    }
    if let Some(output) = in_child(main) {
        assert_eq!(output.matches("job ended").count(), 20);
    }
}

fn log_to_stdout() {
    tracing_subscriber::fmt().without_time().with_target(false).with_span_events(FmtSpan::CLOSE).init();
}

#[test]
fn a_job_runs_in_its_submitters_span_which_closes_with_it() {
    fn main() {
        log_to_stdout();
        let pool = fixed_pool(1, Queue::unbounded());
        let gate = occupy(&pool, 1);
        let spans = [info_span!("a"), info_span!("b"), Span::none()];
        let _tasks = spans.map(|span| span.in_scope(|| pool.supply_async(|| info!("job"))));
        gate.open();
        settled(&pool);
        info!("end");
    }
    if let Some(output) = in_child(main) {
        let lines: Vec<_> = output.lines().filter_map(|line| Some(line.split_once("INFO ")?.1)).collect();
        assert_eq!(lines, ["a: job", "a: close", "b: job", "b: close", "job", "end"]);
    }
}

#[test]
fn what_nobody_would_see_is_logged() {
    fn main() {
        log_to_stdout();
        let pool = Pool::builder("logged").core(2).max(50).queue(Queue::unbounded());
        let pool = pool.on_terminated(|| quiet_panic("from a hook")).build().unwrap();
        pool.execute(|| quiet_panic("from execute")).unwrap();
        drop(pool.supply_async::<_, ()>(|| quiet_panic("from a dropped task")));
        drop(pool.supply_async(|| on_drop(|| quiet_panic("from a destructor"))));
        pool.supply_async::<_, ()>(|| quiet_panic("from an awaited task")).join().unwrap_err();
        assert!(pool.shutdown_gracefully_blocking(PATIENCE).terminated);
        assert_eq!(pool.stats().largest_pool_size, 2);
    }
    if let Some(output) = in_child(main) {
        for message in ["`max` is unused", "from execute", "from a dropped task", "from a destructor", "from a hook"] {
            assert_eq!(output.matches(message).count(), 1, "{message}:\n{output}");
        }
        assert!(!output.contains("from an awaited task"), "{output}");
    }
}

/// The contents of one `/proc` file for each of this process's threads.
#[cfg(target_os = "linux")]
fn per_thread(file: &str) -> Vec<String> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.filter_map(|thread| std::fs::read_to_string(thread.path().join(file)).ok()).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn the_threads_of_retired_workers_and_dropped_pools_end() {
    in_child(|| {
        let workers = || per_thread("comm").iter().filter(|name| name.starts_with("ending-")).count();
        let pool = Pool::builder("ending").core(2).max(20).keep_alive(ms(5)).build().unwrap();
        let gate = occupy(&pool, 20);
        assert_eq!(workers(), 20);
        gate.open();
        eventually("only core threads", || workers() == 2);
        drop(pool);
        eventually("no thread", || workers() == 0);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_pool_wakes_no_thread() {
    /// Context switches of every thread but this one, and whether they all sleep.
    fn activity() -> (Vec<String>, bool) {
        let own = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let own_id = own.lines().find(|line| line.starts_with("Pid:")).unwrap();
        let mut others = per_thread("status");
        others.retain(|status| !status.lines().any(|line| line == own_id));
        let switches = others.iter().flat_map(|status| status.lines()).filter(|line| line.contains("ctxt_switches"));
        (switches.map(str::to_owned).collect(), others.iter().all(|status| status.contains("S (sleeping)")))
    }

    #[tokio::main(flavor = "current_thread")]
    async fn main() {
        let pool = Pool::builder("idle").core(4).max(4).max_wait(HOUR).build().unwrap();
        let tasks: Vec<_> = (0..10_000).map(|_| pool.supply_async(|| ())).collect();
        corepool::all_of(tasks).or_timeout(HOUR).await.unwrap();
        eventually("half a second with no thread running", || {
            let before = activity();
            thread::sleep(ms(500));
            before.1 && activity() == before
        });
    }
    in_child(main);
}
