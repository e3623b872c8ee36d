//! What the engine is told about the cluster around it.

pub type NodeId = u64;

/// The cluster as this node sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Topology {
    pub term: u64,
    /// `None` while no leader is serving.
    pub leader: Option<NodeId>,
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Member {
    pub id: NodeId,
    /// The random name of its data directory.
    pub identity: u128,
    pub is_voter: bool,
    pub peer_address: String,
    /// As `host:port`, if it is known.
    pub client_address: Option<String>,
    pub is_reachable: bool,
    /// The last record that it has applied.
    pub seq: u64,
}

/// What an operator asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    Add { id: NodeId, address: String },
    Remove { id: NodeId },
    Transfer { to: Option<NodeId> },
}

/// A member that clients can be sent to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub member: &'a Member,
    pub host: &'a str,
    pub port: u16,
}

impl Listed<'_> {
    /// Forty hex digits, as Redis names a node.
    pub fn name(&self) -> String {
        self.member.name()
    }
}

impl Member {
    pub(crate) fn name(&self) -> String {
        format!("{:032x}{:08x}", self.identity, self.id as u32)
    }

    fn listed(&self) -> Option<Listed<'_>> {
        let (host, port) = self.client_address.as_ref()?.rsplit_once(':')?;
        Some(Listed { member: self, host: host.trim_matches(['[', ']']), port: port.parse().ok()? })
    }
}

/// The topology in the terms of Redis's discovery commands.
#[derive(Debug, Default)]
pub(crate) struct Directory {
    pub topology: Topology,
    /// The latest leader. Like Sentinel, we go on naming it until there is another.
    pub master: Option<NodeId>,
}

impl Directory {
    pub fn listed(&self) -> impl Iterator<Item = Listed<'_>> + Clone {
        self.topology.members.iter().filter_map(Member::listed)
    }

    pub fn master(&self) -> Option<Listed<'_>> {
        self.listed().find(|it| Some(it.member.id) == self.master)
    }

    pub fn replicas(&self) -> impl Iterator<Item = Listed<'_>> + Clone {
        self.listed().filter(|it| it.member.is_voter && Some(it.member.id) != self.master)
    }

    pub fn is_up(&self) -> bool {
        self.topology.leader.is_some()
    }

    /// How many nodes, apart from one, have a record by the time that it commits.
    pub fn copies(&self) -> usize {
        self.topology.members.iter().filter(|member| member.is_voter).count() / 2
    }
}
