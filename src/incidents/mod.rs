//! One pooler's stalls: when each began and ended, and what was found while it lasted.
//!
//! Nothing here does I/O or reads a clock. Samples and diagnoses come in, and [`Event`]s go out.

mod event;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use event::Event;

use crate::model::{Cause, Finding};
use crate::model::{Moment, PoolKey, PoolLoad};

/// A wait or a queue of this length opens an incident, and as long a calm ends it.
const THRESHOLD: Duration = Duration::from_secs(1);
/// Two samples far apart don't show that a queue lasted from one to the other.
const MIN_SAMPLES: u32 = 3;
/// An incident stays open through failed reads for this long.
const MAX_BLIND: Duration = Duration::from_secs(30);
/// The pause between captures follows the youngest incident's age, within these bounds.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(10);
const KEPT_INCIDENTS: usize = 100;
const KEPT_FINDINGS: usize = 5;

#[derive(Clone, Debug)]
pub struct Incident {
    /// Counts from 1 for each target.
    pub id: u64,
    pub key: PoolKey,
    /// When the first of its clients began to wait.
    pub started: Moment,
    pub ended: Option<Moment>,
    /// The pooler was out of sight when it ended, so `ended` is when waiters were last seen.
    pub end_unseen: bool,
    pub peak_waiting: u64,
    pub longest_wait_seconds: f64,
    /// One for each cause and culprit, in the order found, each as last seen.
    pub findings: Vec<Arc<Finding>>,
    /// The latest capture that found anything, and when it began.
    pub latest: Option<(Moment, Vec<Arc<Finding>>)>,
}

#[derive(Debug)]
struct Open {
    incident: Incident,
    opened: Instant,
    last_waiter: Moment,
    /// The first sample with no waiter since `last_waiter`.
    calm_since: Option<Moment>,
}

/// Samples in a row with waiters, too few or too close for an incident.
#[derive(Clone, Copy, Debug)]
struct Streak {
    started: Moment,
    first_sample: Instant,
    samples: u32,
    peak_waiting: u64,
    longest_wait_seconds: f64,
}

/// The order to diagnose the pools of some incidents.
#[derive(Debug)]
pub struct Capture {
    pub incidents: HashMap<PoolKey, u64>,
}

#[derive(Debug, Default)]
pub struct Incidents {
    streaks: HashMap<PoolKey, Streak>,
    open: HashMap<PoolKey, Open>,
    closed: VecDeque<Incident>,
    last_id: u64,
    capturing: bool,
    last_capture_ended: Option<Instant>,
}

fn earlier(now: Moment, seconds: f64) -> Moment {
    let back = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let wall = now.wall.checked_sub(back).filter(|wall| *wall >= std::time::UNIX_EPOCH);
    Moment { wall: wall.unwrap_or(now.wall), instant: now.instant.checked_sub(back).unwrap_or(now.instant) }
}

impl Incidents {
    /// Takes a sample or a poll: every pool that has waiters.
    pub fn observe(&mut self, now: Moment, queues: &[PoolLoad]) -> Vec<Event> {
        let mut events = Vec::new();
        let before = std::mem::take(&mut self.streaks);
        for queue in queues.iter().filter(|queue| queue.waiting > 0) {
            let waiting_since = earlier(now, queue.longest_wait_seconds);
            if let Some(open) = self.open.get_mut(&queue.key) {
                if waiting_since.instant.duration_since(open.last_waiter.instant) <= MAX_BLIND {
                    (open.last_waiter, open.calm_since) = (now, None);
                    let incident = &mut open.incident;
                    incident.peak_waiting = incident.peak_waiting.max(queue.waiting);
                    incident.longest_wait_seconds =
                        incident.longest_wait_seconds.max(queue.longest_wait_seconds);
                    continue;
                }
                events.extend(self.close(&queue.key));
            }
            let so_far = before.get(&queue.key);
            let streak = Streak {
                started: so_far.map_or(waiting_since, |it| it.started),
                first_sample: so_far.map_or(now.instant, |it| it.first_sample),
                samples: so_far.map_or(1, |it| it.samples + 1),
                peak_waiting: so_far.map_or(0, |it| it.peak_waiting).max(queue.waiting),
                longest_wait_seconds: so_far
                    .map_or(0.0, |it| it.longest_wait_seconds)
                    .max(queue.longest_wait_seconds),
            };
            let lasted = streak.samples >= MIN_SAMPLES && now.instant - streak.first_sample >= THRESHOLD;
            if lasted || queue.longest_wait_seconds >= THRESHOLD.as_secs_f64() {
                self.begin(&queue.key, streak, now);
            } else {
                self.streaks.insert(queue.key.clone(), streak);
            }
        }
        for open in self.open.values_mut().filter(|open| open.last_waiter != now) {
            if now.instant - open.last_waiter.instant <= MAX_BLIND {
                open.calm_since.get_or_insert(now);
            }
        }
        events.extend(self.close_quiet(now, THRESHOLD));
        events
    }

    /// A read failed, so nothing is known about this moment.
    pub fn miss(&mut self, now: Moment) -> Vec<Event> {
        self.streaks.clear();
        self.close_quiet(now, MAX_BLIND)
    }

    fn begin(&mut self, key: &PoolKey, streak: Streak, now: Moment) {
        self.last_id += 1;
        let incident = Incident {
            id: self.last_id,
            key: key.clone(),
            started: streak.started,
            ended: None,
            end_unseen: false,
            peak_waiting: streak.peak_waiting,
            longest_wait_seconds: streak.longest_wait_seconds,
            findings: Vec::new(),
            latest: None,
        };
        self.open
            .insert(key.clone(), Open { incident, opened: now.instant, last_waiter: now, calm_since: None });
    }

    fn close_quiet(&mut self, now: Moment, after: Duration) -> Vec<Event> {
        let quiet = self.open.values().filter(|open| now.instant - open.last_waiter.instant >= after);
        let mut quiet: Vec<_> = quiet.map(|open| (open.incident.id, open.incident.key.clone())).collect();
        quiet.sort();
        quiet.iter().filter_map(|(_, key)| self.close(key)).collect()
    }

    fn close(&mut self, key: &PoolKey) -> Option<Event> {
        let Open { incident, last_waiter, calm_since, .. } = self.open.remove(key)?;
        let ended = Some(calm_since.unwrap_or(last_waiter));
        let incident = Incident { ended, end_unseen: calm_since.is_none(), latest: None, ..incident };
        self.closed.push_front(incident.clone());
        self.closed.truncate(KEPT_INCIDENTS);
        Some(Event::Ended(Box::new(incident)))
    }

    fn stalled(&self) -> impl Iterator<Item = &Open> {
        self.open.values().filter(|open| open.calm_since.is_none())
    }

    pub fn wants_capture(&self, now: Instant) -> bool {
        let rested = |youngest| {
            let pause = |ended: Instant| ended.duration_since(youngest).clamp(MIN_PAUSE, MAX_PAUSE);
            self.last_capture_ended.is_none_or(|ended| now >= ended + pause(ended))
        };
        !self.capturing && self.stalled().map(|open| open.opened).max().is_some_and(rested)
    }

    /// The next capture, if one is due. No other is due until [`Self::capture_ended`].
    pub fn capture_due(&mut self, now: Instant) -> Option<Capture> {
        self.wants_capture(now).then(|| {
            self.capturing = true;
            let incidents = self.stalled().map(|open| (open.incident.key.clone(), open.incident.id));
            Capture { incidents: incidents.collect() }
        })
    }

    /// Files what a capture found at `observed`, also with incidents that have ended since.
    pub fn captured(&mut self, capture: &Capture, observed: Moment, findings: Vec<Finding>) -> Vec<Event> {
        let mut by_pool = HashMap::<PoolKey, Vec<Arc<Finding>>>::new();
        for finding in findings {
            if let (Some(database), Some(user)) = (&finding.database, &finding.user) {
                by_pool.entry(PoolKey::new(database, user)).or_default().push(Arc::new(finding));
            }
        }
        let mut events = Vec::new();
        for incident in self.open.values_mut().map(|open| &mut open.incident).chain(&mut self.closed) {
            if capture.incidents.get(&incident.key) == Some(&incident.id)
                && let Some(found) = by_pool.remove(&incident.key)
            {
                if found[0].cause != Cause::Unknown {
                    incident.findings.retain(|kept| kept.cause != Cause::Unknown);
                }
                let news: Vec<_> = found.iter().filter(|finding| incident.keep(finding)).cloned().collect();
                incident.latest = incident.ended.is_none().then_some((observed, found));
                events.extend(news.into_iter().map(|finding| Event::Found { id: incident.id, finding }));
            }
        }
        events
    }

    pub fn capture_ended(&mut self, now: Instant) {
        (self.capturing, self.last_capture_ended) = (false, Some(now));
    }

    /// In no order.
    pub fn open(&self) -> impl Iterator<Item = &Incident> {
        self.open.values().map(|open| &open.incident)
    }

    /// The open ones and the last that ended, in no order.
    pub fn all(&self) -> impl Iterator<Item = &Incident> {
        self.open().chain(&self.closed)
    }
}

impl Incident {
    /// The findings of the latest capture; none once it has ended.
    pub fn current(&self) -> &[Arc<Finding>] {
        self.latest.as_ref().map_or(&[], |(_, findings)| findings)
    }

    /// Whether the finding is news. `unknown` is kept only when it comes first.
    fn keep(&mut self, finding: &Arc<Finding>) -> bool {
        let pid = |finding: &Finding| finding.blamed().map(|party| party.pid);
        let same = |kept: &&mut Arc<Finding>| kept.cause == finding.cause && pid(kept) == pid(finding);
        if let Some(kept) = self.findings.iter_mut().find(same) {
            *kept = finding.clone();
            return false;
        }
        let of_its_cause = self.findings.iter().filter(|kept| kept.cause == finding.cause).count();
        // Changing culprits of one cause leave room for another cause.
        let wanted = match finding.cause {
            Cause::Unknown => self.findings.is_empty(),
            _ => of_its_cause == 0 || self.findings.len() < KEPT_FINDINGS,
        };
        self.findings.extend(wanted.then(|| finding.clone()));
        wanted
    }
}
