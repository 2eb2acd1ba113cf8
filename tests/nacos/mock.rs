//! What Nacos does and r-nacos does not: compare-and-swap, the v3 interface and forgetting instances.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::{Form, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use corepool::config::nacos::{Builder, NacosSource};
use serde_json::json;

use crate::DATA_ID;

type Fields = HashMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Version {
    /// Only v1, as 2.3 to 2.5.
    #[default]
    Two,
    /// Both, as 3.0.
    Three,
    /// Only v3, and 404 for v1, as 3.2.
    ThreeTwo,
    /// Only v3, and 410 for v1.
    ThreeWithV1Off,
}

#[derive(Default)]
pub struct Nacos {
    pub version: Version,
    /// The documents are keyed by the namespace as the client spelled it.
    pub documents: HashMap<String, String>,
    /// Someone else's edit, which lands just before the next publish.
    pub rival: Option<String>,
    pub reads_to_refuse: u32,
    pub metadata: Option<String>,
    /// How many services are listed.
    pub services: usize,
    /// If set, every call needs the token of the login with this number.
    pub logins: Option<u32>,
    pub token_seconds: u64,
    /// The method and path of each call, and the status that it got.
    pub calls: Vec<(String, u16)>,
}

#[derive(Clone)]
pub struct Mock {
    state: Arc<Mutex<Nacos>>,
    address: String,
}

impl Mock {
    pub async fn start(version: Version) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(Mutex::new(Nacos { version, token_seconds: 18_000, ..Nacos::default() }));
        let mock = Self { state, address: listener.local_addr().unwrap().to_string() };
        tokio::spawn(axum::serve(listener, Router::new().fallback(serve).with_state(mock.clone())).into_future());
        mock
    }

    pub fn source(&self) -> Builder {
        NacosSource::builder(&self.address, DATA_ID)
    }

    pub fn state(&self) -> MutexGuard<'_, Nacos> {
        self.state.lock().unwrap()
    }

    pub fn count(&self, call: &str) -> usize {
        self.state().calls.iter().filter(|(made, _)| made.contains(call)).count()
    }
}

async fn serve(
    State(mock): State<Mock>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    Query(mut fields): Query<Fields>,
    form: Result<Form<Fields>, axum::extract::rejection::FormRejection>,
) -> Response {
    assert!(!fields.contains_key("password") && !fields.contains_key("accessToken"), "a secret is in the URL");
    fields.extend(form.map(|form| form.0).unwrap_or_default());
    let call = format!("{method} {}", uri.path().strip_prefix("/nacos").unwrap());
    let mut nacos = mock.state();
    let response = nacos.answer(&call, &headers, &fields);
    nacos.calls.push((call, response.status().as_u16()));
    response
}

fn md5_of(text: &str) -> String {
    format!("{:x}", md5::compute(text))
}

fn coded(code: u32, data: serde_json::Value) -> Response {
    axum::Json(json!({ "code": code, "data": data })).into_response()
}

impl Nacos {
    fn answer(&mut self, call: &str, headers: &HeaderMap, fields: &Fields) -> Response {
        let is_v3 = call.contains("/v3/");
        match (self.version, is_v3) {
            (Version::Two, true) | (Version::ThreeTwo, false) => return StatusCode::NOT_FOUND.into_response(),
            (Version::ThreeWithV1Off, false) => return StatusCode::GONE.into_response(),
            _ => {}
        }
        if let Some(logins) = &mut self.logins {
            if matches!(call, "POST /v1/auth/login" | "POST /v3/auth/user/login") {
                *logins += 1;
                return axum::Json(json!({ "accessToken": format!("t{logins}"), "tokenTtl": self.token_seconds }))
                    .into_response();
            }
            if headers.get("Authorization").is_none_or(|token| *token != format!("Bearer t{logins}")) {
                return StatusCode::FORBIDDEN.into_response();
            }
        }
        let done = |word: &'static str| if is_v3 { coded(0, word.into()) } else { word.into_response() };
        let namespace = fields.get(if is_v3 { "namespaceId" } else { "tenant" }).cloned().unwrap_or_default();
        match call {
            "GET /v1/cs/configs" | "GET /v3/client/cs/config" => self.read(is_v3, &namespace, fields),
            "POST /v1/cs/configs" | "POST /v3/admin/cs/config" => {
                assert_eq!(fields["type"], "yaml");
                self.documents.extend(self.rival.take().map(|text| (namespace.clone(), text)));
                let expected = headers.get("casMd5").filter(|md5| !md5.is_empty());
                if expected.zip(self.documents.get(&namespace)).is_some_and(|(md5, text)| *md5 != md5_of(text)) {
                    let message = "Cas publish fail, server md5 may have changed.";
                    return (StatusCode::INTERNAL_SERVER_ERROR, message).into_response();
                }
                self.documents.insert(namespace, fields["content"].clone());
                done("true")
            }
            // The mock answers a long poll at once, which a client must survive too.
            "POST /v1/cs/configs/listener" => {
                assert!(headers.contains_key("Long-Pulling-Timeout"));
                let entry: Vec<_> = fields["Listening-Configs"].strip_suffix('\x01').unwrap().split('\x02').collect();
                let text = self.documents.get(entry.get(3).copied().unwrap_or_default());
                let is_same = text.map(|text| md5_of(text)).unwrap_or_default() == entry[2];
                (if is_same { String::new() } else { format!("{}%02{}%01\n", entry[0], entry[1]) }).into_response()
            }
            "PUT /v1/ns/instance/beat" => coded(if self.metadata.is_some() { 10200 } else { 20404 }, json!(null)),
            "POST /v3/client/ns/instance" if fields.contains_key("heartBeat") => {
                coded(if self.metadata.is_some() { 0 } else { 21003 }, json!(null))
            }
            "POST /v1/ns/instance" | "POST /v3/client/ns/instance" => {
                self.metadata = Some(fields["metadata"].clone());
                done("ok")
            }
            "DELETE /v1/ns/instance" | "DELETE /v3/client/ns/instance" => {
                self.metadata = None;
                done("ok")
            }
            "GET /v1/console/namespaces" | "GET /v3/admin/core/namespace/list" => {
                let default = if is_v3 { "public" } else { "" };
                coded(if is_v3 { 0 } else { 200 }, json!([{ "namespace": default }, { "namespace": "staging" }]))
            }
            "GET /v1/ns/service/list" | "GET /v3/admin/ns/service/list" => self.services(is_v3, fields),
            "GET /v1/ns/instance/list" | "GET /v3/client/ns/instance/list" => {
                let at =
                    |ip| json!({ "ip": ip, "port": 80, "healthy": false, "metadata": { "of": fields["serviceName"] } });
                let hosts = json!([at("127.0.0.1"), at("localhost")]);
                if is_v3 { coded(0, hosts) } else { axum::Json(json!({ "hosts": hosts })).into_response() }
            }
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    fn services(&self, is_v3: bool, fields: &Fields) -> Response {
        let [page, size] = ["pageNo", "pageSize"].map(|key| fields[key].parse::<usize>().unwrap());
        assert!(size <= 500);
        let names = (0..self.services).map(|number| format!("s{number:04}")).skip((page - 1) * size).take(size);
        if !is_v3 {
            return axum::Json(json!({ "count": self.services, "doms": Vec::from_iter(names) })).into_response();
        }
        let items = names.map(|name| json!({ "name": name, "groupName": fields["groupNameParam"] }));
        coded(0, json!({ "totalCount": self.services, "pageItems": Vec::from_iter(items) }))
    }

    fn read(&mut self, is_v3: bool, namespace: &str, fields: &Fields) -> Response {
        assert_eq!(
            (&*fields["dataId"], &*fields[if is_v3 { "groupName" } else { "group" }]),
            (DATA_ID, "DEFAULT_GROUP")
        );
        if let Some(left) = self.reads_to_refuse.checked_sub(1) {
            self.reads_to_refuse = left;
            return StatusCode::CONFLICT.into_response();
        }
        // Only a read takes `public` for the default namespace.
        match (self.documents.get(if namespace == "public" { "" } else { namespace }), is_v3) {
            (Some(text), false) => ([("Content-MD5", md5_of(text))], text.clone()).into_response(),
            (Some(text), true) => coded(0, json!({ "content": text, "md5": md5_of(text) })),
            (None, false) => (StatusCode::NOT_FOUND, "config data not exist\n").into_response(),
            (None, true) => coded(20004, json!(null)),
        }
    }
}
