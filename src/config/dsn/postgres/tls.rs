//! How libpq, pgJDBC, node-postgres, asyncpg and Prisma each ask for TLS.

use crate::config::context::Context;
use crate::config::dsn::parts::{Driver, Origin, Parts, admits_tls_1_2};
use crate::config::endpoint::{ChannelBinding, Tls, TlsMode};

const MODES: [(&str, TlsMode); 7] = [
    ("disable", TlsMode::Disable),
    ("allow", TlsMode::Allow),
    ("prefer", TlsMode::Prefer),
    ("require", TlsMode::Require),
    ("verify-ca", TlsMode::VerifyCa),
    ("verify-full", TlsMode::VerifyFull),
    // node-postgres's.
    ("no-verify", TlsMode::Require),
];

/// `ssl` also takes the modes, for asyncpg. To pgJDBC and node-postgres, true verifies the host. To pgJDBC,
/// false is the default.
const SSL: [(&str, TlsMode); 4] = [
    ("true", TlsMode::VerifyFull),
    ("1", TlsMode::VerifyFull),
    ("false", TlsMode::Prefer),
    ("0", TlsMode::Prefer),
];

const BINDINGS: [(&str, ChannelBinding); 3] = [
    ("disable", ChannelBinding::Disable),
    ("prefer", ChannelBinding::Prefer),
    ("require", ChannelBinding::Require),
];

/// pgJDBC's own classes, and whether each verifies the chain whatever the mode.
const FACTORIES: [(&str, Option<bool>); 3] = [
    ("org.postgresql.ssl.LibPQFactory", None),
    ("org.postgresql.ssl.DefaultJavaSSLFactory", Some(true)),
    ("org.postgresql.ssl.NonValidatingFactory", Some(false)),
];

pub fn resolve(parts: &mut Parts, origin: Origin, context: &Context) -> Tls {
    parts.allow_only(&["gssencmode"], &["disable", "allow", "prefer"], "use `sslmode` for encryption");
    parts.allow_only(&["sslnegotiation"], &["postgres"], "remove it");
    parts.allow_only(&["sslcompression"], &["0"], "remove it");
    parts.allow_only(&["sslsni"], &["1"], "remove it");
    parts.allow_only(&["sslcertmode"], &["allow"], "remove it");
    parts.allow_if(&["ssl_min_protocol_version"], admits_tls_1_2, "it speaks TLS 1.2 and 1.3");
    parts.allow_only(&["ssl_max_protocol_version"], &["TLSv1.3"], "it speaks TLS 1.2 and 1.3");

    let given = given_mode(parts);
    let (prisma_ca, prisma_verifies) = (parts.prisma_ca(), parts.prisma_verifies());
    let factory_verifies = parts.choose(&["sslfactory"], &FACTORIES).flatten();
    let channel_binding = parts.choose(&["channel_binding"], &BINDINGS).unwrap_or_default();
    let identity = parts.identity(["sslcert", "sslkey"], context);
    let root = parts.take(&["sslrootcert"]);
    if root.as_deref() == Some("system") {
        if given.is_some_and(|mode| mode != TlsMode::VerifyFull) {
            parts.fault("has sslrootcert=system with a weaker mode; use sslmode=verify-full");
        }
        return Tls { mode: TlsMode::VerifyFull, identity, channel_binding, ..Tls::default() };
    }

    let mut mode = given.unwrap_or(match origin {
        Origin::DbHub if prisma_verifies.is_none() && channel_binding != ChannelBinding::Require => {
            TlsMode::Disable
        }
        Origin::Exporter => TlsMode::Require,
        _ => TlsMode::Prefer,
    });
    if mode != TlsMode::Disable {
        mode = match (prisma_verifies.or(prisma_ca.is_some().then_some(true)), factory_verifies) {
            (Some(true), _) | (_, Some(true)) => TlsMode::VerifyFull,
            (_, Some(false)) => mode.min(TlsMode::Require),
            _ => mode,
        };
    }
    let mut ca = root.or(prisma_ca.filter(|_| mode >= TlsMode::VerifyCa)).map(|root| context.path(&root));
    match mode {
        TlsMode::VerifyCa | TlsMode::VerifyFull => {}
        TlsMode::Require if ca.is_some() && origin != Origin::DbHub => mode = TlsMode::VerifyCa,
        _ if ca.take().is_some() => {
            parts.warning = Some("`sslrootcert` protects nothing under this `sslmode`; use verify-full");
        }
        _ => {}
    }
    // pgJDBC trusts this file alone. Where the system's roots stand in for it, only the name proves anything.
    if parts.driver == Driver::Jdbc && mode >= TlsMode::VerifyCa && ca.is_none() && factory_verifies.is_none()
    {
        ca = context.in_home(".postgresql/root.crt").filter(|path| path.exists());
        mode = if ca.is_some() { mode } else { TlsMode::VerifyFull };
    }
    if channel_binding == ChannelBinding::Require {
        if mode == TlsMode::Disable {
            parts.fault("has channel_binding=require, which needs TLS; remove sslmode=disable");
        }
        mode = mode.max(TlsMode::Require);
    }
    Tls { mode, ca, identity, channel_binding, ..Tls::default() }
}

/// The drivers let `sslmode` win over `ssl`.
fn given_mode(parts: &mut Parts) -> Option<TlsMode> {
    let overrides_sslmode = parts.is_in_string(&["ssl"]) && !parts.is_in_string(&["sslmode"]);
    let sslmode = parts.choose(&["sslmode"], &MODES);
    let required = parts.switch(&["requiressl"]).and_then(|on| on.then_some(TlsMode::Require));
    let ssl = parts.choose(&["ssl"], &[&SSL[..], &MODES].concat()).max(required);
    match sslmode {
        // A variable or a service file doesn't weaken what the string asks for.
        Some(_) if overrides_sslmode => sslmode.max(ssl),
        Some(mode) if mode < TlsMode::Require && ssl >= Some(TlsMode::Require) => {
            parts.fault("sets the TLS mode in two ways that differ; keep `sslmode`");
            None
        }
        _ => sslmode.or(ssl),
    }
}
