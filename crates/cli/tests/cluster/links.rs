//! The secret and TLS between nodes.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::relaying::check_large_pipeline;
use crate::site::{Site, assert_has};

const SECRET: &str = "--cluster-secret sixteen-bytes-or-more";

/// Writes a new authority's files, and returns the settings of a node that trusts `trusted`.
fn certify(site: &Site, name: &str, trusted: &str) -> String {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let cert = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority);
    let files =
        [("ca", authority.pem()), ("crt", cert.unwrap().pem()), ("key", key.serialize_pem())];
    for (ending, pem) in files {
        std::fs::write(site.path().join(format!("{name}.{ending}")), pem).unwrap();
    }
    format!("--tls-port 0 --tls-cert {name}.crt --tls-key {name}.key --cluster-tls-ca {trusted}.ca")
}

#[test]
fn only_a_node_with_the_secret_and_a_certificate_is_let_in() {
    let mut site = Site::new(3);
    let (tls, foreign_tls) = (certify(&site, "ours", "ours"), certify(&site, "theirs", "ours"));
    let right = format!("{SECRET} {tls}");
    site.settings = right.clone();
    site.start(1);
    site.start(2);
    for (wrong, complaint) in [
        (format!("{SECRET}-and-different {tls}"), "it has another cluster secret"),
        (format!("{SECRET} {foreign_tls}"), "invalid peer certificate"),
        (SECRET.into(), "corrupt message"),
    ] {
        site.settings = wrong;
        site.start(3);
        site.await_log(1, complaint);
        assert_has(site.cli(3, "status").unwrap_err(), "not in a cluster yet");
        assert!(!site.log(1).contains("sixteen") && !site.log(3).contains("sixteen"));
        site.kill(3);
    }
    site.settings = right;
    site.start(3);
    let [_, follower, _] = site.roles();
    check_large_pipeline(site.connect(follower));
}
