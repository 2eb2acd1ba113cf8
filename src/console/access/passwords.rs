//! Checking passwords at a bounded cost, and alike for every name.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;

use argon2::{Argon2, PasswordHash, PasswordVerifier};
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::config::UserConfig;
use crate::{Pool, Queue};

const FOR_ONE_NAME: Quota = Quota::per_minute(NonZeroU32::new(10).unwrap());
const FOR_ALL_NAMES: Quota = Quota::per_minute(NonZeroU32::new(120).unwrap());
const MOST_WAITING: usize = 32;

pub(in crate::console) enum Denied {
    WrongPassword,
    SpentLink,
    TooManyTries,
}

pub(super) struct Passwords {
    /// Keyed by 16 bits of the name's hash, which bounds it whatever names are tried.
    by_name: DefaultKeyedRateLimiter<u16>,
    overall: DefaultDirectRateLimiter,
    hasher: RandomState,
    /// Its own, so that a check waits for none of the application's threads and takes at most one core.
    checker: Pool,
}

impl Passwords {
    pub(super) fn new() -> Self {
        let checker = Pool::builder("corepool-login").core(0).max(1).queue(Queue::bounded(MOST_WAITING).eager());
        Self {
            by_name: RateLimiter::keyed(FOR_ONE_NAME),
            overall: RateLimiter::direct(FOR_ALL_NAMES),
            hasher: RandomState::new(),
            checker: checker.build().expect("these settings are valid"),
        }
    }

    pub(super) async fn check(&self, users: Vec<UserConfig>, name: &str, password: &str) -> Result<UserConfig, Denied> {
        let hash = self.hasher.hash_one(name);
        if self.by_name.check_key(&(hash as u16)).is_err() || self.overall.check().is_err() {
            return Err(Denied::TooManyTries);
        }
        // An unknown name is checked against some user's hash, so that it takes as long as a known one.
        let decoy = (hash >> 16) as usize % users.len().max(1);
        let user = users.iter().find(|user| user.name == name).or(users.get(decoy)).ok_or(Denied::WrongPassword)?;
        let (stored, password) = (user.password_hash.clone(), password.to_owned());
        let verify = move || {
            let stored = PasswordHash::new(stored.expose());
            stored.is_ok_and(|stored| Argon2::default().verify_password(password.as_bytes(), &stored).is_ok())
        };
        match self.checker.supply_async(verify).cancel_on_drop().await {
            Ok(true) if user.name == name => Ok(user.clone()),
            Ok(_) => Err(Denied::WrongPassword),
            Err(_) => Err(Denied::TooManyTries),
        }
    }
}
