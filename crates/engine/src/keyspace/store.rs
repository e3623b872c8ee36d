//! Where entries live: packed into pages, one dense array per entry size.
//!
//! Removing an entry moves the last one of its size into the hole, so there are no free lists and
//! no fragmentation. An entry therefore only ever moves down its array, and a walk from the top
//! meets every entry that stays, however the array changes meanwhile.

use super::{Entry, Fence};
use crate::time::ServerTime;

const PAGE_BYTES: usize = 16 << 10;

// A slot is a deadline (8 bytes), a fence (7), a key length and a value length (1 each), the key
// and the value.
const FENCE_AT: usize = 8;
const KEY_LEN_AT: usize = 15;
const VALUE_LEN_AT: usize = 16;
const HEADER_BYTES: usize = 17;

const SLOT_STEP: usize = 4;
const SMALLEST_SLOT: usize = HEADER_BYTES.next_multiple_of(SLOT_STEP);
pub(super) const CLASS_BITS: u32 = 6;
pub(super) const CLASSES: usize = 1 << CLASS_BITS;
/// The class whose slots hold only a header. Its keys and values are too long to pack.
const BOXED: u8 = CLASSES as u8 - 1;
const LARGEST_PACKED_SLOT: usize = SMALLEST_SLOT + (BOXED as usize - 1) * SLOT_STEP;

/// An entry's address. It holds until the next removal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub class: u8,
    pub index: u32,
}

impl Place {
    pub fn is_boxed(self) -> bool {
        self.class == BOXED
    }
}

#[derive(Debug)]
struct Boxed {
    key: Box<[u8]>,
    value: Vec<u8>,
}

#[derive(Debug)]
struct Page {
    bytes: Box<[u8]>,
    /// No later than any deadline in the page, so that the sweep can skip it.
    earliest: ServerTime,
    /// One per slot in the boxed class, and otherwise empty.
    boxed: Vec<Boxed>,
}

#[derive(Debug)]
struct Class {
    slot_bytes: usize,
    slots_per_page: u32,
    len: u32,
    pages: Vec<Page>,
}

#[derive(Debug)]
pub(super) struct Store {
    classes: Box<[Class; CLASSES]>,
}

#[inline]
pub(super) fn class_for(key_len: usize, value_len: usize) -> u8 {
    match (HEADER_BYTES + key_len + value_len).next_multiple_of(SLOT_STEP) {
        slot @ ..=LARGEST_PACKED_SLOT => ((slot - SMALLEST_SLOT) / SLOT_STEP) as u8,
        _ => BOXED,
    }
}

#[inline]
fn slot_bytes(class: u8) -> usize {
    SMALLEST_SLOT + if class == BOXED { 0 } else { usize::from(class) * SLOT_STEP }
}

/// What an entry counts for against the memory cap.
#[inline]
pub(super) fn footprint(key_len: usize, value_len: usize) -> usize {
    const INDEX_SHARE: usize = 16;
    const BOXED_OVERHEAD: usize = size_of::<Boxed>() + 32;
    let class = class_for(key_len, value_len);
    let outside = if class == BOXED { BOXED_OVERHEAD + key_len + value_len } else { 0 };
    INDEX_SHARE + slot_bytes(class) + outside
}

impl Default for Store {
    fn default() -> Self {
        let class = |class| {
            let slot_bytes = slot_bytes(class as u8);
            let slots_per_page = (PAGE_BYTES / slot_bytes) as u32;
            Class { slot_bytes, slots_per_page, len: 0, pages: Vec::new() }
        };
        Self { classes: Box::new(std::array::from_fn(class)) }
    }
}

impl Store {
    pub fn len(&self, class: u8) -> u32 {
        self.classes[usize::from(class)].len
    }

    #[inline]
    pub fn get(&self, place: Place) -> Entry<'_> {
        let class = &self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        let page = &class.pages[page];
        let bytes = &page.bytes[slot * class.slot_bytes..][..class.slot_bytes];
        let (header, body) =
            bytes.split_first_chunk::<HEADER_BYTES>().expect("slots hold a header");
        let (key, value) = if place.is_boxed() {
            (&*page.boxed[slot].key, &*page.boxed[slot].value)
        } else {
            let (key, rest) = body.split_at(header[KEY_LEN_AT].into());
            (key, &rest[..header[VALUE_LEN_AT].into()])
        };
        let fence = Fence(word(header, FENCE_AT) & (u64::MAX >> 8));
        Entry { key, value, deadline: ServerTime(word(header, 0)), fence }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) -> Place {
        let number = class_for(entry.key.len(), entry.value.len());
        let class = &mut self.classes[usize::from(number)];
        let place = Place { class: number, index: class.len };
        class.len =
            class.len.checked_add(1).expect("the memory cap keeps a database below 2^32 keys");
        let (page, _) = class.locate(place.index);
        if page == class.pages.len() {
            let bytes = vec![0; PAGE_BYTES].into();
            class.pages.push(Page { bytes, earliest: ServerTime::NEVER, boxed: Vec::new() });
        }
        if place.is_boxed() {
            class.pages[page].boxed.push(Boxed { key: entry.key.into(), value: Vec::new() });
        }
        self.overwrite(place, entry);
        place
    }

    /// Replaces an entry with one of the same key and class.
    #[inline]
    pub fn overwrite(&mut self, place: Place, entry: Entry<'_>) {
        let Entry { key, value, deadline, fence } = entry;
        let bytes = self.slot_mut(place, deadline);
        bytes[..FENCE_AT].copy_from_slice(&deadline.0.to_le_bytes());
        bytes[FENCE_AT..KEY_LEN_AT].copy_from_slice(&fence.0.to_le_bytes()[..7]);
        if place.is_boxed() {
            *self.boxed_value(place) = value.to_vec();
        } else {
            bytes[KEY_LEN_AT] = key.len() as u8;
            bytes[VALUE_LEN_AT] = value.len() as u8;
            let (key_bytes, rest) = bytes[HEADER_BYTES..].split_at_mut(key.len());
            key_bytes.copy_from_slice(key);
            rest[..value.len()].copy_from_slice(value);
        }
    }

    pub fn set_deadline(&mut self, place: Place, deadline: ServerTime) {
        self.slot_mut(place, deadline)[..FENCE_AT].copy_from_slice(&deadline.0.to_le_bytes());
    }

    pub fn set_fence(&mut self, place: Place, fence: Fence) {
        let bytes = self.slot_mut(place, ServerTime::NEVER);
        bytes[FENCE_AT..KEY_LEN_AT].copy_from_slice(&fence.0.to_le_bytes()[..7]);
    }

    pub fn boxed_value(&mut self, place: Place) -> &mut Vec<u8> {
        let class = &mut self.classes[usize::from(BOXED)];
        let (page, slot) = class.locate(place.index);
        &mut class.pages[page].boxed[slot].value
    }

    /// Removes an entry. If another took its place, returns where that one was.
    #[inline]
    pub fn swap_remove(&mut self, place: Place) -> Option<Place> {
        let class = &mut self.classes[usize::from(place.class) % CLASSES];
        class.len -= 1;
        let (size, last) = (class.slot_bytes, class.len);
        let (last_page, last_slot) = class.locate(last);
        let last_boxed = class.pages[last_page].boxed.pop();
        if place.index != last {
            let (page, slot) = class.locate(place.index);
            let (from, to) = (last_slot * size..(last_slot + 1) * size, slot * size);
            match class.pages.get_disjoint_mut([page, last_page]) {
                Ok([page, source]) => page.bytes[to..][..size].copy_from_slice(&source.bytes[from]),
                Err(_) => class.pages[page].bytes.copy_within(from, to),
            }
            let page = &mut class.pages[page];
            page.earliest = page.earliest.min(ServerTime(word(&page.bytes, to)));
            if let Some(boxed) = last_boxed {
                page.boxed[slot] = boxed;
            }
        }
        // One empty page stays, so that a count hovering at a page's edge does not thrash.
        if class.pages.len() > last_page + 2 {
            class.pages.pop();
        }
        (place.index != last).then_some(Place { index: last, ..place })
    }

    /// The first slot of the page that holds `place`, and that page's bound on its deadlines.
    pub fn page_of(&mut self, place: Place) -> (u32, &mut ServerTime) {
        let class = &mut self.classes[usize::from(place.class)];
        let (page, slot) = class.locate(place.index);
        (place.index - slot as u32, &mut class.pages[page].earliest)
    }

    /// Frees one page of a store that is being discarded, and returns how many blocks that freed.
    pub fn free_page(&mut self) -> Option<usize> {
        let page = self.classes.iter_mut().find_map(|class| class.pages.pop())?;
        Some(1 + page.boxed.len())
    }

    #[inline]
    fn slot_mut(&mut self, place: Place, deadline: ServerTime) -> &mut [u8] {
        let class = &mut self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        let page = &mut class.pages[page];
        page.earliest = page.earliest.min(deadline);
        &mut page.bytes[slot * class.slot_bytes..][..class.slot_bytes]
    }
}

impl Class {
    #[inline]
    fn locate(&self, index: u32) -> (usize, usize) {
        ((index / self.slots_per_page) as usize, (index % self.slots_per_page) as usize)
    }
}

#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}
