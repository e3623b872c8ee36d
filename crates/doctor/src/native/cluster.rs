//! `RAFT STATUS`.

use redis::{ConnectionLike, RedisResult};
use serde::Serialize;

use super::Fields;
use crate::Text;

#[derive(Debug, Clone, Serialize)]
pub struct Cluster {
    /// The node that was dialled.
    pub node: u64,
    pub term: u64,
    pub leader: Option<u64>,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Member {
    pub id: u64,
    pub role: String,
    pub reachable: bool,
    /// The last that it has applied.
    pub record: u64,
    pub client_address: Option<Text>,
    pub peer_address: Text,
}

impl Cluster {
    /// A standalone server answers with an error.
    pub fn read(connection: &mut dyn ConnectionLike) -> RedisResult<Self> {
        let reply = redis::cmd("RAFT").arg("STATUS").query(connection)?;
        let fields = Fields(&reply);
        Ok(Self {
            node: fields.get("node")?,
            term: fields.get("term")?,
            leader: fields.get("leader")?,
            members: fields.maps("members", |it| {
                Ok(Member {
                    id: it.get("id")?,
                    role: it.word("role")?.unwrap_or_default(),
                    reachable: it.get("reachable")?,
                    record: it.get("record")?,
                    client_address: it.text("client-address")?,
                    peer_address: it.text("peer-address")?.unwrap_or_default(),
                })
            })?,
        })
    }
}
