//! The store's operations in SQL, inside one transaction.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use crate::backlog::store::{Appended, Claim, Claimed, DeadLetter, Limits, NewJob, Status, StoreError, Verdict};

/// The file keeps this many free pages for the next jobs, and gives back at most `SHRINK_STEP` at a time.
const SPARE_PAGES: u64 = 256;
const SHRINK_STEP: u64 = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Counters {
    next_id: u64,
    fresh_id: u64,
    next_token: u64,
    depth: u64,
    dead: u64,
}

pub(super) struct Tables<'a> {
    db: &'a Connection,
    now: i64,
    loaded: Counters,
    counters: Counters,
    /// Whether the transaction may have made a job claimable sooner, so that waiting consumers must be woken.
    wakes_consumers: bool,
}

/// SQLite's integers are signed. No id or token comes near the largest.
fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl<'a> Tables<'a> {
    pub(super) fn load(db: &'a Connection) -> Result<Self> {
        let mut query = db.prepare_cached("SELECT next_id, fresh_id, next_token, depth, dead FROM counters")?;
        let (next_id, fresh_id, next_token, depth, dead) = query.query_row([], |row| row.try_into())?;
        let counters = Counters { next_id, fresh_id, next_token, depth, dead };
        let now = signed(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis());
        Ok(Self { db, now, loaded: counters, counters, wakes_consumers: false })
    }

    /// Writes the counters back. Returns whether waiting consumers must be woken.
    pub(super) fn save(self) -> Result<bool> {
        let Counters { next_id, fresh_id, next_token, depth, dead } = self.counters;
        if self.counters != self.loaded {
            let update = "UPDATE counters SET next_id = ?, fresh_id = ?, next_token = ?, depth = ?, dead = ?";
            self.execute(update, (next_id, fresh_id, next_token, depth, dead))?;
            if depth == 0 {
                self.shrink()?;
            }
        }
        Ok(self.wakes_consumers)
    }

    /// Gives free pages back to the file system. That moves pages in use, so it is cheap only when the backlog is
    /// empty.
    fn shrink(&self) -> Result<()> {
        let free: u64 = self.one("PRAGMA freelist_count", [], |row| row.get(0))?.unwrap_or(0);
        if free > SPARE_PAGES {
            self.db.pragma(None, "incremental_vacuum", signed(free.min(SHRINK_STEP)), |_| Ok(()))?;
        }
        Ok(())
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.db.prepare_cached(sql)?.execute(params)
    }

    fn one<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row<'_>) -> Result<T>) -> Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(params, read).optional()
    }

    /// The time at which `span` from now ends, rounded up so that it never ends early.
    fn after(&self, span: Duration) -> i64 {
        self.now.saturating_add(signed(span.as_millis())).saturating_add((!span.is_zero()).into())
    }

    pub(super) fn append(&mut self, jobs: &[NewJob], limits: Limits) -> Result<Result<Vec<Appended>, StoreError>> {
        // Everything is decided before anything is written, since other calls share the transaction.
        let (mut appended, mut new_keys) = (Vec::with_capacity(jobs.len()), HashMap::new());
        let mut next_id = self.counters.next_id;
        for job in jobs {
            if let Some(key) = job.key.as_deref() {
                if let Some(id) = new_keys.get(key).copied().or(self.owner_of(key)?) {
                    appended.push(Appended::Duplicate(id));
                    continue;
                }
                new_keys.insert(key, next_id);
            }
            appended.push(Appended::Stored(next_id));
            next_id += 1;
        }
        let added = next_id - self.counters.next_id;
        if added == 0 {
            return Ok(Ok(appended));
        }
        if self.counters.depth + self.counters.dead + added > limits.max_jobs {
            return Ok(Err(StoreError::Full));
        }

        self.forget_keys(2 * new_keys.len() + 100)?;
        let mut insert = self.db.prepare_cached("INSERT INTO jobs VALUES (?, ?, ?)")?;
        let mut insert_key = self.db.prepare_cached("INSERT OR REPLACE INTO keys VALUES (?, ?, ?)")?;
        for (job, appended) in jobs.iter().zip(&appended) {
            let Appended::Stored(id) = appended else { continue };
            insert.execute((id, self.now, &job.payload))?;
            if let Some(key) = &job.key {
                insert_key.execute((key, id, self.after(limits.key_retention)))?;
            }
        }
        self.count_appended(added);
        Ok(Ok(appended))
    }

    fn count_appended(&mut self, jobs: u64) {
        // Consumers wait only while no job is fresh (never claimed), so only the first fresh job wakes them.
        self.wakes_consumers |= self.counters.fresh_id == self.counters.next_id;
        self.counters.next_id += jobs;
        self.counters.depth += jobs;
    }

    fn owner_of(&self, key: &str) -> Result<Option<u64>> {
        let query = "SELECT id FROM keys WHERE key = ?
                     AND (expires_at > ? OR EXISTS (SELECT 1 FROM jobs WHERE jobs.id = keys.id))";
        self.one(query, (key, self.now), |row| row.get(0))
    }

    /// Deletes expired idempotency keys. It reads only the `most` that expired first, so that its time is bounded.
    fn forget_keys(&self, most: usize) -> Result<()> {
        let query = "SELECT key, id, EXISTS (SELECT 1 FROM claims WHERE claims.id = keys.id) FROM keys
                     WHERE expires_at <= ? ORDER BY expires_at, id LIMIT ?";
        let mut query = self.db.prepare_cached(query)?;
        let expired = query.query_map((self.now, signed(most)), |row| <(String, u64, bool)>::try_from(row))?;
        let mut delete = self.db.prepare_cached("DELETE FROM keys WHERE key = ?")?;
        for (key, id, is_unfinished) in expired.collect::<Result<Vec<_>>>()? {
            if id >= self.counters.fresh_id {
                break;
            } else if is_unfinished {
                // The key's job may never finish. The key moves behind the other expired keys, so as not to block them.
                self.execute("UPDATE keys SET expires_at = ? WHERE key = ?", (self.now, key))?;
            } else {
                delete.execute([key])?;
            }
        }
        Ok(())
    }

    pub(super) fn end_all_leases(&self) -> Result<()> {
        self.execute("UPDATE claims SET leased = 0, due_at = 0 WHERE leased = 1", []).map(drop)
    }

    pub(super) fn claim(&mut self, max_jobs: usize, max_bytes: usize, lease: Duration) -> Result<Vec<Claimed>> {
        // Giving all due jobs the same `due_at` lets the index list them by id, without scanning those that are not
        // due.
        let mark_due = "UPDATE claims SET leased = 0, due_at = 0 WHERE leased IN (0, 1) AND due_at BETWEEN 1 AND ?";
        self.execute(mark_due, [self.now])?;

        let Counters { fresh_id, next_token: token, .. } = self.counters;
        let (mut jobs, mut bytes) = (Vec::new(), 0);
        let due = "SELECT id, payload, attempts + 1, failures, token NOTNULL, isolated
                   FROM claims CROSS JOIN jobs USING (id)
                   WHERE leased = 0 AND due_at = 0 AND id < ? ORDER BY claims.id";
        let fresh = "SELECT id, payload, 1, 0, 0, 0 FROM jobs WHERE id >= ? ORDER BY id";
        for query in [due, fresh] {
            let mut query = self.db.prepare_cached(query)?;
            let mut rows = query.query([fresh_id])?;
            while jobs.len() < max_jobs
                && (bytes < max_bytes || jobs.is_empty())
                && let Some(row) = rows.next()?
            {
                let (id, payload, attempt, failures, lapsed, isolated): (_, Vec<u8>, _, _, _, _) = row.try_into()?;
                bytes += payload.len();
                jobs.push(Claimed { claim: Claim { id, token }, payload, attempt, failures, lapsed, isolated });
            }
        }

        let mut write = self.db.prepare_cached("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, 1, ?, ?, ?)")?;
        for job in &jobs {
            write.execute((job.claim.id, job.attempt, token, self.after(lease), job.isolated, job.failures))?;
        }
        if let Some(last) = jobs.last() {
            self.counters.fresh_id = fresh_id.max(last.claim.id + 1);
            self.counters.next_token += 1;
        }
        Ok(jobs)
    }

    pub(super) fn renew(&mut self, claims: &[Claim], lease: Duration) -> Result<Vec<Claim>> {
        // A lease may now end sooner than a waiter expects.
        self.wakes_consumers = true;
        let mut update =
            self.db.prepare_cached("UPDATE claims SET leased = 1, due_at = ? WHERE id = ? AND token = ?")?;
        let mut stale = Vec::new();
        for claim in claims {
            if update.execute((self.after(lease), signed(claim.id), signed(claim.token)))? == 0 {
                stale.push(*claim);
            }
        }
        Ok(stale)
    }

    pub(super) fn settle(&mut self, verdicts: &[(Claim, Verdict)]) -> Result<Vec<Claim>> {
        let db = self.db;
        let mut delete_claim = db.prepare_cached("DELETE FROM claims WHERE id = ? AND token = ?")?;
        let mut delete_job = db.prepare_cached("DELETE FROM jobs WHERE id = ?")?;
        let bury = "INSERT INTO dead_letters SELECT id, attempts, ?3, payload FROM claims JOIN jobs USING (id)
                    WHERE id = ?1 AND token = ?2";
        let put_back = "UPDATE claims SET token = NULL, leased = 0, isolated = 0, due_at = ?3,
                        attempts = attempts - ?4, failures = failures + ?5 WHERE id = ?1 AND token = ?2";
        let isolate = "UPDATE claims SET isolated = 1 WHERE id = ? AND token = ?";

        let mut stale = Vec::new();
        for (claim, verdict) in verdicts {
            let (id, token) = (signed(claim.id), signed(claim.token));
            if let Verdict::Bury(error) = verdict {
                self.counters.dead += self.execute(bury, (id, token, error))? as u64;
            }
            let changed = match verdict {
                Verdict::Acknowledge | Verdict::Bury(_) => delete_claim.execute((id, token))?,
                Verdict::Retry(delay) => self.execute(put_back, (id, token, self.after(*delay), 0, 1))?,
                Verdict::Release => self.execute(put_back, (id, token, 0, 1, 0))?,
                Verdict::Isolate => self.execute(isolate, (id, token))?,
            };
            match verdict {
                _ if changed == 0 => stale.push(*claim),
                Verdict::Acknowledge | Verdict::Bury(_) => self.counters.depth -= delete_job.execute([id])? as u64,
                Verdict::Retry(_) | Verdict::Release => self.wakes_consumers = true,
                Verdict::Isolate => {}
            }
        }
        Ok(stale)
    }

    /// How long until a job is claimable, if nothing else happens.
    pub(super) fn time_to_work(&self) -> Result<Duration> {
        if self.counters.fresh_id < self.counters.next_id {
            return Ok(Duration::ZERO);
        }
        let query = "SELECT min(due_at) FROM (SELECT min(due_at) AS due_at FROM claims WHERE leased = 0
                                    UNION ALL SELECT min(due_at) FROM claims WHERE leased = 1)";
        let due_at: Option<i64> = self.one(query, [], |row| row.get(0))?.flatten();
        Ok(due_at.map_or(Duration::MAX, |due_at| between(self.now, due_at)))
    }

    pub(super) fn status(&self) -> Result<Status> {
        let Counters { next_id, depth, dead, .. } = self.counters;
        let oldest = self.one("SELECT id, appended_at FROM jobs ORDER BY id LIMIT 1", [], |row| row.try_into())?;
        let (committed, appended_at) = oldest.unwrap_or((next_id, self.now));
        let query = "SELECT count(*) FROM claims WHERE leased = 1 AND due_at > ?";
        let claimed = self.one(query, [self.now], |row| row.get(0))?.unwrap_or(0);
        Ok(Status { depth, claimed, dead, age: between(appended_at, self.now), committed, next_id })
    }

    pub(super) fn dead_letters(&self, after: u64, max: usize) -> Result<Vec<DeadLetter>> {
        let query = "SELECT id, payload, attempts, error FROM dead_letters WHERE id > ? ORDER BY id LIMIT ?";
        let letter = |row: &Row<'_>| {
            let (id, payload, attempts, error) = row.try_into()?;
            Ok(DeadLetter { id, payload, attempts, error })
        };
        self.db.prepare_cached(query)?.query_map((signed(after), signed(max)), letter)?.collect()
    }

    pub(super) fn retry_dead(&mut self, ids: &[u64]) -> Result<u64> {
        let revive = "INSERT INTO jobs SELECT ?, ?, payload FROM dead_letters WHERE id = ?";
        ids.iter().try_fold(0, |moved, &id| {
            let revived = self.execute(revive, (self.counters.next_id, self.now, signed(id)))?;
            self.count_appended(revived as u64);
            Ok(moved + self.purge_dead(&[id])?)
        })
    }

    pub(super) fn purge_dead(&mut self, ids: &[u64]) -> Result<u64> {
        let delete = |&id: &u64| self.execute("DELETE FROM dead_letters WHERE id = ?", [signed(id)]);
        let purged = ids.iter().map(delete).sum::<Result<usize>>()? as u64;
        self.counters.dead -= purged;
        Ok(purged)
    }
}

fn between(earlier: i64, later: i64) -> Duration {
    Duration::from_millis(later.saturating_sub(earlier).try_into().unwrap_or(0))
}
