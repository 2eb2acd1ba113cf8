//! What a fleet's console shows to an instance.

use std::net::SocketAddr;

use reqwest::Url;

use super::signature;
use crate::config::Secret;

/// The keys of a registration's metadata.
pub(super) const PATH_KEY: &str = "corepool-path";
pub(super) const DATA_ID_KEY: &str = "corepool-data-id";

/// A registered endpoint, as both sides spell it. The path cannot name another host.
pub(super) fn endpoint(address: SocketAddr, path: &str) -> String {
    // Without an IPv6 scope, which Nacos does not keep.
    let address = SocketAddr::new(address.ip(), address.port());
    let mut url = Url::parse(&format!("http://{address}")).expect("an IP address and a port make a URL");
    url.set_path(path);
    url.into()
}

/// Stands in for the token at one endpoint. Anybody may have registered that, so it must open no other.
pub(super) fn proof(token: &Secret, endpoint: &str) -> String {
    signature(token, &format!("corepool endpoint {endpoint}"))
}
