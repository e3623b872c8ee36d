//! A few short strings, end to end in one allocation.

use crate::effect::{put_bytes, take_bytes};

#[derive(Debug, Clone, Default)]
pub(crate) struct Pack {
    bytes: Vec<u8>,
    len: usize,
}

impl Pack {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn warm(&self) {
        std::hint::black_box((self.bytes.first().copied(), self.bytes.last().copied()));
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || take_bytes(&mut rest))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut items = self.iter();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// Replaces `removed` items from `index` on with `added`.
    pub fn splice(&mut self, index: usize, removed: usize, added: &[&[u8]]) {
        let start = if index == self.len { self.size() } else { self.skip(0, index) };
        self.bytes.drain(start..self.skip(start, removed));
        let end = self.size();
        let needed = end + added.iter().map(|item| item.len() + 1).sum::<usize>();
        // Spare room is kept small, because the memory cap does not see it.
        if needed > self.bytes.capacity() {
            self.bytes.reserve_exact(needed - end + end / 4);
        } else if self.bytes.capacity() > 64 + 2 * needed {
            self.bytes.shrink_to(needed);
        }
        added.iter().for_each(|item| put_bytes(&mut self.bytes, item));
        let grown = self.size() - end;
        self.bytes[start..].rotate_right(grown);
        self.len = self.len - removed + added.len();
    }

    /// The offset `count` items past `offset`.
    fn skip(&self, offset: usize, count: usize) -> usize {
        let mut rest = &self.bytes[offset..];
        (0..count).for_each(|_| _ = take_bytes(&mut rest));
        self.size() - rest.len()
    }
}
