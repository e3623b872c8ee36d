//! Where entries live: packed into pages, one dense array per entry size.
//!
//! Removing an entry moves the last one of its size into the hole, so there are no free lists and
//! no fragmentation. An entry therefore only ever moves down its array, and a walk from the top
//! meets every entry that stays, however the array changes meanwhile.

use super::{Annex, Entry, Fence, Mark, Text, Value};
use crate::collection::Collection;
use crate::index::ADDRESS_BITS;
use crate::time::ServerTime;

const PAGE_BYTES: usize = 16 << 10;

// A slot is a deadline (8 bytes), a fence (7), a key length and a value length (1 each), the key
// and the value. If the fence's top bit is set, a length byte and an annex follow. The two bits
// below that are the mark.
const FENCE_AT: usize = 8;
const HAS_ANNEX: u64 = 1 << 55;
const MARK_SHIFT: u32 = 53;
const KEY_LEN_AT: usize = 15;
const VALUE_LEN_AT: usize = 16;
const HEADER_BYTES: usize = 17;

const SLOT_STEP: usize = 4;
const SMALLEST_SLOT: usize = HEADER_BYTES.next_multiple_of(SLOT_STEP);
pub(super) const CLASSES: usize = 1 << (ADDRESS_BITS - u32::BITS);
/// The class whose slots hold only a header. It has the collections, and strings too long to pack.
const BOXED: u8 = CLASSES as u8 - 1;
/// Cache entries are boxed in a class of their own, so that eviction can pick one at random.
pub(super) const CACHED: u8 = BOXED - 1;
const LARGEST_PACKED_SLOT: usize = SMALLEST_SLOT + (CACHED as usize - 1) * SLOT_STEP;

/// An entry's address. It holds until the next removal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub class: u8,
    pub index: u32,
}

impl Place {
    pub fn is_boxed(self) -> bool {
        self.class >= CACHED
    }
}

impl From<Place> for u64 {
    #[inline]
    fn from(place: Place) -> Self {
        u64::from(place.class) << u32::BITS | u64::from(place.index)
    }
}

impl From<u64> for Place {
    #[inline]
    fn from(address: u64) -> Self {
        Self { class: (address >> u32::BITS) as u8, index: address as u32 }
    }
}

/// Most keys and a collection's head lie in the entry itself: each pointer is a cache miss.
#[derive(Debug)]
struct Boxed {
    key: smallvec::SmallVec<u8, 32>,
    value: Owned,
    annex: Box<[u8]>,
    /// When a cache entry was last looked up. It is not logged.
    used_at: ServerTime,
}

impl Boxed {
    fn footprint(&self) -> usize {
        self.value.view().footprint(self.key.len(), &self.annex)
    }
}

#[derive(Debug)]
enum Owned {
    String(Vec<u8>),
    Collection(Collection),
}

impl Owned {
    fn view(&self) -> Value<'_> {
        match self {
            Self::String(value) => Value::String(value),
            Self::Collection(collection) => Value::Collection(collection),
        }
    }

    fn into_collection(self) -> Option<Collection> {
        if let Self::Collection(collection) = self { Some(collection) } else { None }
    }
}

#[derive(Debug)]
struct Page {
    bytes: Box<[u8]>,
    /// No later than any deadline in the page, so that the sweep can skip it.
    earliest: ServerTime,
    /// One per slot in a boxed class, and otherwise empty.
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
pub(super) fn class_for(key_len: usize, value_len: usize, annex: &[u8]) -> u8 {
    let annex_bytes = if annex.is_empty() { 0 } else { 1 + annex.len() };
    match (HEADER_BYTES + key_len + value_len + annex_bytes).next_multiple_of(SLOT_STEP) {
        _ if Annex::is_cached(annex) => CACHED,
        slot @ ..=LARGEST_PACKED_SLOT => ((slot - SMALLEST_SLOT) / SLOT_STEP) as u8,
        _ => BOXED,
    }
}

#[inline]
fn slot_bytes(class: u8) -> usize {
    SMALLEST_SLOT + if class >= CACHED { 0 } else { usize::from(class) * SLOT_STEP }
}

/// What the index takes for each entry, on average.
const INDEX_SHARE: usize = 16;

/// What a string counts for against the memory cap.
#[inline]
pub(crate) fn string_footprint(key_len: usize, value_len: usize, annex: &[u8]) -> usize {
    match class_for(key_len, value_len, annex) {
        CACHED.. => boxed_footprint(key_len, value_len + annex.len()),
        class => INDEX_SHARE + slot_bytes(class),
    }
}

pub(super) fn boxed_footprint(key_len: usize, value_bytes: usize) -> usize {
    const ALLOCATOR_OVERHEAD: usize = 32;
    INDEX_SHARE + SMALLEST_SLOT + size_of::<Boxed>() + ALLOCATOR_OVERHEAD + key_len + value_bytes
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

    #[inline(always)]
    pub fn get(&self, place: Place) -> Entry<'_> {
        let class = &self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        let page = &class.pages[page];
        let bytes = &page.bytes[slot * class.slot_bytes..][..class.slot_bytes];
        let (header, body) =
            bytes.split_first_chunk::<HEADER_BYTES>().expect("slots hold a header");
        let fence = word(header, FENCE_AT);
        let (key, value, annex) = if place.is_boxed() {
            let boxed = &page.boxed[slot];
            (&*boxed.key, boxed.value.view(), &*boxed.annex)
        } else {
            let (key, rest) = body.split_at(header[KEY_LEN_AT].into());
            let (value, rest) = rest.split_at(header[VALUE_LEN_AT].into());
            let annex = if fence & HAS_ANNEX == 0 { &[] } else { &rest[1..][..rest[0].into()] };
            (key, Value::String(value), annex)
        };
        let mark = match fence >> MARK_SHIFT & 3 {
            0 => Mark::Plain,
            1 => Mark::Scripted,
            _ => Mark::Claimed,
        };
        let (deadline, fence) = (ServerTime(word(header, 0)), fence & ((1 << MARK_SHIFT) - 1));
        Entry { key, value, annex, deadline, fence: Fence(fence), mark }
    }

    /// Brings both ends of an entry into the processor's cache.
    #[inline]
    pub fn warm(&self, place: Place) {
        let class = &self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        let page = &class.pages[page];
        let bytes = &page.bytes[slot * class.slot_bytes..][..class.slot_bytes];
        let boxed = page.boxed.get(slot).map(|it| (it.key.len(), it.annex.len(), it.used_at));
        std::hint::black_box((bytes[0], bytes[bytes.len() - 1], boxed));
    }

    #[inline]
    pub fn boxed_value(&self, place: Place) -> Option<Value<'_>> {
        place.is_boxed().then(|| self.boxed_at(place).value.view())
    }

    #[inline]
    fn boxed_at(&self, place: Place) -> &Boxed {
        let class = &self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        &class.pages[page].boxed[slot]
    }

    /// The keys of the collections that have no elements.
    pub fn empty_collections(&self) -> impl Iterator<Item = &[u8]> {
        let boxed = self.classes[usize::from(BOXED)].pages.iter().flat_map(|page| &page.boxed);
        let is_empty = |it: &&Boxed| matches!(&it.value, Owned::Collection(it) if it.len() == 0);
        boxed.filter(is_empty).map(|it| &*it.key)
    }

    pub fn used_at(&self, place: Place) -> ServerTime {
        self.boxed_at(place).used_at
    }

    pub fn mark_used(&mut self, place: Place, now: ServerTime) {
        self.boxed(place).expect("cache entries are boxed").used_at = now;
    }

    #[inline]
    pub fn deadline(&self, place: Place) -> ServerTime {
        let class = &self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        ServerTime(word(&class.pages[page].bytes, slot * class.slot_bytes))
    }

    #[inline]
    pub fn push_string(&mut self, key: &[u8], text: Text<'_>) -> Place {
        match class_for(key.len(), text.value.len(), text.annex) {
            class @ CACHED.. => self.push_boxed(class, key, Owned::String(text.value.into()), text),
            class => {
                let place = self.grow(class).0;
                self.overwrite(place, key, text);
                place
            }
        }
    }

    pub fn push_collection(
        &mut self,
        key: &[u8],
        collection: Collection,
        deadline: ServerTime,
        fence: Fence,
    ) -> Place {
        let terms = Text { value: b"", annex: b"", deadline, fence };
        self.push_boxed(BOXED, key, Owned::Collection(collection), terms)
    }

    /// Replaces a packed entry with one of the same class.
    #[inline]
    pub fn overwrite(&mut self, place: Place, key: &[u8], text: Text<'_>) {
        let Text { value, annex, deadline, fence } = text;
        let fence = if annex.is_empty() { fence.0 } else { fence.0 | HAS_ANNEX };
        let bytes = self.slot_mut(place, deadline);
        bytes[..FENCE_AT].copy_from_slice(&deadline.0.to_le_bytes());
        bytes[FENCE_AT..KEY_LEN_AT].copy_from_slice(&fence.to_le_bytes()[..7]);
        bytes[KEY_LEN_AT] = key.len() as u8;
        bytes[VALUE_LEN_AT] = value.len() as u8;
        let (key_bytes, rest) = bytes[HEADER_BYTES..].split_at_mut(key.len());
        key_bytes.copy_from_slice(key);
        let (value_bytes, rest) = rest.split_at_mut(value.len());
        value_bytes.copy_from_slice(value);
        if !annex.is_empty() {
            rest[0] = annex.len() as u8;
            rest[1..][..annex.len()].copy_from_slice(annex);
        }
    }

    pub fn set_deadline(&mut self, place: Place, deadline: ServerTime) {
        self.slot_mut(place, deadline)[..FENCE_AT].copy_from_slice(&deadline.0.to_le_bytes());
    }

    pub fn set_fence(&mut self, place: Place, fence: Fence) {
        let bytes = self.slot_mut(place, ServerTime::NEVER);
        bytes[FENCE_AT..KEY_LEN_AT].copy_from_slice(&fence.0.to_le_bytes()[..7]);
    }

    /// Marks an entry whose fence has just been written.
    #[inline]
    pub fn set_mark(&mut self, place: Place, mark: Mark) {
        let byte = FENCE_AT + MARK_SHIFT as usize / 8;
        self.slot_mut(place, ServerTime::NEVER)[byte] |= (mark as u8) << (MARK_SHIFT % 8);
    }

    pub fn boxed_string(&mut self, place: Place) -> &mut Vec<u8> {
        let Some(Boxed { value: Owned::String(value), .. }) = self.boxed(place) else {
            unreachable!("a boxed string")
        };
        value
    }

    pub fn collection_mut(&mut self, place: Place) -> Option<&mut Collection> {
        if let Owned::Collection(collection) = &mut self.boxed(place)?.value {
            Some(collection)
        } else {
            None
        }
    }

    /// Removes an entry, leaving any collection in `removed`. If another entry took its place,
    /// returns where that one was.
    #[inline]
    pub fn swap_remove(&mut self, place: Place, removed: &mut Option<Collection>) -> Option<Place> {
        let class = &mut self.classes[usize::from(place.class) % CLASSES];
        class.len -= 1;
        let (size, last) = (class.slot_bytes, class.len);
        let (last_page, last_slot) = class.locate(last);
        let mut boxed = class.pages[last_page].boxed.pop();
        if place.index != last {
            let (page, slot) = class.locate(place.index);
            let (from, to) = (last_slot * size..(last_slot + 1) * size, slot * size);
            match class.pages.get_disjoint_mut([page, last_page]) {
                Ok([page, source]) => page.bytes[to..][..size].copy_from_slice(&source.bytes[from]),
                Err(_) => class.pages[page].bytes.copy_within(from, to),
            }
            let page = &mut class.pages[page];
            page.earliest = page.earliest.min(ServerTime(word(&page.bytes, to)));
            if let Some(last) = &mut boxed {
                std::mem::swap(&mut page.boxed[slot], last);
            }
        }
        if let Some(boxed) = boxed {
            *removed = boxed.value.into_collection();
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

    /// Frees one page of a store that is being discarded. Returns how much that takes from the
    /// store, and the collections that the page held.
    pub fn take_page(&mut self) -> Option<(usize, impl Iterator<Item = Collection> + use<>)> {
        let page = self.classes.iter_mut().find_map(|class| class.pages.pop())?;
        let boxed: usize = page.boxed.iter().map(Boxed::footprint).sum();
        Some((
            PAGE_BYTES + boxed,
            page.boxed.into_iter().filter_map(|it| it.value.into_collection()),
        ))
    }

    #[inline]
    fn grow(&mut self, number: u8) -> (Place, &mut Page) {
        let class = &mut self.classes[usize::from(number) % CLASSES];
        let place = Place { class: number, index: class.len };
        class.len = class.len.checked_add(1).expect("the memory cap keeps a class below 2^32");
        let (page, _) = class.locate(place.index);
        if page == class.pages.len() {
            let bytes = vec![0; PAGE_BYTES].into();
            class.pages.push(Page { bytes, earliest: ServerTime::NEVER, boxed: Vec::new() });
        }
        (place, &mut class.pages[page])
    }

    fn push_boxed(&mut self, class: u8, key: &[u8], value: Owned, terms: Text<'_>) -> Place {
        let (place, page) = self.grow(class);
        page.boxed.push(Boxed {
            key: key.into(),
            value,
            annex: terms.annex.into(),
            used_at: ServerTime(0),
        });
        self.overwrite(place, b"", Text { value: b"", annex: b"", ..terms });
        place
    }

    fn boxed(&mut self, place: Place) -> Option<&mut Boxed> {
        let class = &mut self.classes[usize::from(place.class) % CLASSES];
        let (page, slot) = class.locate(place.index);
        class.pages[page].boxed.get_mut(slot)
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
