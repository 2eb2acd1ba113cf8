//! The styles and scripts, compiled in.

use std::sync::LazyLock;

use axum::http::header;
use axum::routing::{MethodRouter, get};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

pub(super) const STYLES: &str =
    concat!(include_str!("assets/vendor/uPlot.min.css"), include_str!("assets/console.css"));
pub(super) const SCRIPT: &str = include_str!("assets/console.js");
pub(super) const CHARTS: &str =
    concat!(include_str!("assets/vendor/uPlot.iife.min.js"), ";\n", include_str!("assets/charts.js"));

/// A hash of the assets. It goes into each asset's address, so that browsers can keep it for good.
pub(super) static VERSION: LazyLock<String> =
    LazyLock::new(|| format!("{:x}", md5::compute([STYLES, SCRIPT, CHARTS].concat())));

/// The content security policy. Assets are served only after a login, so the login and error pages have their styles
/// inline, and the policy allows those by their hash.
pub(super) static POLICY: LazyLock<String> = LazyLock::new(|| {
    // A checkout may have CRLF, which a browser reads as LF before it hashes.
    let styles = BASE64_STANDARD.encode(Sha256::digest(STYLES.replace("\r\n", "\n")));
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{styles}'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub(super) fn serve<S: Clone + Send + Sync + 'static>(kind: &'static str, text: &'static str) -> MethodRouter<S> {
    let keep = (header::CACHE_CONTROL, "private, max-age=31536000, immutable");
    get(async move || ([(header::CONTENT_TYPE, kind), keep], text))
}
