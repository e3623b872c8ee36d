//! Any damage to a backup is refused. One with valid checksums is refused or gives usable data.
//!
//! An input is the three closing words, and then runs of effects.

use std::io::Cursor;
use std::sync::Arc;

use leasehold_server::backup::{Backup, BackupWriter};
use leasehold_testkit::Machine;
use leasehold_wal::fake::FakeDisk;

use super::{SEPARATOR, SMALL_FILES, node, parts};

const RECORD_HEADER_BYTES: usize = 64;

pub fn seeds() -> Vec<Vec<u8>> {
    let point = [1, Machine::default().now.wall_micros / 1000, 0].map(i64::to_le_bytes);
    let seed = |log: Vec<Vec<u8>>| {
        let effects: Vec<_> = log.iter().map(|record| &record[RECORD_HEADER_BYTES..]).collect();
        [point.as_flattened(), &effects.join(SEPARATOR)].concat()
    };
    node::logs().map(seed).collect()
}

pub fn check(input: &[u8]) {
    assert!(Backup::check(Cursor::new([b"LEASEBAK\x01\0\0\0", input].concat())).is_err());
    let Some((point, effects)) = input.split_first_chunk::<24>() else { return };
    let mut writer = BackupWriter::new(Vec::new()).unwrap();
    for step in parts(effects).chunks(2) {
        writer.write_step(step[0], step.get(1).unwrap_or(&&[][..])).unwrap();
    }
    let point = std::array::from_fn(|at| i64::from_le_bytes(point.as_chunks().0[at]));
    let file = writer.finish(point).unwrap();

    let (mut flipped, bit) = (file.clone(), crc32c::crc32c(input) as usize);
    flipped[bit / 8 % file.len()] ^= 1 << (bit % 8);
    assert!(Backup::check(Cursor::new(flipped)).is_err());

    let Ok(backup) = Backup::check(Cursor::new(file)) else { return };
    const YEAR_10_000: i64 = 253_402_300_800_000;
    assert!(backup.wall_millis() < YEAR_10_000, "it has no date to print");
    let (disk, now) = (FakeDisk::new(1), Machine::default().now);
    backup.restore_onto(Arc::new(disk.clone()), SMALL_FILES, now.wall_micros).unwrap();
    node::open_and_use(&disk);
}
