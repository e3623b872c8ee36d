//! Accepts HTTP connections, and bounds their number, their memory and how long they last.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leasehold_server::HttpPort;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

/// The other descriptors are for links to the server.
const MOST_CONNECTIONS: usize = HttpPort::DESCRIPTORS - 32;
const HEAD_BYTES: usize = 64 << 10;
/// For a TLS handshake, and for each request's head, counted from the reply before it.
const PATIENCE: Duration = Duration::from_secs(10);
/// After this a connection takes no more requests, and has as long again to finish the last.
const LIFE: Duration = Duration::from_secs(30);

/// Whether the client showed a certificate, which TLS has then verified.
#[derive(Clone, Copy)]
pub struct Certified(pub bool);

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        // The oldest makes way. Otherwise idle strangers could keep a health check out.
        if open.len() == MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            _ = oldest.await;
        }
        open.push_back(tokio::spawn(greet(socket, tls.clone(), router.clone())));
    }
}

async fn greet(socket: TcpStream, tls: Option<TlsAcceptor>, router: Router) {
    let Some(tls) = tls else { return converse(socket, Certified(false), router).await };
    if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(socket)).await {
        let certified = Certified(stream.get_ref().1.peer_certificates().is_some());
        converse(stream, certified, router).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    certified: Certified,
    router: Router,
) {
    let service = TowerToHyperService::new(router.layer(Extension(certified)));
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    builder.max_header_size(HEAD_BYTES).max_buf_size(HEAD_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(LIFE, connection).await;
    }
}
