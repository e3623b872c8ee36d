//! A large reply that many waiters are owed, kept once however many have yet to read it.

use std::cell::Cell;
use std::rc::{Rc, Weak};

/// A copy of a shorter reply costs less than sending it apart from the connection's buffer.
const SHORTEST_BYTES: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct SharedReplies {
    total_bytes: Rc<Cell<usize>>,
    latest: Weak<SharedReply>,
}

impl SharedReplies {
    /// The memory of those that some connection has yet to send.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.total_bytes.get()
    }

    /// Divides a reply into what goes in the connection's buffer, and the rest. The first part is
    /// never empty unless the reply is, so the gate holds the rest behind it.
    pub fn split<'a>(&mut self, reply: &'a Rc<[u8]>) -> (&'a [u8], Option<Tail>) {
        if reply.len() < SHORTEST_BYTES {
            return (reply, None);
        }
        let known = self.latest.upgrade().filter(|latest| Rc::ptr_eq(&latest.bytes, reply));
        let shared = known.unwrap_or_else(|| {
            self.total_bytes.update(|total| total + reply.len());
            Rc::new(SharedReply { bytes: reply.clone(), total_bytes: self.total_bytes.clone() })
        });
        self.latest = Rc::downgrade(&shared);
        (&reply[..1], Some(Tail { shared, from: 1 }))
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

    pub fn after_sending(self, len: usize) -> Option<Self> {
        Some(Self { from: self.from + len, ..self }).filter(|tail| !tail.unsent().is_empty())
    }
}
