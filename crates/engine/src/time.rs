//! Time as the engine sees it. Deadlines never depend on the wall clock once they are set.

/// Milliseconds on the server's own clock, which never steps and never goes back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerTime(pub u64);

impl ServerTime {
    /// The deadline of a key that does not expire.
    pub const NEVER: Self = Self(u64::MAX);

    pub fn after(self, millis: u64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    pub fn millis_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// Milliseconds since 1970, as clients send and expect them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WallTime(pub i64);

/// One reading of both clocks. It stands still while a command, script or EXEC runs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Now {
    pub server: ServerTime,
    /// Wall time less server time, in milliseconds. It changes only when the wall clock steps.
    pub wall_offset: i64,
    /// The wall clock itself, for TIME.
    pub wall_micros: i64,
}

impl Now {
    /// A key lapses once the millisecond of its deadline has fully passed.
    #[inline]
    pub(crate) fn has_passed(self, deadline: ServerTime) -> bool {
        deadline < self.server
    }

    #[inline]
    pub(crate) fn to_wall(self, time: ServerTime) -> WallTime {
        let wall = i128::from(time.0) + i128::from(self.wall_offset);
        WallTime(wall.try_into().unwrap_or(i64::MAX))
    }

    #[inline]
    pub(crate) fn to_server(self, time: WallTime) -> ServerTime {
        let server = i128::from(time.0) - i128::from(self.wall_offset);
        ServerTime(server.clamp(0, i128::from(ServerTime::NEVER.0 - 1)) as u64)
    }
}
