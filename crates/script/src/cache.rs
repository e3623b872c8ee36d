//! The script cache. It is bounded; a client whose script was dropped gets NOSCRIPT and resends.

use ahash::RandomState;
use hashbrown::HashMap;
use leasehold_engine::{Pace, Retention, ScriptId};

use crate::dialect::Shebang;
use crate::vm::Pinned;

pub(crate) struct Script {
    pub function: Pinned,
    pub source_len: usize,
    pub retention: Retention,
    pub shebang: Option<Shebang>,
    pub pace: Pace,
    footprint: usize,
    used_at: u64,
}

impl Script {
    pub fn new(
        function: Pinned,
        source_len: usize,
        bytecode: usize,
        retention: Retention,
        shebang: Option<Shebang>,
    ) -> Self {
        // Loaded functions and constants take a few times the room of their bytecode.
        Self {
            function,
            source_len,
            retention,
            shebang,
            pace: Pace::Unknown,
            footprint: 512 + 4 * bytecode,
            used_at: 0,
        }
    }
}

pub(crate) struct Cache {
    scripts: HashMap<ScriptId, Script, RandomState>,
    footprint: usize,
    capacity: usize,
    uses: u64,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        // Stored ids are SHA-1 outputs, so a fixed hash key gives a client nothing to aim at.
        let scripts = HashMap::with_hasher(RandomState::with_seeds(1, 2, 3, 4));
        Self { scripts, footprint: 0, capacity, uses: 0 }
    }

    pub fn len(&self) -> usize {
        self.scripts.len()
    }

    pub fn pace(&self, id: &ScriptId) -> Option<Pace> {
        Some(self.scripts.get(id)?.pace)
    }

    #[inline]
    pub fn get(&mut self, id: &ScriptId) -> Option<&mut Script> {
        let script = self.scripts.get_mut(id)?;
        self.uses += 1;
        script.used_at = self.uses;
        Some(script)
    }

    /// Adds a script that is not cached, and returns those dropped to make room.
    pub fn insert(&mut self, id: ScriptId, script: Script) -> Vec<Pinned> {
        let full = self.footprint + script.footprint > self.capacity;
        let dropped = if full { self.shrink_to(self.capacity * 3 / 4) } else { Vec::new() };
        self.footprint += script.footprint;
        self.scripts.insert(id, Script { used_at: self.uses, ..script });
        dropped
    }

    pub fn clear(&mut self) -> Vec<Pinned> {
        self.shrink_to(0)
    }

    /// Drops EVAL's scripts before SCRIPT LOAD's, and the longest unused first.
    fn shrink_to(&mut self, footprint: usize) -> Vec<Pinned> {
        let mut scripts: Vec<_> = self.scripts.drain().collect();
        scripts.sort_unstable_by_key(|(_, script)| (script.retention, script.used_at));
        let mut dropped = Vec::new();
        for (id, script) in scripts {
            if self.footprint > footprint {
                self.footprint -= script.footprint;
                dropped.push(script.function);
            } else {
                self.scripts.insert(id, script);
            }
        }
        dropped
    }
}
