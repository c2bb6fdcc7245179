//! The store at sizes that real stalls take too long to reach.

use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use super::clock::time;
use super::ids::Ids;
use super::queue::Queue;
use super::*;
use crate::model::{Cause, Evidence, Finding, Incident, KeptFinding, Place, PoolKey, TimelinePoint};
use crate::sync::lock;

const SMALL: Limits = Limits { time: Duration::from_secs(86_400), size: 1 << 20 };

fn found(cause: Cause, culprit: u64) -> KeptFinding {
    let (at, summary) = (time(1_000_000 + culprit as i64), "words ".repeat(200));
    let finding = Finding { cause, culprit: Some(culprit.to_string()), summary, ..Finding::default() };
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(4000));
    KeptFinding {
        first_seen: at,
        last_seen: at,
        finding: finding.into(),
        evidence: Some(Evidence(noise.into())),
    }
}

fn ended(id: u64, waited_seconds: f64) -> Incident {
    let now = SystemTime::now();
    Incident {
        connection: "pooler".into(),
        id,
        place: Place::Pool(PoolKey::new("shop", "app")),
        started: now - Duration::from_secs(5),
        last_seen: now,
        ended: Some(now),
        end_unseen: false,
        peak_waiting: 1,
        longest_wait_seconds: 1.0,
        waited_seconds,
        cause: Cause::LockWait,
        findings: vec![found(Cause::LockWait, 1)],
    }
}

fn points(seconds: std::ops::Range<i64>) -> Vec<TimelinePoint> {
    seconds.map(|at| TimelinePoint { at, waiting: at as u64 % 100, ..TimelinePoint::default() }).collect()
}

/// Waits for the writer, and returns the largest size of the folder meanwhile.
async fn written(history: &History) -> u64 {
    let mut most = 0;
    while lock(&history.store.queue).unsaved().next().is_some() {
        most = most.max(history.store.folder.as_deref().map_or(0, file::bytes));
        assert_eq!(history.health().failing.filter(|it| !it.contains("not answered")), None);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    most
}

#[tokio::test]
async fn a_flood_of_trivial_incidents_keeps_the_limit_and_spares_a_grave_one() {
    let folder = tempfile::tempdir().unwrap();
    for history in [History::in_memory(SMALL), History::open(folder.path(), SMALL).await.unwrap()] {
        history.save(ended(1, 600.0), points(0..70));
        let refusals = Incident { started: SystemTime::now() - Duration::from_secs(300), ..ended(2, 0.0) };
        history.save(refusals, Vec::new());
        (3..=700).for_each(|id| history.save(ended(id, 1.0), points(0..70)));
        assert!(written(&history).await <= SMALL.size);
        let listing = history.list(&Filter { order: Order::Worst, limit: 1000, ..Filter::default() }).await;
        assert_eq!([listing.incidents[0].id, listing.incidents[1].id], [1, 2]);
        assert!(listing.dropped > 500 && listing.incidents.len() > 20, "{}", listing.dropped);
        assert_eq!(listing.dropped + listing.incidents.len() as u64, 700);
        assert_eq!(history.one("pooler", 1).await.unwrap().unwrap().timeline, points(0..70));
    }
}

#[tokio::test]
async fn one_endless_incident_keeps_the_limit_too() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::open(folder.path(), SMALL).await.unwrap();
    let findings = (0..150).map(|culprit| found(Cause::LockWait, culprit)).collect();
    history.save(Incident { ended: None, findings, ..ended(1, 1.0) }, points(0..20_000));
    assert!(written(&history).await <= SMALL.size);
    let detail = history.one("pooler", 1).await.unwrap().unwrap();
    assert_eq!((detail.findings_total, detail.timeline.last().unwrap().at), (150, 19_999));
}

#[tokio::test]
async fn every_culprit_and_its_evidence_stay_and_a_long_timeline_keeps_its_peaks() {
    let history = History::default();
    let long =
        Incident { ended: None, started: SystemTime::now() - Duration::from_secs(9900), ..ended(1, 1.0) };
    history.save(Incident { findings: vec![found(Cause::Unknown, 0)], ..long.clone() }, points(0..10_000));
    written(&history).await;
    let mut evidence = Vec::new();
    for culprit in 1..=30 {
        let kept = found(Cause::LockWait, culprit);
        evidence.push(kept.evidence.clone().unwrap().0.to_string());
        history.save(Incident { findings: vec![kept.clone()], ..long.clone() }, Vec::new());
        if culprit == 20 {
            written(&history).await;
        }
        let again = KeptFinding { evidence: None, last_seen: long.last_seen, ..kept };
        history.save(Incident { findings: vec![again], ..long.clone() }, Vec::new());
    }
    for _ in ["partly queued", "all written"] {
        let detail = history.one("pooler", 1).await.unwrap().unwrap();
        let culprits = detail.incident.findings.iter().map(|kept| kept.finding.culprit.clone().unwrap());
        assert_eq!(Vec::from_iter(culprits), Vec::from_iter((1..=30).map(|n| n.to_string())));
        assert_eq!((detail.step_seconds, detail.timeline.len()), (3, 3334));
        assert_eq!(detail.timeline.iter().filter(|point| point.waiting == 99).count(), 100);
        written(&history).await;
    }
    assert!(history.evidence("pooler", 1).await.unwrap() == evidence);
}

#[test]
fn a_queue_that_is_never_written_loses_the_most_trivial_and_counts_them() {
    let (mut queue, model) = (Queue::default(), ended(0, 0.0));
    for id in 1..=5000 {
        queue.save(Incident { id, waited_seconds: (5001 - id) as f64, ..model.clone() }, points(0..70));
    }
    let kept = queue.unsaved().count() as u64;
    assert!((1000..2500).contains(&kept), "{kept}");
    assert!((1..=1000).all(|id| queue.get("pooler", id).is_some()));
    assert_eq!(kept + queue.lost["pooler"].count as u64, 5000);
}

#[test]
fn no_id_repeats_though_no_counter_is_ever_saved() {
    let db = Connection::open_in_memory().unwrap();
    schema::migrate(&db).unwrap();
    let mut given = std::collections::HashSet::new();
    for count in [3, 1000, 1001, 5] {
        let mut ids = Ids::new(true);
        ids.resume(ids::load(&db, 0).unwrap());
        assert!((0..count).all(|_| given.insert(ids.next("pooler"))));
    }
    assert!(given.contains(&1) && given.contains(&3001));
}
