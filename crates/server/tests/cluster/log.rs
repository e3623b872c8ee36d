//! A world's log, in simulated time, which is printed if its test fails.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::sync::Once;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

thread_local! {
    static TEXT: RefCell<String> = const { RefCell::new(String::new()) };
    static MILLIS: Cell<u64> = const { Cell::new(0) };
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

struct Line;

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let stamped = format!("{:6} {}", MILLIS.get(), String::from_utf8_lossy(line));
        TEXT.with_borrow_mut(|text| text.push_str(&stamped));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A thread runs one world at a time.
pub struct Log;

impl Log {
    pub fn begin() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let more =
                std::env::var("LEASEHOLD_TEST_LOG").map_or(String::new(), |it| format!(",{it}"));
            let targets = format!("cluster=info,leasehold_cluster=debug{more}");
            let lines = tracing_subscriber::fmt::layer().without_time().with_writer(|| Line);
            tracing_subscriber::registry()
                .with(targets.parse::<Targets>().unwrap())
                .with(lines)
                .init();
            // A server aborts when any task panics, but tokio alone would carry on.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                HAS_PANICKED.set(true);
                report(panic);
            }));
        });
        TEXT.take();
        HAS_PANICKED.set(false);
        MILLIS.set(0);
        Self
    }

    pub fn advance(&self, millis: u64) {
        assert!(!HAS_PANICKED.get(), "a task has panicked");
        MILLIS.set(millis);
    }

    pub fn count(&self, words: &str) -> u64 {
        TEXT.with_borrow(|text| text.matches(words).count() as u64)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprint!("{}", TEXT.take());
        }
    }
}
