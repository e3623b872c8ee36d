//! A large reply that many clients are owed, kept once however many have yet to read it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

/// A copy of a shorter reply costs less than sending it apart from the connection's buffer.
const SHORTEST_BYTES: usize = 16 << 10;
/// A new reply is compared with this many.
const MOST_RECENT: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct SharedReplies {
    total_bytes: Rc<Cell<usize>>,
    recent: VecDeque<Weak<SharedReply>>,
}

impl SharedReplies {
    /// The memory of those that some connection has yet to send.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.total_bytes.get()
    }

    /// Divides a reply into what goes in the connection's buffer, and the rest.
    pub fn split<'a>(&mut self, reply: &'a Rc<[u8]>) -> (&'a [u8], Option<Tail>) {
        let tail = self.tail_of(reply, || Rc::clone(reply));
        (if tail.is_some() { &reply[..1] } else { reply }, tail)
    }

    /// All but the first byte of a large reply. It calls `keep` unless an equal one is kept already.
    pub fn tail_of(&mut self, reply: &[u8], keep: impl FnOnce() -> Rc<[u8]>) -> Option<Tail> {
        if reply.len() < SHORTEST_BYTES {
            return None;
        }
        let is_equal =
            |it: &Rc<SharedReply>| std::ptr::eq(&*it.bytes, reply) || *it.bytes == *reply;
        let known = self.recent.iter().filter_map(Weak::upgrade).find(is_equal);
        let shared = known.unwrap_or_else(|| {
            self.total_bytes.update(|total| total + reply.len());
            let shared =
                Rc::new(SharedReply { bytes: keep(), total_bytes: self.total_bytes.clone() });
            self.recent.retain(|recent| recent.strong_count() > 0);
            self.recent.push_front(Rc::downgrade(&shared));
            self.recent.truncate(MOST_RECENT);
            shared
        });
        Some(Tail { shared, from: 1 })
    }
}

#[derive(Debug)]
struct SharedReply {
    bytes: Rc<[u8]>,
    total_bytes: Rc<Cell<usize>>,
}

impl Drop for SharedReply {
    fn drop(&mut self) {
        self.total_bytes.update(|total| total - self.bytes.len());
    }
}

/// What one connection has yet to send of a shared reply.
#[derive(Debug)]
pub(crate) struct Tail {
    shared: Rc<SharedReply>,
    from: usize,
}

impl Tail {
    pub fn unsent(&self) -> &[u8] {
        &self.shared.bytes[self.from..]
    }

    /// Its part of the memory, which is freed only when all of them have gone.
    pub fn share_of_bytes(&self) -> usize {
        self.shared.bytes.len() / Rc::strong_count(&self.shared)
    }

    pub fn mark_sent(&mut self, len: usize) {
        self.from += len;
    }
}
