//! `rate_limit`: one token bucket for all callers.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::config::document::{Field, Problem};
use crate::config::values;
use crate::sync::lock;

pub struct RateLimit {
    interval: Duration,
    burst: f64,
    /// The tokens that were left, and when.
    bucket: Mutex<(f64, Instant)>,
}

impl RateLimit {
    /// `None` when the interval is 0 or not given.
    pub fn read(section: Field) -> Result<Option<Self>, Problem> {
        let keys = section.mapping_of(&["interval", "burst"])?;
        let interval = keys.get("interval").map(|field| field.parse(values::any_duration)).transpose()?;
        match (interval, keys.get("burst")) {
            (None, None) | (Some(Duration::ZERO), _) => Ok(None),
            (Some(interval), Some(burst)) => {
                Ok(Some(Self::new(interval, burst.parse(values::count)? as f64)))
            }
            _ => Err(section.fault("needs both `interval` and `burst`")),
        }
    }

    fn new(interval: Duration, burst: f64) -> Self {
        Self { interval, burst, bucket: Mutex::new((burst, Instant::now())) }
    }

    /// Takes a token, or tells how long the next one will be.
    pub fn take(&self) -> Result<(), Duration> {
        let mut bucket = lock(&self.bucket);
        let now = Instant::now();
        let tokens = self.burst.min(bucket.0 + (now - bucket.1).div_duration_f64(self.interval));
        if tokens < 1.0 {
            let wait = Duration::try_from_secs_f64(self.interval.as_secs_f64() * (1.0 - tokens));
            return Err(wait.unwrap_or(self.interval));
        }
        *bucket = (tokens - 1.0, now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_comes_each_interval_and_no_more_than_the_burst_are_saved() {
        let second = Duration::from_secs(1);
        let limit = RateLimit::new(4 * second, 2.0);
        assert_eq!([(); 3].map(|()| limit.take()), [Ok(()), Ok(()), Err(4 * second)]);
        tokio::time::advance(5 * second).await;
        assert_eq!([(); 2].map(|()| limit.take()), [Ok(()), Err(3 * second)]);
        tokio::time::advance(1000 * second).await;
        assert_eq!([(); 3].map(|()| limit.take().is_ok()), [true, true, false]);
    }
}
