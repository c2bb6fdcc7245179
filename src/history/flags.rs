//! The `--storage.*` flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{History, Limits};

#[derive(Args)]
pub struct Flags {
    /// The folder that keeps the history; without it, history is in memory
    #[arg(long = "storage.path", id = "storage_path", global = true, value_name = "DIR")]
    pub path: Option<PathBuf>,

    /// How long incidents are kept
    #[arg(long = "storage.retention.time", value_name = "TIME", default_value = "14d", value_parser = time)]
    retention_time: Duration,

    /// The most that the history takes; trivial incidents go first
    #[arg(long = "storage.retention.size", value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    retention_size: u64,
}

impl Flags {
    /// The daemon's history.
    pub async fn open(&self) -> Result<History, String> {
        let limits = Limits { time: self.retention_time, size: self.retention_size };
        match &self.path {
            Some(folder) => History::open(folder, limits).await,
            None => Ok(History::in_memory(limits)),
        }
    }

    /// A daemon's history, for another process to read.
    pub fn read_only(&self) -> Result<History, String> {
        History::read_only(
            self.path.as_deref().ok_or("give --storage.path, the folder of the daemon's history")?,
        )
    }
}

fn time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| time.as_secs() >= 1);
    time.ok_or_else(|| "give a time of 1s or more with its unit, such as 14d or 12h".into())
}

/// As in Prometheus, `MB` means the same as `MiB`.
fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = match unit {
        "" | "b" => Some(0),
        _ => ["k", "m", "g", "t"].iter().zip(1..).find_map(|(prefix, power)| {
            matches!(unit.strip_prefix(prefix), Some("" | "b" | "i" | "ib")).then_some(power)
        }),
    };
    match number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power)) {
        Some(bytes) if bytes >= Limits::LEAST_SIZE as f64 => Ok(bytes as u64),
        Some(_) => Err("the history needs at least 1MiB".into()),
        None => Err("give a size such as 500MiB or 2GiB".into()),
    }
}
