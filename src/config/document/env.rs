//! `${NAME}` and `${NAME:default}`, as Spring writes them.

use std::borrow::Cow;

const MAX_VALUE_BYTES: usize = 8 << 10;

/// Replaces the variables in `text`. An error never quotes `text`, which may be a password that only looks like a
/// variable.
pub(super) fn expand<'a>(text: &'a str, variable: &dyn Fn(&str) -> Option<String>) -> Result<Cow<'a, str>, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${").filter(|_| expanded.len() <= MAX_VALUE_BYTES) {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or("`${` is not closed; write `$${` for the characters")?;
        if inside.contains("${") {
            return Err("one `${...}` cannot hold another".into());
        }
        let (name, default) = inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = variable(name);
        expanded.extend([before, value.as_deref().or(default).ok_or_else(|| unset(name))?]);
        rest = after;
    }
    if expanded.len() + rest.len() > MAX_VALUE_BYTES {
        return Err(format!("the value is above the limit of {} KiB", MAX_VALUE_BYTES >> 10));
    }
    Ok(if expanded.is_empty() { rest.into() } else { (expanded + rest).into() })
}

fn unset(name: &str) -> String {
    if name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')) {
        format!("the environment variable `{name}` is not set")
    } else {
        "the environment variable in `${...}` is not set; write `$${` for the characters".into()
    }
}
