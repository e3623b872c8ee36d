use std::fs::File;
use std::io::Read;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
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

struct Screen {
    top: Child,
    keyboard: File,
    shown: Vec<u8>,
}

impl Screen {
    fn open(server: &Server) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 30, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let terminal = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let mut top = command(server, "top --interval 100ms");
        let top = top.stdin(terminal()).stdout(terminal()).spawn().unwrap();
        let mut screen = Self { top, keyboard, shown: Vec::new() };
        screen.wait_for("GRANTS");
        screen
    }

    /// Each refresh writes something, so a read always returns.
    fn wait_for(&mut self, text: &str) {
        wait_until("the screen showed it", || {
            let mut buffer = [0; 8192];
            let len = self.keyboard.read(&mut buffer).unwrap();
            self.shown.extend(&buffer[..len]);
            String::from_utf8_lossy(&self.shown).contains(text)
        })
    }

    fn assert_restored(mut self) {
        self.wait_for("\x1b[?1049l");
        assert!(self.top.wait().unwrap().success());
        assert!(tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON));
    }
}

#[test]
fn on_a_terminal_it_refreshes_outlasts_the_server_and_restores_the_terminal() {
    let server = start();
    let mut screen = Screen::open(&server);
    named(&server, "app", &[&format!("SET newcomer{} t NX EX 600", "x".repeat(200))]);
    screen.wait_for("xxx…");
    drop(server);
    screen.wait_for("trying");
    screen.keyboard.write_all(b"q").unwrap();
    screen.assert_restored();
}

#[test]
fn a_frozen_server_gets_a_warning_and_does_not_freeze_the_keys() {
    let server = start();
    let mut screen = Screen::open(&server);
    server.signal(Signal::STOP);
    screen.wait_for("unanswered");
    screen.keyboard.write_all(b"\x03").unwrap();
    screen.assert_restored();
}

#[test]
fn a_signal_restores_the_terminal() {
    let server = start();
    let screen = Screen::open(&server);
    kill_process(Pid::from_child(&screen.top), Signal::TERM).unwrap();
    screen.assert_restored();
}
