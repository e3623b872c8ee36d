//! Passwords and TLS, from the settings to the socket.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned};
use tempfile::tempdir;

use crate::support::{Client, Server, refusal, serve};

/// A certificate authority, whose certificate and whose server's files are written to `dir`.
struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(dir: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap());
        let (cert, key) = authority.issue();
        for (name, pem) in [
            ("ca.pem", authority.0.pem()),
            ("cert.pem", cert.pem()),
            ("key.pem", key.serialize_pem()),
        ] {
            // As Windows saves it.
            std::fs::write(dir.join(name), format!("\u{feff}{}", pem.replace('\n', "\r\n")))
                .unwrap();
        }
        authority
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (
            CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &self.0).unwrap(),
            key,
        )
    }

    /// Connects with a certificate from `issuer`, or with none.
    fn connect(&self, server: &Server, issuer: Option<&Self>) -> TlsClient {
        connect(server, self.config(issuer))
    }

    fn config(&self, issuer: Option<&Self>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let builder =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match issuer.map(Self::issue) {
            Some((cert, key)) => {
                builder.with_client_auth_cert(vec![cert.into()], key.into()).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        config.into()
    }
}

type TlsClient = Client<StreamOwned<ClientConnection, TcpStream>>;

fn connect(server: &Server, config: Arc<ClientConfig>) -> TlsClient {
    let session = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
    Client::new(StreamOwned::new(session, server.connect().stream))
}

const TLS: &str = "--port 0 --memory --tls-cert cert.pem --tls-key key.pem";

#[test]
fn with_a_certificate_the_port_speaks_only_tls() {
    let dir = tempdir().unwrap();
    let authority = Authority::new(dir.path());
    let server = Server::start(&mut serve(dir.path(), TLS));
    let (mut client, value) = (authority.connect(&server, None), "0123456789".repeat(2_000_000));
    assert_eq!(client.call(&format!("SET big {value}")), "OK");
    assert!(client.call("GET big").trim_matches('"') == value);
    assert_eq!(client.call("QUIT"), "OK");
    assert_eq!(client.reply(), None);
    assert!(server.connect().call("PING").starts_with("-ERR this port speaks only TLS"));
}

#[test]
fn a_client_certificate_is_checked_on_every_connection() {
    for (arguments, second) in
        [("", HandshakeKind::Resumed), ("--tls-client-ca ca.pem", HandshakeKind::Full)]
    {
        let dir = tempdir().unwrap();
        let authority = Authority::new(dir.path());
        let server = Server::start(&mut serve(dir.path(), &format!("{TLS} {arguments}")));
        let config = authority.config(Some(&authority));
        let kinds = [(); 2].map(|()| {
            let mut client = connect(&server, Arc::clone(&config));
            assert_eq!(client.call("PING"), "PONG");
            client.stream.conn.handshake_kind().unwrap()
        });
        assert_eq!(kinds, [HandshakeKind::Full, second]);
    }
}

#[test]
fn a_client_certificate_can_be_required() {
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (authority, stranger) = (Authority::new(dir.path()), Authority::new(elsewhere.path()));
    let server = Server::start(&mut serve(dir.path(), &format!("{TLS} --tls-client-ca ca.pem")));
    let replies = [Some(&authority), Some(&stranger), None]
        .map(|issuer| authority.connect(&server, issuer).try_call("PING"));
    assert_eq!(replies, [Some("PONG".into()), None, None]);
}

#[test]
fn every_certificate_counts_however_their_files_were_joined() {
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (first, second) = (Authority::new(dir.path()), Authority::new(elsewhere.path()));
    for joint in ["\n", "\r\n\u{feff}", ""] {
        let both = [first.0.pem().trim(), second.0.pem().trim()].join(joint);
        std::fs::write(dir.path().join("both.pem"), both).unwrap();
        let arguments = format!("{TLS} --tls-client-ca both.pem");
        let server = Server::start(&mut serve(dir.path(), &arguments));
        for issuer in [&first, &second] {
            let reply = first.connect(&server, Some(issuer)).try_call("PING");
            assert_eq!(reply.as_deref(), Some("PONG"), "{joint:?}");
        }
    }
}

#[test]
fn an_authority_that_is_commented_out_is_not_trusted() {
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (kept, dropped) = (Authority::new(dir.path()), Authority::new(elsewhere.path()));
    let both = format!("# {}{}", dropped.0.pem(), kept.0.pem());
    std::fs::write(dir.path().join("both.pem"), both).unwrap();
    let server = Server::start(&mut serve(dir.path(), &format!("{TLS} --tls-client-ca both.pem")));
    let replies = [&kept, &dropped].map(|it| kept.connect(&server, Some(it)).try_call("PING"));
    assert_eq!(replies, [Some("PONG".into()), None]);
}

#[test]
fn pem_reads_the_same_however_it_is_spaced_and_is_never_quoted() {
    let dir = tempdir().unwrap();
    let authority = Authority::new(dir.path());
    let read = |name| std::fs::read_to_string(dir.path().join(name)).unwrap();
    let both = read("key.pem") + &read("cert.pem");
    let arguments = TLS.replace("key.pem", "both.pem").replace("cert.pem", "both.pem");
    for line_end in [" \t\n", "\n    ", " "] {
        std::fs::write(dir.path().join("both.pem"), both.replace('\n', line_end)).unwrap();
        let server = Server::start(&mut serve(dir.path(), &arguments));
        assert_eq!(authority.connect(&server, None).call("PING"), "PONG", "{line_end:?}");
    }
    std::fs::write(dir.path().join("cert.pem"), &both[..100]).unwrap();
    let message = refusal(&mut serve(dir.path(), TLS));
    assert!(message.trim_end().ends_with("cert.pem is not valid PEM"), "{message}");
}

#[test]
fn a_handshake_that_never_comes_is_cut_off() {
    let dir = tempdir().unwrap();
    let authority = Authority::new(dir.path());
    let server = Server::start(&mut serve(dir.path(), TLS));
    let mut idle = authority.connect(&server, None);
    idle.call("PING");
    let mut silent = server.connect().stream;
    std::io::copy(&mut silent, &mut std::io::sink())
        .expect("it is closed before the read times out");
    assert_eq!(idle.call("PING"), "PONG");
}

#[test]
fn a_killed_client_that_reads_nothing_is_still_closed() {
    let dir = tempdir().unwrap();
    let authority = Authority::new(dir.path());
    let server = Server::start(&mut serve(dir.path(), TLS));
    let [mut admin, mut deaf] = [(); 2].map(|()| authority.connect(&server, None));
    deaf.call("SETRANGE big 30000000 x");
    std::io::Write::write_all(&mut deaf.stream, b"GET big\r\n").unwrap();
    while !admin.call("CLIENT LIST").contains("cmd=get") {}
    assert_eq!(admin.call("CLIENT KILL TYPE normal"), "1");
    assert!((0..1000).any(|_| !admin.call("CLIENT LIST").contains("cmd=get")));
}

#[test]
fn bad_tls_files_are_named() {
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    drop((Authority::new(dir.path()), Authority::new(elsewhere.path())));
    std::fs::copy(elsewhere.path().join("key.pem"), dir.path().join("other.pem")).unwrap();
    for (arguments, complaint) in [
        ("--tls-cert cert.pem", "needs both"),
        ("--tls-port 0", "needs tls-cert"),
        ("--tls-cert none.pem --tls-key key.pem", "cannot read tls-cert none.pem"),
        ("--tls-cert key.pem --tls-key key.pem", "holds no PEM certificate"),
        ("--tls-cert cert.pem --tls-key cert.pem", "holds no unencrypted PEM private key"),
        ("--tls-cert cert.pem --tls-key other.pem", "does not go with"),
    ] {
        let message = refusal(&mut serve(dir.path(), &format!("--port 0 --memory {arguments}")));
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn an_open_server_is_refused_beyond_loopback_before_anything_is_bound() {
    let dir = tempdir().unwrap();
    std::fs::write(dir.path().join("users.acl"), "user guest on nopass +@read\n").unwrap();
    // No machine has this documentation address, so a server that gets past the guard cannot bind.
    let exposed = |arguments| {
        refusal(&mut serve(dir.path(), &format!("--port 0 --memory --bind 192.0.2.1 {arguments}")))
    };
    for (arguments, user) in [("", "default"), ("--password p --acl-file users.acl", "guest")] {
        let message = exposed(arguments);
        assert!(
            message.contains(&format!("`{user}` has no password"))
                && message.contains("--password-file"),
            "{message}"
        );
    }
    for arguments in ["--password p", "--allow-anonymous"] {
        assert!(exposed(arguments).contains("one of this machine's addresses"), "{arguments}");
    }
}

#[test]
fn an_acl_file_reads_the_same_however_it_was_saved() {
    let dir = tempdir().unwrap();
    for (start, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r"), ("", " \n\u{feff}")] {
        let lines = ["# Staff", "user ann on +@all >one", "user bob on +@all >two", ""];
        std::fs::write(dir.path().join("users.acl"), [start, &lines.join(end)].concat()).unwrap();
        let server =
            Server::start(&mut serve(dir.path(), "--port 0 --memory --acl-file users.acl"));
        for login in ["AUTH ann one", "AUTH bob two"] {
            assert_eq!(server.connect().call(login), "OK", "{end:?}");
        }
    }
}

#[test]
fn a_password_reads_the_same_from_anywhere_and_is_never_printed() {
    let dir = tempdir().unwrap();
    std::fs::write(dir.path().join("secret"), "\u{feff}hunter2\r\n").unwrap();
    std::fs::write(dir.path().join("l.toml"), "password = \"hunter2\"").unwrap();
    for arguments in ["--password hunter2", "--password-file secret", "--config l.toml"] {
        let mut server =
            Server::start(&mut serve(dir.path(), &format!("--port 0 --memory {arguments}")));
        let mut client = server.connect();
        assert!(client.call("PING").starts_with("-NOAUTH"));
        assert_eq!(client.call("AUTH hunter2"), "OK");
        client.try_call("SHUTDOWN");
        assert!(!server.wait().1.contains("hunter2"));
    }
    for line in ["password = hunter2", "pasword = \"hunter2\""] {
        std::fs::write(dir.path().join("l.toml"), format!("port = 0\n{line}")).unwrap();
        let message = refusal(&mut serve(dir.path(), "--config l.toml"));
        assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
    }
    let help = serve(dir.path(), "--help").env("LEASEHOLD_PASSWORD", "hunter2").output().unwrap();
    assert!(!crate::support::stdout(&help).contains("hunter2"));
    assert!(
        refusal(serve(dir.path(), "--port 0").env("LEASEHOLD_PASSWORD", "")).contains("is empty")
    );
}
