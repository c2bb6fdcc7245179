//! How long a client keeps a server when nobody queues, from a pooler's totals.

use std::collections::{BTreeMap, HashSet};

use crate::model::PoolerFacts;

/// Fewer transactions than this between two polls say too little.
const MIN_TRANSACTIONS: u64 = 20;
/// Each calm poll moves the figure this much of the way to its own.
const WEIGHT: f64 = 0.1;

/// Seconds by the pooler's database.
pub type UsualHolds = BTreeMap<String, f64>;

/// `None` when nothing changes.
pub fn update(usual: &UsualHolds, before: &PoolerFacts, now: &PoolerFacts) -> Option<UsualHolds> {
    let queued: HashSet<_> =
        now.pools.iter().filter(|it| it.waiting() > 0).map(|it| &it.key.database).collect();
    let mut updated = None;
    for (then, traffic) in before.traffic.iter().zip(&now.traffic).filter(|(a, b)| a.database == b.database) {
        let grown = |total: fn(&_) -> Option<u64>| total(traffic)?.checked_sub(total(then)?);
        let (Some(count @ MIN_TRANSACTIONS..), Some(micros), Some(waited)) = (
            grown(|it| it.transactions()),
            grown(|it| it.transaction_micros()),
            grown(|it| it.wait_micros()),
        ) else {
            continue;
        };
        if waited > micros / 20 || queued.contains(&traffic.database) {
            continue;
        }
        let hold = (micros - waited) as f64 / 1e6 / count as f64;
        let figure =
            updated.get_or_insert_with(|| usual.clone()).entry(traffic.database.clone()).or_insert(hold);
        *figure += WEIGHT * (hold - *figure);
    }
    let listed = |name: &String| now.traffic.binary_search_by(|it| it.database.cmp(name)).is_ok();
    updated.iter_mut().for_each(|updated| updated.retain(|name, _| listed(name)));
    updated
}
