//! What Leasehold's tests share: a node on a fake clock, readable replies, random commands, and a
//! relay that fails on demand.

mod random;
mod relay;
mod rig;
mod text;

pub use random::random_command;
pub use relay::{Direction, Flow, Relay};
pub use rig::{Machine, Rig, settings};
pub use text::{request, take_reply};
