use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use leasehold_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{BINARY, Server, serve};

/// A server, and the commands that use it.
pub struct Site(pub Server);

impl Site {
    pub fn start() -> Self {
        Self(Server::start(&mut serve(&std::env::temp_dir(), "--memory --port 0")))
    }

    pub fn call(&self, line: &str) -> String {
        self.0.connect().call(line)
    }

    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LEASEHOLD_URL", format!("redis://{}", self.0.address));
        command.env_remove("LEASEHOLD_TOKEN").args(arguments.split_whitespace());
        command.stdin(Stdio::null());
        command
    }

    /// Runs the binary to its end, and gives its status, its output and its errors.
    pub fn leasehold(&self, arguments: &str) -> (i32, String, String) {
        let output = self.command(BINARY, arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    /// Starts a shell script under the lock `key`.
    pub fn run(&self, options: &str, script: &str) -> Job {
        Job::start(self.command(BINARY, &format!("run {options} key -- sh -c")).arg(script))
    }

    pub fn await_waiter(&self) {
        wait_until("there was a waiter", || self.call("LOCK.INFO key").contains("waited"));
    }
}

/// A wrapper, which is killed when this is dropped. Its guardian then stops the rest.
pub struct Job {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Empty once every process has closed the output.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn status(&mut self) -> i32 {
        wait_until("the wrapper exited", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().expect("it exits rather than dies")
    }

    pub fn errors(&mut self) -> String {
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
