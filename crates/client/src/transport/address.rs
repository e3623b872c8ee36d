//! Server URLs. No error repeats one, since it may hold a password.

use std::collections::HashMap;

use redis::{
    ClientTlsConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo,
    TlsCertificates,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::dial::tcp_settings;
use crate::{Error, Result};

const OPTIONS: &str =
    "master, sentinel_user, sentinel_pass, cacert, cert, key, protocol, db, user and pass";

#[derive(Clone)]
pub(super) struct Address {
    pub info: ConnectionInfo,
    pub certificates: Option<TlsCertificates>,
    /// The name that Sentinels know the primary by, and how to log in to them.
    pub sentinel: Option<(String, RedisConnectionInfo)>,
}

type Query = HashMap<String, String>;

/// For the `leasehold` commands that speak to a server directly, so that they read the same URLs.
#[doc(hidden)]
pub fn direct_addresses(urls: &str) -> Result<Vec<ConnectionInfo>> {
    let direct = |address: Address| match address.sentinel {
        None => Ok(address.info),
        Some(_) => Err(Error::BadArgument("give the primary's own URL, not a Sentinel's".into())),
    };
    Address::parse_list(urls)?.into_iter().map(direct).collect()
}

impl Address {
    pub fn parse_list(urls: &str) -> Result<Vec<Self>> {
        let urls = urls.split(',').map(str::trim).filter(|url| !url.is_empty());
        let addresses = urls.map(Self::parse).collect::<Result<Vec<_>, String>>();
        match addresses.map_err(|why| Error::BadArgument(format!("bad server URL: {why}")))? {
            none if none.is_empty() => Err(Error::BadArgument("the server URL is empty".into())),
            addresses => Ok(addresses),
        }
    }

    fn parse(url: &str) -> Result<Self, String> {
        let url = redis::parse_redis_url(url).ok_or(
            "expected one such as redis://:password@host:6379, with any comma in the password \
             written as %2C",
        )?;
        let mut query: Query = url.query_pairs().into_owned().collect();
        let info = url.into_connection_info().map_err(|error| error.to_string())?;
        // Announcing the library would cost each new connection a round trip.
        let login = info.redis_settings().clone().set_skip_set_lib_name();
        let mut info = info.set_tcp_settings(tcp_settings()).set_redis_settings(login);

        if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            // Without a default, rustls panics in a program that links two providers.
            _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        let certificates = take_certificates(&mut query)?;
        if let Some(certificates) = certificates.clone() {
            let client = redis::Client::build_with_tls(info, certificates);
            // Its error quotes the file, which may hold a key.
            let client =
                client.map_err(|_| "cacert, cert and key need rediss:// and valid PEM files")?;
            info = client.get_connection_info().clone();
        }
        let sentinel = query.remove("master").map(|name| (name, take_sentinel_login(&mut query)));
        // The redis crate reads these for a socket, and passes over them otherwise.
        let socket_options = ["db", "user", "pass"].map(|name| query.remove(name).is_some());
        if socket_options.contains(&true) && !matches!(info.addr(), ConnectionAddr::Unix(_)) {
            return Err("db, user and pass are options of a Unix socket. For a host, write \
                        redis://user:password@host:6379/db"
                .into());
        }
        if query.keys().any(|name| name != "protocol") {
            return Err(format!(
                "it has an unknown or misplaced option. The options are {OPTIONS}"
            ));
        }
        Ok(Self { info, certificates, sentinel })
    }

    /// The same login and TLS settings, for another host.
    pub fn redirected(&self, to_host: String, to_port: u16) -> ConnectionInfo {
        let mut address = self.info.addr().clone();
        match &mut address {
            ConnectionAddr::TcpTls { host, port, .. } => (*host, *port) = (to_host, to_port),
            other => *other = ConnectionAddr::Tcp(to_host, to_port),
        }
        self.info.clone().set_addr(address)
    }
}

fn take_certificates(query: &mut Query) -> Result<Option<TlsCertificates>, String> {
    let mut read = |option: &str| {
        let Some(path) = query.remove(option) else { return Ok(None) };
        let text = std::fs::read_to_string(&path)
            .map_err(|why| format!("cannot read {option} {path:?}: {why}"))?;
        // A byte order mark or an indent would hide the PEM section behind it.
        let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}').trim());
        Ok::<_, String>(Some(lines.collect::<Vec<_>>().join("\n").into_bytes()))
    };
    let client_tls = match (read("cert")?, read("key")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => return Err("cert and key go together".into()),
    };
    let root_cert = read("cacert")?;
    let has_certificate = |pem: &[u8]| CertificateDer::from_pem_slice(pem).is_ok();
    if !root_cert.as_deref().is_none_or(has_certificate) {
        return Err("cacert holds no valid PEM certificate".into());
    }
    let has_any = client_tls.is_some() || root_cert.is_some();
    Ok(has_any.then_some(TlsCertificates { client_tls, root_cert }))
}

fn take_sentinel_login(query: &mut Query) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default().set_skip_set_lib_name();
    if let Some(user) = query.remove("sentinel_user") {
        login = login.set_username(user);
    }
    if let Some(password) = query.remove("sentinel_pass") {
        login = login.set_password(password);
    }
    login
}
