//! Flags, variables and the config file, and what is said when they are wrong.

use tempfile::tempdir;

use crate::support::{Server, refusal, serve};

fn max_memory(server: &Server) -> u64 {
    server.connect().call("CONFIG GET maxmemory").split('"').nth(3).unwrap().parse().unwrap()
}

#[test]
fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let dir = tempdir().unwrap();
    std::fs::write(
        dir.path().join("l.toml"),
        "port = 0\nmemory = true\ndir = 'kept'\nmax-memory = \"1mb\"\n",
    )
    .unwrap();
    let with = |arguments| {
        let mut command = serve(dir.path(), arguments);
        command.env("LEASEHOLD_CONFIG", "l.toml");
        command
    };
    assert_eq!(max_memory(&Server::start(&mut with(""))), 1 << 20);
    assert_eq!(max_memory(&Server::start(with("").env("LEASEHOLD_MAX_MEMORY", "2mb"))), 2 << 20);
    let flagged = Server::start(with("--max-memory 3mb").env("LEASEHOLD_MAX_MEMORY", "2mb"));
    assert_eq!(max_memory(&flagged), 3 << 20);
    assert!(!dir.path().join("kept").exists());
    drop(Server::start(with("").env("LEASEHOLD_MEMORY", "no")));
    assert!(dir.path().join("kept").exists() && !dir.path().join("leasehold-data").exists());
}

#[test]
fn a_config_file_reads_the_same_however_it_was_saved() {
    let dir = tempdir().unwrap();
    for text in [
        "max-memory = \"64mb\"",
        "\u{feff}# saved on Windows\r\nmax-memory = '64MB'\r\n\r\n",
        "max-memory = \"64 MiB\"\nbind = [\"127.0.0.1\"]\n",
        "# saved on an old Mac\rmax-memory = '64M'\r",
        "max-memory = 67_108_864",
    ] {
        std::fs::write(dir.path().join("l.toml"), text).unwrap();
        let server = Server::start(&mut serve(dir.path(), "--port 0 --memory --config l.toml"));
        assert_eq!(max_memory(&server), 64 << 20, "{text:?}");
    }
}

#[test]
fn a_file_in_another_encoding_is_named() {
    let dir = tempdir().unwrap();
    std::fs::write(dir.path().join("utf-16"), b"\xff\xfe#\0\r\0\n\0").unwrap();
    for setting in ["config", "acl-file", "password-file", "cluster-secret-file"] {
        let message = refusal(&mut serve(dir.path(), &format!("--port 0 --{setting} utf-16")));
        assert!(message.contains("utf-16 is not UTF-8 text"), "{message}");
    }
}

#[test]
fn a_bad_config_line_is_named() {
    let dir = tempdir().unwrap();
    for (line, complaint) in [
        ("prot = 1", "unknown field `prot`"),
        ("max-memory = \"lots\"", "a size such as 64mb"),
        ("max-memory = 64mb", "must be quoted"),
        ("clock-skew = 5", "with its unit"),
        ("port = 70000", "expected u16"),
    ] {
        std::fs::write(dir.path().join("l.toml"), format!("memory = true\n{line}\n")).unwrap();
        let message = refusal(&mut serve(dir.path(), "--port 0 --config l.toml"));
        assert!(
            ["l.toml", "line 2", complaint].iter().all(|part| message.contains(part)),
            "{message}"
        );
    }
    assert!(refusal(&mut serve(dir.path(), "--config none.toml")).contains("none.toml"));
    assert!(refusal(&mut serve(dir.path(), "--port 0 --max-memory 64")).contains("with its unit"));
}

#[test]
fn a_bad_value_is_blamed_on_the_variable_or_the_flag_that_gave_it() {
    let dir = tempdir().unwrap();
    for (arguments, variable, value, blamed) in [
        ("", "LEASEHOLD_PORT", "tcp://127.0.0.1:6379", "'LEASEHOLD_PORT'"),
        ("--port 0", "LEASEHOLD_MAX_MEMORY", "lots", "'LEASEHOLD_MAX_MEMORY'"),
        ("--port 0", "LEASEHOLD_MEMORY", "maybe", "'LEASEHOLD_MEMORY'"),
        ("--port 0", "LEASEHOLD_DIR", "", "'LEASEHOLD_DIR'"),
        ("--port x", "LEASEHOLD_PORT", "0", "'--port <PORT>'"),
    ] {
        let message = refusal(serve(dir.path(), arguments).env(variable, value));
        assert!(message.contains(blamed), "{message}");
    }
}

#[test]
fn two_servers_need_only_their_own_port_and_directory() {
    let dir = tempdir().unwrap();
    let first = Server::start(&mut serve(dir.path(), "--port 0 --dir a"));
    let message = refusal(&mut serve(dir.path(), "--port 0 --dir a"));
    assert!(message.contains("is in use") && message.contains("--dir"), "{message}");
    let message = refusal(&mut serve(dir.path(), &format!("--port {} --dir b", first.port())));
    assert!(message.contains(&first.address) && message.contains("--port"), "{message}");

    let second = Server::start(&mut serve(dir.path(), "--port 0 --dir b"));
    for server in [&first, &second] {
        assert_eq!(server.connect().call("SET lock mine NX"), "OK");
    }
}
