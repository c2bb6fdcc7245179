//! Feeds a target's samples and findings to its incident tracker.
//!
//! A pooler's tracker may be held while a database's is taken, never the reverse.

use std::sync::{Arc, MutexGuard, Weak};

use super::Target;
use super::trackers::{Tracked, lock};
use crate::config::TargetConfig;
use crate::incidents::{OpenIncident, Surroundings, Tracker};
use crate::model::{
    DatabaseSample, Evidence, Finding, Incident, Moment, Place, PoolKey, PoolLoad, TimelinePoint,
};

impl Target {
    pub fn stalls(&self) -> MutexGuard<'_, Tracked> {
        lock(&self.stalls)
    }

    /// Takes a pooler's sample or poll: every pool with a waiter or a held server, or `None` for a failed
    /// read. `refusing` says that the pooler refuses clients.
    pub(super) fn track_stalls(&self, loads: Option<&[PoolLoad]>, refusing: bool, now: Moment) {
        if self.config.endpoint.kind.is_pooler() {
            self.track(|tracker| match loads {
                Some(loads) => tracker.observe_pools(loads, refusing, now),
                None => tracker.miss(now),
            });
        } else if self.config.activity_interval.is_some() && self.state().up() == Some(false) {
            // A database that is down is not sampled, so its failed polls end its incidents.
            self.track_database(None, now);
        }
    }

    /// Takes a database's routine sample, or `None` for a failed read.
    pub(super) fn track_database(&self, sample: Option<&DatabaseSample>, now: Moment) {
        let Some(sample) = sample else { return self.track(|tracker| tracker.miss(now)) };
        let poolers = linked(&self.stalls());
        let incidents =
            |pooler: &Arc<Self>| pooler.stalls().tracker.pool_incidents(|key| covers(&self.config, key), now);
        let pools = (!poolers.is_empty()).then(|| poolers.iter().flat_map(incidents).collect());
        let around = Surroundings { cpus: self.config.cpus, pools };
        self.track(|tracker| tracker.observe_database(sample, &around, now));
        self.shared.next_generation();
    }

    fn track(&self, observe: impl FnOnce(&mut Tracker)) {
        let mut tracked = self.stalls();
        // The tracker may be another worker's by now.
        if !self.stop.is_cancelled() {
            observe(&mut tracked.tracker);
            self.shared.publish(&mut tracked);
            if tracked.tracker.stalled().next().is_some() {
                self.shared.capture_wanted.notify_one();
            }
        }
    }

    /// What should be recorded now: open incidents that still stall, and stalls that are about to be one.
    pub fn stalled(&self) -> Vec<Place> {
        let tracked = self.stalls();
        tracked.tracker.stalled().filter(|_| !self.stop.is_cancelled()).cloned().collect()
    }

    /// Takes what the time up to `observed` shows of one place, the worst first. `evidence` is called only
    /// if a finding is kept.
    pub fn record_findings(
        &self,
        place: &Place,
        observed: Moment,
        findings: Vec<Finding>,
        evidence: &dyn Fn() -> Evidence,
    ) {
        // Evidence takes a while to make, and samples and scrapes must not wait for that.
        let needed = self.stalls().tracker.needs_evidence(place, observed, &findings);
        let evidence = needed.then(evidence);
        let mut tracked = self.stalls();
        if tracked.tracker.record_findings(place, observed, findings, evidence) {
            self.shared.next_generation();
        }
        self.shared.publish(&mut tracked);
    }

    pub fn open_incidents(&self) -> Vec<OpenIncident> {
        self.stalls().tracker.open_incidents()
    }

    /// A database's last five minutes, oldest first. A second with no sample has no point.
    pub fn recent_load(&self) -> Vec<TimelinePoint> {
        self.stalls().tracker.database_load().map(|load| load.points(0)).unwrap_or_default()
    }
}

fn linked(tracked: &Tracked) -> Vec<Arc<Target>> {
    tracked.linked.iter().filter_map(Weak::upgrade).collect()
}

fn covers(database: &TargetConfig, pool: &PoolKey) -> bool {
    database.covers.as_ref().is_none_or(|names| names.contains(&pool.database))
}

/// Fills in what a pool's servers did in the seconds that no finding tells of, from the routine samples of
/// the database behind it.
pub(super) fn add_database_activities(pooler: &Tracked, incident: &Incident, timeline: &mut [TimelinePoint]) {
    let Place::Pool(key) = &incident.place else { return };
    let mut databases = linked(pooler);
    databases.retain(|database| covers(&database.config, key));
    // Two servers can have the same names in them, and a guess would be worse than nothing.
    let Some(database) = databases.first() else { return };
    let server = |it: &Target| (it.config.endpoint.host.clone(), it.config.endpoint.port);
    if databases.iter().any(|other| server(other) != server(database)) {
        return;
    }
    let tracked = database.stalls();
    let state = linked(&tracked).into_iter().find(|it| it.config.name == pooler.name()).map(|it| it.state());
    let listed = state.as_ref().and_then(|state| state.snapshot()?.pooler());
    let entry = listed.and_then(|facts| facts.databases.iter().find(|it| it.name == key.database));
    let name = entry.and_then(|entry| entry.backend_database.as_ref()).unwrap_or(&key.database);
    let Some(load) = tracked.tracker.database_load() else { return };
    for point in timeline.iter_mut().filter(|point| point.activities.is_none()) {
        point.activities = load.of_login(point.at, name, &key.user);
        // Other poolers and direct clients may log in alike.
        let counted: f32 = point.activities.iter().flat_map(|it| it.values()).sum();
        let scale = (point.busy.unwrap_or(0) as f32 / counted).min(1.0);
        point.activities.iter_mut().flat_map(|it| it.values_mut()).for_each(|count| *count *= scale);
    }
}
