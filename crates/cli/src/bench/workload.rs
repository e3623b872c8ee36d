//! The requests of each workload, and the replies that they must get.

use leasehold_resp::encode_request;

pub const RELEASE_SCRIPT: &str = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) else return 0 end";

/// The hex digits at the end of a key that number it.
const COUNTER_DIGITS: usize = 10;
/// `lock:`, eight digits for the run, and the counter.
pub const MIN_KEY_BYTES: usize = 13 + COUNTER_DIGITS;
pub const MIN_TOKEN_BYTES: usize = COUNTER_DIGITS;
/// In an expected reply, this stands for any positive number.
pub const ANY_NUMBER: u8 = b'#';

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// SET key token NX PX 600000, never released
    Acquire,
    /// Acquire, then release with DELEX IFEQ, or DELIFEQ on a server without it
    Cycle,
    /// Acquire, then release with a compare-and-delete script by EVALSHA
    Script,
    /// LOCK.ACQUIRE key token 600000, then LOCK.RELEASE, which only Leasehold has
    Native,
}

/// How a lock is given back.
pub enum Release {
    Never,
    Delex,
    Delifeq,
    Script { sha: String },
    Native,
}

/// One request, with room for a lock's number in its key and its token.
pub struct Step {
    request: Vec<u8>,
    counters_at: [usize; 2],
    pub reply: &'static [u8],
}

impl Step {
    /// The steps in the life of one lock. Keys of different runs differ, so none is ever reused.
    pub fn all(release: &Release, run: u32, key_bytes: usize, token_bytes: usize) -> Vec<Self> {
        let blank = "#".repeat(COUNTER_DIGITS);
        let key = &*format!("lock:{run:08x}{}{blank}", "k".repeat(key_bytes - MIN_KEY_BYTES));
        let token = &*format!("{}{blank}", "t".repeat(token_bytes - MIN_TOKEN_BYTES));
        let acquire = match release {
            Release::Native => {
                Self::new(&["LOCK.ACQUIRE", key, token, "600000"], b"*2\r\n:#\r\n:#\r\n")
            }
            _ => Self::new(&["SET", key, token, "NX", "PX", "600000"], b"+OK\r\n"),
        };
        let release = match release {
            Release::Never => return vec![acquire],
            Release::Delex => vec!["DELEX", key, "IFEQ", token],
            Release::Delifeq => vec!["DELIFEQ", key, token],
            Release::Script { sha } => vec!["EVALSHA", sha, "1", key, token],
            Release::Native => vec!["LOCK.RELEASE", key, token],
        };
        vec![acquire, Self::new(&release, b":1\r\n")]
    }

    fn new(args: &[&str], reply: &'static [u8]) -> Self {
        let request = encode_request(args);
        let blanks: Vec<_> = (0..request.len()).filter(|at| request[*at] == b'#').collect();
        Self { counters_at: [blanks[0], blanks[COUNTER_DIGITS]], request, reply }
    }

    #[inline]
    pub fn write(&self, lock: u64, out: &mut Vec<u8>) {
        let digit =
            |at| b"0123456789abcdef"[(lock >> (4 * (COUNTER_DIGITS - 1 - at))) as usize & 15];
        let (digits, start): ([u8; COUNTER_DIGITS], _) = (std::array::from_fn(digit), out.len());
        out.extend_from_slice(&self.request);
        for at in self.counters_at {
            out[start + at..][..COUNTER_DIGITS].copy_from_slice(&digits);
        }
    }
}
