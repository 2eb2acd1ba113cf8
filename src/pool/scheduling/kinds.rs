//! Which jobs are alike: those with one name, or else those with one closure and line.

use std::any::TypeId;

use foldhash::HashMap;

use crate::clock::Nanos;
use crate::policy::{KindId, MEMORY};
use crate::task::{JobRef, Site};

/// The most names that one line, and a pool, tell apart. A line that names each job differently must not
/// use them all up, so its further jobs count as having no name.
const NAMES_PER_LINE: usize = 32;
const NAMES: usize = 4 * NAMES_PER_LINE;

#[derive(Default)]
pub(super) struct Kinds {
    /// By the address of the line's `Location`, and the closure's type.
    by_line: HashMap<(usize, TypeId), Line>,
    by_name: HashMap<Box<str>, Name>,
    /// What each number stands for.
    labels: Vec<(Site, Option<Box<str>>)>,
    /// Numbers whose name has been forgotten.
    spare: Vec<KindId>,
    next_sweep: Nanos,
}

#[derive(Default)]
struct Line {
    kind: Option<KindId>,
    names: usize,
}

struct Name {
    kind: KindId,
    line: (usize, TypeId),
    last_used: Nanos,
}

impl Kinds {
    /// Returns the job's kind, and whether that number is new to it.
    #[inline]
    pub(super) fn of(&mut self, job: &JobRef, now: Nanos) -> (KindId, bool) {
        let name = job.options().name.as_deref();
        if let Some(known) = name.and_then(|name| self.by_name.get_mut(name)) {
            known.last_used = now;
            return (known.kind, false);
        }
        let key = (std::ptr::from_ref(job.site()).addr(), job.work_type());
        let line = self.by_line.entry(key).or_default();
        let name = name.filter(|_| line.names < NAMES_PER_LINE && self.by_name.len() < NAMES);
        if let (None, Some(kind)) = (name, line.kind) {
            return (kind, false);
        }
        let kind = self.spare.pop().unwrap_or(KindId(self.labels.len()));
        match name {
            Some(name) => {
                line.names += 1;
                self.by_name.insert(name.into(), Name { kind, line: key, last_used: now });
            }
            None => line.kind = Some(kind),
        }
        let label = (job.site(), name.map(Box::from));
        match self.labels.get_mut(kind.0) {
            Some(old) => *old = label,
            None => self.labels.push(label),
        }
        (kind, true)
    }

    /// Now and then, forgets the names that have had no new job for a long time, and have none in the pool.
    #[inline]
    pub(super) fn sweep(&mut self, is_unused: impl Fn(KindId) -> bool, now: Nanos) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + MEMORY / 8;
        for (_, name) in self.by_name.extract_if(|_, name| name.last_used + MEMORY < now && is_unused(name.kind)) {
            self.by_line.entry(name.line).and_modify(|line| line.names -= 1);
            self.spare.push(name.kind);
        }
    }

    /// The line that submitted the first job of this kind, and its name.
    pub(super) fn label(&self, kind: KindId) -> (Site, Option<&str>) {
        let (site, name) = &self.labels[kind.0];
        (site, name.as_deref())
    }
}
