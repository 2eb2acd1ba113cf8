//! The names that a process goes by in alarms and in the console, unless it is given others.

use std::{env, process};

/// The program's file name.
pub(crate) fn application() -> String {
    let program = env::current_exe().ok().and_then(|path| Some(path.file_stem()?.to_string_lossy().into_owned()));
    program.unwrap_or_else(|| "unnamed".into())
}

/// The host's name and the process id.
pub(crate) fn instance() -> String {
    format!("{}/{}", gethostname::gethostname().to_string_lossy(), process::id())
}
