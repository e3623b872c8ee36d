//! What is served where, and the checks that every request passes first.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};

use crate::backend::{Backend, Login};
use crate::connections::Certified;
use crate::failure::{Failure, Result};
use crate::findings::{self, Watches};
use crate::{api, metrics};

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

const ASSETS: [(&str, &str, &str); 8] = [
    ("/icon.svg", "image/svg+xml", include_str!("../web/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../web/style.css")),
    ("/charts.js", JAVASCRIPT, include_str!("../web/charts.js")),
    ("/dom.js", JAVASCRIPT, include_str!("../web/dom.js")),
    ("/format.js", JAVASCRIPT, include_str!("../web/format.js")),
    ("/locks.js", JAVASCRIPT, include_str!("../web/locks.js")),
    ("/main.js", JAVASCRIPT, include_str!("../web/main.js")),
    ("/overview.js", JAVASCRIPT, include_str!("../web/overview.js")),
];

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Site {
    pub backend: Backend,
    pub hosts: Vec<String>,
    pub needs_certificate: bool,
    pub watches: Watches,
}

pub type Shared = State<Arc<Site>>;

pub fn router(site: Site) -> Router {
    let site = Arc::new(site);
    let mut router = Router::new()
        .route("/api/overview", get(api::overview))
        .route("/api/locks", get(api::locks))
        .route("/api/key", get(api::key))
        .route("/api/findings", get(findings::report))
        .route_layer(middleware::from_fn(require_script))
        .route("/", get(page))
        .route("/metrics", get(metrics::scrape));
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(([(header::CONTENT_TYPE, kind)], text)));
    }
    // Each layer covers the routes above it.
    router
        .route_layer(middleware::from_fn_with_state(Arc::clone(&site), require_certificate))
        .route("/healthz", get(async |site: Shared| verdict(site.backend.is_alive().await)))
        .route("/readyz", get(async |site: Shared| verdict(site.backend.is_ready().await)))
        .layer(middleware::from_fn_with_state(Arc::clone(&site), require_own_host))
        .layer(middleware::map_response(async |response: Response| (HEADERS, response)))
        .with_state(site)
}

/// The page holds no data. It needs a login so that the browser asks for one.
async fn page(site: Shared, login: Login) -> Result<impl IntoResponse> {
    site.backend.query(login, |_| Ok(Html(include_str!("../web/index.html")))).await
}

fn verdict(is_well: bool) -> Result<&'static str> {
    is_well.then_some("ok\n").ok_or_else(|| Failure::unavailable("unavailable"))
}

/// Stops DNS rebinding, where a stranger's page points its own name at this server.
async fn require_own_host(site: Shared, request: Request, next: Next) -> Result<Response> {
    let is_own = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
        host.parse::<IpAddr>().is_ok()
            || site.hosts.iter().any(|name| name.trim_end_matches('.').eq_ignore_ascii_case(host))
    };
    // A browser always sends a Host, but a load balancer's check may not.
    let hosts = request.headers().get_all(header::HOST);
    if !hosts.iter().all(|host| Authority::try_from(host.as_bytes()).is_ok_and(is_own)) {
        return Err(Failure::forbidden(
            "This server does not go by that name. Allow it with --http-hosts.",
        ));
    }
    Ok(next.run(request).await)
}

async fn require_certificate(
    site: Shared,
    Extension(Certified(is_certified)): Extension<Certified>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if site.needs_certificate && !is_certified {
        return Err(Failure::forbidden("This server needs a client certificate."));
    }
    Ok(next.run(request).await)
}

/// Another site can make a browser send a GET, with its saved login, but cannot add a header.
/// It could not read the reply, but it could keep the server scanning or monitoring.
async fn require_script(request: Request, next: Next) -> Result<Response> {
    if !request.headers().contains_key("x-requested-with") {
        return Err(Failure::forbidden("This request needs an X-Requested-With header."));
    }
    Ok(next.run(request).await)
}
