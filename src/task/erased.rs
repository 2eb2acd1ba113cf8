//! Values whose type is hidden from the executor that carries them.

use std::any::Any;

use super::Error;

/// The value of a [`Callable`](crate::Callable).
#[derive(Debug)]
pub struct ErasedValue(Box<dyn Any + Send>);

impl ErasedValue {
    pub(crate) fn new(value: impl Any + Send) -> Self {
        Self(Box::new(value))
    }

    /// An executor that passes its jobs to another one wraps their values once more.
    pub(super) fn restore<T: 'static>(mut self) -> Result<T, Error> {
        loop {
            self = match self.0.downcast() {
                Ok(value) => return Ok(*value),
                Err(other) => *other.downcast().map_err(|_| Error::failed("an executor swapped two jobs' values"))?,
            };
        }
    }
}
