//! Writes replies in the protocol version that a connection speaks.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A buffer of encoded replies. RESP3 types fall back to their RESP2 forms as they do in Redis.
#[derive(Debug)]
pub struct Writer {
    pub protocol: Protocol,
    bytes: Vec<u8>,
    limit: usize,
    overflowed: bool,
}

impl Default for Writer {
    fn default() -> Self {
        Self::with_limit(usize::MAX)
    }
}

impl Writer {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// A writer that leaves out any string that would take it past `limit` bytes. A short request
    /// can name a large value many times, so this has to be checked while the reply is built.
    pub fn with_limit(limit: usize) -> Self {
        Self { protocol: Protocol::Resp2, bytes: Vec::new(), limit, overflowed: false }
    }

    /// Whether a string was left out. The reply is then unusable until `truncate` removes it.
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The buffer itself, for dropping what has been sent.
    pub fn bytes_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Takes back everything after the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.overflowed = false;
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with its code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn integer(&mut self, value: impl Into<i64>) {
        self.header(b':', value.into());
    }

    #[inline]
    pub fn count(&mut self, value: usize) {
        self.header(b':', value as i64);
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        self.blob(b'$', b"", value.as_ref());
    }

    #[inline]
    pub fn bulk_or_null(&mut self, value: Option<&[u8]>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.null(),
        }
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, values: &[impl AsRef<[u8]>]) {
        self.array(values.len());
        values.iter().for_each(|value| self.bulk(value));
    }

    #[inline]
    pub fn null(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    /// Starts an array; the next `len` replies are its elements.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len as i64);
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len as i64);
    }

    /// Starts a message that no request asked for.
    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len as i64);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs as i64) } else { self.array(pairs * 2) }
    }

    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() {
            self.line(b'#', if value { b"t" } else { b"f" });
        } else {
            self.integer(value);
        }
    }

    /// A floating-point number that is already spelled out.
    pub fn double(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.line(b',', digits) } else { self.bulk(digits) }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.line(b'(', digits) } else { self.bulk(digits) }
    }

    pub fn verbatim(&mut self, [a, b, c]: [u8; 3], text: &[u8]) {
        if self.is_resp3() { self.blob(b'=', &[a, b, c, b':'], text) } else { self.bulk(text) }
    }

    fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, value: i64) {
        if (0..10).contains(&value) {
            self.bytes.extend_from_slice(&[kind, b'0' + value as u8, b'\r', b'\n']);
        } else if (10..100).contains(&value) {
            let (tens, ones) = (b'0' + value as u8 / 10, b'0' + value as u8 % 10);
            self.bytes.extend_from_slice(&[kind, tens, ones, b'\r', b'\n']);
        } else {
            self.bytes.push(kind);
            self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    #[inline(always)]
    fn blob(&mut self, kind: u8, prefix: &[u8], body: &[u8]) {
        const FRAMING: usize = 20;
        if self.has_room(body.len()) {
            self.bytes.reserve(body.len() + FRAMING);
            self.header(kind, (prefix.len() + body.len()) as i64);
            self.bytes.extend_from_slice(prefix);
            self.bytes.extend_from_slice(body);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    /// Line breaks become spaces, so that a user's text cannot end the reply and forge another.
    fn line(&mut self, kind: u8, text: &[u8]) {
        if self.has_room(text.len()) {
            let flatten = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
            self.bytes.push(kind);
            self.bytes.extend(text.iter().map(flatten));
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    #[inline]
    fn has_room(&mut self, len: usize) -> bool {
        self.overflowed |= self.bytes.len() + len > self.limit;
        !self.overflowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(protocol: Protocol) -> String {
        let mut out = Writer::new(protocol);
        out.map(1);
        out.null();
        out.boolean(true);
        out.double(b"1.5");
        out.verbatim(*b"txt", b"hi");
        out.error("ERR a\r\nb");
        String::from_utf8(out.into_bytes()).unwrap().replace("\r\n", " | ")
    }

    #[test]
    fn each_protocol_gets_its_own_forms() {
        assert_eq!(sample(Protocol::Resp2), "*2 | $-1 | :1 | $3 | 1.5 | $2 | hi | -ERR a  b | ");
        assert_eq!(sample(Protocol::Resp3), "%1 | _ | #t | ,1.5 | =6 | txt:hi | -ERR a  b | ");
    }

    #[test]
    fn a_string_past_the_limit_is_never_copied() {
        let mut out = Writer::with_limit(100);
        out.bulk([0; 60]);
        let len = out.bytes().len();
        out.bulk([0; 60]);
        assert!(out.overflowed());
        assert_eq!(out.bytes().len(), len);
    }
}
