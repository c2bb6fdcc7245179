//! Which of each pooler's databases each database target is evidence for, and which none is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report::{Problem, Row};
use crate::config::{Config, TargetConfig};
use crate::coverage::Coverage;
use crate::explain::words::clip;
use crate::model::PoolerDatabase;

const MOST_NAMED: usize = 20;

/// `rows` has each target's rows, in the config's order.
pub fn add(config: &Config, rows: &mut [Vec<Row>]) {
    let mut linked = BTreeMap::<&str, Vec<(usize, Arc<TargetConfig>)>>::new();
    for (place, target) in config.targets.iter().enumerate() {
        target
            .poolers
            .iter()
            .for_each(|pooler| linked.entry(pooler).or_default().push((place, target.clone())));
    }
    for (place, pooler) in config.targets.iter().enumerate() {
        let databases = rows[place].iter_mut().find_map(|row| row.pooler_databases.take());
        let Some((databases, linked)) = databases.zip(linked.get(pooler.name.as_str())) else { continue };
        for (place, problem) in describe(&pooler.name, place, &databases, linked) {
            if let Some(row) = rows[place].first_mut() {
                row.problems.push(problem);
            }
        }
    }
}

/// Each line with the place of the target that it goes under.
fn describe(
    pooler: &str,
    pooler_place: usize,
    databases: &[PoolerDatabase],
    linked: &[(usize, Arc<TargetConfig>)],
) -> Vec<(usize, Problem)> {
    let targets: Vec<_> = linked.iter().map(|(_, target)| target.clone()).collect();
    let coverage = Coverage::new(&targets, databases);
    let (mut covered, mut uncovered) = (BTreeMap::<String, Vec<&str>>::new(), Vec::new());
    for name in databases.iter().map(|database| database.name.as_str()) {
        let links: Vec<_> = coverage.of(name).into_iter().filter(|link| link.certain).collect();
        uncovered.extend(links.is_empty().then_some(name));
        links.into_iter().for_each(|link| covered.entry(link.target.name.clone()).or_default().push(name));
    }
    let mut lines = Vec::new();
    for (place, target) in linked {
        let message = match covered.get(&target.name) {
            Some(names) => format!("the pools of {} on {pooler}", list(names)),
            None => format!("no pool that {pooler} has now"),
        };
        let covers = Problem { label: "covers".into(), message, fix: None };
        lines.extend((!databases.is_empty()).then_some((*place, covers)));
        let named = target.covers.iter().flatten().map(String::as_str);
        let unknown: Vec<_> = named.filter(|name| databases.iter().all(|it| it.name != *name)).collect();
        if !unknown.is_empty() {
            let message =
                format!("`pooler_database` names {}, which matches no database of {pooler}", list(&unknown));
            let fix = "unless `*` serves it and no client has come yet, mend the name; or leave the key out, to cover \
                       every pool that leads to this server";
            lines.push((*place, Problem::warning(&message, Some(fix))));
        }
    }
    if !uncovered.is_empty() {
        let message = format!(
            "no target covers the pools of {}, so a diagnosis may not see their database's side",
            list(&uncovered)
        );
        let fix = "add their server as a target with `pooler` and `tools: [diagnose]`, or name them in its `pooler_database`";
        lines.push((pooler_place, Problem::warning(&message, Some(fix))));
    }
    lines
}

fn list(names: &[&str]) -> String {
    let shown = Vec::from_iter(names.iter().take(MOST_NAMED).map(|name| clip(name))).join(", ");
    match names.len().saturating_sub(MOST_NAMED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
