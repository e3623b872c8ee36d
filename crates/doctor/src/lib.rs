//! Finds unsafe locking in Redis-protocol traffic, and explains what Leasehold's locks are doing.
//!
//! [`Doctor`] applies the rules to MONITOR's lines, and [`Watch`] feeds it from a live server.
//! [`native`] reads `LOCK.LIST`, `LOCK.HISTORY` and `LOCK.STATS`. Whatever a client chose, such as
//! a key or a name, comes out as a [`Text`], and no token comes out at all.

mod finding;
mod monitor;
pub mod native;
mod pattern;
mod rules;
mod settings;
mod text;
mod watch;

pub use finding::{Finding, Problem, Report};
pub use rules::Doctor;
pub use settings::{Checkup, check_settings};
pub use text::{Text, plural, span};
pub use watch::Watch;
