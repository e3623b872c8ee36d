//! A sequence with logarithmic insertion, removal and search by position: a counted B-tree.

use std::ops::Range;

const MAX_WIDTH: usize = 64;

#[derive(Debug, Clone)]
pub(super) enum Ranked<T> {
    Leaf(Vec<T>),
    Branch(Vec<Child<T>>),
}

#[derive(Debug, Clone)]
pub(super) struct Child<T> {
    len: usize,
    first: T,
    node: Ranked<T>,
}

impl<T: Clone> Child<T> {
    /// `None` for a node with nothing in it.
    fn new(node: Ranked<T>) -> Option<Self> {
        let len = match &node {
            Ranked::Leaf(items) => items.len(),
            Ranked::Branch(children) => children.iter().map(|child| child.len).sum(),
        };
        Some(Self { len, first: node.first()?.clone(), node })
    }
}

impl<T: Clone> Ranked<T> {
    pub const EMPTY: Self = Self::Leaf(Vec::new());

    /// How many items pass `is_before`, which must hold for a prefix of them.
    pub fn partition_point(&self, is_before: &impl Fn(&T) -> bool) -> usize {
        match self {
            Self::Leaf(items) => items.partition_point(is_before),
            Self::Branch(children) => {
                match &children[..children.partition_point(|child| is_before(&child.first))] {
                    [] => 0,
                    [whole @ .., last] => {
                        let passed: usize = whole.iter().map(|child| child.len).sum();
                        passed + last.node.partition_point(is_before)
                    }
                }
            }
        }
    }

    pub fn for_each<'a>(&'a self, mut range: Range<usize>, visit: &mut impl FnMut(&'a T)) {
        match self {
            Self::Leaf(items) => items[range].iter().for_each(visit),
            Self::Branch(children) => {
                for child in children {
                    if range.is_empty() {
                        break;
                    }
                    if range.start < child.len {
                        child.node.for_each(range.start..range.end.min(child.len), visit);
                    }
                    range =
                        range.start.saturating_sub(child.len)..range.end.saturating_sub(child.len);
                }
            }
        }
    }

    pub fn insert(&mut self, index: usize, item: T) {
        if let Some(right) = self.insert_below(index, item) {
            let left = Child::new(std::mem::replace(self, Self::EMPTY));
            *self = Self::Branch(left.into_iter().chain([right]).collect());
        }
    }

    pub fn remove(&mut self, index: usize) {
        self.remove_below(index);
        while let Self::Branch(children) = self
            && children.len() <= 1
        {
            *self = children.pop().map_or(Self::EMPTY, |only| only.node);
        }
    }

    /// Frees the last leaf of a tree that is being discarded, and tells whether there was one.
    pub fn dismantle(&mut self) -> bool {
        let Self::Branch(children) = self else { return false };
        children.last_mut().is_some_and(|last| last.node.dismantle()) || children.pop().is_some()
    }

    /// Returns a new right-hand sibling if the node had to split.
    fn insert_below(&mut self, index: usize, item: T) -> Option<Child<T>> {
        match self {
            Self::Leaf(items) => items.insert(index, item),
            Self::Branch(children) => {
                let (at, index) = locate(children, index);
                let child = &mut children[at];
                if index == 0 {
                    child.first = item.clone();
                }
                child.len += 1;
                if let Some(right) = child.node.insert_below(index, item) {
                    child.len -= right.len;
                    children.insert(at + 1, right);
                }
            }
        }
        match self {
            _ if self.width() < MAX_WIDTH => None,
            Self::Leaf(items) => Child::new(Self::Leaf(items.split_off(MAX_WIDTH / 2))),
            Self::Branch(children) => Child::new(Self::Branch(children.split_off(MAX_WIDTH / 2))),
        }
    }

    fn remove_below(&mut self, index: usize) {
        let children = match self {
            Self::Leaf(items) => return drop(items.remove(index)),
            Self::Branch(children) => children,
        };
        let (at, index) = locate(children, index);
        let child = &mut children[at];
        child.node.remove_below(index);
        child.len -= 1;
        match child.node.first() {
            None => drop(children.remove(at)),
            Some(first) if index == 0 => child.first = first.clone(),
            Some(_) => {}
        }
        // Joining sparse neighbours keeps the tree's size in step with its contents.
        let left = at.saturating_sub(1);
        if let Some([a, b]) = children.get(left..left + 2)
            && a.node.width() + b.node.width() <= MAX_WIDTH / 2
        {
            let right = children.remove(left + 1);
            children[left].len += right.len;
            match (&mut children[left].node, right.node) {
                (Self::Leaf(items), Self::Leaf(more)) => items.extend(more),
                (Self::Branch(children), Self::Branch(more)) => children.extend(more),
                _ => unreachable!("every leaf is at the same depth"),
            }
        }
    }

    fn first(&self) -> Option<&T> {
        match self {
            Self::Leaf(items) => items.first(),
            Self::Branch(children) => children.first().map(|child| &child.first),
        }
    }

    fn width(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }
}

/// The child that holds `index`, or the last one, and the index within it.
fn locate<T>(children: &[Child<T>], mut index: usize) -> (usize, usize) {
    let mut at = 0;
    while at + 1 < children.len() && index >= children[at].len {
        index -= children[at].len;
        at += 1;
    }
    (at, index)
}

#[cfg(test)]
mod tests {
    use super::Ranked;

    #[test]
    fn it_behaves_as_a_sorted_vector_while_it_grows_and_empties() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model) = (Ranked::EMPTY, Vec::new());
        for step in 0..60_000 {
            if rng.u8(..10) < if step < 25_000 { 8 } else { 2 } {
                let item = rng.u32(..);
                let index = tree.partition_point(&|other| *other < item);
                assert_eq!(index, model.partition_point(|other| *other < item));
                tree.insert(index, item);
                model.insert(index, item);
            } else if !model.is_empty() {
                let index = if rng.bool() { 0 } else { rng.usize(..model.len()) };
                tree.remove(index);
                model.remove(index);
            }
            let start = rng.usize(..=model.len());
            let (range, mut seen) = (start..model.len().min(start + 100), Vec::new());
            tree.for_each(range.clone(), &mut |item| seen.push(*item));
            assert_eq!(seen, model[range]);
        }
        assert!(model.len() < 100);
    }
}
