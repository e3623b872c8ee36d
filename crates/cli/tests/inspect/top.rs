use std::fs::File;
use std::io::Read;

use rustix::pty::{OpenptFlags, grantpt, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::*;

#[test]
fn without_a_terminal_it_prints_one_sample() {
    let server = start();
    named(&server, "app", &["SET a t NX EX 600", "SET z t NX EX 600", "SET z u NX"]);
    let _queued = waiter(&server, "z", "reports");
    let sample = json(&server, "top --interval 100ms");
    let stats = &sample["stats"];
    assert_eq!([&stats["grants"], &stats["refusals"], &stats["waiters"]], [2, 1, 1]);
    assert_eq!(stats["contended"][0], serde_json::json!({ "key": "z", "db": 0, "conflicts": 2 }));
    assert_eq!([&sample["locks"][0]["key"], &sample["locks"][1]["key"]], ["z", "a"]);
    assert_eq!(sample["per_second"]["grants"], 0.0);
    assert_has(&failure(&mut command(&server, "top --interval 0s")), &["at least 100ms"]);
}

#[test]
fn on_a_terminal_it_refreshes_outlasts_the_server_and_restores_the_terminal() {
    let server = start();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(openpt(flags).unwrap());
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    tcsetwinsize(&keyboard, Winsize { ws_row: 30, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    let terminal = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    let mut top = command(&server, "top --interval 100ms")
        .stdin(terminal())
        .stdout(terminal())
        .spawn()
        .unwrap();

    let (mut screen, mut shown) = (keyboard.try_clone().unwrap(), Vec::new());
    // Each refresh writes something, so a read always returns.
    let mut wait_for = |text: &str| {
        eventually(|| {
            let mut buffer = [0; 8192];
            let len = screen.read(&mut buffer).unwrap();
            shown.extend(&buffer[..len]);
            String::from_utf8_lossy(&shown).contains(text)
        })
    };
    wait_for("GRANTS");
    named(&server, "app", &["SET newcomer t NX EX 600"]);
    wait_for("newcomer");
    drop(server);
    wait_for("trying");
    keyboard.write_all(b"q").unwrap();
    wait_for("\x1b[?1049l");
    assert!(top.wait().unwrap().success());
    assert!(tcgetattr(&keyboard).unwrap().local_modes.contains(LocalModes::ICANON));
}
