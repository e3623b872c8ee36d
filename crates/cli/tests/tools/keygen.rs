use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use crate::support::{BINARY, Server, serve, stdout};

/// The arguments are separated by spaces, and `␣` stands for a space within one.
fn command(dir: &Path, arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.current_dir(dir).arg("keygen");
    command.args(arguments.split(' ').filter(|it| !it.is_empty()).map(|it| it.replace('␣', " ")));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn keygen_in(dir: &Path, arguments: &str, input: &str) -> Output {
    let mut child = command(dir, arguments).spawn().unwrap();
    // It may refuse its arguments without reading.
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap()
}

fn keygen(arguments: &str, input: &str) -> Output {
    keygen_in(Path::new("."), arguments, input)
}

#[track_caller]
fn assert_refused(output: &Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)) && stderr.contains(cause), "{stderr}");
    assert_eq!(output.stdout, b"");
}

#[test]
fn each_kind_has_its_length_characters_and_entropy() {
    let (lower, digits) = ("abcdefghijklmnopqrstuvwxyz", "0123456789");
    let plain = format!("{lower}{}{digits}", lower.to_uppercase());
    for (arguments, length, characters, bits) in [
        ("token", 43, plain.as_str(), 256),
        ("token --set hex,digits,hex", 64, "0123456789abcdef", 256),
        ("token --chars aaaé --length 40", 40, "aé", 40),
        ("token --set digits --exclude 01 -l 20", 20, "23456789", 60),
        ("password", 22, &format!("{plain}._~"), 131),
        ("pronounceable", 47, "bdfghjkmnprstvzaeiou-", 128),
        ("easy", 37, "abcdefghjkmnpqrstuvwxyz", 128),
        ("wpa2", 43, &plain, 256),
        ("wpa2 --hex", 64, "0123456789abcdef", 256),
        ("wep", 26, "0123456789abcdef", 104),
        ("wep --bits 64", 10, "0123456789abcdef", 40),
        ("wep --ascii", 13, &plain, 77),
    ] {
        let output = keygen(&format!("{arguments} --count 300"), "");
        let text = stdout(&output);
        assert_eq!(text.lines().collect::<BTreeSet<_>>().len(), 300, "{arguments}");
        assert!(text.lines().all(|line| line.chars().count() == length), "{arguments}");
        let used: BTreeSet<_> = text.lines().flat_map(str::chars).collect();
        assert_eq!(used, characters.chars().collect(), "{arguments}");
        let stated = String::from_utf8_lossy(&output.stderr);
        assert_eq!(stated, format!("{bits} bits of entropy each\n"), "{arguments}");
    }
    assert_eq!(stdout(&keygen("", "")).len(), 44);
}

#[test]
fn bad_input_is_refused_by_name() {
    let long = |length| "x".repeat(length);
    for (arguments, input, cause) in [
        ("token --chars aaa", "", "two different characters"),
        ("token --chars a␣b", "", "no spaces"),
        ("token --length 0", "", "1..=1048576"),
        ("token --length 99999999999", "", "1..=1048576"),
        ("token --count 0", "", "--count"),
        ("password --length 3", "", "too short"),
        ("password --exclude ._~", "", "empty"),
        ("wpa2 --length 7", "", "8 to 63"),
        ("wpa2 --length 64", "", "8 to 63"),
        ("acl", "\r\n", "empty"),
        ("acl", "one\ntwo\n", "several lines"),
        ("acl", "p\0w\0", "NUL"),
        ("acl", &long(4097), "4096 bytes"),
        ("acl a␣b", "pw", "space"),
        ("acl a --rules +get\nuser", "pw", "control character"),
        ("htpasswd a:b", "pw", "colon"),
        ("htpasswd a\nb", "pw", "control character"),
        ("htpasswd #a", "pw", "start with #"),
        ("htpasswd a", &long(73), "72 bytes"),
        ("htpasswd a --scheme sha1", &long(256), "255 bytes"),
        ("crypt --scheme des", &long(9), "8 bytes"),
        ("crypt", &long(512), "511 bytes"),
        ("crypt --scheme sha1", "pw", "only for htpasswd"),
        ("crypt --cost 5", "pw", "only for bcrypt"),
        ("checksum no-such-file", "", "no-such-file"),
    ] {
        assert_refused(&keygen(arguments, input), cause);
    }
}

#[test]
fn a_file_is_private_and_replaces_nothing_unasked() {
    let dir = tempfile::tempdir().unwrap();
    let (run, file) = (|arguments| keygen_in(dir.path(), arguments, ""), dir.path().join("secret"));
    let mode = || file.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(stdout(&run("token -n 3 -o secret")), "");
    let first = fs::read_to_string(&file).unwrap();
    assert_eq!((first.lines().count(), mode()), (3, 0o600));

    symlink("secret", dir.path().join("link")).unwrap();
    symlink("nothing", dir.path().join("dangling")).unwrap();
    assert_refused(&run("token -o secret"), "--force");
    assert_refused(&run("token -o link --force"), "link");
    assert_refused(&run("token -o dangling"), "link");
    assert_refused(&run("acl -o secret --force"), "empty");
    assert_refused(&run("checksum nothing -o missing/sums"), "cannot write");
    assert_eq!(fs::read_to_string(&file).unwrap(), first);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    stdout(&run("token -o secret --force"));
    assert_eq!((fs::read(&file).unwrap().len(), mode()), (44, 0o600));
}

#[test]
fn an_endless_count_stops_quietly_when_the_reader_leaves() {
    let mut child = command(Path::new("."), &format!("token -n {}", u64::MAX)).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((first.len(), output.status.code(), &output.stderr[..]), (43, Some(0), &b""[..]));
}

#[test]
fn a_password_hashes_the_same_however_it_was_saved() {
    let expected = "#ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n";
    for saved in ["abc", "abc\n", "abc\r\n", "\u{feff}abc\r\n\r\n"] {
        assert_eq!(stdout(&keygen("acl", saved)), expected, "{saved:?}");
    }
    assert_ne!(stdout(&keygen("acl", "abc \n")), expected);
}

#[test]
fn the_server_accepts_a_made_user() {
    let dir = tempfile::tempdir().unwrap();
    let password = stdout(&keygen("password", ""));
    stdout(&keygen_in(dir.path(), "acl worker -o users.acl", &password));
    let server = Server::start(&mut serve(dir.path(), "--memory --port 0 --acl-file users.acl"));
    let mut client = server.connect();
    assert!(client.call("AUTH worker wrong").starts_with("-WRONGPASS"));
    assert_eq!(client.call(&format!("AUTH worker {password}")), "OK");
    assert_eq!(client.call("SET lock token NX EX 30"), "OK");
    assert!(client.call("FLUSHALL").starts_with("-NOPERM"));
}

#[test]
fn checksums_have_their_known_answers() {
    for (option, start) in [
        ("", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  -\n"),
        ("-a sha512", "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a"),
        ("-a sha1", "a9993e364706816aba3e25717850c26c9cd0d89d  -\n"),
        ("-a md5", "900150983cd24fb0d6963f7d28e17f72  -\n"),
    ] {
        let line = stdout(&keygen(&format!("checksum {option}"), "abc"));
        assert!(line.starts_with(start), "{line}");
    }
}

#[test]
fn strength_gives_reasons_without_repeating_the_password() {
    for (password, verdict, reason) in [
        ("P@ssw0rd", "very weak", "characters 1 to 8: a common word or password, with look-alikes"),
        ("zzzzzzzzzzzzzzzzzzzzzzzz", "very weak", "characters 1 to 24: a repetition"),
        ("monkey14.03.1987", "weak", "characters 7 to 16: a date"),
        ("Xk3.vQ9zT_b7LwJ2~nRf8H", "strong", "no pattern found"),
    ] {
        let report = stdout(&keygen("strength", password));
        assert!(report.starts_with(&format!("Strength: {verdict} (")), "{report}");
        assert!(report.contains(reason) && !report.contains(&password[..6]), "{report}");
    }
}
