//! Lists: a queue of packs. A clone shares the packs, which is how a snapshot freezes a list.

use std::collections::VecDeque;
use std::rc::Rc;

use super::pack::Pack;

const PACK_ITEMS: usize = 64;
const PACK_BYTES: usize = 4 << 10;
const PACK_OVERHEAD: usize = 96;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Front = 0,
    Back = 1,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct List {
    /// All of a short list, two pointers nearer. It is empty unless `packs` is.
    only: Pack,
    /// None is empty.
    packs: VecDeque<Rc<Pack>>,
    len: usize,
    bytes: usize,
    /// Counts the commands that have changed it. Edits by position cannot be applied twice, so
    /// replay uses this to skip those that a snapshot has already.
    pub version: u64,
}

impl List {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn footprint(&self) -> usize {
        self.bytes + self.packs.len() * PACK_OVERHEAD
    }

    #[inline]
    pub(super) fn warm(&self) {
        self.only.warm();
    }

    /// The items from `index` to the back.
    pub fn iter_from(&self, index: usize) -> impl Iterator<Item = &[u8]> {
        let (pack, index) = if self.packs.is_empty() { (0, index) } else { self.locate(index) };
        self.only.iter().chain(self.packs.range(pack..).flat_map(|pack| pack.iter())).skip(index)
    }

    /// The item at one end of a list that is not empty.
    pub fn end(&self, end: End) -> &[u8] {
        self.iter_from(if end == End::Front { 0 } else { self.len - 1 }).next().expect("an item")
    }

    /// The items from one end to the other.
    pub fn iter(&self, from: End) -> Box<dyn Iterator<Item = &[u8]> + '_> {
        match from {
            End::Front => Box::new(self.iter_from(0)),
            End::Back => {
                let packs = self.packs.iter().rev().map(|pack| &**pack).chain([&self.only]);
                Box::new(packs.flat_map(|pack| pack.iter().collect::<Vec<_>>().into_iter().rev()))
            }
        }
    }

    pub fn insert(&mut self, index: usize, item: &[u8]) {
        let has_room =
            |pack: &Pack| pack.len() < PACK_ITEMS && pack.size() + item.len() <= PACK_BYTES;
        if self.packs.is_empty() && has_room(&self.only) {
            return self.edit_only(index.min(self.len), 0, &[item]);
        }
        self.spill();
        let (mut at, mut index) = match self.packs.back() {
            Some(last) if index >= self.len => (self.packs.len() - 1, last.len()),
            _ => self.locate(index),
        };
        if !self.packs.get(at).is_some_and(|pack| has_room(pack)) {
            if index > 0 {
                self.split(at, index);
                at += 1;
            }
            // After a split the item joins the front half if it can, so that packs stay full.
            match at.checked_sub(1).filter(|before| has_room(&self.packs[*before])) {
                Some(before) => (at, index) = (before, self.packs[before].len()),
                None => {
                    self.packs.insert(at, Rc::default());
                    index = 0;
                }
            }
        }
        self.splice(at, index, 0, &[item]);
    }

    pub fn replace(&mut self, index: usize, item: &[u8]) {
        if index < self.len {
            self.spill();
            let (at, within) = self.locate(index);
            if self.packs[at].size() + item.len() <= 2 * PACK_BYTES {
                return self.splice(at, within, 1, &[item]);
            }
            self.splice(at, within, 1, &[]);
            self.insert(index, item);
        }
    }

    pub fn pop(&mut self, end: End, count: usize) {
        let target = self.len.saturating_sub(count);
        if self.packs.is_empty() {
            return self.edit_only(
                if end == End::Front { 0 } else { target },
                self.len - target,
                &[],
            );
        }
        while self.len > target {
            let at = if end == End::Front { 0 } else { self.packs.len() - 1 };
            let len = self.packs[at].len();
            let removed = len.min(self.len - target);
            self.splice(at, if end == End::Front { 0 } else { len - removed }, removed, &[]);
        }
    }

    /// Removes the first `count` items equal to `item`, counting from `from`.
    pub fn remove_matching(&mut self, item: &[u8], from: End, mut count: usize) {
        self.spill();
        let mut passed = 0;
        while count > 0 && passed < self.packs.len() {
            let at = if from == End::Front { passed } else { self.packs.len() - 1 - passed };
            let indexed = self.packs[at].iter().enumerate();
            let found: Vec<_> =
                indexed.filter(|(_, other)| *other == item).map(|(index, _)| index).collect();
            let taken = found.len().min(count);
            let found =
                if from == End::Front { &found[..taken] } else { &found[found.len() - taken..] };
            // An emptied pack stays until the end, so that each removal does not shift the queue.
            found.iter().rev().for_each(|index| self.edit_pack(at, *index, 1, &[]));
            (passed, count) = (passed + 1, count - taken);
        }
        let visited = if from == End::Front {
            0..passed
        } else {
            self.packs.len() - passed..self.packs.len()
        };
        let kept: Vec<_> = self.packs.drain(visited).filter(|pack| pack.len() > 0).collect();
        match from {
            End::Front => kept.into_iter().rev().for_each(|pack| self.packs.push_front(pack)),
            End::Back => self.packs.extend(kept),
        }
    }

    fn edit_only(&mut self, index: usize, removed: usize, added: &[&[u8]]) {
        self.only.splice(index, removed, added);
        (self.len, self.bytes) = (self.only.len(), self.only.size());
    }

    /// Moves a short list into the queue of packs.
    fn spill(&mut self) {
        if self.only.len() > 0 {
            self.packs.push_back(Rc::new(std::mem::take(&mut self.only)));
        }
    }

    /// The pack that holds `index` and the index within it, searching from the nearer end.
    fn locate(&self, index: usize) -> (usize, usize) {
        if index < self.len / 2 {
            let (mut at, mut index) = (0, index);
            while index >= self.packs[at].len() {
                (at, index) = (at + 1, index - self.packs[at].len());
            }
            return (at, index);
        }
        let (mut at, mut start) = (self.packs.len(), self.len);
        while index < start {
            (at, start) = (at - 1, start - self.packs[at - 1].len());
        }
        (at, index - start)
    }

    /// Moves a pack's items from `index` on, if there are any, into a new pack after it.
    fn split(&mut self, at: usize, index: usize) {
        let moved = self.packs[at].len() - index;
        if moved > 0 {
            let whole = Rc::clone(&self.packs[at]);
            self.packs.insert(at + 1, Rc::default());
            self.edit_pack(at + 1, 0, 0, &whole.iter().skip(index).collect::<Vec<_>>());
            self.edit_pack(at, index, moved, &[]);
        }
    }

    fn splice(&mut self, at: usize, index: usize, removed: usize, added: &[&[u8]]) {
        if added.is_empty() && removed == self.packs[at].len() {
            let pack = self.packs.remove(at).expect("the pack exists");
            (self.len, self.bytes) = (self.len - removed, self.bytes - pack.size());
            if self.packs.capacity() > 16 + 4 * self.packs.len() {
                self.packs.shrink_to(2 * self.packs.len());
            }
        } else {
            self.edit_pack(at, index, removed, added);
        }
    }

    fn edit_pack(&mut self, at: usize, index: usize, removed: usize, added: &[&[u8]]) {
        let pack = Rc::make_mut(&mut self.packs[at]);
        self.bytes -= pack.size();
        pack.splice(index, removed, added);
        self.bytes += pack.size();
        self.len = self.len - removed + added.len();
    }
}

#[cfg(test)]
mod tests {
    use super::{End, List};

    #[test]
    fn it_behaves_as_a_vector_and_a_clone_stays_as_it_was() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut list, mut model) = (List::default(), Vec::<Vec<u8>>::new());
        for _ in 0..2_000 {
            if rng.u16(..400) == 0 {
                (list, model) = Default::default();
            }
            let (frozen, before) = (list.clone(), model.clone());
            let item = vec![rng.u8(..9); [0, 1, 1, 1, 1, 1, 200, 5000][rng.usize(..8)]];
            let (index, count) = (rng.usize(..=model.len()), rng.usize(..4).min(model.len()));
            let end = if rng.bool() { End::Front } else { End::Back };
            let flip = |model: &mut Vec<Vec<u8>>| {
                if end == End::Back {
                    model.reverse()
                }
            };
            match rng.u8(..12) {
                0 => {
                    list.pop(end, count);
                    flip(&mut model);
                    model.drain(..count);
                    flip(&mut model);
                }
                1 => {
                    list.remove_matching(&item, end, count);
                    flip(&mut model);
                    model.extract_if(.., |other| *other == item).take(count).for_each(drop);
                    flip(&mut model);
                }
                2 if index < model.len() => {
                    list.replace(index, &item);
                    model[index] = item;
                }
                choice => {
                    let index = [0, model.len(), index][usize::from(choice % 3)];
                    list.insert(index, &item);
                    model.insert(index, item);
                }
            }
            assert!(frozen.iter(End::Front).eq(&before));
            assert!(list.iter(End::Back).eq(model.iter().rev()));
            let index = index.min(model.len());
            assert!(list.iter_from(index).eq(&model[index..]));
            assert_eq!(list.len(), model.len());
        }
        list.pop(End::Front, usize::MAX);
        assert_eq!(list.footprint(), 0);
    }
}
