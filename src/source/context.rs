//! What a driver is given besides its target's config.

use std::sync::Arc;

use super::meter::Meter;
use super::{mysql, own};

/// What all of a process's connections know together.
#[derive(Default)]
pub struct Shared {
    pub(super) own: Arc<own::Registry>,
    pub(super) mysql: mysql::Servers,
}

/// One for each target.
#[derive(Clone)]
pub struct Context {
    pub(super) shared: Arc<Shared>,
    /// Every statement goes through it.
    pub meter: Arc<Meter>,
}

impl Context {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, meter: Arc::default() }
    }
}
