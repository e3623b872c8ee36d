//! Exit statuses. Those of our own are from sysexits.h and the shell.

use std::fmt::Display;
use std::io::Write;

use leasehold_client::Error;

/// As for a flag that does not parse.
const USAGE: u8 = 2;
const UNREACHABLE: u8 = 69;
const SYSTEM: u8 = 71;
pub const LOST: u8 = 74;
pub const BUSY: u8 = 75;
const REFUSED: u8 = 77;
pub const NOT_EXECUTABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub fn by_signal(signal: i32) -> u8 {
    128 + signal as u8
}

/// Nobody may be reading, and that must not change the status.
pub fn say(message: impl Display) {
    _ = writeln!(std::io::stderr(), "leasehold: {message}");
}

pub struct Failure {
    status: u8,
    message: Option<String>,
}

impl Failure {
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    pub fn silent(status: u8) -> Self {
        Self { status, message: None }
    }

    pub fn interrupted(signal: i32) -> Self {
        Self::silent(by_signal(signal))
    }

    pub fn report(self) -> u8 {
        self.message.inspect(|message| say(message));
        self.status
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Busy => BUSY,
            Error::Lost(_) => LOST,
            Error::Unreachable(_) | Error::OutcomeUnknown(_) => UNREACHABLE,
            Error::BadArgument(_) => USAGE,
            _ => REFUSED,
        };
        Self::new(status, error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(SYSTEM, error)
    }
}
