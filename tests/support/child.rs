//! Runs a test in a process of its own, so that an abort, a hang or runaway memory fails only that test.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use super::{PATIENCE, background, ms};

const IS_CHILD: &str = "COREPOOL_TEST_CHILD";

/// Runs the calling test again in a child process, which runs `body`. The parent gets what the child printed.
pub fn in_child(body: impl FnOnce()) -> Option<String> {
    if env::var_os(IS_CHILD).is_some() {
        body();
        return None;
    }
    // The test harness names each test's thread after it.
    let test = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", &test, "--nocapture"]).env(IS_CHILD, "1");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut text, start) = (child.stdout.take().unwrap(), String::new(), Instant::now());
    let output = background(move || stdout.read_to_string(&mut text).map(|_| text));
    while child.try_wait().unwrap().is_none() && start.elapsed() < 4 * PATIENCE {
        thread::sleep(ms(5));
    }
    child.kill().unwrap();
    let (status, output) = (child.wait().unwrap(), output.finish().unwrap());
    assert!(status.success() && output.contains("1 passed"), "the child ended with {status}:\n{output}");
    Some(output)
}
