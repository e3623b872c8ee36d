//! What Leasehold's tests share: a node on a fake clock, readable replies, random commands, a
//! relay that fails on demand, reserved ports, and histories with two checks on them.

mod history;
mod leases;
mod linearizability;
mod port;
mod random;
mod relay;
mod rig;
mod text;
mod waiting;

pub use history::{Answer, Call, Contender, Operation};
pub use leases::{Breach, check_leases};
pub use linearizability::check_linearizable;
pub use port::Port;
pub use random::random_command;
pub use relay::{Direction, Flow, Relay};
pub use rig::{Machine, Rig, settings};
pub use text::{request, take_reply};
pub use waiting::{eventually, wait_until};
