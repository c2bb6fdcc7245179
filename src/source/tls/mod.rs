//! Client TLS: the files, the roots, and what a failed handshake means.

mod trust;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig};
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

pub use self::trust::Roots;
use self::verifier::Verifier;
use crate::config::{ChannelBinding, Endpoint, Tls, TlsMode};
use crate::model::{Failure, Kind, Reason};

/// The largest public CA bundles are a few hundred KiB.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// What to verify against, or `None` in a mode that verifies nothing.
pub async fn roots(tls: &Tls) -> Result<Option<Arc<Roots>>, Failure> {
    static SYSTEM: OnceCell<Arc<Roots>> = OnceCell::const_new();

    if !matches!(tls.mode, TlsMode::VerifyCa | TlsMode::VerifyFull) {
        return Ok(None);
    }
    if let Some(path) = &tls.ca {
        let roots = Roots::new(certificates(path).await?);
        return roots.map(Some).ok_or_else(|| bad_file(path, "it holds no valid certificate"));
    }
    let load = || async {
        let found = tokio::task::spawn_blocking(|| rustls_native_certs::load_native_certs().certs).await;
        Roots::new(found.unwrap_or_default()).ok_or_else(|| {
            Failure::new(
                Reason::Tls,
                "this machine has no trusted root certificates",
                "install the ca-certificates package, or name a CA file in the DSN",
            )
        })
    };
    SYSTEM.get_or_try_init(load).await.cloned().map(Some)
}

/// A configuration for one connect, from the files as they are now.
pub async fn client_config(tls: &Tls) -> Result<ClientConfig, Failure> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier {
        roots: roots(tls).await?,
        check_name: tls.mode == TlsMode::VerifyFull,
        needs_proof_of_key: tls.channel_binding == ChannelBinding::Require,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Failure::new(Reason::Tls, error.to_string(), "this build of poolscope lacks TLS"))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &tls.identity {
        None => builder.with_no_client_auth(),
        Some((chain, key_path)) => {
            // The PEM parser's errors quote lines of the file, which here is a secret.
            let key = PrivateKeyDer::from_pem_slice(&read_pem(key_path).await?)
                .map_err(|_| bad_file(key_path, "it holds no unencrypted private key"))?;
            builder.with_client_auth_cert(certificates(chain).await?, key).map_err(|error| {
                Failure::new(
                    Reason::Tls,
                    format!("cannot use the client certificate {}: {error}", chain.display()),
                    "give an X.509 version 3 certificate and the key that belongs to it",
                )
            })?
        }
    };
    config.resumption = Resumption::disabled();
    Ok(config)
}

/// The name that the server's certificate should have.
pub fn server_name(endpoint: &Endpoint) -> String {
    let name = endpoint.tls.server_name.clone().unwrap_or_else(|| endpoint.host.to_string());
    // An IPv6 zone is no part of the name.
    name.split('%').next().unwrap_or_default().to_owned()
}

async fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Failure> {
    match CertificateDer::pem_slice_iter(&read_pem(path).await?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(bad_file(path, "it holds no valid certificate")),
    }
}

/// A PEM file's bytes, without a byte order mark.
pub async fn read_pem(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read =
        async { tokio::fs::File::open(path).await?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).await };
    if read.await.map_err(|error| bad_file(path, error))? as u64 > MAX_FILE_BYTES {
        return Err(bad_file(path, "it is larger than 4 MiB"));
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn bad_file(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        Reason::Tls,
        format!("cannot use {}: {cause}", path.display()),
        "name a PEM file that poolscope's system user can read",
    )
}

/// An engine's own words for the DSN settings that hints name.
struct Spelling {
    ca: &'static str,
    identity: &'static str,
    skip_name: &'static str,
    plain: &'static str,
}

fn spelling(kind: Kind) -> Spelling {
    match kind {
        Kind::MySql | Kind::MariaDb => Spelling {
            ca: "ssl-ca",
            identity: "ssl-cert and ssl-key",
            skip_name: "ssl-mode=VERIFY_CA",
            plain: "ssl-mode=DISABLED",
        },
        _ => Spelling {
            ca: "sslrootcert",
            identity: "sslcert and sslkey",
            skip_name: "sslmode=verify-ca",
            plain: "sslmode=disable",
        },
    }
}

/// The DSN requires TLS, and the server has none.
pub fn not_offered(kind: Kind) -> Failure {
    let setting = match kind {
        Kind::PgBouncer => "client_tls_sslmode",
        Kind::Postgres => "ssl = on",
        _ => "ssl_cert and ssl_key",
    };
    Failure::new(
        Reason::Tls,
        "the server does not offer TLS, which the DSN requires",
        format!("turn TLS on at the server ({setting}), or accept plain text with {}", spelling(kind).plain),
    )
}

/// The TLS error inside an I/O error, if that is what it is.
pub fn cause(error: &std::io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// A failed handshake with PgBouncer, PostgreSQL, MySQL or MariaDB.
pub fn failure(kind: Kind, error: &rustls::Error) -> Failure {
    use AlertDescription as Alert;
    use CertificateError as Bad;

    let Spelling { ca, identity, skip_name, .. } = spelling(kind);
    let hint = match error {
        rustls::Error::InvalidCertificate(Bad::UnknownIssuer | Bad::BadSignature) => {
            format!("set {ca} to the CA that signed the server's certificate")
        }
        rustls::Error::InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => {
            format!(
                "connect by a name in the certificate's subjectAltName, or check only its CA with {skip_name}"
            )
        }
        rustls::Error::InvalidCertificate(
            Bad::Expired | Bad::ExpiredContext { .. } | Bad::NotValidYet | Bad::NotValidYetContext { .. },
        ) => "renew the server's certificate, or correct this machine's clock".to_owned(),
        rustls::Error::InvalidCertificate(_) => {
            format!(
                "give the server an X.509 version 3 certificate that is no CA itself, signed by the CA in {ca}"
            )
        }
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::DecryptError,
        ) => format!("set {identity} to a current client certificate from a CA that the server trusts"),
        _ => format!(
            "the server must offer TLS 1.2 or 1.3 with an ECDHE cipher; if it wants a client certificate, set {identity}"
        ),
    };
    Failure::new(Reason::Tls, format!("TLS failed: {error}"), hint)
}
