use super::*;
use crate::diagnose::ConnectionSummary;

/// A tracker, and a clock in milliseconds.
struct Rig {
    incidents: Incidents,
    zero: Moment,
}

impl Rig {
    fn new() -> Self {
        Self { incidents: Incidents::default(), zero: Moment::now() }
    }

    fn at(&self, ms: u64) -> Moment {
        let later = Duration::from_millis(ms);
        Moment { wall: self.zero.wall + later, instant: self.zero.instant + later }
    }

    fn sample(&mut self, ms: u64, waiting: u64, longest_wait_seconds: f64) -> Vec<Event> {
        let queue = PoolLoad { key: PoolKey::new("shop", "app"), waiting, longest_wait_seconds, busy: 0 };
        self.incidents.observe(self.at(ms), &[queue][..usize::from(waiting > 0)])
    }

    fn due(&mut self, ms: u64) -> Option<Capture> {
        self.incidents.capture_due(self.at(ms).instant)
    }

    /// How many log lines it earns.
    fn file(&mut self, capture: &Capture, cause: Cause, pid: i64) -> usize {
        let finding = Finding {
            cause,
            database: Some("shop".to_owned()),
            user: Some("app".to_owned()),
            holders: vec![ConnectionSummary { pid: Some(pid), ..ConnectionSummary::default() }],
            ..Finding::default()
        };
        self.incidents.captured(capture, self.zero, vec![finding]).len()
    }

    fn open(&self) -> usize {
        self.incidents.open().count()
    }

    fn newest(&self) -> &Incident {
        self.incidents.all().max_by_key(|incident| incident.id).unwrap()
    }

    fn causes(&self) -> Vec<Cause> {
        self.newest().findings.iter().map(|finding| finding.cause).collect()
    }
}

#[test]
fn a_wait_of_one_second_opens_it_from_the_start_of_that_wait() {
    let mut rig = Rig::new();
    rig.sample(5000, 4, 0.75);
    assert_eq!(rig.open(), 0);
    rig.sample(5250, 2, 1.0);
    assert_eq!((rig.newest().started, rig.newest().peak_waiting), (rig.at(4250), 4));
}

#[test]
fn short_waits_open_it_after_a_second_on_end() {
    let mut rig = Rig::new();
    for (ms, waiting) in (0..).step_by(250).zip([1, 1, 1, 1, 0, 1, 1, 1, 1]) {
        rig.sample(ms, waiting, 0.01);
    }
    assert_eq!(rig.open(), 0);
    rig.sample(2250, 1, 0.01);
    assert_eq!(rig.open(), 1);
}

#[test]
fn two_distant_polls_are_no_streak_and_a_failure_breaks_one() {
    let mut rig = Rig::new();
    rig.sample(0, 1, 0.01);
    rig.sample(5000, 1, 0.01);
    rig.incidents.miss(rig.at(10_000));
    rig.sample(15_000, 1, 0.01);
    assert_eq!(rig.open(), 0);
}

#[test]
fn a_short_calm_does_not_split_it() {
    let mut rig = Rig::new();
    rig.sample(2000, 1, 1.5);
    rig.sample(2250, 0, 0.0);
    rig.sample(2500, 7, 0.1);
    rig.sample(2750, 0, 0.0);
    assert_eq!(rig.open(), 1);
    assert!(matches!(rig.sample(3500, 0, 0.0).as_slice(), [Event::Ended(_)]));
    let incident = rig.newest();
    assert_eq!((incident.id, incident.ended, incident.end_unseen), (1, Some(rig.at(2750)), false));
    assert_eq!((incident.peak_waiting, incident.longest_wait_seconds), (7, 1.5));
}

#[test]
fn it_outlasts_a_failed_read_but_not_a_lost_pooler() {
    let mut rig = Rig::new();
    rig.sample(2000, 1, 1.5);
    assert!(rig.incidents.miss(rig.at(7000)).is_empty());
    rig.sample(12_000, 1, 0.1);
    assert_eq!(rig.incidents.miss(rig.at(42_000)).len(), 1);
    assert_eq!(
        (rig.newest().id, rig.newest().ended, rig.newest().end_unseen),
        (1, Some(rig.at(12_000)), true)
    );
}

#[test]
fn polls_an_hour_apart_join_only_when_one_wait_spans_them() {
    let mut rig = Rig::new();
    rig.sample(2000, 1, 1.5);
    rig.sample(3_602_000, 1, 3601.5);
    assert_eq!(rig.newest().id, 1);
    rig.sample(7_202_000, 1, 1.5);
    assert_eq!((rig.newest().id, rig.open()), (2, 1));
}

#[test]
fn captures_never_overlap_and_slow_down() {
    let mut rig = Rig::new();
    let mut seconds = Vec::new();
    for ms in (0..40_000).step_by(250) {
        rig.sample(ms, 1, 2.0);
        if rig.due(ms).is_some() {
            assert!(rig.due(ms + 60_000).is_none());
            rig.incidents.capture_ended(rig.at(ms).instant);
            seconds.push(ms / 1000);
        }
    }
    assert_eq!(seconds, [0, 1, 2, 4, 8, 16, 26, 36]);
}

#[test]
fn a_known_cause_replaces_unknown_and_outlives_it() {
    let mut rig = Rig::new();
    rig.sample(0, 1, 2.0);
    let capture = rig.due(0).unwrap();
    let causes = [Cause::Unknown, Cause::Unknown, Cause::SlowQueries, Cause::SlowQueries, Cause::Unknown];
    assert_eq!(causes.map(|cause| rig.file(&capture, cause, 7)), [1, 0, 1, 0, 0]);
    assert_eq!((rig.causes(), rig.newest().current()[0].cause), (vec![Cause::SlowQueries], Cause::Unknown));
}

#[test]
fn a_late_capture_goes_to_the_incident_that_asked_for_it() {
    let mut rig = Rig::new();
    rig.sample(0, 1, 2.0);
    let capture = rig.due(0).unwrap();
    rig.sample(1000, 0, 0.0);
    rig.sample(4000, 1, 2.0);
    rig.file(&capture, Cause::Paused, 7);
    let first = rig.incidents.all().find(|incident| incident.id == 1).unwrap();
    assert_eq!((first.findings.len(), first.current().len(), rig.causes()), (1, 0, vec![]));
}

#[test]
fn memory_is_bounded() {
    let mut rig = Rig::new();
    for round in 0..150 {
        rig.sample(round * 4000, 0, 0.0);
        rig.sample(round * 4000 + 2000, 1, 1.5);
    }
    assert_eq!(rig.incidents.all().map(|incident| incident.id).min(), Some(50));
    let capture = rig.due(600_000).unwrap();
    assert_eq!((0..50).map(|pid| rig.file(&capture, Cause::SlowQueries, pid)).sum::<usize>(), KEPT_FINDINGS);
    assert_eq!(rig.file(&capture, Cause::Paused, 0), 1);
}
