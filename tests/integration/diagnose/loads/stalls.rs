//! Stalls that test how soon an incident has its cause.

use std::time::{Duration, Instant};

use super::*;

/// Holds every server idle for 1.5 s, `count` times. Returns each incident's cause.
pub fn short_stalls(linked: bool, count: usize, seed: u64) -> Vec<Value> {
    let rng = &mut Rng::with_seed(seed);
    let setup = Setup::pool(rng.usize(2..6));
    let mut rig = if linked { setup } else { setup.unlinked() }.start(rng);
    let mut holders = Vec::from_iter((0..rig.pool_size).map(|_| rig.connect("billing")));
    rig.traffic(READ);
    for _ in 0..count {
        holders.iter_mut().for_each(|holder| holder.query("BEGIN").unwrap());
        eventually("a queue", || rig.waiting() > 0.0);
        std::thread::sleep(Duration::from_millis(1500));
        holders.iter_mut().for_each(|holder| holder.query("COMMIT").unwrap());
        eventually("the incident to end", || rig.incidents().iter().all(|it| it["ended_at"].is_string()));
        // The next stall begins at another point between two samples.
        std::thread::sleep(Duration::from_millis(rng.u64(..500)));
    }
    rig.incidents().iter().map(|incident| incident["cause"].clone()).collect()
}

/// Keeps an incident open for `age`. Then another client takes the lock over, and then the cause changes.
/// Returns the time that the incident took to show each.
pub fn changes_in_an_open_incident(age: Duration, seed: u64) -> [Duration; 2] {
    let rng = &mut Rng::with_seed(seed);
    let mut rig = Setup::pool(rng.usize(2..6)).start(rng);
    let [mut first, mut second] = ["first", "second"].map(|name| rig.connect_directly(name));
    first.query("BEGIN; LOCK TABLE stock").unwrap();
    second.send("BEGIN; LOCK TABLE stock").unwrap();
    rig.wait_for_locks("NOT granted", 1);
    rig.traffic(&format!("{READ}; {}", sleep(300_000)));
    let shown = |pointer: &str, value: &str| {
        let start = Instant::now();
        eventually(&format!("an incident with {value}"), || {
            let incidents = rig.incidents();
            assert!(incidents.len() <= 1, "one stall is one incident: {incidents:#?}");
            let mut findings = incidents.iter().flat_map(|it| it["findings"].as_array().unwrap());
            findings.any(|found| found.pointer(pointer).is_some_and(|it| it == value))
        });
        start.elapsed()
    };
    shown("/root_blockers/0/application_name", "first");
    std::thread::sleep(age + Duration::from_millis(rng.u64(..1000)));
    first.query("COMMIT").and_then(|()| second.finish()).unwrap();
    let culprit = shown("/root_blockers/0/application_name", "second");
    second.query("COMMIT").unwrap();
    [culprit, shown("/cause", "slow_queries")]
}
