//! The pools that the page lists, and their charts.

use std::collections::HashMap;

use super::view::{Listed, Query, Seen};
use crate::model::{Limit, Moment, Pool, PoolKey, PoolLoad};
use crate::worker::{HISTORY_SECONDS, Target};

const SLOT_SECONDS: u64 = 5;
pub const SLOTS: usize = (HISTORY_SECONDS / SLOT_SECONDS) as usize;

/// The most waiters in each slot, oldest first; `None` where there was no sample.
pub type Chart = [Option<u64>; SLOTS];

pub struct PoolRow {
    pub target: String,
    pub key: PoolKey,
    /// From the last sample; the counts after these are the last poll's.
    pub waiting: u64,
    pub longest_wait: f64,
    pub active_clients: Option<u64>,
    pub active_servers: Option<u64>,
    pub size: Option<u64>,
    /// When that sample was taken, if it is no longer recent.
    pub old: Option<Moment>,
    pub chart: Chart,
}

struct Ranked<'a> {
    target: &'a Target,
    pool: &'a Pool,
    waiting: u64,
    longest_wait: f64,
    peak: u64,
}

impl Ranked<'_> {
    fn size(&self) -> Option<u64> {
        self.pool.size.and_then(Limit::finite)
    }

    /// Pools with waiters, then those that have lately had some, then the fullest.
    fn severity(&self) -> impl Ord {
        let used = self.pool.servers_in("active").unwrap_or(0).saturating_mul(100);
        let percent = self.size().and_then(|size| used.checked_div(size));
        (self.waiting > 0, self.longest_wait as u64, self.waiting, self.peak, percent.unwrap_or(0))
    }
}

pub fn worst(seen: &[Seen], query: &Query, now: Moment) -> Listed<PoolRow> {
    let mut ranked = Vec::new();
    for (target, state) in seen {
        let Some(facts) = state.snapshot().and_then(|snapshot| snapshot.pooler()) else { continue };
        let queues = target.stalls().tracker.queues.clone();
        let queues: HashMap<&PoolKey, &PoolLoad> = queues.iter().map(|queue| (&queue.key, queue)).collect();
        let history = target.queues();
        for pool in facts.pools.iter().filter(|pool| query.wants_pool(&target.config, &pool.key)) {
            let (waiting, longest_wait) =
                queues.get(&pool.key).map_or((0, 0.0), |queue| (queue.waiting, queue.longest_wait_seconds));
            let peak = history.history(&pool.key, now.instant).into_iter().map(|(_, waiting)| waiting).max();
            ranked.push(Ranked { target, pool, waiting, longest_wait, peak: peak.unwrap_or(0) });
        }
    }
    let row = |it: Ranked| PoolRow {
        target: it.target.config.name.clone(),
        key: it.pool.key.clone(),
        waiting: it.waiting,
        longest_wait: it.longest_wait,
        active_clients: it.pool.clients_in("active"),
        active_servers: it.pool.servers_in("active"),
        size: it.size(),
        chart: chart(it.target, &it.pool.key, now),
        old: it
            .target
            .stalls()
            .tracker
            .sight
            .last_seen()
            .filter(|seen| seen.age_seconds() > SLOT_SECONDS as f64),
    };
    Listed::first(ranked, |a, b| b.severity().cmp(&a.severity()), query.rows(15), row)
}

fn chart(target: &Target, key: &PoolKey, now: Moment) -> Chart {
    let age = |moment: &Moment| (now.instant - moment.instant).as_secs();
    let watched: Vec<_> =
        target.stalls().tracker.sight.runs.iter().map(|(first, last)| (age(first), age(last))).collect();
    slots(&watched, &target.queues().history(key, now.instant))
}

/// Times are in seconds ago: the ends of each watched run, and each second's most waiters.
fn slots(watched: &[(u64, u64)], peaks: &[(u64, u64)]) -> Chart {
    let slot = |age: u64| (age / SLOT_SECONDS) as usize;
    let mut chart = [None; SLOTS];
    for &(first, last) in watched {
        chart.iter_mut().take(slot(first) + 1).skip(slot(last)).for_each(|waiting| *waiting = Some(0));
    }
    for &(age, waiting) in peaks {
        if let Some(peak) = chart.get_mut(slot(age)) {
            *peak = Some(waiting).max(*peak);
        }
    }
    chart.reverse();
    chart
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_keeps_its_peak_and_time_without_samples_is_no_calm() {
        let chart = slots(&[(9000, 20), (7, 0)], &[(300, 9), (23, 7), (21, 2), (1, 1)]);
        assert_eq!(chart[SLOTS - 5..], [Some(7), None, None, Some(0), Some(1)]);
        assert_eq!(chart[..SLOTS - 5], [Some(0); SLOTS - 5]);
    }
}
