//! A pooler's incidents and its queues of the moment, fed by every sample and poll.

use std::collections::VecDeque;
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use super::Target;
use super::queues::HISTORY_SECONDS;
use crate::incidents::{Capture, Event, Incidents};
use crate::model::Finding;
use crate::model::{Moment, PoolLoad};

/// Samples further apart than this leave a hole in the charts.
const HOLE: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Stalls {
    pub incidents: Incidents,
    /// The last sample's.
    pub queues: Vec<PoolLoad>,
    /// The first and last sample of each run without a hole, as far back as the charts go.
    pub watched: VecDeque<(Moment, Moment)>,
}

impl Stalls {
    pub fn last_seen(&self) -> Option<Moment> {
        self.watched.back().map(|(_, last)| *last)
    }

    fn observe(&mut self, queues: &[PoolLoad], now: Moment) -> Vec<Event> {
        let before = std::mem::replace(&mut self.queues, queues.to_vec());
        // Only a poll can time a client that was queued during its login.
        for queue in self.queues.iter_mut().filter(|queue| queue.longest_wait_seconds == 0.0) {
            if let Ok(index) = before.binary_search_by(|it| it.key.cmp(&queue.key)) {
                queue.longest_wait_seconds = before[index].longest_wait_seconds;
            }
        }
        match self.watched.back_mut().filter(|(_, last)| now.instant - last.instant <= HOLE) {
            Some((_, last)) => *last = now,
            None => {
                self.watched.retain(|(_, last)| (now.instant - last.instant).as_secs() < HISTORY_SECONDS);
                self.watched.push_back((now, now));
            }
        }
        self.incidents.observe(now, queues)
    }
}

impl Target {
    pub fn stalls(&self) -> MutexGuard<'_, Stalls> {
        self.stalls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `queues` is `None` when the read failed.
    pub(super) fn track_stalls(&self, queues: Option<&[PoolLoad]>, now: Moment) {
        let events = match queues {
            Some(queues) => self.stalls().observe(queues, now),
            None => self.stalls().incidents.miss(now),
        };
        if self.stalls().incidents.wants_capture(now.instant) {
            self.shared.capture_wanted.notify_one();
        }
        if !events.is_empty() {
            self.announce(&events);
        }
    }

    /// Files what a capture found.
    pub fn file(&self, capture: &Capture, observed: Moment, findings: Vec<Finding>) {
        if !findings.is_empty() {
            let events = self.stalls().incidents.captured(capture, observed, findings);
            self.announce(&events);
        }
    }

    fn announce(&self, events: &[Event]) {
        self.shared.next_generation();
        events.iter().for_each(|event| event.log(&self.config.name));
    }
}
