//! What the engine is told about the server around it.

/// Fixed at start-up.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Keys the hash tables. Clients must not be able to guess it.
    pub seed: [u64; 4],
    /// The source of ACL GENPASS's passwords.
    pub password_seed: [u64; 4],
    pub users: crate::Users,
    /// The first value of `notify-keyspace-events`.
    pub notify: crate::EventClasses,
    /// Whether effects are recorded for a log.
    pub durable: bool,
    pub max_memory: usize,
    /// For requests not yet run, replies not yet read, queued transactions and watched keys.
    pub max_client_memory: usize,
    pub max_script_memory: usize,
    /// The size at which a script or an EXEC may write no more.
    pub max_record_bytes: usize,
    pub max_clients: usize,
    pub identity: Identity,
    /// `None` for a standalone server.
    pub cluster: Option<ClusterSettings>,
}

#[derive(Debug, Clone)]
pub struct ClusterSettings {
    pub node: crate::NodeId,
    /// What Sentinel clients ask for.
    pub name: String,
}

/// What INFO and CONFIG GET say about this process.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    /// Forty hex digits, new at each start.
    pub run_id: String,
    pub process_id: u32,
    pub bind: String,
    pub port: u16,
    pub unix_socket: String,
    pub dir: String,
}

/// Figures that the layers above keep and INFO shows.
#[derive(Debug, Clone, Default)]
pub struct Counters {
    pub client_memory: usize,
    pub rejected_connections: u64,
    pub evicted_clients: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub log_records: u64,
    /// From sealing a record to hearing that it has committed.
    pub commit_micros: crate::Histogram,
    pub snapshots: u64,
    pub snapshot_in_progress: bool,
}
