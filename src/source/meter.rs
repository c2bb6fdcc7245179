//! Measures the time that a target spends answering us.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

/// A statement's time is the network's and the server's. The quickest statement so far stands for the
/// network, since every poll has one that costs the server next to nothing.
#[derive(Debug)]
pub struct Meter {
    round_trip_nanos: AtomicU64,
    spent_nanos: AtomicU64,
}

impl Default for Meter {
    fn default() -> Self {
        Self { round_trip_nanos: AtomicU64::new(u64::MAX), spent_nanos: AtomicU64::new(0) }
    }
}

impl Meter {
    /// Times one statement, which must be one round trip.
    pub async fn time<T>(&self, statement: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let outcome = statement.await;
        let nanos = u64::try_from(start.elapsed().as_nanos()).unwrap_or(u64::MAX);
        let round_trip = self.round_trip_nanos.fetch_min(nanos, Relaxed).min(nanos);
        self.spent_nanos.fetch_add(nanos - round_trip, Relaxed);
        outcome
    }

    /// The server's time since the last call.
    pub fn take(&self) -> Duration {
        Duration::from_nanos(self.spent_nanos.swap(0, Relaxed))
    }

    /// A new connection may take another route.
    pub fn forget_round_trip(&self) {
        self.round_trip_nanos.store(u64::MAX, Relaxed);
    }
}
