//! The three depths of verification that database clients know: none, the chain, the chain and name.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, SignatureScheme};

use super::Roots;

pub struct Verifier {
    /// `None` accepts any certificate.
    pub roots: Option<Arc<Roots>>,
    pub check_name: bool,
    /// With `channel_binding=require`, a copy of the server's certificate must not pass without its key.
    pub needs_proof_of_key: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// rustls can't parse the X.509 version 1 certificates that libpq accepts. Any other must prove its key
    /// in every mode, since SCRAM's channel binding relies on that.
    fn skips_signature(&self, certificate: &CertificateDer<'_>) -> bool {
        self.roots.is_none() && !self.needs_proof_of_key && ParsedCertificate::try_from(certificate).is_err()
    }
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let all = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots.store, intermediates, now, all) {
            // `openssl req -x509` marks a self-signed certificate as a CA. libpq takes it when it is
            // itself the trusted file. Its dates are checked before this error is given.
            Err(error)
                if error.to_string().contains("CaUsedAsEndEntity")
                    && roots.certificates.iter().any(|root| root == certificate) => {}
            chain => chain?,
        }
        if self.check_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skips_signature(certificate) {
            false => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            true => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.skips_signature(certificate) {
            false => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            true => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
