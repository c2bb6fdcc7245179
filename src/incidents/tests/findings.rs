use super::*;
use crate::incidents::findings::MOST_KEPT;
use crate::model::{Activity, TimeSpent};

fn causes(incident: &Incident) -> Vec<Cause> {
    incident.findings.iter().map(|kept| kept.finding.cause).collect()
}

#[test]
fn a_finding_is_held_until_the_incident_opens_and_dropped_if_none_does() {
    let mut rig = Rig::new(250);
    rig.queue(0..750, 2);
    rig.record(&shop(), 500, vec![finding(Cause::SlowQueries, 1, 2)]);
    rig.queue(750..2000, 0);
    rig.queue(2000..2750, 2);
    rig.record(&shop(), 2500, vec![finding(Cause::LockWait, 2, 2)]);
    assert_eq!(rig.logged, []);
    rig.sample(3000, 2, 1.0);
    assert_eq!(rig.logged, [(1, Cause::LockWait)]);
    assert_eq!(rig.only().findings[0].evidence, Some(Evidence("2500".into())));
    assert_eq!(rig.tracker.ended_by_cause(), [(Cause::LockWait, 0)].into());
}

#[test]
fn a_late_finding_goes_to_the_incident_that_it_saw() {
    let mut rig = Rig::new(250);
    rig.queue(0..1500, 2);
    rig.queue(1500..3000, 0);
    rig.queue(3000..4500, 2);
    rig.record(&shop(), 1400, vec![finding(Cause::Paused, "", 2)]);
    assert_eq!(Vec::from_iter(rig.saved.values().map(|it| it.0.cause)), [Cause::Paused, Cause::Unknown]);
    assert_eq!((rig.spans()[0], rig.tracker.causes().count()), ((0, Some(1500), false), 0));
}

#[test]
fn a_known_cause_replaces_unknown_and_stands_against_it_for_a_while() {
    let mut rig = Rig::new(250);
    rig.sample(2000, 1, 2.0);
    let mut shown = Vec::new();
    let (known, unknown) = (Cause::SlowQueries, Cause::Unknown);
    for (ms, cause) in [(2000, unknown), (2500, unknown), (3000, known), (3500, unknown), (6000, unknown)] {
        rig.record(&shop(), ms, vec![finding(cause, ms, 1)]);
        shown.extend(rig.tracker.causes().map(|(_, cause)| cause));
    }
    assert_eq!(shown, [unknown, unknown, known, known, unknown]);
    assert_eq!((causes(rig.only()), rig.only().cause), (vec![known], known));
    assert_eq!(rig.logged, [(1, unknown), (1, known)]);
}

#[test]
fn each_is_kept_as_at_its_worst_and_evidence_is_made_only_for_that() {
    let mut rig = Rig::new(250);
    rig.sample(2000, 1, 2.0);
    for (ms, waiting) in (2000..).step_by(500).zip([3, 9, 9, 9, 4]) {
        rig.record(&shop(), ms, vec![finding(Cause::LockWait, 7, waiting)]);
    }
    assert_eq!((rig.evidence_made, &rig.only().findings[0].evidence), (2, &Some(Evidence("2500".into()))));
    rig.sample(4250, 1, 4.25);
    let [kept] = &rig.only().findings[..] else { panic!() };
    assert_eq!(
        (kept.finding.waiting_clients, rig.ms(kept.first_seen), rig.ms(kept.last_seen)),
        (9, 2000, 4000)
    );
    assert_eq!(kept.evidence, None, "it is handed over once");
}

#[test]
fn the_cause_is_the_one_behind_most_of_the_waiting() {
    let mut rig = Rig::new(250);
    rig.sample(2000, 1, 2.0);
    rig.record(&shop(), 2000, vec![finding(Cause::PoolTooSmall, "", 12)]);
    (0..5).for_each(|_| rig.record(&shop(), 2500, vec![finding(Cause::LockWait, 7, 10)]));
    assert_eq!(rig.tracker.open_incidents()[0].incident.cause, Cause::LockWait);
}

#[test]
fn every_new_culprit_is_saved_and_logged_within_bounded_memory() {
    let mut rig = Rig::new(250);
    rig.sample(2000, 1, 2.0);
    rig.record(&shop(), 2000, vec![finding(Cause::Paused, "", 1), finding(Cause::SlowQueries, "grave", 199)]);
    for pid in 0..500 {
        rig.record(&shop(), 3000 + pid, vec![finding(Cause::SlowQueries, pid, 2)]);
        let newest = rig.only().findings.last().unwrap();
        assert!(newest.evidence.is_some() && newest.finding.culprit == Some(pid.to_string()));
    }
    let kept = &rig.only().findings;
    assert_eq!((rig.logged.len(), kept.len()), (502, MOST_KEPT));
    assert_eq!((kept[0].finding.cause, kept[1].finding.waiting_clients), (Cause::Paused, 199));
}

#[test]
fn a_pool_s_timeline_has_the_activities_of_its_findings() {
    let mut rig = Rig::new(250);
    rig.queue(0..10_000, 0);
    rig.queue(10_000..12_000, 2);
    let by_activity = [(Activity::Lock, 0.75), (Activity::Cpu, 0.25)].into();
    let time_spent = Some(TimeSpent { window_s: 1.5, by_activity, ..TimeSpent::default() });
    rig.record(&shop(), 11_900, vec![Finding { time_spent, ..finding(Cause::LockWait, 7, 2) }]);
    let during = Some([(Activity::Lock, 3.0), (Activity::Cpu, 1.0)].into());
    assert_eq!([9, 10, 11].map(|at| rig.saved[&1].1[&at].activities.clone()), [None, during.clone(), during]);
}
