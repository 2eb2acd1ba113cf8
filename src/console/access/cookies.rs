//! The cookies of a session, and of a browser that has logged in before.
//!
//! They have no `Path`, so the browser takes the directory of the login page as it sees it, whatever a proxy rewrites.

use axum::http::{HeaderMap, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};

use super::{Login, text};

const SESSION: &str = "corepool";
const BROWSER: &str = "corepool-browser";
const BROWSER_SECONDS: u64 = 365 * 24 * 60 * 60;

pub(super) fn sessions(request: &HeaderMap) -> Vec<String> {
    values(request, SESSION)
}

pub(in crate::console) fn device_tokens(request: &HeaderMap) -> Vec<String> {
    values(request, BROWSER)
}

pub(in crate::console) fn set_login(request: &HeaderMap, login: Login, then: &str) -> Response {
    let token = login.device_token.map(|token| (BROWSER, format!("{token}; Max-Age={BROWSER_SECONDS}")));
    set(request, [(SESSION, login.session)].into_iter().chain(token), then)
}

pub(in crate::console) fn clear_session(request: &HeaderMap, then: &str) -> Response {
    set(request, [(SESSION, "; Max-Age=0".to_owned())], then)
}

/// The cookie's name, with the port in it. Cookies do not tell ports apart, so each console on a host needs names of
/// its own.
fn name(request: &HeaderMap, kind: &str) -> String {
    let port = text(request, "host").and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or(kind.into(), |port| format!("{kind}-{port}"))
}

fn values(request: &HeaderMap, kind: &str) -> Vec<String> {
    let start = name(request, kind) + "=";
    let lines = request.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let line = Vec::from_iter(lines).join(";");
    line.split(';').filter_map(|cookie| cookie.trim().strip_prefix(&start)).map(str::to_owned).collect()
}

fn set(request: &HeaderMap, cookies: impl IntoIterator<Item = (&'static str, String)>, then: &str) -> Response {
    let is_https = text(request, "origin").is_some_and(|origin| origin.starts_with("https://"))
        || text(request, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"));
    let secure = if is_https { "; Secure" } else { "" };
    let line = |(kind, value)| format!("{}={value}; HttpOnly; SameSite=Lax{secure}", name(request, kind));
    let headers = cookies.into_iter().map(|cookie| (header::SET_COOKIE, line(cookie)));
    (AppendHeaders(headers), Redirect::to(then)).into_response()
}
