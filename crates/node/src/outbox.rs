//! One client's unsent replies: which the gate still holds, and which bytes go next.

use std::collections::VecDeque;

use leasehold_resp::Writer;

use crate::buffer::{discard_front, give_back_room};
use crate::record::Seq;
use crate::shared_reply::{SharedReplies, Tail};

/// What an idle connection keeps of its buffer.
const KEPT_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct Outbox {
    /// New replies go at its end.
    pub writer: Writer,
    /// `writer[sent..released]` may be written to the socket.
    sent: usize,
    released: usize,
    /// The end of the replies that wait for each record, oldest first.
    held: VecDeque<(Seq, usize)>,
    /// Where each shared reply belongs. Its first byte is in the buffer just before that, so the
    /// gate holds the rest without knowing of it.
    tails: VecDeque<(usize, Tail)>,
    unsent_in_tails: usize,
}

impl Outbox {
    pub fn new(longest: usize) -> Self {
        Self {
            writer: Writer::with_limit(longest),
            sent: 0,
            released: 0,
            held: VecDeque::new(),
            tails: VecDeque::new(),
            unsent_in_tails: 0,
        }
    }

    /// The length of its own buffer, which leaves out shared replies.
    #[inline]
    pub fn end(&self) -> usize {
        self.writer.bytes().len()
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.end() - self.sent + self.unsent_in_tails
    }

    /// Its part of the memory of shared replies.
    pub fn share_of_bytes(&self) -> usize {
        self.tails.iter().map(|(_, tail)| tail.share_of_bytes()).sum()
    }

    /// A reply that was taken back leaves room behind, which nothing counts.
    #[inline]
    pub fn trim(&mut self) {
        give_back_room(self.writer.bytes_mut(), KEPT_BYTES);
    }

    /// Adds a reply that was made outside this connection's turn.
    pub fn push(&mut self, start: &[u8], tail: Option<Tail>) {
        self.writer.bytes_mut().extend_from_slice(start);
        if let Some(tail) = tail {
            self.unsent_in_tails += tail.unsent().len();
            self.tails.push_back((self.end(), tail));
        }
    }

    /// If the last reply, which begins at `start`, is large, swaps it for one copy that serves
    /// every client that is owed the same bytes.
    pub fn share_from(&mut self, start: usize, shared: &mut SharedReplies) {
        let reply = &self.writer.bytes()[start..];
        if let Some(tail) = shared.tail_of(reply, || reply.into()) {
            self.writer.truncate(start + 1);
            self.push(b"", Some(tail));
        }
    }

    /// All that is unsent, held or not.
    pub fn to_vec(&self) -> Vec<u8> {
        let (mut bytes, mut from) = (Vec::with_capacity(self.unsent_bytes()), self.sent);
        for (at, tail) in &self.tails {
            bytes.extend_from_slice(&self.writer.bytes()[from..*at]);
            bytes.extend_from_slice(tail.unsent());
            from = *at;
        }
        bytes.extend_from_slice(&self.writer.bytes()[from..]);
        bytes
    }

    /// Holds the new replies for `barrier`, or releases them if there is none. Tells whether this
    /// is the first time that the connection waits for that record.
    #[inline]
    pub fn hold(&mut self, barrier: Option<Seq>) -> bool {
        let end = self.end();
        match (barrier, self.held.back_mut()) {
            (None, _) => self.released = end,
            (_, None) if end == self.released => {}
            (_, Some((_, held_end))) if end == *held_end => {}
            (Some(seq), Some((held_seq, held_end))) if seq == *held_seq => *held_end = end,
            (Some(seq), _) => {
                self.held.push_back((seq, end));
                return true;
            }
        }
        false
    }

    /// Whether there is output that `hold` has not seen.
    pub fn has_new_replies(&self) -> bool {
        self.end() > self.held.back().map_or(self.released, |(_, end)| *end)
    }

    pub fn has_held_replies(&self) -> bool {
        !self.held.is_empty()
    }

    #[inline]
    pub fn release(&mut self, committed: Seq) {
        while let Some((_, end)) = self.held.pop_front_if(|(seq, _)| *seq <= committed) {
            self.released = end;
        }
    }

    /// The next run of bytes that may be written to the socket.
    #[inline]
    pub fn sendable(&self) -> &[u8] {
        match self.tails.front() {
            Some((at, tail)) if *at == self.sent => tail.unsent(),
            Some((at, _)) => &self.writer.bytes()[self.sent..self.released.min(*at)],
            None => &self.writer.bytes()[self.sent..self.released],
        }
    }

    #[inline]
    pub fn mark_sent(&mut self, len: usize) {
        assert!(len <= self.sendable().len(), "only released bytes are sent");
        if let Some((_, tail)) = self.tails.front_mut().filter(|(at, _)| *at == self.sent) {
            tail.mark_sent(len);
            self.unsent_in_tails -= len;
            self.tails.pop_front_if(|(_, tail)| tail.unsent().is_empty());
            return;
        }
        self.sent += len;
        if let dropped @ 1.. = discard_front(self.writer.bytes_mut(), self.sent, KEPT_BYTES) {
            self.sent -= dropped;
            self.released -= dropped;
            self.held.iter_mut().for_each(|(_, end)| *end -= dropped);
            self.tails.iter_mut().for_each(|(at, _)| *at -= dropped);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_leave_in_order_and_only_once_released_however_they_are_stored() {
        let (mut rng, mut shared) = (fastrand::Rng::with_seed(1), SharedReplies::default());
        let (mut outbox, mut owed) = (Outbox::new(usize::MAX), VecDeque::<(u8, Seq)>::new());
        let (mut open, mut committed) = (Seq(1), Seq(0));
        for _ in 0..2_000 {
            let (reply, start) = (vec![rng.u8(..3); [1, 50, 20_000][rng.usize(..3)]], outbox.end());
            outbox.push(&reply, None);
            if rng.bool() {
                outbox.share_from(start, &mut shared);
            }
            outbox.hold(Some(open));
            owed.extend(reply.iter().map(|byte| (*byte, open)));
            if rng.u8(..4) == 0 {
                (committed, open) = (Seq(open.0 - 1), Seq(open.0 + 1));
                outbox.release(committed);
                assert!(outbox.to_vec().iter().eq(owed.iter().map(|(byte, _)| byte)));
            }
            while rng.u8(..8) > 0 && !outbox.sendable().is_empty() {
                let len = outbox.sendable().len().min(rng.usize(1..30_000));
                for (sent, (byte, seq)) in outbox.sendable().iter().zip(owed.drain(..len)) {
                    assert!(*sent == byte && seq <= committed);
                }
                outbox.mark_sent(len);
            }
            assert_eq!(outbox.unsent_bytes(), owed.len());
            let is_due = owed.front().is_some_and(|(_, seq)| *seq <= committed);
            assert_eq!(is_due, !outbox.sendable().is_empty());
        }
        assert!(shared.bytes() <= 3 * 20_000);
    }
}
