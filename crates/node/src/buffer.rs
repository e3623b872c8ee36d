//! Keeps a connection's buffers no larger than what they hold calls for.

/// Drops the first `used` bytes once they are half the buffer, which keeps the copying linear.
/// Returns how many were dropped.
#[inline]
pub(crate) fn discard_front(buffer: &mut Vec<u8>, used: usize, kept_capacity: usize) -> usize {
    if used < buffer.len() - used {
        return 0;
    }
    buffer.drain(..used);
    give_back_room(buffer, kept_capacity);
    used
}

#[inline]
pub(crate) fn give_back_room(buffer: &mut Vec<u8>, kept_capacity: usize) {
    if buffer.capacity() > kept_capacity.max(4 * buffer.len()) {
        buffer.shrink_to(kept_capacity.max(2 * buffer.len()));
    }
}
