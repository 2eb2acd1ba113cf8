//! Matching, suggesting and quoting the words of a document.

use std::fmt;

/// Spring binds `core-pool-size`, `corePoolSize` and `CORE_POOL_SIZE` alike.
fn letters(word: &str) -> impl Iterator<Item = u8> {
    word.bytes().filter(|byte| !matches!(byte, b'-' | b'_')).map(|byte| byte.to_ascii_lowercase())
}

pub(super) fn same(one: &str, other: &str) -> bool {
    letters(one).eq(letters(other))
}

/// The known word that `word` is most likely a slip for.
pub(super) fn closest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |word| letters(word).take(64).map(char::from).collect::<String>();
    let word = plain(word);
    let likeness = |candidate: &str| {
        let candidate = letters(candidate).map(char::from).collect::<String>();
        let slips = strsim::normalized_damerau_levenshtein(&word, &candidate);
        // An abbreviation, such as `keep-alive`, counts too.
        if word.len() >= 3 && candidate.contains(&word) { slips.max(0.6) } else { slips }
    };
    let likely = known.iter().map(|candidate| (likeness(candidate), *candidate)).filter(|(score, _)| *score >= 0.6);
    likely.rev().max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, candidate)| candidate)
}

/// What to write instead of an unknown word.
pub(super) struct Advice<'a>(pub(super) &'a str, pub(super) &'a [&'a str]);

impl fmt::Display for Advice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match closest(self.0, self.1) {
            Some(word) => write!(f, "did you mean `{word}`?"),
            None => write!(f, "expected one of {}", self.1.join(", ")),
        }
    }
}

/// Shows only the first word. A lost space or colon can glue a secret to a key or another value.
pub(super) struct Harmless<'a>(pub(super) &'a str);

impl fmt::Display for Harmless<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word: String =
            self.0.chars().take_while(|c| c.is_alphanumeric() || "-_.,+%${}".contains(*c)).take(48).collect();
        write!(f, "{word}{}", if word.len() < self.0.len() { "…" } else { "" })
    }
}
