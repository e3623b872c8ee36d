//! Who gets in, and what they see.

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::tempdir;

use crate::support::{refusal, serve};
use crate::web::{SCRIPT, Site, basic, exchange, send};

const GUARDED: [&str; 6] =
    ["/", "/metrics", "/api/overview", "/api/locks", "/api/key?id=a", "/api/findings"];

#[test]
fn all_data_needs_the_password_and_health_checks_do_not() {
    let site = Site::open("--password pa:ss");
    for path in GUARDED {
        for wrong in
            ["".into(), basic("default:pa"), basic("other:pa:ss"), "Authorization: ?\r\n".into()]
        {
            let reply = site.get(path, &format!("{SCRIPT}{wrong}"));
            assert_eq!(reply.status, 401, "{path} {wrong}");
            assert!(reply.head.contains("www-authenticate: Basic"), "{reply:?}");
        }
        for right in ["default:pa:ss", ":pa:ss"] {
            assert_eq!(site.get(path, &format!("{SCRIPT}{}", basic(right))).status, 200, "{path}");
        }
    }
    // The doctor is now running for this user, and is no more open for that.
    assert_eq!(site.get("/api/findings", SCRIPT).status, 401);
    for path in ["/healthz", "/readyz"] {
        let reply = site.get(path, "");
        assert_eq!((reply.status, &*reply.body), (200, "ok\n"));
    }
}

#[test]
fn acls_apply_and_a_change_takes_effect_at_once() {
    let site = Site::open("");
    let mut redis = site.redis();
    for key in ["mine:1", "theirs:1", "theirs:1"] {
        redis.call(&format!("LOCK.ACQUIRE {key} token 600000"));
    }
    redis.call("SET theirs:1 other NX");
    redis.call(
        "ACL SETUSER viewer on >pw %R~mine:* +lock.list +lock.info +lock.history +lock.stats",
    );
    let viewer = basic("viewer:pw");
    assert_eq!(site.json("/api/locks", &viewer)["held"].as_array().unwrap().len(), 1);
    let overview = site.json("/api/overview", &viewer);
    assert!(overview["server"].is_null() && !overview.to_string().contains("theirs"));
    assert!(site.json("/api/overview", "").to_string().contains("theirs"));

    site.json("/api/findings", "");
    for path in ["/api/key?id=theirs:1", "/api/findings", "/metrics"] {
        assert_eq!(site.get(path, &format!("{SCRIPT}{viewer}")).status, 403, "{path}");
    }
    redis.call("ACL SETUSER viewer -lock.history");
    let holder = &site.json("/api/locks", &viewer)["held"][0]["holders"][0];
    assert!(holder["ttl"].is_u64() && holder["client"].is_null(), "{holder}");
    redis.call("ACL SETUSER viewer off");
    assert_eq!(site.get("/", &viewer).status, 401);
}

#[test]
fn foreign_host_names_are_refused() {
    let site = Site::open("--http-hosts locks.example,other.example");
    let status = |host: &str, path| {
        exchange(site.socket(), path, &format!("Host: {host}\r\n")).unwrap().status
    };
    for path in ["/", "/metrics", "/healthz"] {
        for host in
            ["localhost:80", "127.0.0.1", "[::1]:9379", "LOCKS.example.:443", "other.example"]
        {
            assert_eq!(status(host, path), 200, "{host}");
        }
        for host in [
            "evil.example",
            "localhost.evil.example",
            "127.0.0.1.evil.example",
            "a.locks.example",
            "é",
        ] {
            assert_eq!(status(host, path), 403, "{host}");
        }
    }
    assert_eq!(send(site.socket(), "GET /healthz HTTP/1.0\r\n\r\n").unwrap().status, 200);
}

#[test]
fn other_sites_can_neither_frame_it_nor_set_it_to_work() {
    let site = Site::open("");
    let page = site.get("/", "");
    assert!(
        page.head.contains("default-src 'none'") && page.head.contains("frame-ancestors 'none'")
    );
    assert_eq!(site.get("/api/findings", "").status, 403);
    for method in ["POST", "PUT", "DELETE", "OPTIONS"] {
        let reply =
            send(site.socket(), &format!("{method} /api/locks HTTP/1.0\r\n{SCRIPT}\r\n")).unwrap();
        assert!(reply.status == 405 && !reply.head.contains("access-control"), "{reply:?}");
    }
}

#[test]
fn unsafe_or_mistaken_settings_are_refused() {
    let dir = tempdir().unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (arguments, complaint) in [
        ("--http 0.0.0.0:0", "refusing to listen on 0.0.0.0: the user `default` has no password"),
        ("--http 127.0.0.1", "Give it a port, or an address"),
        ("--http 127.0.0.1:70000", "Give it a port, or an address"),
        (&format!("--http {}", taken.local_addr().unwrap()), "Give --http a free port"),
        ("--http 0 --http-hosts locks.example:80", "no scheme, port or wildcard"),
        ("--http-hosts locks.example", "http-hosts needs http"),
    ] {
        let said = refusal(&mut serve(dir.path(), &format!("--memory --port 0 {arguments}")));
        assert!(said.contains(complaint), "{arguments}: {said}");
    }
}

#[test]
fn a_config_file_can_give_the_settings() {
    let dir = tempdir().unwrap();
    std::fs::write(dir.path().join("c.toml"), "http = 0\nhttp-hosts = ['a.example']\n").unwrap();
    let site = Site::start(dir.path(), "--memory --config c.toml");
    assert!(site.url.starts_with("http://127.0.0.1:"));
    assert_eq!(exchange(site.socket(), "/", "Host: a.example\r\n").unwrap().status, 200);
}

#[test]
fn it_speaks_the_servers_tls_and_needs_the_same_certificates() {
    let dir = tempdir().unwrap();
    let [server, client, stranger] = ["localhost", "client", "stranger"]
        .map(|name| generate_simple_self_signed([name.into()]).unwrap());
    let files = [server.cert.pem(), server.signing_key.serialize_pem(), client.cert.pem()];
    for (name, pem) in ["cert", "key", "ca"].into_iter().zip(files) {
        std::fs::write(dir.path().join(name), pem).unwrap();
    }
    let status = |site: &Site, path, identity: Option<&CertifiedKey<KeyPair>>| {
        let mut roots = RootCertStore::empty();
        roots.add(server.cert.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let builder =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some(CertifiedKey { cert, signing_key }) => {
                let key = signing_key.serialize_der().try_into().unwrap();
                builder.with_client_auth_cert(vec![cert.der().clone()], key).unwrap()
            }
        };
        let session =
            ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        exchange(StreamOwned::new(session, site.socket()), path, SCRIPT).map(|reply| reply.status)
    };

    let tls = "--memory --http 0 --tls-cert cert --tls-key key";
    let site = Site::start(dir.path(), tls);
    assert!(site.url.starts_with("https://"));
    assert_eq!(status(&site, "/metrics", None), Some(200));
    assert!(exchange(site.socket(), "/metrics", "").is_none());

    let site = Site::start(dir.path(), &format!("{tls} --tls-client-ca ca"));
    for path in GUARDED {
        let statuses = [Some(&client), None, Some(&stranger)].map(|it| status(&site, path, it));
        assert_eq!(statuses, [Some(200), Some(403), None], "{path}");
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| status(&site, path, None)), [Some(200); 2]);
}
