//! Sessions, in memory and bounded.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::random;
use crate::config::UserConfig;

const LIFE: Duration = Duration::from_secs(12 * 60 * 60);
/// The limit is for each user, so that nobody's logins can end another's session.
const MOST_SESSIONS: usize = 16;

#[derive(Default)]
pub(super) struct Sessions(HashMap<String, Session>);

pub(super) struct Session {
    /// The user's entry as it was at the login, or `None` for a login by the one-time link.
    pub(super) user: Option<UserConfig>,
    pub(super) csrf: String,
    opened: Instant,
}

impl Sessions {
    pub(super) fn open(&mut self, user: Option<UserConfig>) -> String {
        self.0.retain(|_, session| session.opened.elapsed() < LIFE);
        let name = user.as_ref().map(|user| &user.name);
        let theirs = self.0.iter().filter(|(_, session)| session.user.as_ref().map(|user| &user.name) == name);
        if theirs.clone().count() >= MOST_SESSIONS
            && let Some((oldest, _)) = theirs.min_by_key(|(_, session)| session.opened)
        {
            self.close(&oldest.clone());
        }
        let id = random();
        self.0.insert(id.clone(), Session { user, csrf: random(), opened: Instant::now() });
        id
    }

    pub(super) fn get(&self, id: &str) -> Option<&Session> {
        self.0.get(id).filter(|session| session.opened.elapsed() < LIFE)
    }

    pub(super) fn close(&mut self, id: &str) {
        self.0.remove(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_keeps_only_the_latest_sessions() {
        let mut sessions = Sessions::default();
        let ids: Vec<_> = (0..100).map(|_| sessions.open(None)).collect();
        assert_eq!(sessions.0.len(), MOST_SESSIONS);
        assert!(sessions.get(&ids[0]).is_none() && sessions.get(&ids[99]).is_some());
    }
}
