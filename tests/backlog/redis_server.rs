//! A real redis-server of the test's own, on loopback.
//!
//! To run over TLS, set `COREPOOL_REDIS_TLS` to a directory with `ca.pem`, and `cert.pem` and `key.pem` for 127.0.0.1.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use corepool::backlog::{RedisStore, RedisStoreBuilder};
use redis::{ClientTlsConfig, FromRedisValue, TlsCertificates};

use crate::support::{PATIENCE, eventually_ok};

pub struct RedisServer {
    process: Option<Child>,
    pub port: u16,
    /// Added to the safe settings, at every start.
    pub settings: Vec<String>,
    data: tempfile::TempDir,
}

impl RedisServer {
    pub fn start(settings: &[&str]) -> Self {
        let settings = settings.iter().map(|word| word.to_string()).collect();
        let mut server = Self { process: None, port: 0, settings, data: tempfile::tempdir().unwrap() };
        for _attempt in 0..20 {
            // Below the ports that the OS hands out, so that no client takes it during a restart.
            // A cluster node also listens 10,000 higher.
            server.port = fastrand::u16(12_000..22_000);
            if server.launch() {
                return server;
            }
        }
        panic!("redis-server does not start: {}", server.log());
    }

    /// Kills it with SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Starts it again, on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        assert!(self.launch(), "redis-server does not start again: {}", self.log());
    }

    fn launch(&mut self) -> bool {
        let program =
            std::env::var_os("COREPOOL_REDIS").expect("COREPOOL_REDIS is not set: run `scripts/test backlog`");
        let mut command = Command::new(program);
        command.current_dir(&self.data).stdout(File::create(self.data.path().join("log")).unwrap());
        command.args(["--bind", "127.0.0.1", "--save", "", "--appendonly", "yes", "--appendfsync", "always"]);
        if let Some(tls) = tls_directory() {
            command.args(["--port", "0", "--tls-cluster", "yes", "--tls-port", &self.port.to_string()]);
            for (setting, file) in [("ca-cert", "ca.pem"), ("cert", "cert.pem"), ("key", "key.pem")] {
                command.arg(format!("--tls-{setting}-file")).arg(tls.join(file));
            }
        } else {
            command.args(["--port", &self.port.to_string()]);
        }
        self.process = Some(command.args(&self.settings).spawn().expect("redis-server cannot be run"));
        eventually_ok(|| match self.process.as_mut().unwrap().try_wait().unwrap() {
            Some(_) => Ok(false),
            None if self.log().contains("Ready to accept connections") => Ok(true),
            None => Err(format!("redis-server is ready: {}", self.log())),
        })
    }

    fn log(&self) -> String {
        fs::read_to_string(self.data.path().join("log")).unwrap()
    }

    pub fn url(&self) -> String {
        format!("redis{}://127.0.0.1:{}", if tls_directory().is_some() { "s" } else { "" }, self.port)
    }

    /// A command that does not go through the code under test.
    #[track_caller]
    pub fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = match tls_directory() {
            None => redis::Client::open(self.url()),
            Some(tls) => {
                let (client_cert, client_key) = (read(&tls, "cert.pem"), read(&tls, "key.pem"));
                let client_tls = Some(ClientTlsConfig { client_cert, client_key });
                let root_cert = Some(read(&tls, "ca.pem"));
                redis::Client::build_with_tls(self.url(), TlsCertificates { client_tls, root_cert })
            }
        };
        redis::cmd(words[0]).arg(&words[1..]).query(&mut client.unwrap().get_connection().unwrap()).unwrap()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The options that reach the backlog `sms` on a test's server.
pub fn store_at(url: &str) -> RedisStoreBuilder {
    let builder = RedisStore::builder(url, "sms").timeout(PATIENCE);
    let Some(tls) = tls_directory() else { return builder };
    builder.root_certificates(read(&tls, "ca.pem")).client_certificate(read(&tls, "cert.pem"), read(&tls, "key.pem"))
}

fn tls_directory() -> Option<PathBuf> {
    std::env::var_os("COREPOOL_REDIS_TLS").map(PathBuf::from)
}

fn read(directory: &Path, file: &str) -> Vec<u8> {
    fs::read(directory.join(file)).unwrap()
}
