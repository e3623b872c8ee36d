//! Nodes that a test starts and stops one by one.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use leasehold_testkit::{Port, eventually, wait_until};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::support::{BINARY, Client, Server, serve};

pub type Id = u64;

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Places for the nodes 1 to 9.
pub struct Site {
    running: BTreeMap<Id, Process>,
    ports: BTreeMap<Id, [Port; 2]>,
    dir: TempDir,
    /// The ids in the --peers of the next node to start, and its other settings.
    pub listed: Vec<Id>,
    pub settings: String,
    /// What goes before the host in a URL.
    pub login: &'static str,
}

impl Site {
    pub fn new(size: Id) -> Self {
        Self {
            running: BTreeMap::new(),
            ports: (1..=9).map(|id| (id, [Port::reserve(), Port::reserve()])).collect(),
            dir: tempdir().unwrap(),
            listed: (1..=size).collect(),
            settings: String::new(),
            login: "",
        }
    }

    pub fn formed(size: Id) -> Self {
        let mut site = Self::new(size);
        site.form();
        site
    }

    /// Starts the listed nodes, and returns the leader.
    pub fn form(&mut self) -> Id {
        self.listed.clone().into_iter().for_each(|id| self.start(id));
        self.leader()
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn port(&self, id: Id) -> u16 {
        self.ports[&id][0].address().port()
    }

    pub fn peer(&self, id: Id) -> String {
        self.ports[&id][1].address().to_string()
    }

    pub fn url(&self, id: Id) -> String {
        format!("redis://{}127.0.0.1:{}", self.login, self.port(id))
    }

    /// A node that is not listed adds itself to the list.
    pub fn command(&self, id: Id) -> Command {
        let ids = self.listed.iter().copied().filter(|other| *other != id).chain([id]);
        let peers = ids.map(|id| format!("{id}={}", self.peer(id))).collect::<Vec<_>>().join(",");
        let (port, settings) = (self.port(id), &self.settings);
        let own = format!("--node-id {id} --port {port} --peers {peers} {settings}");
        let mut command = serve(self.path(), &own);
        // A busy machine must not cause an election.
        command.env("LEASEHOLD_ELECTION_TIMEOUT", "1s").env("LEASEHOLD_DIR", id.to_string());
        command
    }

    /// Returns once the node has answered, or has exited.
    pub fn start(&mut self, id: Id) {
        let log = File::create(self.path().join(format!("{id}.log"))).unwrap();
        let mut process =
            Process(self.command(id).stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        _ = std::io::Read::read(process.0.stdout.as_mut().unwrap(), &mut [0]);
        self.running.insert(id, process);
    }

    /// A standalone server on a node's directory.
    pub fn alone(&self, id: Id) -> Server {
        Server::start(&mut serve(self.path(), &format!("--port 0 --dir {id}")))
    }

    pub fn kill(&mut self, id: Id) {
        self.running.remove(&id).expect("it is running");
    }

    pub fn kill_all(&mut self) {
        self.running.clear();
    }

    pub fn wipe(&mut self, id: Id) {
        self.running.remove(&id);
        std::fs::remove_dir_all(self.path().join(id.to_string())).unwrap();
    }

    pub fn log(&self, id: Id) -> String {
        std::fs::read_to_string(self.path().join(format!("{id}.log"))).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, id: Id, part: &str) {
        wait_until(&format!("{id} logged {part:?}"), || self.log(id).contains(part));
    }

    /// Waits for one of these nodes to fail, and returns its last words.
    #[track_caller]
    pub fn failure(&mut self, ids: &[Id]) -> String {
        let (id, status) = eventually("a node exited", || {
            let mut exit = |id| Some((id, self.running.get_mut(&id)?.0.try_wait().unwrap()?));
            ids.iter().find_map(|id| exit(*id))
        });
        self.kill(id);
        assert_eq!(status.code(), Some(1), "{}", self.log(id));
        self.log(id).lines().last().unwrap().into()
    }

    pub fn connect(&self, id: Id) -> Client<TcpStream> {
        let stream = TcpStream::connect(("127.0.0.1", self.port(id))).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(45))).unwrap();
        Client::new(stream)
    }

    #[track_caller]
    pub fn call(&self, id: Id, line: &str) -> String {
        self.connect(id).call(line)
    }

    /// `leasehold cluster` with these arguments, through one node: its output, or its complaint.
    pub fn cli(&self, id: Id, arguments: &str) -> Result<String, String> {
        let (output, complaint) = run(&self.url(id), arguments);
        complaint.map_or(Ok(output), Err)
    }

    /// Null if the node does not answer.
    pub fn status(&self, id: Id) -> Value {
        serde_json::from_str(&run(&self.url(id), "status --json").0).unwrap_or_default()
    }

    /// One field of each member, as a node sees it.
    pub fn members(&self, id: Id, field: &str) -> Vec<Value> {
        let members = self.status(id)["members"].as_array().cloned().unwrap_or_default();
        members.into_iter().map(|member| member[field].clone()).collect()
    }

    #[track_caller]
    pub fn await_members(&self, id: Id, count: usize) {
        wait_until("the members changed", || self.members(id, "id").len() == count);
    }

    /// Waits until the running nodes that are listed agree on a leader, and on which are running.
    #[track_caller]
    pub fn leader(&self) -> Id {
        let view = |id: &Id| {
            let status = self.status(*id);
            let is_known = |it: &Value| {
                it["reachable"] == self.running.contains_key(&it["id"].as_u64().unwrap())
            };
            let is_current = status["members"].as_array()?.iter().all(is_known);
            status["leader"].as_u64().filter(|id| is_current && self.running.contains_key(id))
        };
        eventually("the nodes agreed on a leader", || {
            let mut views = self.listed.iter().filter(|id| self.running.contains_key(id)).map(view);
            views.next()?.filter(|leader| views.all(|other| other == Some(*leader)))
        })
    }

    /// The leader of three nodes, and then the followers.
    #[track_caller]
    pub fn roles(&self) -> [Id; 3] {
        let mut ids: [Id; 3] = self.listed[..].try_into().unwrap();
        let leader = self.leader();
        ids.sort_by_key(|id| *id != leader);
        ids
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for id in self.running.keys().filter(|_| std::thread::panicking()) {
            eprintln!("node {id}:\n{}", self.log(*id));
        }
    }
}

/// What `leasehold cluster` printed, and its complaint if it failed.
pub fn run(url: &str, arguments: &str) -> (String, Option<String>) {
    let mut command = Command::new(BINARY);
    command.env("LEASEHOLD_URL", url).arg("cluster").args(arguments.split_whitespace());
    let output = command.output().unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (text, (!output.status.success()).then_some(errors))
}
