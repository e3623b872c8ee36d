//! Reading and changing a string.

use super::Slot;
use crate::effect::Change;
use crate::keyspace::db::splice;
use crate::keyspace::store::{Place, string_footprint};
use crate::keyspace::{Annex, Entry, KeyEvent, Text, Value};
use crate::time::ServerTime;
use crate::{Error, Result};

impl Slot<'_> {
    #[inline(always)]
    pub(crate) fn string(&self) -> Result<Option<&[u8]>> {
        match self.get().map(|entry| entry.value) {
            None => Ok(None),
            Some(Value::String(value)) => Ok(Some(value)),
            Some(Value::Collection(_)) => Err(Error::WRONG_TYPE),
        }
    }

    /// How much more memory the key would take with a string of `value_len` bytes.
    #[inline(always)]
    pub(crate) fn growth(&self, value_len: usize, annex: &[u8]) -> usize {
        string_footprint(self.key.len(), value_len, annex).saturating_sub(self.footprint())
    }

    /// Replaces whatever is there, as SET does. Without a deadline it keeps the one it has; one
    /// that has been reached removes the key.
    #[inline(always)]
    pub(crate) fn set(&mut self, value: &[u8], deadline: Option<ServerTime>) -> Result {
        if deadline.is_none_or(|deadline| deadline > self.keys.now.server) {
            self.keys.admit(self.growth(value.len(), b""))?;
        }
        self.replace(value, deadline, [KeyEvent::SET, KeyEvent::EXPIRE]);
        Ok(())
    }

    /// `set`, for a command that has had the growth of all its keys admitted together.
    pub(crate) fn set_admitted(&mut self, value: &[u8], deadline: Option<ServerTime>) {
        // Redis's MSETEX announces in this order.
        self.replace(value, deadline, [KeyEvent::EXPIRE, KeyEvent::SET]);
    }

    #[inline(always)]
    fn replace(&mut self, value: &[u8], deadline: Option<ServerTime>, events: [KeyEvent; 2]) {
        if deadline.is_some_and(|deadline| deadline <= self.keys.now.server) {
            self.delete();
            return;
        }
        let old_type = self.type_name();
        self.write_unless_same(value, deadline.unwrap_or_else(|| self.deadline()));
        if self.keys.notices.is_wanted() {
            self.announce_replacement(old_type);
            let expires = deadline.is_some_and(|deadline| deadline != ServerTime::NEVER);
            events
                .into_iter()
                .filter(|event| expires || *event == KeyEvent::SET)
                .for_each(|event| self.announce(event));
        }
    }

    /// Gives a string, or a missing key, its next value, as INCR does. The deadline stays.
    pub(crate) fn update(&mut self, value: &[u8], event: KeyEvent) -> Result {
        self.keys.admit(self.growth(value.len(), b""))?;
        if !self.exists() {
            self.announce(KeyEvent::NEW);
        }
        self.write_unless_same(value, self.deadline());
        self.announce(event);
        Ok(())
    }

    /// Overwrites part of a string, creating the key or padding it with zeros as needed.
    pub(crate) fn splice(&mut self, offset: usize, bytes: &[u8], event: KeyEvent) -> Result {
        let old = self.string()?.unwrap_or_default();
        let (old_len, end) = (old.len(), offset + bytes.len());
        let unchanged = old.get(offset..end) == Some(bytes);
        self.keys.admit(self.growth(old_len.max(end), b""))?;
        if offset > old_len {
            self.keys.meter.check()?;
            self.keys.meter.charge_bytes(offset - old_len);
        }
        if !self.place.is_some_and(Place::is_boxed)
            || self.get().is_some_and(|entry| !entry.annex.is_empty())
        {
            // The entry may change size and move, and a snapshot under way may then miss it. So
            // the log gets all of it.
            let mut value = self.string()?.unwrap_or_default().to_vec();
            splice(&mut value, offset, bytes);
            return self.update(&value, event);
        }
        if unchanged {
            self.keys.touch(self.db, self.key, false);
            self.keys.void_fill(self.db, self.key);
        } else {
            let fence = self.keys.next_fence();
            self.commit(Change::Splice { offset, bytes, fence });
        }
        self.announce(event);
        Ok(())
    }

    /// Rewriting the same value is how some libraries renew, so it keeps the fence.
    #[inline(always)]
    fn write_unless_same(&mut self, value: &[u8], deadline: ServerTime) {
        match self.get().filter(|entry| matches!(entry.value, Value::String(old) if old == value)) {
            None => self.write(value, b"", deadline),
            Some(entry)
                if matches!(
                    entry.annex(),
                    Annex::None | Annex::Lease { .. } | Annex::Running { .. }
                ) =>
            {
                self.commit(Change::Deadline(deadline));
                self.keys.void_fill(self.db, self.key);
            }
            // What SET wrote is a plain string: always fresh, and never evicted.
            Some(Entry { fence, .. }) => {
                self.commit(Change::Put(Text { value, annex: b"", deadline, fence }))
            }
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, value: &[u8], annex: &[u8], deadline: ServerTime) {
        let fence = self.keys.next_fence();
        self.keys.meter.charge_bytes(value.len());
        self.commit(Change::Put(Text { value, annex, deadline, fence }));
    }
}
