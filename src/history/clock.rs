//! Times as the store keeps them: Unix milliseconds.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX))
}

pub fn time(millis: i64) -> SystemTime {
    // RFC 3339 ends with the year 9999.
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, 253_402_300_799_000) as u64)
}

pub fn now() -> i64 {
    millis(SystemTime::now())
}
