//! TLS through rustls, over a socket that never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use mio::event::Source;
use mio::net::TcpStream;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientCertVerifierBuilder, NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{
    ClientConfig, Connection, Error, InvalidMessage, RootCertStore, ServerConfig, ServerConnection,
};

use crate::listener::Stream;

/// PEM files.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    /// The server's certificate, and then the rest of its chain.
    pub cert: PathBuf,
    pub key: PathBuf,
    /// If given, every client needs a certificate signed by one of these.
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    pub(crate) fn load(&self) -> Result<Arc<ServerConfig>> {
        Ok(self.server(self.client_verifier()?)?.into())
    }

    /// A certificate that is shown must be good, but the caller has to ask whether one was.
    pub(crate) fn load_with_optional_certificates(&self) -> Result<Arc<ServerConfig>> {
        let verifier = self.client_verifier()?.map(|it| it.allow_unauthenticated());
        Ok(self.server(verifier)?.into())
    }

    fn client_verifier(&self) -> Result<Option<ClientCertVerifierBuilder>> {
        self.client_ca.as_deref().map(|path| roots(path, "tls-client-ca").map(verifier)).transpose()
    }

    /// Both ends of a peer link show this certificate, and need the other's to be signed by `ca`.
    pub(crate) fn load_for_peers(
        &self,
        ca: &Path,
    ) -> Result<(Arc<ServerConfig>, Arc<ClientConfig>)> {
        let roots = roots(ca, "cluster-tls-ca")?;
        let server = self.server(Some(verifier(Arc::clone(&roots))))?;
        let client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(certificates(&self.cert, "tls-cert")?, self.key()?)?;
        Ok((server.into(), client.into()))
    }

    fn server(&self, clients: Option<ClientCertVerifierBuilder>) -> Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let checks_clients = clients.is_some();
        let builder = match clients {
            None => builder.with_no_client_auth(),
            Some(verifier) => builder.with_client_cert_verifier(verifier.build()?),
        };
        let key = self.key()?;
        let config = builder.with_single_cert(certificates(&self.cert, "tls-cert")?, key);
        let (cert, key) = (self.cert.display(), self.key.display());
        let mut config = config.map_err(|error| match error {
            Error::InconsistentKeys(_) => anyhow!("tls-key {key} does not go with tls-cert {cert}"),
            Error::InvalidCertificate(why) => anyhow!("tls-cert {cert} cannot be used: {why}"),
            other => anyhow!("tls-key {key} cannot be used: {other}"),
        })?;
        if checks_clients {
            // rustls does not look at the certificate of a resumed session, which may have expired.
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(config)
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>> {
        let key = PrivateKeyDer::from_pem_slice(&read_pem(&self.key, "tls-key")?).ok();
        key.with_context(|| {
            format!("tls-key {} holds no unencrypted PEM private key", self.key.display())
        })
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn verifier(roots: Arc<RootCertStore>) -> ClientCertVerifierBuilder {
    WebPkiClientVerifier::builder_with_provider(roots, provider())
}

fn roots(path: &Path, setting: &str) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    let added = certificates(path, setting)?.into_iter().try_for_each(|root| roots.add(root));
    added.with_context(|| format!("{} is no good as {setting}", path.display()))?;
    Ok(roots.into())
}

/// Gives each marker a line to itself. rustls would skip, in silence, a section that is indented
/// or that was joined to the last with no line end.
fn read_pem(path: &Path, setting: &str) -> Result<Vec<u8>> {
    let tidy = |piece: &str| match piece.split_once(' ') {
        Some(("BEGIN" | "END", _)) => format!("\n-----{piece}-----\n"),
        _ => piece.split_whitespace().collect(),
    };
    let text = crate::config::read_text(path, setting)?;
    let is_live = |line: &&str| !line.trim_start().starts_with('#');
    let text: String = text.split_inclusive('\n').filter(is_live).collect();
    Ok(text.split("-----").map(tidy).collect::<String>().into_bytes())
}

fn certificates(path: &Path, setting: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&read_pem(path, setting)?).collect();
    // rustls's error quotes the file, which may hold a key too.
    let found =
        found.ok().with_context(|| format!("{setting} {} is not valid PEM", path.display()))?;
    ensure!(!found.is_empty(), "{setting} {} holds no PEM certificate", path.display());
    Ok(found)
}

pub(crate) struct TlsStream {
    socket: TcpStream,
    session: Connection,
    resets: bool,
}

impl TlsStream {
    pub fn new(socket: TcpStream, config: &Arc<ServerConfig>) -> io::Result<Self> {
        let session = ServerConnection::new(Arc::clone(config)).map_err(io::Error::other)?;
        Ok(Self::resume(socket, session.into()))
    }

    pub fn resume(socket: TcpStream, session: Connection) -> Self {
        Self { socket, session, resets: false }
    }
}

impl Stream for TlsStream {
    fn source(&mut self) -> &mut dyn Source {
        &mut self.socket
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<(usize, bool)> {
        // What rustls holds from an earlier read comes first, as it takes no more until then.
        let mut is_dry = false;
        if self.session.wants_read() {
            let mut socket = Counted { socket: &self.socket, was_short: false };
            is_dry = self.session.read_tls(&mut socket)? > 0 && socket.was_short;
            let processed = self.session.process_new_packets();
            if self.session.is_handshaking()
                && matches!(
                    processed,
                    Err(Error::InvalidMessage(InvalidMessage::InvalidContentType))
                )
            {
                // A plain client could make nothing of the alert.
                _ = self.socket.write(b"-ERR this port speaks only TLS: use a rediss:// URL\r\n");
            }
            // This sends the next step of the handshake, or the alert that says why it failed.
            self.flush()?;
            processed.map_err(io::Error::other)?;
        }
        match self.session.reader().read(buffer) {
            // Redis clients often close without a TLS goodbye, and RESP shows its own truncation.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok((0, false)),
            Ok(len) => Ok((len, !is_dry || !self.session.wants_read())),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(ErrorKind::Interrupted.into())
            }
            Err(error) => Err(error),
        }
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        let len = self.session.writer().write(bytes)?;
        self.flush().map(|_| len)
    }

    fn flush(&mut self) -> io::Result<bool> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                written => written?,
            };
        }
        Ok(true)
    }

    fn end_output(&mut self) -> io::Result<()> {
        self.session.send_close_notify();
        self.flush().map(drop)
    }

    fn reset_on_close(&mut self, resets: bool) -> io::Result<()> {
        self.resets = resets;
        socket2::SockRef::from(&self.socket).set_linger(resets.then_some(std::time::Duration::ZERO))
    }

    fn is_established(&self) -> bool {
        !self.session.is_handshaking()
    }
}

impl Drop for TlsStream {
    fn drop(&mut self) {
        if !self.resets {
            _ = self.end_output();
        }
    }
}

/// Notes whether a read emptied the socket, which saves a call to find that out.
struct Counted<'a> {
    socket: &'a TcpStream,
    was_short: bool,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer).inspect(|len| self.was_short = *len < buffer.len())
    }
}
