//! The web config file that Prometheus exporters share: TLS, basic auth, headers and a rate limit.

mod file;
mod rate;
mod tls;
mod users;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::watch;

use self::rate::RateLimit;
use self::tls::Tls;
pub use self::users::Users;
use super::reply::{self, Response};
use crate::fleet::reload::Version;

pub const BASIC_CHALLENGE: &str = "Basic realm=\"poolscope\"";
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The default is plain HTTP, open to all.
#[derive(Default)]
pub struct WebConfig {
    pub tls: Option<Tls>,
    pub users: Option<Users>,
    pub headers: HeaderMap,
    rate: Option<RateLimit>,
}

impl WebConfig {
    /// The answer to a request that may not go on. `certified` tells of an accepted client certificate.
    pub async fn refusal(&self, request: &Parts, certified: bool, private: bool) -> Option<Response> {
        let path = request.uri.path();
        if matches!(path, "/-/healthy" | "/-/ready") {
            return None;
        }
        if !certified && self.tls.as_ref().is_some_and(|tls| tls.demands_certificate) {
            let message = "This route needs a client certificate that the web config file allows.";
            return Some(reply::with(reply::text(StatusCode::FORBIDDEN, message), CONNECTION, "close"));
        }
        if let Some(Err(wait)) = self.rate.as_ref().map(RateLimit::take) {
            let message = "Too many requests for the web config file's rate_limit.";
            let mut response = reply::text(StatusCode::TOO_MANY_REQUESTS, message);
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).into());
            return Some(response);
        }
        // The private routes take the token too, so they check for themselves.
        let users = self.users.as_ref().filter(|_| !private)?;
        if users.admit(&request.headers).await {
            return None;
        }
        let message = "This route needs a user and password from the web config file's basic_auth_users.";
        Some(reply::with(reply::text(StatusCode::UNAUTHORIZED, message), WWW_AUTHENTICATE, BASIC_CHALLENGE))
    }
}

/// The files that a web config came from, each as it was just before it was read.
#[derive(Clone, Default, PartialEq)]
struct Sources(Vec<(PathBuf, Version)>);

impl Sources {
    async fn note(&mut self, path: &Path) {
        self.0.push((path.to_owned(), Version::of(Some(path)).await));
    }

    async fn now(&self) -> Self {
        let mut now = Self::default();
        for (path, _) in &self.0 {
            now.note(path).await;
        }
        now
    }
}

/// Keeps the web config in step with its file and the certificates that it names.
pub struct Watcher {
    path: Option<PathBuf>,
    sources: Sources,
    current: watch::Sender<Arc<WebConfig>>,
}

impl Watcher {
    pub async fn load(path: Option<PathBuf>) -> Result<Self, String> {
        let mut sources = Sources::default();
        let config = match &path {
            Some(path) => file::read(path, &mut sources).await?,
            None => None,
        };
        Ok(Self { path, sources, current: watch::Sender::new(Arc::new(config.unwrap_or_default())) })
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<WebConfig>> {
        self.current.subscribe()
    }

    /// Never ends.
    pub async fn follow(mut self) {
        let Some(path) = self.path.take() else { return std::future::pending().await };
        let mut seen = self.sources.clone();
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let before = std::mem::replace(&mut seen, self.sources.now().await);
            // A certificate and its key are written one after the other, so the files must have come to rest.
            if seen == self.sources || seen != before {
                continue;
            }
            match self.reload(&path).await {
                Ok(()) => tracing::info!("web config reloaded"),
                Err(error) => tracing::error!(error, "web config refused; the old one stays in force"),
            }
        }
    }

    async fn reload(&mut self, path: &Path) -> Result<(), String> {
        self.sources = Sources::default();
        let fault = |what: &str| format!("{}: {what}", path.display());
        // A write that failed must not open the doors.
        let config = file::read(path, &mut self.sources).await?;
        let config = config.ok_or_else(|| fault("is empty; write {} to ask for nothing"))?;
        if config.tls.is_some() != self.current.borrow().tls.is_some() {
            return Err(fault("turning TLS on or off takes a restart"));
        }
        self.current.send_replace(Arc::new(config));
        Ok(())
    }
}
