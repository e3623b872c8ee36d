//! Progress reports on standard output.

use std::io::Write;

/// A closed pipe must not stop the work that is being reported.
pub fn say(line: impl AsRef<str>) {
    _ = writeln!(std::io::stdout(), "{}", line.as_ref());
}
