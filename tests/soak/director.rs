//! Plays rounds: while the clients work it changes and ends their pools, and afterwards it checks the books.
//!
//! The *resident* pool lives through the whole run, so that whatever a pool hoards adds up. Beside it
//! there is one short-lived *visitor* at a time.

use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use fastrand::Rng;

use crate::client::{self, Round, Target};
use crate::counts::{Fault, Way};
use crate::job::{micros, open_records};
use crate::live::LiveFile;
use crate::settings::{random_settings, without_threads};
use crate::subject::Subject;
use crate::watchdog;

const CLIENTS: usize = 6;
const VISITORS_PER_ROUND: u64 = 8;

pub struct Director {
    random: Rng,
    resident: Subject,
    file: LiveFile,
    visitors: u64,
}

impl Director {
    pub fn new(seed: u64) -> Self {
        let resident = Subject::new("resident".into());
        Self { random: Rng::with_seed(seed), file: LiveFile::new(resident.pool()), resident, visitors: 0 }
    }

    pub fn play_round(&mut self, jobs: u64) {
        // A reload wakes every worker, which would hide a lost wake-up. Calm rounds let it stand until it shows.
        let is_calm = self.random.u8(..3) == 0;
        let (mut random, mut visitor, mut ended) = (self.random.fork(), self.new_visitor(), Vec::new());
        let random = &mut random;
        reconfigure(&self.resident, false, random);
        let round = Arc::new(Round::new(Way::total() + jobs, [Target::of(&self.resident), Target::of(&visitor)]));
        let clients = Vec::from_iter((0..CLIENTS).map(|_| client::start(round.clone(), random.fork())));
        let mut visit_began = Way::total();
        while !clients.iter().all(|client| client.is_finished()) {
            thread::sleep(micros(random, 4000));
            if Way::total() > visit_began + jobs / VISITORS_PER_ROUND {
                let next = self.new_visitor();
                visitor.end(random);
                thread::yield_now();
                round.replace_visitor(Target::of(&next));
                ended.push(mem::replace(&mut visitor, next));
                visit_began = Way::total();
            } else if !is_calm {
                self.disturb(&mut visitor, random);
            }
        }
        clients.into_iter().for_each(|client| client.join().unwrap());
        drop(round);
        visitor.end(random);
        self.resident.allow_threads();
        watchdog::wait_until("every closure and result to be dropped", || open_records().is_empty());
        ended.into_iter().chain([visitor]).for_each(Subject::audit_ended);
        self.resident.audit();
    }

    /// Lets the resident's idle workers exit.
    pub fn retire_workers(&self) {
        self.resident.pool().reconfigure(|settings| settings.keep_alive(Duration::ZERO).core_timeout(true)).unwrap();
    }

    fn new_visitor(&mut self) -> Subject {
        self.visitors += 1;
        let visitor = Subject::new(format!("visitor-{}", self.visitors));
        reconfigure(&visitor, false, &mut self.random);
        if self.random.bool() {
            visitor.pool().prestart_all_core_threads();
        }
        visitor
    }

    fn disturb(&mut self, visitor: &mut Subject, random: &mut Rng) {
        match random.u8(..16) {
            0 => self.file.offer_bad_document(),
            1..4 => self.file.apply(&random_settings(&self.resident.books, random)),
            4..10 => reconfigure(&self.resident, random.u8(..6) == 0, random),
            _ => reconfigure(visitor, random.u8(..6) == 0, random),
        }
        self.resident.read_stats();
        visitor.read_stats();
    }
}

fn reconfigure(subject: &Subject, refuses_threads: bool, random: &mut Rng) {
    let settings = random_settings(&subject.books, random);
    let settings = if refuses_threads { without_threads(settings, &subject.books) } else { settings };
    subject.pool().reconfigure(|_| settings).unwrap();
    Fault::Reconfigure.add(1);
}
