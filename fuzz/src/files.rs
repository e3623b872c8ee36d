//! A damaged directory is refused or gives back what was written, and then takes more records.
//!
//! Each eleven bytes of input are one harm: its kind and file, a place, and a word.

use std::sync::Arc;

use leasehold_wal::fake::FakeDisk;
use leasehold_wal::{Disk, Format, Recovered, Replay, Result, recover};

use super::SMALL_FILES;

const HEADER_BYTES: usize = 40;
const CHUNKS: [&[u8]; 2] = [&[1; HEADER_BYTES], &[2; HEADER_BYTES]];
const SNAPSHOT_AFTER: u64 = 4;
const MARKED: u64 = 9;
const WRITTEN: u64 = 11;

pub fn seeds() -> Vec<Vec<u8>> {
    (0..24).map(|harm| vec![harm, 1, 2, 3, 0, 0, 0, 0, 0, 0, 0]).collect()
}

pub fn check(input: &[u8]) {
    let disk = populated();
    let (mut is_forged, mut has_mark) = (false, true);
    for &[choice, header, word, ref value @ ..] in input.as_chunks::<11>().0.iter().take(8) {
        let names = disk.list().unwrap();
        let Some(name) = names.get(usize::from(choice / 4) % names.len().max(1)) else { return };
        // A snapshot's headers are twice their size apart, and a log's are a block apart.
        let start = match usize::from(header % 5) {
            nth if name == "snapshot" => (2 * nth).saturating_sub(1) * HEADER_BYTES,
            nth => nth * 4096,
        };
        let at = usize::from(word % 72);
        has_mark &= name != "mark";
        is_forged |= choice % 4 == 3;
        match choice % 4 {
            0 => disk.remove(name).unwrap(),
            1 => disk.damage(name, |bytes| bytes.truncate(start + at)),
            2 => disk.damage(name, |bytes| overwrite(bytes, start + at, value)),
            _ => disk.damage(name, |bytes| {
                overwrite(bytes, start + at % 5 * 8, value);
                if let Some(header) = bytes.get(start..start + HEADER_BYTES - 4) {
                    let checksum = crc32c::crc32c(header).to_le_bytes();
                    overwrite(bytes, start + HEADER_BYTES - 4, &checksum);
                }
            }),
        }
    }
    if disk.list().unwrap().iter().all(|name| name.starts_with("spare")) {
        return;
    }
    let Ok((mut files, mut stored)) = open(&disk) else { return };
    if !is_forged {
        let from_snapshot = stored.starts_with(&CHUNKS.map(Vec::from));
        let (chunks, first) =
            if from_snapshot { (CHUNKS.len(), SNAPSHOT_AFTER + 1) } else { (0, 1) };
        assert_eq!(stored[chunks..], Vec::from_iter((first..=files.last).map(record)));
        assert!(files.last >= MARKED || !has_mark);
    }
    files.log.append(files.last + 1, &[b"next"], 0).unwrap();
    stored.push(b"next".into());
    match open(&disk) {
        Ok((_, reopened)) => assert!(reopened.starts_with(&stored)),
        Err(error) => assert!(is_forged, "{error}"),
    }
}

fn overwrite(bytes: &mut [u8], at: usize, with: &[u8]) {
    bytes.iter_mut().skip(at).zip(with).for_each(|(byte, new)| *byte = *new);
}

fn record(number: u64) -> Vec<u8> {
    vec![number as u8; 24]
}

fn populated() -> FakeDisk {
    let disk = FakeDisk::new(1);
    let (Recovered { mut log, mut compactor, .. }, _) = open(&disk).unwrap();
    (1..=WRITTEN).for_each(|number| _ = log.append(number, &[&record(number)], 0).unwrap());
    CHUNKS.iter().for_each(|chunk| compactor.write_chunk(&[chunk]).unwrap());
    compactor.publish(Format::Standalone, SNAPSHOT_AFTER, SNAPSHOT_AFTER + 1).unwrap();
    compactor.retire_log(SNAPSHOT_AFTER).unwrap();
    compactor.mark(MARKED).unwrap();
    disk
}

fn open(disk: &FakeDisk) -> Result<(Recovered, Vec<Vec<u8>>)> {
    let mut stored = Vec::new();
    let files = recover(Arc::new(disk.clone()), SMALL_FILES, |replay| {
        let (Replay::SnapshotChunk(payload) | Replay::Record { payload, .. }) = replay;
        stored.push(payload.to_vec());
        Ok(())
    })?;
    Ok((files, stored))
}
