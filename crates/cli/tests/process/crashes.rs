//! However the process ends, what it acknowledged is there at the next start.

use std::time::Duration;

use rustix::process::Signal;
use tempfile::tempdir;

use crate::support::{Server, refusal, serve};

#[test]
fn kill_9_under_load_loses_nothing_and_the_disk_stays_bounded() {
    let dir = tempdir().unwrap();
    let mut acknowledged = [0u32; 4];
    // Large values push the log through many segments and snapshots.
    let ballast = "v".repeat(200_000);
    for life in 0..10 {
        let server = Server::start(&mut serve(dir.path(), "--port 0"));
        let mut client = server.connect();
        let grant = client.call("SET lock mine NX EX 600");
        assert_eq!(grant, if life == 0 { "OK" } else { "nil" });
        std::thread::scope(|scope| {
            let (progress, progressed) = std::sync::mpsc::channel();
            for (writer, acknowledged) in acknowledged.iter_mut().enumerate() {
                let stored: u32 = client.call(&format!("INCRBY count:{writer} 0")).parse().unwrap();
                assert!((*acknowledged..=*acknowledged + 1).contains(&stored));
                *acknowledged = stored;
                let (mut client, ballast, progress) =
                    (server.connect(), &ballast, progress.clone());
                scope.spawn(move || {
                    while let Some(count) = client.try_call(&format!("INCR count:{writer}")) {
                        *acknowledged = count.parse().unwrap();
                        client.try_call(&format!("SET ballast:{writer} {count}{ballast}"));
                        _ = progress.send(());
                    }
                });
            }
            drop(progress);
            assert_eq!(progressed.iter().take(90 + 7 * life).count(), 90 + 7 * life);
            server.signal(Signal::KILL);
        });
    }
    let files = std::fs::read_dir(dir.path().join("leasehold-data")).unwrap();
    let used: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(used < 100 << 20, "{used} bytes are in use after over 200 MB of writes");
}

#[test]
fn signals_and_shutdown_stop_it_cleanly() {
    let dir = tempdir().unwrap();
    for (starts, signal) in [(1, Some(Signal::TERM)), (2, Some(Signal::INT)), (3, None), (4, None)]
    {
        let mut server = Server::start(&mut serve(dir.path(), "--port 0"));
        let mut client = server.connect();
        assert_eq!(client.call("INCR starts"), starts.to_string());
        match signal {
            Some(signal) => server.signal(signal),
            None => assert_eq!(client.try_call("SHUTDOWN"), None),
        }
        let (succeeded, log) = server.wait();
        assert!(succeeded && log.contains("stopped cleanly"), "{log}");
    }
}

#[test]
fn downtime_counts_against_a_lease() {
    let dir = tempdir().unwrap();
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    server.connect().call("SET lock mine PX 600000");
    drop(server);
    std::thread::sleep(Duration::from_millis(300));
    let server = Server::start(&mut serve(dir.path(), "--port 0"));
    let left: u32 = server.connect().call("PTTL lock").parse().unwrap();
    assert!((500_000..=599_700).contains(&left), "{left}");
}

#[test]
fn damage_to_even_the_last_write_is_refused_by_file_and_offset() {
    let dir = tempdir().unwrap();
    let mut server = Server::start(&mut serve(dir.path(), "--port 0"));
    server.connect().call("SET lock precious");
    server.signal(Signal::TERM);
    server.wait();

    let path = dir.path().join("leasehold-data/log-00000000000000000001");
    let mut bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(8).position(|window| window == b"precious").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let message = refusal(&mut serve(dir.path(), "--port 0"));
    assert!(
        message.contains(&format!("{} is corrupt at offset {}", path.display(), at / 4096 * 4096)),
        "{message}"
    );
}

#[test]
fn it_stops_when_its_directory_is_removed() {
    let dir = tempdir().unwrap();
    let mut server = Server::start(&mut serve(dir.path(), "--port 0"));
    let mut client = server.connect();
    // The server may make a file in it while it is being emptied.
    while std::fs::remove_dir_all(dir.path().join("leasehold-data")).is_err() {}
    while client.try_call("INCR writes").is_some() {}
    let (succeeded, log) = server.wait();
    assert!(!succeeded && log.contains("Was the data directory removed?"), "{log}");
}
