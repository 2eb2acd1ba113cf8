//! What is wrong with a setting.

use std::{error, fmt};

/// A setting that is out of range, or contradicts another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError {
    setting: &'static str,
    problem: String,
}

impl SettingsError {
    /// Says what `problem` a `setting` has, for settings of your own beside the pool's.
    pub fn new(setting: &'static str, problem: impl Into<String>) -> Self {
        Self { setting, problem: problem.into() }
    }

    pub(super) fn of_tenant(self, name: &str) -> Self {
        Self { problem: format!("for {name:?}, {}", self.problem), ..self }
    }

    /// The setting's name, such as `"max"` or `"queue capacity"`.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid `{}`: {}", self.setting, self.problem)
    }
}

impl error::Error for SettingsError {}
