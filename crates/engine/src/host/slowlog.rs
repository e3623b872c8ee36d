//! The latest slow commands.

use std::collections::VecDeque;

use leasehold_resp::Writer;

use crate::session::Session;

const SHOWN_ARGUMENTS: usize = 32;
const SHOWN_BYTES: usize = 128;

#[derive(Debug)]
pub(crate) struct SlowLog {
    /// Negative turns it off.
    pub threshold_micros: i64,
    pub max_len: usize,
    /// Newest first.
    pub entries: VecDeque<SlowCommand>,
    next_id: i64,
}

#[derive(Debug)]
pub(crate) struct SlowCommand {
    id: i64,
    wall_seconds: i64,
    micros: u64,
    args: Vec<Vec<u8>>,
    address: String,
    client_name: Vec<u8>,
}

impl Default for SlowLog {
    fn default() -> Self {
        Self { threshold_micros: 10_000, max_len: 128, entries: VecDeque::new(), next_id: 0 }
    }
}

impl SlowLog {
    pub fn add<'a>(
        &mut self,
        session: &Session,
        wall_seconds: i64,
        micros: u64,
        args: impl ExactSizeIterator<Item = &'a [u8]>,
    ) {
        let count = args.len();
        let shown = if count > SHOWN_ARGUMENTS { SHOWN_ARGUMENTS - 1 } else { count };
        let mut args: Vec<_> = args.take(shown).map(shorten).collect();
        if shown < count {
            args.push(format!("... ({} more arguments)", count - shown).into());
        }
        let (address, client_name) =
            (session.peer.address.clone(), shorten(session.preferences.name.as_bytes()));
        self.entries.push_front(SlowCommand {
            id: self.next_id,
            wall_seconds,
            micros,
            args,
            address,
            client_name,
        });
        self.entries.truncate(self.max_len);
        self.next_id += 1;
    }
}

fn shorten(arg: &[u8]) -> Vec<u8> {
    match arg.split_at_checked(SHOWN_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    }
}

impl SlowCommand {
    pub fn write(&self, out: &mut Writer) {
        out.array(6);
        out.integer(self.id);
        out.integer(self.wall_seconds);
        out.integer(self.micros as i64);
        out.bulks(&self.args);
        out.bulk(&self.address);
        out.bulk(&self.client_name);
    }
}
