//! What a server is verified against.

use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

/// The certificates that a server's chain may end in.
pub struct Roots {
    pub certificates: Vec<CertificateDer<'static>>,
    pub(super) store: RootCertStore,
}

impl Roots {
    pub(super) fn new(mut certificates: Vec<CertificateDer<'static>>) -> Option<Arc<Self>> {
        let mut store = RootCertStore::empty();
        certificates.retain(|certificate| store.add(certificate.clone()).is_ok());
        (!certificates.is_empty()).then(|| Arc::new(Self { certificates, store }))
    }
}
