//! What RAFT STATUS tells.

use std::collections::HashMap;

use leasehold_doctor::Text;
use redis::{Connection, FromRedisValue, RedisResult, Value};

use super::NodeId;

#[derive(serde::Serialize)]
pub(super) struct Status {
    /// The one that was asked.
    pub node: NodeId,
    pub term: u64,
    pub leader: Option<NodeId>,
    pub members: Vec<Member>,
}

#[derive(serde::Serialize)]
pub(super) struct Member {
    pub id: NodeId,
    role: String,
    pub reachable: bool,
    record: u64,
    client_address: Option<String>,
    peer_address: String,
}

type Fields = HashMap<String, Value>;

fn take<T: FromRedisValue>(fields: &mut Fields, name: &str) -> RedisResult<T> {
    Ok(redis::from_redis_value(fields.remove(name).unwrap_or(Value::Nil))?)
}

impl Status {
    pub fn read(connection: &mut Connection) -> RedisResult<Self> {
        let fields = &mut redis::cmd("RAFT").arg("STATUS").query(connection)?;
        let members: Vec<Fields> = take(fields, "members")?;
        Ok(Self {
            node: take(fields, "node")?,
            term: take(fields, "term")?,
            leader: take(fields, "leader")?,
            members: members.into_iter().map(Member::read).collect::<Result<_, _>>()?,
        })
    }

    pub fn table(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.set_header(["NODE", "ROLE", "STATE", "RECORD", "CLIENTS", "PEERS"]);
        table.add_rows(self.members.iter().map(Member::row));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        format!("{}\n\nTerm {}, as node {} sees it.", table.trim_fmt(), self.term, self.node)
    }
}

impl Member {
    fn read(mut fields: Fields) -> RedisResult<Self> {
        let fields = &mut fields;
        Ok(Self {
            id: take(fields, "id")?,
            role: take(fields, "role")?,
            reachable: take(fields, "reachable")?,
            record: take(fields, "record")?,
            client_address: take(fields, "client-address")?,
            peer_address: take(fields, "peer-address")?,
        })
    }

    fn row(&self) -> [String; 6] {
        let state = if self.reachable { "up" } else { "unreachable" };
        let (id, record) = (self.id.to_string(), self.record.to_string());
        let clients = self.client_address.as_deref().unwrap_or("-");
        [&*id, &self.role, state, &record, clients, &self.peer_address]
            .map(|cell| Text::from(cell).to_string())
    }
}
