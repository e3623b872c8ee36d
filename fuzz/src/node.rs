//! Nodes that are quick to make, and the checks on one that has loaded fuzzed data.

use std::cell::RefCell;
use std::sync::Arc;

use leasehold_engine::{
    ClientKey, Engine, Error, Interpreter, Invocation, Meter, Pace, Result, Retention, ScriptId,
    Settings,
};
use leasehold_node::{Node, Recovery, Seq};
use leasehold_server::storage;
use leasehold_testkit::{Machine, Rig, random_command};
use leasehold_wal::fake::FakeDisk;

use super::SMALL_FILES;

const MAX_MEMORY: usize = 1 << 20;

/// Between them, these read and change a key of each kind.
const PROBES: &str = "TYPE @;PTTL @;LOCK.INFO @;LOCK.FENCE @ t0;LOCK.RENEW @ t0 9;HGETALL @;\
    HRANDFIELD @;LRANGE @ 0 -1;ZRANGE @ 0 -1 WITHSCORES;ZRANDMEMBER @;CACHE.GET @ t 9;\
    ONCE.BEGIN @ t 9;LOCK.ACQUIRE @ t 9 SHARED;PEXPIRE @ 50;COPY @ copy REPLACE;APPEND @ x;\
    LMOVE @ @ LEFT RIGHT;RPOP @;SPOP @;ZPOPMIN @;LOCK.RELEASE @ t0;RENAME @ moved";

/// Setting up Lua would take longer than all the rest of a run.
struct NoScripts;

impl Interpreter for NoScripts {
    fn load(&mut self, _: &[u8], _: Retention, _: &mut Meter) -> Result<ScriptId> {
        Err(Error::fixed("ERR there are no scripts"))
    }

    fn id_of(&self, _: &[u8]) -> ScriptId {
        [0; _]
    }

    fn pace(&self, _: &ScriptId) -> Option<Pace> {
        None
    }

    fn run(&mut self, _: &ScriptId, _: Invocation<'_>) -> Option<Result> {
        None
    }

    fn flush(&mut self) {}

    fn usage(&self) -> (usize, usize) {
        (0, 0)
    }
}

pub fn settings() -> Settings {
    thread_local!(static SETTINGS: Settings = Settings {
        max_memory: MAX_MEMORY,
        max_client_memory: 4 << 20,
        max_script_memory: 4 << 20,
        ..leasehold_testkit::settings()
    });
    SETTINGS.with(Settings::clone)
}

pub fn engine(settings: Settings) -> Engine {
    Engine::new(settings, Box::new(NoScripts))
}

pub fn empty(settings: Settings) -> Node {
    Machine::default().start(Recovery::new(engine(settings)), Seq(0))
}

/// Lends a rig that has `node` in place of its own, with a client.
pub fn drive<T>(node: Node, work: impl FnOnce(&mut Rig, ClientKey) -> T) -> T {
    thread_local!(static RIG: RefCell<Rig> = RefCell::default());
    RIG.with_borrow_mut(|rig| {
        (rig.node, rig.machine, rig.log) = (node, Machine::default(), Vec::new());
        let client = rig.connect();
        work(rig, client)
    })
}

/// Short runs of commands, which between them make every kind of effect.
pub fn sessions() -> impl Iterator<Item = Vec<String>> {
    (0..60).map(|seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let commands = std::iter::repeat_with(|| random_command(&mut rng, 2));
        commands.filter(|command| command.len() < 300).take(12).collect()
    })
}

/// The records that each of the `sessions` logs.
pub fn logs() -> impl Iterator<Item = Vec<Vec<u8>>> {
    sessions().map(|commands| {
        drive(empty(settings()), |rig, client| {
            commands.iter().for_each(|command| _ = rig.ask(client, command));
            std::mem::take(&mut rig.log)
        })
    })
}

/// Unless the directory is refused, its data survives a snapshot and answers commands.
pub fn open_and_use(disk: &FakeDisk) {
    let mut recovery = Recovery::new(engine(settings()));
    let Ok(files) = storage::recover(Arc::new(disk.clone()), SMALL_FILES, &mut recovery) else {
        return;
    };
    let node = Machine::default().start(recovery, Seq(files.last));
    // Running out of fences stops a server by design.
    if node.engine().used_memory() > MAX_MEMORY || node.engine().last_fence().0 > (1 << 53) - 1000 {
        return;
    }
    let keys = node.engine().dump();
    drive(node, |rig, client| {
        for line in keys.iter().take(4) {
            // A dump escapes a key just as an inline command does.
            let (db, key) = line.split_once(" fence=").unwrap().0.split_once(' ').unwrap();
            let probes = format!("SELECT {db};{PROBES};").replace(';', "\n");
            rig.feed(client, probes.replace('@', &format!("\"{key}\"")).as_bytes());
            rig.settle();
            assert_eq!(rig.replies(client).len(), probes.lines().count());
        }
        rig.pass(1000);
        assert!(rig.ask(client, "LOCK.LIST 0").starts_with('['));
        let dump = rig.node.engine().dump();
        let mut copy = Recovery::new(engine(settings()));
        for chunk in std::mem::replace(&mut rig.node, empty(settings())).into_chunks() {
            copy.replay(None, &chunk.parts().concat()).unwrap();
        }
        assert_eq!(rig.machine.start(copy, Seq(0)).engine().dump(), dump);
    });
}
