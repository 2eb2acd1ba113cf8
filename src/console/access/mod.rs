//! Who may come in: passwords, the one-time link, and sessions.

pub(super) mod cookies;
pub(super) mod guard;
mod passwords;
mod sessions;

use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;

use super::{Settings, is_same_secret, say};
use crate::config::Role;
pub(super) use passwords::Denied;
use passwords::{Passwords, browser_mark};
use sessions::Sessions;

const LINK_USER: &str = "one-time link";

pub(super) struct Access {
    settings: Settings,
    passwords: Passwords,
    sessions: Mutex<Sessions>,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    /// What goes before it when it is printed.
    base: String,
    unused_key: Option<String>,
}

/// Somebody who is logged in.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) name: String,
    pub(super) role: Role,
    /// What each of their forms must carry.
    pub(super) csrf: String,
    session: String,
}

/// What a login leaves with the browser.
pub(super) struct Admission {
    session: String,
    browser_mark: Option<String>,
}

impl Access {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, passwords: Passwords::new(), sessions: Mutex::default(), link: Mutex::default() }
    }

    pub(super) fn has_users(&self) -> bool {
        !self.settings.get().users.is_empty()
    }

    pub(super) fn link(&self) -> Option<String> {
        (!self.has_users()).then(|| format!("login?key={}", self.link.lock().unused_key.get_or_insert_with(random)))
    }

    pub(super) fn announce_at(&self, base: &str) {
        self.link.lock().base = base.to_owned();
        self.announce();
    }

    /// So that whoever has logged out, or lost the session, need not restart the process.
    pub(super) fn renew_link(&self) {
        if self.link.lock().unused_key.is_none() {
            self.announce();
        }
    }

    fn announce(&self) {
        if let Some(link) = self.link() {
            let base = self.link.lock().base.clone();
            say(format_args!("no users are configured; log in once at {base}/{link}"));
        }
    }

    pub(super) fn redeem(&self, key: &str) -> Result<Admission, Denied> {
        let is_right = |unused: &mut String| !self.has_users() && is_same_secret(unused, key);
        self.link.lock().unused_key.take_if(is_right).ok_or(Denied::SpentLink)?;
        Ok(Admission { session: self.sessions.lock().open(None), browser_mark: None })
    }

    pub(super) async fn log_in(&self, name: &str, password: &str, marks: &[String]) -> Result<Admission, Denied> {
        let user = self.passwords.check(self.settings.get().users, name, password, marks).await?;
        Ok(Admission { browser_mark: Some(browser_mark(&user)), session: self.sessions.lock().open(Some(user)) })
    }

    pub(super) fn log_out(&self, visitor: &Visitor) {
        self.sessions.lock().close(&visitor.session);
    }

    /// The role is the one in the settings now. A session ends with its user or their password.
    fn visitor(&self, id: &str) -> Option<Visitor> {
        let (users, mut sessions) = (self.settings.get().users, self.sessions.lock());
        let session = sessions.get(id)?;
        let identity = match &session.user {
            Some(then) => users
                .into_iter()
                .find(|now| now.name == then.name && now.password_hash == then.password_hash)
                .map(|user| (user.name, user.role)),
            None => users.is_empty().then(|| (LINK_USER.to_owned(), Role::Editor)),
        };
        let visitor =
            identity.map(|(name, role)| Visitor { name, role, csrf: session.csrf.clone(), session: id.into() });
        if visitor.is_none() {
            sessions.close(id);
        }
        visitor
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn random() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
