//! The one place that catches panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs user code, and turns a panic into its message.
#[inline]
pub(crate) fn catch<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(into_message)
}

/// Runs user code whose panic has no caller to go to, and logs it.
#[inline]
pub(crate) fn contain(what: &'static str, code: impl FnOnce()) {
    if let Err(panic) = catch(code) {
        tracing::error!(panic, "{what} panicked");
    }
}

/// Drops a user's value.
#[inline]
pub(crate) fn dispose<T>(value: T) {
    contain("a destructor", || drop(value));
}

#[cold]
fn into_message(payload: Box<dyn Any + Send>) -> String {
    let message = match (payload.downcast_ref::<&str>(), payload.downcast_ref::<String>()) {
        (Some(text), _) => (*text).to_owned(),
        (_, Some(text)) => text.clone(),
        _ => "a panic whose payload is not text".to_owned(),
    };
    // The payload's destructor may panic too. Dropping that second payload could go on for ever.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(second);
    }
    message
}
