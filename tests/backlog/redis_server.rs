//! A real redis-server of the test's own, on loopback.

use std::fs::{self, File};
use std::process::{Child, Command};

use corepool::backlog::{RedisStore, RedisStoreBuilder};
use redis::FromRedisValue;

use crate::support::{PATIENCE, eventually_ok};

pub struct RedisServer {
    process: Option<Child>,
    pub port: u16,
    port_setting: &'static str,
    /// Added to the safe settings, at every start.
    pub settings: Vec<String>,
    data: tempfile::TempDir,
}

impl RedisServer {
    pub fn start(settings: &[&str]) -> Self {
        Self::start_on("--port", settings)
    }

    /// Listens for TLS alone. The settings must name its certificates.
    pub fn start_with_tls(settings: &[&str]) -> Self {
        Self::start_on("--tls-port", settings)
    }

    fn start_on(port_setting: &'static str, settings: &[&str]) -> Self {
        let settings = settings.iter().map(|word| word.to_string()).collect();
        let mut server = Self { process: None, port: 0, port_setting, settings, data: tempfile::tempdir().unwrap() };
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
        command.args(["--port", "0", self.port_setting, &self.port.to_string()]);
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
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// A command that does not go through the code under test.
    #[track_caller]
    pub fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(self.url());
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
    RedisStore::builder(url, "sms").timeout(PATIENCE)
}
