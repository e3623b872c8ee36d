//! What Leasehold's tests share: a node on a fake clock, readable replies, and random commands.

mod random;
mod rig;
mod text;

pub use random::random_command;
pub use rig::{Machine, Rig, settings};
pub use text::{request, take_reply};
