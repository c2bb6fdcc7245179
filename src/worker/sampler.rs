//! Samples a pooler's queues between polls, at a pace that its console can bear.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Target;
use super::link::Link;
use super::reads::ReadQueues;
use super::schedule::backoff;
use crate::model::Moment;

const PUBLISH_EVERY: Duration = Duration::from_secs(1);
/// Even the slowest console is sampled often enough to fill the peak window.
const SLOWEST: Duration = Duration::from_secs(30);

pub async fn run(target: &Target, link: &Link, interval: Duration) {
    let mut pace = Pace::default();
    let mut failures = 0;
    let mut due = Instant::now();
    let mut published = due;
    target.attempted().await;
    loop {
        let mut pause = interval;
        if target.state().up() == Some(true) {
            let report = |outcome| match outcome {
                Ok((queues, round_trip)) => {
                    failures = 0;
                    pause = pace.pause(interval, round_trip);
                    target.observe(Vec::as_slice(&queues), Moment::now(), Some(pause));
                }
                Err(_) => {
                    failures += 1;
                    pause = interval.max(backoff(interval, failures));
                    target.lose_sight();
                }
            };
            link.read(&ReadQueues, report).await;
            if published.elapsed() >= PUBLISH_EVERY || target.state().sampled.is_none() {
                published = Instant::now();
                let sampled = target.queues().publish(published).into();
                target.update(|state| state.sampled = Some(sampled));
            }
        }
        due += pause;
        if due <= Instant::now() {
            due = Instant::now() + pause;
        }
        sleep_until(due).await;
    }
}

/// Keeps sampling near 1% of the console's time.
///
/// A round trip is the network's time and the console's. The shortest of the last few is free of chance
/// delays, and the network's share is taken to be at most [`Self::NETWORK`].
#[derive(Default)]
struct Pace {
    recent: VecDeque<Duration>,
}

impl Pace {
    const REMEMBERED: usize = 8;
    const NETWORK: Duration = Duration::from_millis(2);

    fn pause(&mut self, interval: Duration, round_trip: Duration) -> Duration {
        self.recent.truncate(Self::REMEMBERED - 1);
        self.recent.push_front(round_trip);
        let typical =
            self.recent.iter().copied().min().filter(|_| self.recent.len() >= 3).unwrap_or_default();
        interval.max((typical.saturating_sub(Self::NETWORK) * 100).min(SLOWEST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_console_is_sampled_less_often_until_it_is_quick_again() {
        let mut pace = Pace::default();
        let mut pause = |millis| pace.pause(Duration::from_millis(250), Duration::from_millis(millis));
        assert_eq!([900, 1, 900].map(|millis| pause(millis).as_millis()), [250; 3], "these are chance");
        assert_eq!((0..8).map(|_| pause(22)).max().unwrap().as_millis(), 2000);
        assert_eq!((0..8).map(|_| pause(4000)).max().unwrap(), SLOWEST);
        assert_eq!(pause(1).as_millis(), 250);
    }
}
