//! What the samples say about the pools' sizes.

use super::common::POOL;
use crate::metrics::family::{Family, gauge};
use crate::model::Moment;

pub const FAMILIES: &[Family] = &[
    gauge(
        "poolscope_pool_servers_active_peak",
        POOL,
        "The most servers that clients held in a sample of the last 60 s.",
        |view, out| {
            let sampled = view.state.sampled.as_ref().is_some_and(|sampled| sampled.peaks_known);
            let Some(listed) = view.listed.filter(|_| sampled) else { return };
            let (demand, now) = (view.target.demand(), Moment::now());
            let peaks = Vec::from_iter(listed.pools.iter().map(|pool| demand.peak(&pool.key, now)));
            // Samples must not wait while the series are compressed.
            drop(demand);
            for (pool, peak) in listed.pools.iter().zip(peaks) {
                out.put(&[&pool.key.database, &pool.key.user], peak);
            }
        },
    ),
    gauge(
        "poolscope_pool_suggested_size",
        POOL,
        "The size at which clients would queue for under 1% of the week's busiest five minutes. Absent without a suggestion.",
        |view, out| {
            let Some(listed) = view.listed else { return };
            let sizes = Vec::from_iter(
                view.target.demand().suggestions().filter_map(|(key, size)| Some((listed.pool(key)?, size))),
            );
            for (pool, size) in sizes {
                out.put(&[&pool.key.database, &pool.key.user], size);
            }
        },
    ),
];
