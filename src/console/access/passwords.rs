//! Checking passwords at a bounded cost, and alike for every name.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;

use argon2::{Argon2, PasswordHash, PasswordVerifier};
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::config::UserConfig;
use crate::console::{is_same_secret, signature};
use crate::{Pool, Queue};

const FOR_ONE_NAME: Quota = Quota::per_minute(NonZeroU32::new(10).unwrap());
const FOR_ALL_NAMES: Quota = Quota::per_minute(NonZeroU32::new(120).unwrap());
/// Above a burst of `FOR_ALL_NAMES`, so that guesses leave room for known browsers.
const MOST_WAITING: usize = 256;

pub(in crate::console) enum Denied {
    WrongPassword,
    SpentLink,
    TooManyTries,
}

pub(super) struct Passwords {
    /// Keyed by 16 bits of the name's hash, which bounds it whatever names are tried.
    by_name: DefaultKeyedRateLimiter<u16>,
    overall: DefaultDirectRateLimiter,
    /// Only a user's name can get in here, and only from a browser that they have logged in with.
    by_known_browser: DefaultKeyedRateLimiter<String>,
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
            by_known_browser: RateLimiter::keyed(FOR_ONE_NAME),
            hasher: RandomState::new(),
            checker: checker.build().expect("these settings are valid"),
        }
    }

    /// `marks` are those that the browser shows.
    pub(super) async fn check(
        &self,
        users: Vec<UserConfig>,
        name: &str,
        password: &str,
        marks: &[String],
    ) -> Result<UserConfig, Denied> {
        let hash = self.hasher.hash_one(name);
        // An unknown name is checked against some user's hash, so that it takes as long as a known one.
        let decoy = (hash >> 16) as usize % users.len().max(1);
        let user = users.iter().find(|user| user.name == name).or(users.get(decoy)).ok_or(Denied::WrongPassword)?;
        let mark = browser_mark(user);
        let is_known = marks.iter().any(|shown| is_same_secret(shown, &mark)) && user.name == name;
        let may_try = match is_known {
            true => self.by_known_browser.check_key(&user.name).is_ok(),
            false => self.by_name.check_key(&(hash as u16)).is_ok() && self.overall.check().is_ok(),
        };
        if !may_try {
            return Err(Denied::TooManyTries);
        }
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

/// What a browser keeps after a login, so that others' guesses cannot use up its tries. It lets nobody in.
///
/// The hash's salt is the secret, so a mark outlasts a restart and ends with the password.
pub(super) fn browser_mark(user: &UserConfig) -> String {
    signature(&user.password_hash, &format!("corepool browser {}", user.name))
}
