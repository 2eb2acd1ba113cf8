//! Writes a job as JSON that can be read again.

mod finite;

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// serde_json writes any depth of nesting, but reads only this many levels.
const MAX_DEPTH: usize = 127;

pub(super) fn encode(job: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut json = Vec::with_capacity(128);
    let mut has_null = false;
    job.serialize(&mut Serializer::with_formatter(&mut json, CheckingFormatter { depth: 0, has_null: &mut has_null }))?;
    if has_null {
        job.serialize(finite::Finite)?;
    }
    Ok(json)
}

/// Writes compact JSON, limits its depth, and notes any `null`, which may stand for a number that is not finite.
struct CheckingFormatter<'a> {
    depth: usize,
    has_null: &'a mut bool,
}

impl CheckingFormatter<'_> {
    fn open(&mut self, writer: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(io::Error::other(format!("it is nested more than {MAX_DEPTH} levels deep")));
        }
        writer.write_all(bracket)
    }

    fn close(&mut self, writer: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        writer.write_all(bracket)
    }
}

impl Formatter for CheckingFormatter<'_> {
    fn write_null<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        *self.has_null = true;
        writer.write_all(b"null")
    }

    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"}")
    }
}
