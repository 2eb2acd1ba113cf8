//! What the jobs do.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Job {
    Empty,
    Compute {
        micros: u32,
    },
    Sleep {
        micros: u32,
    },
    /// Mostly 0 to 20 µs of CPU, and now and then a sleep of 1 ms.
    Mixed {
        sleep_one_in: u32,
    },
}

/// One job's work. It is what the closures capture: eight bytes.
#[derive(Clone, Copy)]
pub enum Work {
    Steps(u32),
    SleepMicros(u32),
}

impl Work {
    #[inline]
    pub fn run(self) -> u64 {
        match self {
            Self::Steps(0) => 1,
            Self::Steps(steps) => compute(steps),
            Self::SleepMicros(micros) => {
                thread::sleep(Duration::from_micros(micros.into()));
                1
            }
        }
    }
}

/// A fixed amount of arithmetic, so that a preempted job does not get to finish early. It is never
/// inlined, so every contestant runs the same machine code.
#[inline(never)]
fn compute(steps: u32) -> u64 {
    let step = |x: u64, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..steps).fold(black_box(1), step));
    1
}

/// How many steps this machine computes in a microsecond.
pub fn calibrate() -> f64 {
    const STEPS: u32 = 2_000_000;
    let time = |_| {
        let start = Instant::now();
        compute(black_box(STEPS));
        start.elapsed()
    };
    f64::from(STEPS) / (0..15).map(time).min().expect("some runs").as_secs_f64() / 1e6
}

/// One submitter's seeded supply of work.
pub struct Source {
    job: Job,
    steps_per_micro: f64,
    random: fastrand::Rng,
}

impl Source {
    pub fn new(job: Job, steps_per_micro: f64, seed: usize) -> Self {
        Self { job, steps_per_micro, random: fastrand::Rng::with_seed(seed as u64) }
    }

    #[inline]
    pub fn next(&mut self) -> Work {
        let steps = |micros: u32| Work::Steps((f64::from(micros) * self.steps_per_micro) as u32);
        match self.job {
            Job::Empty => Work::Steps(0),
            Job::Compute { micros } => steps(micros),
            Job::Sleep { micros } => Work::SleepMicros(micros),
            Job::Mixed { sleep_one_in } if self.random.u32(..sleep_one_in) == 0 => Work::SleepMicros(1_000),
            Job::Mixed { .. } => steps(self.random.u32(..=20)),
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |micros: &u32| Duration::from_micros((*micros).into());
        match self {
            Self::Empty => f.write_str("empty"),
            Self::Compute { micros } => write!(f, "{:?} CPU", time(micros)),
            Self::Sleep { micros } => write!(f, "{:?} sleep", time(micros)),
            Self::Mixed { sleep_one_in } => write!(f, "mixed, 1 in {sleep_one_in} sleeps"),
        }
    }
}
