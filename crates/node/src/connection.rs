//! One client's input, and a turn's worth of running its requests.

use leasehold_engine::{ClientKey, Engine, Flow, MAX_STRANGER_REQUEST_BYTES, Pace, work};
use leasehold_resp::{Parsed, Protocol, RequestParser};

use crate::buffer::discard_front;
use crate::clock::Stopwatch;
use crate::outbox::Outbox;
use crate::shared_reply::SharedReplies;

/// The work that one client may start in a turn: about a third of a millisecond.
pub(crate) const SLICE_WORK: u64 = 300_000;
/// Unsent replies beyond this may pause a client's requests.
const OUTPUT_BACKLOG_BYTES: usize = 1 << 20;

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
    /// Set when large replies are to be shared.
    pub shared: Option<&'a mut SharedReplies>,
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
    pub outbox: Outbox,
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
            outbox: Outbox::new(max_output),
        }
    }

    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.input.len() + self.outbox.end()
    }

    pub fn stash(&mut self, bytes: &[u8]) {
        if self.state != State::Closing {
            self.input.extend_from_slice(bytes);
        }
    }

    /// Runs requests from what was stashed and then `fresh`, and returns the work done.
    #[inline]
    pub fn serve(&mut self, turn: &mut Turn<'_>, fresh: &[u8]) -> u64 {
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
        self.outbox.trim();
        work
    }

    #[inline]
    fn run(&mut self, turn: &mut Turn<'_>, input: &[u8]) -> (usize, u64) {
        let Turn { engine, client, slowest, stopwatch, shared } = turn;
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
                    self.outbox.writer.error(format!("ERR Protocol error: {error}"));
                    break State::Closing;
                }
            };
            if len > MAX_STRANGER_REQUEST_BYTES && !engine.is_authenticated(*client) {
                self.outbox.writer.error("ERR Protocol error: unauthenticated bulk length");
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

            let reply_start = self.outbox.end();
            let flow = match engine.execute(*client, args, &mut self.outbox.writer) {
                Flow::Relay if self.is_refused => Engine::refuse(args, &mut self.outbox.writer),
                flow => flow,
            };
            work += engine.work_done();
            if let Some(threshold) = engine.slow_threshold_micros()
                && let Some(micros) = stopwatch.lap(engine.work_done() + len as u64, threshold)
            {
                engine.log_slow(*client, args, micros);
            }
            if self.outbox.writer.overflowed() {
                self.outbox.writer.truncate(reply_start);
                self.outbox
                    .writer
                    .error("ERR the command ran, but its reply is over max-client-memory");
                break State::Closing;
            }
            if let Some(shared) = shared {
                self.outbox.share_from(reply_start, shared);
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
        self.outbox.unsent_bytes() > OUTPUT_BACKLOG_BYTES.max(unrun_bytes)
    }

    /// Whether a backlogged connection can go on.
    pub fn has_caught_up(&self) -> bool {
        self.state == State::Backlogged && !self.is_backlogged(self.input.len() - self.consumed)
    }

    /// The memory that it is to blame for.
    pub fn held_bytes(&self) -> usize {
        self.counted_bytes + self.outbox.share_of_bytes()
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.outbox.writer.protocol = protocol;
    }

    /// Returns the requests that have not run, and the replies that have not been sent.
    pub fn detach(&mut self) -> (Vec<u8>, Vec<u8>) {
        let buffers = (self.input[self.consumed..].into(), self.outbox.to_vec());
        let Self { counted_bytes, is_listed, .. } = *self;
        *self = Self { state: State::Relayed, counted_bytes, is_listed, ..Self::new(usize::MAX) };
        buffers
    }

    /// Gives up the buffers, and leaves `error` as a last word if it cannot be taken for the reply
    /// to an earlier request.
    pub fn abort(&mut self, error: Option<&str>) {
        let is_in_step = self.outbox.unsent_bytes() == 0;
        let Self { counted_bytes, is_listed, .. } = *self;
        *self = Self {
            state: State::Closing,
            is_aborted: true,
            counted_bytes,
            is_listed,
            ..Self::new(usize::MAX)
        };
        if let Some(error) = error.filter(|_| is_in_step) {
            self.outbox.writer.error(error);
        }
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.state == State::Closing && self.outbox.unsent_bytes() == 0
    }
}
