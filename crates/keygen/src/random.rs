//! The system's random source, read a block at a time. No byte is used twice or stretched.

use std::convert::Infallible;

use rand::TryRng;
use rand::rand_core::utils::next_word_via_fill;

const BLOCK_BYTES: usize = 4096;

#[derive(Default)]
pub struct SystemRandom {
    unused: Vec<u8>,
}

impl TryRng for SystemRandom {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        if self.unused.len() < bytes.len() {
            self.unused.resize(BLOCK_BYTES.max(bytes.len()), 0);
            getrandom::fill(&mut self.unused).expect("the system has a random source");
        }
        let kept = self.unused.len() - bytes.len();
        bytes.copy_from_slice(&self.unused[kept..]);
        self.unused.truncate(kept);
        Ok(())
    }
}
