//! One client's buffers, and a turn's worth of running its requests.

use std::collections::VecDeque;

use leasehold_engine::{ClientKey, Engine, Flow, MAX_STRANGER_REQUEST_BYTES, Pace, work};
use leasehold_resp::{Parsed, Protocol, RequestParser, Writer};

use crate::clock::Stopwatch;
use crate::record::Seq;
use crate::shared_reply::{self, SharedReplies, Tail};

/// The work that one client may start in a turn: about a third of a millisecond.
pub(crate) const SLICE_WORK: u64 = 300_000;
/// Unsent replies beyond this may pause a client's requests.
const OUTPUT_BACKLOG_BYTES: usize = 1 << 20;
/// What an idle connection keeps of its output buffer.
const KEPT_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Every whole request has been run.
    Idle,
    /// Has requests left, and a place in the node's queue.
    Queued,
    /// Is not reading its replies. Its input is still read, since many clients send a whole
    /// pipeline before they read.
    Backlogged,
    /// Waits in a command.
    Blocked,
    /// Its next request needs the leader, which is being looked for.
    Seeking,
    /// The driver carries its bytes to the leader and back.
    Relayed,
    /// Runs nothing more, and closes once its replies are sent.
    Closing,
}

/// What a connection needs to run its requests.
pub(crate) struct Turn<'a> {
    pub engine: &'a mut Engine,
    pub client: ClientKey,
    /// It stops at a request that is likely to be slower than this.
    pub slowest: Pace,
    pub stopwatch: Stopwatch<'a>,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub state: State,
    /// The peer has shut down its sending side.
    pub input_ended: bool,
    pub is_aborted: bool,
    /// No leader was found, which goes for all the requests that have arrived.
    pub is_refused: bool,
    /// It is in the node's list of connections with output.
    pub is_listed: bool,
    /// The memory that the node has counted for it.
    pub counted_bytes: usize,
    parser: RequestParser,
    input: Vec<u8>,
    consumed: usize,
    output: Writer,
    /// `output[sent..released]` may be written to the socket.
    sent: usize,
    released: usize,
    /// The end of the replies that wait for each record, oldest first.
    held: VecDeque<(Seq, usize)>,
    /// Follows all of `output`, which must not grow until this is sent or copied into it.
    tail: Option<Tail>,
}

impl Connection {
    pub fn new(max_output: usize) -> Self {
        Self {
            state: State::Idle,
            input_ended: false,
            is_aborted: false,
            is_refused: false,
            is_listed: false,
            counted_bytes: 0,
            parser: RequestParser::default(),
            input: Vec::new(),
            consumed: 0,
            output: Writer::with_limit(max_output),
            sent: 0,
            released: 0,
            held: VecDeque::new(),
            tail: None,
        }
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.input.len() + self.output.bytes().len()
    }

    pub fn stash(&mut self, bytes: &[u8]) {
        if self.state != State::Closing {
            self.input.extend_from_slice(bytes);
        }
    }

    /// Runs requests from what was stashed and then `fresh`, and returns the work done.
    #[inline]
    pub fn serve(&mut self, turn: &mut Turn<'_>, mut fresh: &[u8]) -> u64 {
        if self.tail.is_some() {
            self.stash(std::mem::take(&mut fresh));
            if self.waits_for_tail() {
                self.state = State::Backlogged;
                return 0;
            }
            self.copy_tail();
        }
        let mut input = std::mem::take(&mut self.input);
        let work = if input.is_empty() {
            // The usual case: the requests are whole, and run from the socket's buffer uncopied.
            let (consumed, work) = self.run(turn, fresh);
            self.stash(&fresh[consumed..]);
            work
        } else {
            input.extend_from_slice(fresh);
            let (consumed, work) = self.run(turn, &input[self.consumed..]);
            self.consumed += consumed;
            self.consumed -= discard_front(&mut input, self.consumed, 0);
            self.input = input;
            work
        };
        // A reply that was taken back leaves room behind, which nothing counts.
        give_back_room(self.output.bytes_mut(), KEPT_BYTES);
        work
    }

    #[inline]
    fn run(&mut self, turn: &mut Turn<'_>, input: &[u8]) -> (usize, u64) {
        let Turn { engine, client, slowest, stopwatch } = turn;
        let (mut rest, mut work, mut parsed) = (input, 0, Vec::with_capacity(8));
        let mut unseen = input.len();
        self.state = loop {
            if self.is_backlogged(rest.len()) {
                break State::Backlogged;
            }
            if work >= SLICE_WORK && !rest.is_empty() {
                break State::Queued;
            }
            let (words, borrowed): (_, Vec<_>);
            let (len, args) = match self.parser.parse(rest, &mut parsed) {
                Ok(Parsed::Array { len }) => (len, Some(&parsed)),
                Ok(Parsed::Inline { len, words: owned }) => {
                    words = owned;
                    borrowed = words.iter().map(Vec::as_slice).collect();
                    (len, Some(&borrowed))
                }
                Ok(Parsed::Incomplete) => (rest.len(), None),
                Err(error) => {
                    self.output.error(format!("ERR Protocol error: {error}"));
                    break State::Closing;
                }
            };
            if len > MAX_STRANGER_REQUEST_BYTES && !engine.is_authenticated(*client) {
                self.output.error("ERR Protocol error: unauthenticated bulk length");
                break State::Closing;
            }
            let Some(args) = args else {
                self.is_refused = false;
                break if self.input_ended { State::Closing } else { State::Idle };
            };
            if *slowest < Pace::Slow && engine.pace(*client, args) > *slowest {
                work += len as u64;
                break State::Queued;
            }
            if rest.len() <= unseen && rest.len() > len {
                unseen = engine.look_ahead(*client, rest);
            }
            let unrun = rest;
            rest = &rest[len..];
            work += len as u64 / 4 + work::KEY;
            if args.is_empty() {
                continue;
            }

            let reply_start = self.output.bytes().len();
            let flow = match engine.execute(*client, args, &mut self.output) {
                Flow::Relay if self.is_refused => Engine::refuse(args, &mut self.output),
                flow => flow,
            };
            work += engine.work_done();
            if let Some(threshold) = engine.slow_threshold_micros()
                && let Some(micros) = stopwatch.lap(engine.work_done() + len as u64, threshold)
            {
                engine.log_slow(*client, args, micros);
            }
            if self.output.overflowed() {
                self.output.truncate(reply_start);
                self.output.error("ERR the command ran, but its reply is over max-client-memory");
                break State::Closing;
            }
            match flow {
                Flow::Continue => {}
                Flow::Block => break State::Blocked,
                Flow::Close => break State::Closing,
                Flow::Relay => {
                    rest = unrun;
                    break State::Seeking;
                }
            }
        };
        (input.len() - rest.len(), work)
    }

    /// Requests pause only while their replies are the larger pile. Short replies to long requests
    /// take less memory than the requests would.
    #[inline]
    fn is_backlogged(&self, unrun_bytes: usize) -> bool {
        self.unsent_bytes() > OUTPUT_BACKLOG_BYTES.max(unrun_bytes)
    }

    /// Whether a backlogged connection can go on.
    pub fn has_caught_up(&self) -> bool {
        self.state == State::Backlogged
            && !self.waits_for_tail()
            && !self.is_backlogged(self.input.len() - self.consumed)
    }

    fn waits_for_tail(&self) -> bool {
        self.tail.as_ref().is_some_and(|it| it.unsent().len() > self.input.len() - self.consumed)
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.output.bytes().len() - self.sent
    }

    /// Adds a reply that was made outside this connection's turn.
    pub fn push_reply(&mut self, start: &[u8], tail: Option<Tail>) {
        self.copy_tail();
        self.output.bytes_mut().extend_from_slice(start);
        self.tail = tail;
    }

    #[inline]
    pub fn has_large_new_replies(&self) -> bool {
        self.output.bytes().len() - self.new_replies_start() >= shared_reply::SHORTEST_BYTES
    }

    /// Swaps those for one copy, which serves every client that is owed the same bytes.
    pub fn share_new_replies(&mut self, shared: &mut SharedReplies) {
        let start = self.new_replies_start();
        let replies = &self.output.bytes()[start..];
        self.tail = Some(shared.tail_of(replies, || replies.into()));
        self.output.truncate(start + 1);
        give_back_room(self.output.bytes_mut(), KEPT_BYTES);
    }

    fn copy_tail(&mut self) {
        if let Some(tail) = self.tail.take() {
            self.output.bytes_mut().extend_from_slice(tail.unsent());
        }
    }

    /// The memory that it is to blame for.
    pub fn held_bytes(&self) -> usize {
        self.counted_bytes + self.tail.as_ref().map_or(0, Tail::share_of_bytes)
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.output.protocol = protocol;
    }

    /// Returns the requests that have not run, and the replies that have not been sent.
    pub fn detach(&mut self) -> (Vec<u8>, Vec<u8>) {
        self.copy_tail();
        let buffers = (self.input[self.consumed..].into(), self.output.bytes()[self.sent..].into());
        let Self { counted_bytes, is_listed, .. } = *self;
        *self = Self { state: State::Relayed, counted_bytes, is_listed, ..Self::new(usize::MAX) };
        buffers
    }

    /// Gives up the buffers, and leaves `error` as a last word if it cannot be taken for the reply
    /// to an earlier request.
    pub fn abort(&mut self, error: Option<&str>) {
        let is_in_step = self.has_sent_all();
        let Self { counted_bytes, is_listed, .. } = *self;
        *self = Self {
            state: State::Closing,
            is_aborted: true,
            counted_bytes,
            is_listed,
            ..Self::new(usize::MAX)
        };
        if let Some(error) = error.filter(|_| is_in_step) {
            self.output.error(error);
        }
    }

    /// Holds the new replies for `barrier`, or releases them if there is none. Tells whether this
    /// is the first time that the connection waits for that record.
    #[inline]
    pub fn hold(&mut self, barrier: Option<Seq>) -> bool {
        let end = self.output.bytes().len();
        match (barrier, self.held.back_mut()) {
            (None, _) => self.released = end,
            (_, None) if end == self.released => {}
            (_, Some((_, held_end))) if end == *held_end => {}
            (Some(seq), Some((held_seq, held_end))) if seq == *held_seq => *held_end = end,
            (Some(seq), _) => {
                self.held.push_back((seq, end));
                return true;
            }
        }
        false
    }

    /// Whether there is output that `hold` has not seen.
    pub fn has_new_replies(&self) -> bool {
        self.output.bytes().len() > self.new_replies_start()
    }

    #[inline]
    fn new_replies_start(&self) -> usize {
        self.held.back().map_or(self.released, |(_, end)| *end)
    }

    pub fn has_held_replies(&self) -> bool {
        !self.held.is_empty()
    }

    #[inline]
    pub fn release(&mut self, committed: Seq) {
        while let Some((_, end)) = self.held.pop_front_if(|(seq, _)| *seq <= committed) {
            self.released = end;
        }
    }

    #[inline]
    pub fn sendable(&self) -> &[u8] {
        match &self.tail {
            Some(tail) if self.unsent_bytes() == 0 => tail.unsent(),
            _ => &self.output.bytes()[self.sent..self.released],
        }
    }

    #[inline]
    pub fn mark_sent(&mut self, len: usize) {
        if self.unsent_bytes() == 0 {
            self.tail = self.tail.take().and_then(|tail| tail.after_sending(len));
            return;
        }
        self.sent += len;
        assert!(self.sent <= self.released, "only released bytes are sent");
        let dropped = discard_front(self.output.bytes_mut(), self.sent, KEPT_BYTES);
        self.sent -= dropped;
        self.released -= dropped;
        self.held.iter_mut().for_each(|(_, end)| *end -= dropped);
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.state == State::Closing && self.has_sent_all()
    }

    #[inline]
    fn has_sent_all(&self) -> bool {
        self.unsent_bytes() == 0 && self.tail.is_none()
    }
}

/// Drops the first `used` bytes once they are half the buffer, which keeps the copying linear.
/// Returns how many were dropped.
#[inline]
fn discard_front(buffer: &mut Vec<u8>, used: usize, kept_capacity: usize) -> usize {
    if used < buffer.len() - used {
        return 0;
    }
    buffer.drain(..used);
    give_back_room(buffer, kept_capacity);
    used
}

#[inline]
fn give_back_room(buffer: &mut Vec<u8>, kept_capacity: usize) {
    if buffer.capacity() > kept_capacity.max(4 * buffer.len()) {
        buffer.shrink_to(kept_capacity.max(2 * buffer.len()));
    }
}
