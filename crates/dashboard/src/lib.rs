//! Leasehold's HTTP port: `/metrics`, health checks and a dashboard.
//!
//! It is an ordinary client of its own server. Each request gets a connection of its own, logged in
//! with that request's credentials, so ACLs apply and a follower relays it as it would any other.

mod api;
mod backend;
mod connections;
mod failure;
mod findings;
mod link;
mod metrics;
mod routes;

use std::io;

use leasehold_server::HttpPort;

use crate::backend::Backend;
use crate::routes::Site;

/// Serves `port` on a thread of its own until the process ends, and returns its URL. `hosts` are
/// the names that it answers to, besides `localhost`, the port's own and any IP address.
pub fn spawn(port: HttpPort, mut hosts: Vec<String>) -> io::Result<String> {
    let HttpPort { listener, host, tls, needs_certificate, door, readiness_password } = port;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr()?);
    hosts.extend([host, "localhost".into()]);
    let backend = Backend::new(door, readiness_password);
    let router =
        routes::router(Site { backend, hosts, needs_certificate, watches: Default::default() });

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_name("http").build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let serve = connections::serve(listener, tls.map(Into::into), router);
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(serve))?;
    Ok(url)
}
