//! Damage to synced data is refused by name; a torn tail is not damage.

use std::sync::Arc;

use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Directory, Disk, Error, Format, Options, Recovered, Replay, Result, recover};

const BLOCK: usize = 4096;
/// Room for a header, six one-block records and an end marker.
const OPTIONS: Options = Options {
    segment_bytes: 8 * BLOCK as u64,
    min_log_bytes: 1 << 30,
    is_read_back: false,
    seed: 1,
};

fn segment(first: u64) -> String {
    format!("log-{first:020}")
}

/// Opens the directory, and returns the number of each record that was replayed.
fn open(disk: &FakeDisk) -> Result<(Recovered, Vec<u64>)> {
    open_any(Arc::new(disk.clone()))
}

fn open_any(disk: Arc<dyn Disk>) -> Result<(Recovered, Vec<u64>)> {
    let mut numbers = Vec::new();
    let recovered = recover(Arc::clone(&disk), OPTIONS, |stored| {
        if let Replay::Record { number, position, payload } = stored {
            assert_eq!(position.read(&disk).unwrap(), payload);
            assert_eq!(payload[0], number as u8);
            numbers.push(number);
        }
        Ok(())
    })?;
    Ok((recovered, numbers))
}

/// A snapshot after record 8, and records up to 22 in segments that start at 7, 13 and 19.
fn populated() -> FakeDisk {
    let disk = FakeDisk::new(1);
    let (Recovered { mut log, mut compactor, .. }, _) = open(&disk).unwrap();
    for number in 1..=22 {
        log.append(number, &[&[number as u8; 1000]], 0).unwrap();
    }
    compactor.write_chunk(&[b"some", b" state"]).unwrap();
    compactor.publish(Format::Standalone, 8, 10).unwrap();
    compactor.retire_log(8).unwrap();
    disk
}

fn refusal(disk: &FakeDisk) -> String {
    let before = disk.list().unwrap();
    let error = open(disk).err().expect("it must be refused").to_string();
    assert_eq!(disk.list().unwrap(), before, "the files are left as they were");
    error
}

#[test]
fn only_records_after_the_snapshot_are_replayed() {
    assert_eq!(open(&populated()).unwrap().1, Vec::from_iter(9..=22));
}

#[test]
fn a_flipped_bit_in_any_synced_record_names_the_file_and_offset() {
    for (first, block) in [(7, 3), (7, 6), (13, 1), (19, 1), (19, 3)] {
        for within in [0, 20, 39, 500] {
            let disk = populated();
            disk.damage(&segment(first), |bytes| bytes[block * BLOCK + within] ^= 1);
            let expected = format!("{} is corrupt at offset {}", segment(first), block * BLOCK);
            assert!(refusal(&disk).contains(&expected), "{}", refusal(&disk));
        }
    }
}

#[test]
fn every_byte_of_a_snapshot_is_checked() {
    for at in 0..130 {
        let disk = populated();
        disk.damage("snapshot", |bytes| bytes[at] ^= 1);
        assert!(refusal(&disk).contains("snapshot is corrupt"), "byte {at}");
    }
}

#[test]
fn a_snapshot_that_begins_after_the_end_of_the_log_is_refused() {
    for (after, reason) in [(23, "synced is damaged"), (u64::MAX, "impossible record number")] {
        let disk = populated();
        open(&disk).unwrap().0.compactor.publish(Format::Standalone, after, 22).unwrap();
        assert!(refusal(&disk).contains(reason), "{}", refusal(&disk));
    }
}

#[test]
fn a_torn_last_record_is_dropped_and_the_log_goes_on() {
    let disk = populated();
    disk.damage(&segment(19), |bytes| bytes[4 * BLOCK + 512..][..512].fill(0));
    let (mut recovered, numbers) = open(&disk).unwrap();
    assert_eq!(numbers.last(), Some(&21));
    recovered.log.append(22, &[&[22]], 0).unwrap();
    assert_eq!(open(&disk).unwrap().1.last(), Some(&22));
}

#[test]
fn damage_to_the_end_of_the_log_is_refused_once_the_mark_has_passed_it() {
    let disk = populated();
    open(&disk).unwrap().0.compactor.mark(22).unwrap();
    disk.damage(&segment(19), |bytes| bytes[2 * BLOCK..].fill(0));
    assert!(refusal(&disk).contains(&format!(
        "{} is corrupt at offset {}",
        segment(19),
        2 * BLOCK
    )));
}

#[test]
fn a_snapshot_is_due_when_the_files_outgrow_the_data_or_the_data_shrinks() {
    let options = Options { min_log_bytes: 16 * BLOCK as u64, ..OPTIONS };
    let mut log = recover(Arc::new(FakeDisk::new(1)), options, |_| Ok(())).unwrap().log;
    let mut is_due =
        |number, live: usize| log.append(number, &[b"x"], live as u64).unwrap().snapshot_due;
    assert!(!(1..=200).any(|number| is_due(number, number as usize * BLOCK)), "all of it is live");
    assert!(is_due(201, 0));
    assert_eq!((202..=301).filter(|number| is_due(*number, 0)).count(), 5);
}

#[test]
fn a_truncated_or_missing_file_is_refused() {
    for name in ["snapshot".into(), segment(7), segment(13), segment(19)] {
        let disk = populated();
        disk.damage(&name, |bytes| bytes.truncate(bytes.len() / 2));
        assert!(refusal(&disk).contains(&format!("{name} is corrupt")));
        disk.remove(&name).unwrap();
        assert!(refusal(&disk).contains("is missing"), "{name}: {}", refusal(&disk));
    }
}

#[test]
fn a_directory_that_has_lost_its_whole_log_is_not_taken_for_a_new_one() {
    let disk = FakeDisk::new(1);
    open(&disk).unwrap().0.log.append(1, &[&[1]], 0).unwrap();
    disk.remove(&segment(1)).unwrap();
    assert!(refusal(&disk).contains("log-* is missing"));
}

#[test]
fn a_later_format_is_refused_as_such() {
    let disk = populated();
    disk.damage("snapshot", |bytes| {
        bytes[32] = 3;
        let checksum = crc32c::crc32c(&bytes[..36]);
        bytes[36..40].copy_from_slice(&checksum.to_le_bytes());
    });
    assert!(refusal(&disk).contains("is in format 3"));
}

#[test]
fn stale_records_in_a_reused_file_are_not_replayed() {
    let disk = populated();
    let mut log = open(&disk).unwrap().0.log;
    for number in 23..=25 {
        log.append(number, &[&[number as u8]], 0).unwrap();
    }
    assert!(!disk.list().unwrap().iter().any(|name| name.starts_with("spare")), "it was reused");
    assert_eq!(open(&disk).unwrap().1.last(), Some(&25));
}

#[test]
fn a_real_directory_is_locked_and_takes_records_larger_than_a_segment() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("new/data");
    let disk = Directory::open(&path).unwrap();
    assert!(matches!(Directory::open(&path), Err(Error::InUse(_))));
    let mut log = open_any(disk).unwrap().0.log;
    for number in 1..=3 {
        log.append(number, &[&vec![number as u8; 3 << 20]], 0).unwrap();
    }
    drop(log);
    assert_eq!(open_any(Directory::open(&path).unwrap()).unwrap().1, [1, 2, 3]);
}

#[test]
fn records_of_any_length_come_back_whole_from_a_real_directory() {
    let (scratch, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut written: Vec<Vec<u8>> = Vec::new();
    // With its header, a record ends before, on and after the edge of a block and of the buffer.
    for edge in [BLOCK, 1 << 20, 2 << 20, BLOCK] {
        let mut replayed = Vec::new();
        let recovered =
            recover(Directory::open(scratch.path()).unwrap(), Options::new(1), |stored| {
                if let Replay::Record { payload, .. } = stored {
                    replayed.push(payload.to_vec());
                }
                Ok(())
            });
        assert!(replayed == written);
        let mut log = recovered.unwrap().log;
        for len in [edge - 41, edge - 40, edge - 39, edge] {
            let payload = written.push_mut((0..len).map(|_| rng.u8(..)).collect());
            let (first, second) = payload.split_at(rng.usize(..len));
            let parts = [first.to_vec(), second.to_vec()];
            log.append(written.len() as u64, &[&parts[0], &parts[1]], 0).unwrap();
        }
    }
}

#[test]
fn a_replaced_snapshot_is_freed_unless_it_has_another_name_or_may_be_read() {
    use Format::{ClusterMember, Standalone};
    for (format, is_linked) in [(Standalone, false), (Standalone, true), (ClusterMember, false)] {
        let scratch = tempfile::tempdir().unwrap();
        let (mut compactor, path) = (
            open_any(Directory::open(scratch.path()).unwrap()).unwrap().0.compactor,
            scratch.path().join("snapshot"),
        );
        compactor.write_chunk(&[&vec![0; 20 << 20]]).unwrap();
        compactor.publish(format, 0, 0).unwrap();
        let old = std::fs::File::open(&path).unwrap();
        if is_linked {
            std::fs::hard_link(&path, scratch.path().join("kept")).unwrap();
        }
        compactor.publish(format, 0, 0).unwrap();
        let is_whole = old.metadata().unwrap().len() > 20 << 20;
        assert_eq!(is_whole, is_linked || format == ClusterMember);
    }
}
