//! `shardlens serve`

use std::net::Ipv4Addr;

use tiny_http::{Header, Method, Request, Response, Server, StatusCode};

use super::{Status, print, site};
use crate::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The port to listen on at 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 8470)]
    port: u16,
}

pub(super) fn run(&Arguments { port }: &Arguments) -> Result<Status> {
    let site = site::files()?;
    let server = Server::http((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| Error::new(format!("cannot listen on port {port}: {error}; choose another with --port")))?;
    print(&format!("The playground is at http://{}/\nPress Ctrl-C to stop.\n", server.server_addr()))?;
    for request in server.incoming_requests() {
        let response = answer(&request, site);
        // A browser that hangs up early is no reason to stop.
        let _ = request.respond(response);
    }
    Ok(Status::Passed)
}

/// Paths are only looked up in the embedded list, so no request reaches the disk.
fn answer(request: &Request, site: &[site::File]) -> Response<&'static [u8]> {
    let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
    let file = site::find(site, if path.is_empty() { "index.html" } else { path });
    let (status, (name, content)) = match (request.method(), file) {
        (Method::Get | Method::Head, Some(file)) => (200, file),
        (Method::Get | Method::Head, None) => (404, ("", &b"Not found\n"[..])),
        _ => (405, ("", &b"Method not allowed\n"[..])),
    };
    let headers = [
        ("Content-Type", media_type(name)),
        ("X-Content-Type-Options", "nosniff"),
        ("Cache-Control", "no-cache"),
        ("Allow", "GET, HEAD"),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    Response::new(StatusCode(status), headers.collect(), content, Some(content.len()), None)
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "text/plain; charset=utf-8",
    }
}
