//! Each target's incident tracker. The daemon owns them, so they outlive a worker that a reload replaces.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::incident_log::{log_end, log_finding};
use super::linked::{KnownServers, Tracked, add_database_activities};
use super::{Shared, Target};
use crate::config::{Cadence, TargetConfig};
use crate::coverage::server;
use crate::history::Why;
use crate::incidents::{Absence, Event, Tracker};
use crate::model::{Moment, Place};
use crate::sync::lock;

#[derive(Default)]
pub struct Trackers {
    by_name: Mutex<HashMap<String, Arc<Mutex<Tracked>>>>,
}

impl Shared {
    /// The tracker for a new worker. It goes on with the open incidents if it still watches the same server.
    pub(super) fn tracker_for(&self, config: &Arc<TargetConfig>) -> Arc<Mutex<Tracked>> {
        let new = || {
            let tracker = Tracker::new(config.name.clone(), Box::new(self.history.ids(&config.name)));
            Arc::new(Mutex::new(Tracked {
                tracker,
                config: config.clone(),
                worker: Weak::new(),
                same_server: None,
                linked: Vec::new(),
                known_servers: KnownServers::default(),
            }))
        };
        let shared = lock(&self.trackers.by_name).entry(config.name.clone()).or_insert_with(new).clone();
        let mut tracked = lock(&shared);
        let before = std::mem::replace(&mut tracked.config, config.clone());
        if !watch_the_same(&before, config) {
            tracked.tracker.remove(Moment::now());
            self.publish(&mut tracked);
        }
        let polls = match config.cadence {
            Cadence::Every(interval) => Some(interval),
            Cadence::Cron(_) => None,
        };
        tracked.tracker.sight.interval = config.sample_interval.or(config.activity_interval).or(polls);
        drop(tracked);
        shared
    }

    /// Follows a new set of targets, each given with the poolers in front of it.
    pub fn link_trackers(&self, targets: &[(&Arc<Target>, Vec<&Arc<Target>>)]) {
        let mut links = HashMap::<&str, Vec<Weak<Target>>>::new();
        for (database, poolers) in targets.iter().filter(|(it, _)| it.config.activity_interval.is_some()) {
            for pooler in poolers {
                links.entry(&database.config.name).or_default().push(Arc::downgrade(pooler));
                links.entry(&pooler.config.name).or_default().push(Arc::downgrade(database));
            }
        }
        let mut servers = HashMap::<_, Vec<_>>::new();
        for (database, _) in targets.iter().filter(|(it, _)| !it.config.poolers.is_empty()) {
            servers.entry(server(&database.config)).or_default().push(database.config.clone());
        }
        let shared = servers.into_iter().filter(|(_, configs)| configs.len() > 1);
        let servers: HashMap<_, Arc<[_]>> = shared.map(|(key, configs)| (key, configs.into())).collect();
        let workers: HashMap<_, _> =
            targets.iter().map(|(target, _)| (&target.config.name, *target)).collect();
        lock(&self.trackers.by_name).retain(|name, tracked| {
            let mut tracked = lock(tracked);
            tracked.linked = links.remove(name.as_str()).unwrap_or_default();
            tracked.known_servers = KnownServers::default();
            tracked.same_server = servers.get(&server(&tracked.config)).cloned();
            tracked.worker = workers.get(name).copied().map(Arc::downgrade).unwrap_or_default();
            if !workers.contains_key(name) {
                tracked.tracker.remove(Moment::now());
                self.publish(&mut tracked);
            }
            workers.contains_key(name)
        });
    }

    /// Ends every open incident at its last sighting.
    pub fn stop_trackers(&self) {
        for tracked in lock(&self.trackers.by_name).values() {
            let mut tracked = lock(tracked);
            tracked.tracker.stop(Moment::now());
            self.publish(&mut tracked);
        }
    }

    /// Passes on what a tracker has to tell. Its lock is held, so that saves keep their order.
    pub(super) fn publish(&self, tracked: &mut Tracked) {
        for event in tracked.tracker.take_events() {
            let (history, name) = (&self.history, &tracked.config.name);
            match event {
                Event::Changed { incident, mut timeline } => {
                    if let Place::Pool(key) = &incident.place {
                        add_database_activities(tracked, key, &mut timeline);
                    }
                    history.save(incident, timeline);
                }
                Event::Found { id, finding } => {
                    log_finding(name, id, &finding, history.url(name, id).as_deref())
                }
                Event::Ended(incident) => log_end(&incident, history.url(name, incident.id).as_deref()),
                Event::InSight { at } => history.watching(name, at),
                Event::OutOfSight { last_seen, why } => {
                    let why = match why {
                        Absence::ReadFailed => Why::Unreachable,
                        Absence::Late => Why::Late,
                        Absence::Removed => Why::Removed,
                    };
                    history.not_watching(name, last_seen, why);
                }
            }
            self.next_generation();
        }
    }
}

fn watch_the_same(a: &TargetConfig, b: &TargetConfig) -> bool {
    let (one, other) = (&a.endpoint, &b.endpoint);
    (one.kind, &one.host, one.port, one.address) == (other.kind, &other.host, other.port, other.address)
        && a.activity_interval.is_some() == b.activity_interval.is_some()
}
