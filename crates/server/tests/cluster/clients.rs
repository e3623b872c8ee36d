//! Clients that keep a cluster busy, through whichever node they happen to dial.

use leasehold_testkit::{Contender, random_command};

use crate::socket::{Closed, Connection};
use crate::world::World;

/// How long a client waits for a reply, in milliseconds.
const TIMEOUT: u64 = 1500;
/// Random commands flush the ones below.
pub const LOCKS_DB: u8 = 2;

pub struct Client {
    /// Without one it sends random commands, whose effects are judged by the nodes' data.
    pub contender: Option<Contender>,
    connection: Option<Connection>,
    has_selected: bool,
    sent: Option<u64>,
    next: u64,
}

impl Client {
    pub fn new(contender: Option<Contender>) -> Self {
        Self { contender, connection: None, has_selected: false, sent: None, next: 0 }
    }

    pub fn step(&mut self, world: &mut World) {
        let now = world.now;
        let Some(connection) = &mut self.connection else {
            let id = *world.rng.choice(&world.members).unwrap();
            let db = if self.contender.is_some() { LOCKS_DB } else { 0 };
            self.connection = (now >= self.next).then(|| world.connect(id));
            self.connection.iter().for_each(|connection| connection.send(&format!("SELECT {db}")));
            (self.sent, self.has_selected) = (Some(now), false);
            return;
        };
        match (connection.poll(), self.sent) {
            (Ok(Some(_)), _) if !self.has_selected => (self.sent, self.has_selected) = (None, true),
            (Ok(Some(reply)), _) => {
                assert!(self.sent.take().is_some(), "{reply} answers nothing");
                self.contender.iter_mut().for_each(|it| it.answer(&reply, now * 1000));
                self.next = now + world.rng.u64(1..20);
                self.connection.take_if(|_| world.rng.u8(..40) == 0);
            }
            (Ok(None), None) if now >= self.next => {
                connection.send(&match &mut self.contender {
                    Some(contender) => contender.ask(now * 1000),
                    None => random_command(&mut world.rng, 30),
                });
                self.sent = Some(now);
            }
            (Ok(None), sent) if sent.is_none_or(|sent| now < sent + TIMEOUT) => {}
            (Ok(None) | Err(Closed), _) => {
                (self.connection, self.sent, self.next) = (None, None, now + 10);
            }
        }
    }
}
