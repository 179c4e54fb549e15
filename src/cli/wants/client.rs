//! Requests to the Hugging Face Hub. They are the only ones that the command line ever makes.

use std::fs;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{HeaderValue, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::environment;
use crate::hub::{self, Refusal};

const REDIRECTS: usize = 5;
/// How long a request may take, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<HeaderValue>,
}

/// The start of a file, or all of it.
pub(super) struct Start {
    pub bytes: Vec<u8>,
    /// The length of the whole file, if the answer gives it.
    pub length: Option<u64>,
}

impl Client {
    /// An `Err` says why nothing may be sent.
    pub fn new() -> Result<Self, String> {
        if let Some(name) = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].iter().find(|name| environment::is_on(name)) {
            return Err(format!("the Hub was not asked, since {name} is set"));
        }
        let endpoint = environment::endpoint();
        if origin(&endpoint).is_none() {
            return Err("the Hub was not asked, since HF_ENDPOINT is not an http or https address".to_owned());
        }
        let token = token().map(|token| HeaderValue::from_str(&format!("Bearer {token}"))).transpose();
        let mut token = token.map_err(|_| "the Hub was not asked, since your token contains invalid characters")?;
        token.iter_mut().for_each(|token| token.set_sensitive(true));

        let seconds = environment::text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u16>().ok());
        #[expect(
            deprecated,
            reason = "the other provider is a large C library, which every install would have to build"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("shardlens/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(seconds.map_or(PATIENCE, |seconds| Duration::from_secs(seconds.into()))))
            .http_status_as_error(false)
            .max_redirects(0);
        Ok(Self { agent: config.build().into(), endpoint, token })
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// A whole file, cut off after `most` bytes.
    pub fn whole(&self, id: &str, file: &str, most: u64) -> Result<Vec<u8>, Refusal> {
        read(self.get(id, file, None)?, most)
    }

    /// The first `count` bytes. No more are read from a server that ignores the range.
    pub fn start(&self, id: &str, file: &str, count: u64) -> Result<Start, Refusal> {
        let response = self.get(id, file, Some(count))?;
        let whole = if response.status() == 206 { "content-range" } else { "content-length" };
        let length = header(&response, whole).rsplit('/').next().and_then(|length| length.parse().ok());
        Ok(Start { bytes: read(response, count)?, length })
    }

    /// Redirects are followed here, since the client would pass the token on to another port of the same host.
    fn get(&self, id: &str, file: &str, count: Option<u64>) -> Result<Response<Body>, Refusal> {
        let mut address = hub::address(&self.endpoint, id, file);
        for _ in 0..=REDIRECTS {
            let here = origin(&address).ok_or(Refusal::Unreachable)?;
            let mut request = self.agent.get(&address);
            if let Some(token) = self.token.as_ref().filter(|_| origin(&self.endpoint).as_ref() == Some(&here)) {
                request = request.header("authorization", token);
            }
            if let Some(count) = count {
                request = request.header("range", format!("bytes=0-{}", count.saturating_sub(1)));
            }
            let response = request.call().map_err(failure)?;
            let (status, location) = (response.status(), header(&response, "location"));
            if status.is_success() {
                return Ok(response);
            }
            address = match location.strip_prefix('/') {
                _ if !status.is_redirection() => {
                    return Err(Refusal::of(status.as_u16(), header(&response, "x-error-code")));
                }
                Some(path) if !path.starts_with('/') => format!("{here}{location}"),
                _ if location.starts_with("https://") || here.starts_with("http://") => location.to_owned(),
                _ => return Err(Refusal::Other(status.as_u16())),
            };
        }
        Err(Refusal::Unreachable)
    }
}

/// `HF_TOKEN`, or else what `hf auth login` saved.
fn token() -> Option<String> {
    let saved = || {
        let path = environment::path("HF_TOKEN_PATH").or_else(|| Some(environment::home()?.join("token")))?;
        Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    };
    let token = environment::text("HF_TOKEN").or_else(|| environment::text("HUGGING_FACE_HUB_TOKEN")).or_else(saved);
    token.filter(|_| !environment::is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

/// The scheme, the host and the port.
fn origin(address: &str) -> Option<String> {
    let uri: Uri = address.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    Some(format!("{scheme}://{}", uri.authority()?))
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn read(response: Response<Body>, most: u64) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    response.into_body().into_reader().take(most).read_to_end(&mut bytes).map_err(|error| failure(error.into()))?;
    Ok(bytes)
}

fn failure(error: ureq::Error) -> Refusal {
    match error {
        ureq::Error::Timeout(_) => Refusal::TimedOut,
        ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => Refusal::TimedOut,
        _ => Refusal::Unreachable,
    }
}
