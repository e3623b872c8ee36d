//! A snapshot chunk and log records with valid checksums are refused, or give data that can be used.

use std::sync::Arc;

use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Format, recover};

use super::{SEPARATOR, SMALL_FILES, node, parts};

pub fn seeds() -> Vec<Vec<u8>> {
    node::logs().map(|log| log.join(SEPARATOR)).collect()
}

pub fn check(input: &[u8]) {
    let (disk, parts) = (FakeDisk::new(1), parts(input));
    let mut files = recover(Arc::new(disk.clone()), SMALL_FILES, |_| Ok(())).unwrap();
    files.compactor.write_chunk(&[parts[0]]).unwrap();
    files.compactor.publish(Format::Standalone, 0, 0).unwrap();
    for (record, number) in parts[1..].iter().zip(1u64..20) {
        let mut record = record.to_vec();
        if let Some(stated_number) = record.get_mut(8..16) {
            stated_number.copy_from_slice(&number.to_le_bytes());
        }
        files.log.append(number, &[&record], 0).unwrap();
    }
    node::open_and_use(&disk);
}
