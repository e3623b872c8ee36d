//! Drives a server from one thread, and checks every reply.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::expected::Expected;
use super::workload::Step;

pub const PATIENCE: Duration = Duration::from_secs(30);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub struct Load<'a> {
    pub steps: &'a [Step],
    pub pipeline: usize,
    /// No new lock is started after this long, or after this many commands.
    pub duration: Duration,
    pub commands: u64,
}

pub struct Measured {
    pub elapsed: Duration,
    /// Nanoseconds from sending each command to reading its reply.
    pub latency: Histogram<u64>,
}

struct Client {
    stream: TcpStream,
    unsent: Vec<u8>,
    expected: Expected,
    /// The lock that it is working on, and the steps to send and to be answered next.
    lock: u64,
    next_step: usize,
    answered_step: usize,
    /// How much of the oldest unanswered command's reply has come.
    partly_answered: usize,
    in_flight: usize,
    /// When each batch of commands was sent, and how many of them are unanswered.
    batches: VecDeque<(Instant, usize)>,
}

impl Load<'_> {
    pub fn run(
        &self,
        streams: Vec<std::net::TcpStream>,
        mut progress: impl FnMut(Duration, u64),
    ) -> Result<Measured> {
        let mut poll = Poll::new()?;
        let mut clients = Vec::new();
        for stream in streams {
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut stream, Token(clients.len()), interest)?;
            clients.push(Client::new(stream));
        }

        let mut latency = Histogram::new_with_max(PATIENCE.as_nanos() as u64 * 2, 3)?;
        let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; 64 << 10]);
        let mut locks = 0..self.commands.div_ceil(self.steps.len() as u64);
        let started = Instant::now();
        let (mut now, mut heard_at, mut reported_at) = (started, started, started);
        let mut in_flight = 0;
        while in_flight > 0 || !locks.is_empty() {
            // Never sleeping keeps the cost of waking this thread out of the server's figures.
            match poll.poll(&mut events, Some(Duration::ZERO)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            if events.is_empty() {
                // The kernel may have disk work for a server that it wants to run on this core.
                std::thread::yield_now();
            }
            now = Instant::now();
            if now - started >= self.duration {
                locks.end = locks.start;
            }
            for event in &events {
                let client = &mut clients[event.token().0];
                in_flight -= client.in_flight;
                if event.is_readable() {
                    now = client.receive(self.steps, &mut buffer, &mut latency)?;
                    heard_at = now;
                }
                client.send(self, &mut locks, now)?;
                in_flight += client.in_flight;
            }
            ensure!(now - heard_at < PATIENCE, "the server has not answered for {PATIENCE:?}");
            if now - reported_at >= PROGRESS_INTERVAL {
                reported_at = now;
                progress(now - started, latency.len());
            }
        }
        Ok(Measured { elapsed: now - started, latency })
    }
}

impl Client {
    fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            unsent: Vec::new(),
            expected: Expected::default(),
            lock: 0,
            next_step: 0,
            answered_step: 0,
            partly_answered: 0,
            in_flight: 0,
            batches: VecDeque::new(),
        }
    }

    /// Tops the pipeline up. A lock that was started is always finished.
    fn send(
        &mut self,
        load: &Load<'_>,
        locks: &mut std::ops::Range<u64>,
        now: Instant,
    ) -> Result<()> {
        let before = self.in_flight;
        while self.in_flight < load.pipeline {
            if self.next_step == 0 {
                let Some(lock) = locks.next() else { break };
                self.lock = lock;
            }
            let step = &load.steps[self.next_step];
            step.write(self.lock, &mut self.unsent);
            self.expected.push(step.reply);
            self.next_step = following(self.next_step, load.steps);
            self.in_flight += 1;
        }
        if self.in_flight > before {
            self.batches.push_back((now, self.in_flight - before));
        }
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(len) => drop(self.unsent.drain(..len)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("cannot send to the server"),
            }
        }
        Ok(())
    }

    /// Reads and checks what has come, and returns when it came.
    fn receive(
        &mut self,
        steps: &[Step],
        buffer: &mut [u8],
        latency: &mut Histogram<u64>,
    ) -> Result<Instant> {
        loop {
            let len = match self.stream.read(buffer) {
                Ok(0) => bail!("the server closed a connection"),
                Ok(len) => len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error).context("cannot read from the server"),
            };
            self.partly_answered += self.expected.check(&buffer[..len])?;
            if len < buffer.len() {
                break;
            }
        }
        let (now, mut answered) = (Instant::now(), 0);
        while let Some(rest) =
            self.partly_answered.checked_sub(steps[self.answered_step].reply.len())
        {
            (self.partly_answered, answered) = (rest, answered + 1);
            self.answered_step = following(self.answered_step, steps);
        }
        self.in_flight -= answered;
        while answered > 0
            && let Some((sent_at, unanswered)) = self.batches.front_mut()
        {
            let count = answered.min(*unanswered);
            latency.saturating_record_n((now - *sent_at).as_nanos() as u64, count as u64);
            (answered, *unanswered) = (answered - count, *unanswered - count);
            self.batches.pop_front_if(|(_, unanswered)| *unanswered == 0);
        }
        Ok(now)
    }
}

fn following(step: usize, steps: &[Step]) -> usize {
    if step + 1 == steps.len() { 0 } else { step + 1 }
}
