//! How soon an incident has its cause.

use std::time::Duration;

use crate::loads::stalls::{changes_in_an_open_incident, short_stalls};
use crate::report::{Row, Unit};
use crate::rig::Scale;

pub fn rows(scale: Scale, seeds: &[u64]) -> Vec<Row> {
    let (each, age) = (scale.pick(5, 2), scale.seconds(30, 3));
    let stalls = |linked: bool, name: &str| {
        let causes = seeds.iter().flat_map(|seed| short_stalls(linked, each, *seed));
        let right = causes.filter(|cause| cause == "idle_in_transaction").count();
        Row::new(format!("stalls of 1.5 s that got their cause, {name}"), right as f64, Unit::Count)
            .against("stalls", (each * seeds.len()) as f64)
            .within(0.0)
    };
    let mut rows = vec![stalls(true, "with the database"), stalls(false, "on a pooler alone")];
    let delays = Vec::from_iter(seeds.iter().map(|seed| changes_in_an_open_incident(age, *seed)));
    for (index, change) in ["culprit", "cause"].into_iter().enumerate() {
        let longest = delays.iter().map(|delay| delay[index]).max().unwrap_or(Duration::ZERO);
        let work = format!("longest time to a new {change}, in an incident {} s old", age.as_secs());
        rows.push(Row::new(work, longest.as_secs_f64(), Unit::Seconds).at_most(3.0));
    }
    rows
}
