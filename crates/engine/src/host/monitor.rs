//! MONITOR's feed.

use std::fmt::Write as _;

use leasehold_resp::Writer;

use super::Push;
use crate::call::{Args, Call, Origin};
use crate::commands::{Command, Flags};

impl Call<'_> {
    pub(crate) fn feed_monitors(&mut self, command: &Command, args: Args<'_>) {
        if self.host.monitors.is_empty()
            || command.flags.contains(Flags::ADMIN)
            || self.origin == Origin::Retry
        {
            return;
        }
        let peer = &self.host.sessions[self.client].peer;
        let source = match self.origin {
            Origin::Script => "lua".into(),
            _ if peer.is_unix => format!("unix:{}", peer.address.trim_end_matches(":0")),
            _ => peer.address.clone(),
        };
        let (seconds, micros) =
            (self.keys.now.wall_micros / 1_000_000, self.keys.now.wall_micros % 1_000_000);
        let mut line = format!("{seconds}.{micros:06} [{} {source}]", self.db.index());
        command.redacted(args).for_each(|arg| quote(arg, &mut line));
        let mut push = Push::new(|out: &mut Writer| out.status(&line));
        for monitor in self.host.monitors.clone() {
            self.host.push(self.keys, monitor, &mut push);
        }
    }
}

/// Appends an argument as printable ASCII, so that it stays text on a terminal.
fn quote(arg: &[u8], line: &mut String) {
    /// One large value must not overflow every monitor's buffer.
    const LONGEST: usize = 1 << 20;
    line.push_str(" \"");
    for &byte in &arg[..arg.len().min(LONGEST)] {
        match byte {
            b'\'' => line.push('\''),
            0x07 => line.push_str("\\a"),
            0x08 => line.push_str("\\b"),
            _ => line.extend(byte.escape_ascii().map(char::from)),
        }
    }
    if arg.len() > LONGEST {
        _ = write!(line, "... ({} more bytes)", arg.len() - LONGEST);
    }
    line.push('"');
}
