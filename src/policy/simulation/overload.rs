//! Shedding on pools of a fixed size.

use super::Arrivals::Open;
use super::*;

#[test]
fn an_overloaded_fixed_pool_does_useful_work_nearly_all_the_time() {
    for load in [1.2, 2.0, 4.0, 10.0] {
        let stream = |share: f64, work| Stream::new(Open(load * 1_600.0 * share), work, 50.0);
        for (name, least, streams) in [
            ("5 ms", 0.97, vec![stream(1.0, Work::call(5.0))]),
            ("1 to 9 ms", 0.95, vec![stream(1.0, Work::call(5.0).spread(Spread::Uniform))]),
            ("1 and 21 ms", 0.92, vec![stream(0.8, Work::call(1.0)), stream(0.2, Work::call(21.0))]),
        ] {
            let outcomes = Scenario::new(2.0, streams).counting(1.0..3.0).run(Sizing::Fixed(8));
            let useful = outcomes.iter().map(|outcome| outcome.useful_workers).sum::<f64>() / 8.0;
            println!("{name}, {load}x: {useful:.3}");
            assert!(useful >= least);
        }
    }
}

#[test]
fn shedding_that_would_gain_nothing_fails_few_more_requests() {
    let stream = Stream::new(clients(32), Work::call(32.7).spread(Spread::TwoSizes), 500.0);
    let scenario = Scenario::new(2.0, [stream]).counting(0.0..100.0);
    let (ours, plain) = (scenario.run_one(Sizing::Fixed(4)), scenario.run_one(Sizing::Plain(4)));
    println!("two sizes: {ours:?}; with no shedding {plain:?}");
    assert!(ours.failed as f64 <= 1.5 * plain.failed as f64 && ours.in_time >= 0.97 * plain.in_time);
}

#[test]
fn a_load_that_is_served_in_time_without_shedding_is_never_shed() {
    let (mut random, mut feasible) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..150 {
        let (workers, spread) =
            (random.usize(1..9), [Spread::None, Spread::Uniform, Spread::TwoSizes][random.usize(..3)]);
        let mut phase = || {
            let millis = 2.0 + 20.0 * random.f64();
            let (rate, queue) = (workers as f64 * 1e3 / millis, (random.f64() * 300.0 / millis) as usize * workers);
            let arrivals = [Open(rate * (0.5 + 0.7 * random.f64())), clients(queue), Arrivals::Burst(queue)];
            (arrivals[random.usize(..3)], Work::call(millis).spread(spread))
        };
        let [first, second, third] = [phase(), phase(), phase()];
        let stream = Stream::new(first.0, first.1, 400.0).then(0.7, second.0, second.1).then(1.4, third.0, third.1);
        let scenario = Scenario::new(2.0, [stream]).counting(0.0..2.0);
        // The requests after the counted time must be in time too, or they could set shedding off.
        if scenario.clone().counting(0.0..2.4).run_one(Sizing::Plain(workers)).failed == 0 {
            feasible += 1;
            assert_eq!(scenario.run_one(Sizing::Fixed(workers)).failed, 0);
        }
    }
    assert!(feasible >= 50, "only {feasible} loads were served in time");
}
