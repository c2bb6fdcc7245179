//! Who may call the private routes, which show addresses and user names.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Uri};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::basic_auth;
use super::web::Users;
use crate::config::Secret;
use crate::source::password;

const CURE: &str = "To call from elsewhere or through a proxy, set mcp.token_file in the config and send \
    `Authorization: Bearer TOKEN`.";
const FOREIGN_ORIGIN: &str = "A page of another Origin may not call this route, even with a token. Send no \
    Origin header, or one that matches Host; a proxy must pass Host on unchanged.";
const SEND_THE_TOKEN: &str = "This route is private: send `Authorization: Bearer TOKEN`, or in a browser give \
    the token as the password. A user of the web config file may log in too.";
const WRONG_TOKEN: &str = "The token or password that was sent is wrong, or has been replaced. In a browser, \
    the token goes in the password field, with any user name.";

pub enum Denial {
    /// 401, as is the next.
    NoCredential,
    WrongCredential,
    /// 403, with the cause and the cure.
    Forbidden(String),
}

impl Denial {
    pub fn message(&self) -> &str {
        match self {
            Self::NoCredential => SEND_THE_TOKEN,
            Self::WrongCredential => WRONG_TOKEN,
            Self::Forbidden(cause) => cause,
        }
    }
}

pub async fn check(
    headers: &HeaderMap,
    peer: IpAddr,
    token: Option<&Secret>,
    users: Option<&Users>,
) -> Result<(), Denial> {
    if !same_origin(headers) {
        return Err(Denial::Forbidden(FOREIGN_ORIGIN.into()));
    }
    match (token, users) {
        (None, None) => local(headers, peer)
            .map_err(|cause| Denial::Forbidden(format!("This route is private, and {cause}. {CURE}"))),
        (Some(token), _) if bears(headers, token).await => Ok(()),
        (_, Some(users)) if users.admit(headers).await => Ok(()),
        _ if headers.contains_key(AUTHORIZATION) => Err(Denial::WrongCredential),
        _ => Err(Denial::NoCredential),
    }
}

fn local(headers: &HeaderMap, peer: IpAddr) -> Result<(), &'static str> {
    const FORWARDING: [&str; 6] =
        ["forwarded", "x-forwarded", "via", "x-real-ip", "client-ip", "connecting-ip"];
    let forwarding =
        |name: &str| FORWARDING.iter().any(|mark| name.starts_with(mark) || name.ends_with(mark));
    if !peer.is_loopback() {
        Err("the caller is not on loopback")
    } else if !host(headers).is_some_and(|host| is_loopback(host.host())) {
        Err("the Host header is not a loopback name")
    } else if headers.keys().any(|name| forwarding(name.as_str())) {
        Err("a forwarding header shows that the request came through a proxy")
    } else {
        Ok(())
    }
}

/// The request's one well-formed `Host`.
pub fn host(headers: &HeaderMap) -> Option<Authority> {
    let mut all = headers.get_all(HOST).iter();
    let only = all.next().filter(|_| all.next().is_none())?;
    Authority::try_from(only.as_bytes()).ok().filter(|host| !host.as_str().contains('@'))
}

/// Pages on the caller's own machine, such as an MCP inspector, are not foreign.
fn same_origin(headers: &HeaderMap) -> bool {
    headers.get_all(ORIGIN).iter().all(|origin| {
        let uri = Uri::try_from(origin.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
        let authority = uri.as_ref().and_then(Uri::authority);
        authority.is_some_and(|origin| is_loopback(origin.host()) || Some(origin) == host(headers).as_ref())
    })
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

/// The token is read for each request, so a rotated one needs no reload.
async fn bears(headers: &HeaderMap, token: &Secret) -> bool {
    let Some(given) = credential(headers) else { return false };
    match password::read(token).await {
        // Digests have one length, so the time tells nothing of the token's.
        Ok(token) => Sha256::digest(token.expose_secret())[..].ct_eq(&Sha256::digest(given)[..]).into(),
        Err(error) => {
            tracing::error!(error, "cannot read the MCP token");
            false
        }
    }
}

/// A bearer token, or the password that a browser sends in its place.
fn credential(headers: &HeaderMap) -> Option<Vec<u8>> {
    let value = std::str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?;
    let token = match value.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => token.trim().into(),
        _ => basic_auth::credentials(headers)?.1.into_bytes(),
    };
    Some(token).filter(|token: &Vec<u8>| !token.is_empty())
}
