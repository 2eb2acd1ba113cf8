//! Who may come in: passwords, the one-time link, and sessions.

pub(super) mod cookies;
pub(super) mod guard;
mod passwords;
mod sessions;

use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;

use super::{Settings, is_same_secret, print_notice};
use crate::config::Role;
pub(super) use passwords::Denied;
use passwords::{Passwords, device_token};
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
    /// The console's address, which is printed before the link.
    base: String,
    unused_key: Option<String>,
}

/// Somebody who is logged in.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) name: String,
    pub(super) role: Role,
    /// The token that each of this visitor's forms must carry.
    pub(super) csrf: String,
    session: String,
}

/// The values of the cookies that a successful login sets.
pub(super) struct Login {
    session: String,
    device_token: Option<String>,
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

    /// Prints a new link if the last is used up, so that whoever has lost the session need not restart the process.
    pub(super) fn renew_link(&self) {
        if self.link.lock().unused_key.is_none() {
            self.announce();
        }
    }

    fn announce(&self) {
        if let Some(link) = self.link() {
            let base = self.link.lock().base.clone();
            print_notice(format_args!("no users are configured; log in once at {base}/{link}"));
        }
    }

    pub(super) fn redeem(&self, key: &str) -> Result<Login, Denied> {
        let is_right = |unused: &mut String| !self.has_users() && is_same_secret(unused, key);
        self.link.lock().unused_key.take_if(is_right).ok_or(Denied::SpentLink)?;
        Ok(Login { session: self.sessions.lock().open(None), device_token: None })
    }

    pub(super) async fn log_in(&self, name: &str, password: &str, tokens: &[String]) -> Result<Login, Denied> {
        let user = self.passwords.check(self.settings.get().users, name, password, tokens).await?;
        Ok(Login { device_token: Some(device_token(&user)), session: self.sessions.lock().open(Some(user)) })
    }

    pub(super) fn log_out(&self, visitor: &Visitor) {
        self.sessions.lock().close(&visitor.session);
    }

    /// Finds a session's visitor, with the role that the settings now give. Removing a user or changing their password
    /// ends their sessions.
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
