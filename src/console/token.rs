//! The credential with which a fleet's console reads an instance that it has discovered in Nacos.

use std::net::SocketAddr;

use reqwest::Url;

use super::signature;
use crate::config::Secret;

/// The keys of a registration's metadata.
pub(super) const PATH_KEY: &str = "corepool-path";
pub(super) const DATA_ID_KEY: &str = "corepool-data-id";

/// The URL of a registered endpoint, written so that console and instance get the same text. No `path` can change the
/// host.
pub(super) fn endpoint(address: SocketAddr, path: &str) -> String {
    // This drops any IPv6 scope, which Nacos does not keep.
    let address = SocketAddr::new(address.ip(), address.port());
    let mut url = Url::parse(&format!("http://{address}")).expect("an IP address and a port make a URL");
    url.set_path(path);
    url.into()
}

/// A credential that only this endpoint accepts. The token itself is not sent, since anybody may have registered the
/// endpoint and could then use it on the others.
pub(super) fn proof(token: &Secret, endpoint: &str) -> String {
    signature(token, &format!("corepool endpoint {endpoint}"))
}
