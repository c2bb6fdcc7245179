//! Trouble on a linked database that keeps none of its pool's clients waiting.

use std::collections::HashSet;

use super::database::described_findings;
use super::scene::{Look, Scene};
use super::{Cause, Finding};
use crate::model::Kind;

/// What the database target `name` shows beyond the pool's `found`: the findings about the pool's own
/// database, and those about the server's others.
pub fn linked_findings(
    look: &Look,
    name: &str,
    kind: Kind,
    found: &[Finding],
) -> (Vec<Finding>, Vec<Finding>) {
    let backend = look.backends.iter().find(|backend| backend.name == name);
    let Some((scene, backend)) = Scene::new(look).zip(backend) else { return Default::default() };
    let Ok(evidence) = &backend.read else { return Default::default() };
    let database = backend.pooler_database.as_str();
    let own = scene.database(database).and_then(|it| it.backend_database.as_deref()).unwrap_or(database);

    let named: HashSet<_> =
        found.iter().flat_map(Finding::connections).filter_map(|(_, it)| it.pid).collect();
    let is_new = |finding: &Finding| match finding.cause {
        // The diagnosis has a note on each missing privilege.
        Cause::Unknown => false,
        Cause::ServerFull => found.iter().all(|it| it.cause != Cause::ServerFull),
        _ => {
            let first = finding.blamed().or(finding.holders.first());
            first.and_then(|party| party.pid).is_none_or(|pid| !named.contains(&pid))
        }
    };
    described_findings(name, kind, evidence, None, &|session| scene.unmask(database, session))
        .into_iter()
        .filter(is_new)
        .partition(|finding| finding.database.as_deref().is_none_or(|it| it == own))
}
