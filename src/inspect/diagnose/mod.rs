//! `diagnose`: why clients wait, from fresh reads.

pub mod capture;
pub mod command;
mod watch;

use schemars::JsonSchema;
use serde::Serialize;

use self::watch::{Watched, watch};
use super::select::{Subject, choices};
use super::{Observed, Refusal, cut};
use crate::diagnose::{Finding, Scope, database_findings, linked_findings};
use crate::fleet::Roster;
use crate::model::{Gap, PoolKey, Section};
use crate::source::pgbouncer::reuseport_warning;
use crate::worker::Target;

#[derive(Serialize, JsonSchema)]
pub struct Diagnosis {
    /// Worst first, and empty when all is well.
    pub findings: Vec<Finding>,
    pub findings_truncated: bool,
    /// What this diagnosis could not see, and how to mend that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub notes_truncated: bool,
    #[serde(flatten)]
    pub observed: Observed,
}

/// The length of the lists within each of this many findings: the more there are, the shorter each.
pub fn rows_each(limit: usize, findings: usize) -> usize {
    (3 * limit / findings.max(1)).max(3).min(limit)
}

impl Diagnosis {
    fn new(findings: Vec<Finding>, notes: Vec<String>, observed: Observed, limit: usize) -> Self {
        let rows = rows_each(limit, findings.len());
        let (findings, findings_truncated) = cut(findings.into_iter().map(|it| it.cut(rows)), limit);
        let (notes, notes_truncated) = cut(notes, limit);
        Self { findings, findings_truncated, notes, notes_truncated, observed }
    }
}

pub async fn read(
    roster: &Roster,
    subject: Subject,
    database: Option<&str>,
    limit: usize,
) -> Result<Diagnosis, Refusal> {
    let database = subject.database(database)?;
    if subject.target.config.endpoint.kind.is_pooler() {
        of_pooler(roster, &subject, database.as_deref(), limit).await
    } else {
        of_database(&subject.target, database.as_deref(), limit).await
    }
}

async fn of_database(target: &Target, database: Option<&str>, limit: usize) -> Result<Diagnosis, Refusal> {
    let (config, evidence) = (&target.config, target.database_evidence().await?);
    let findings = database_findings(&config.name, config.endpoint.kind, &evidence, database);
    let mut notes: Vec<_> = evidence.sessions.gaps.iter().map(Gap::note).collect();
    // A misspelt name must not pass for a healthy database.
    let in_use = || evidence.sessions.sessions.iter().filter_map(|session| session.database.as_deref());
    if let Some(name) = database.filter(|name| !in_use().any(|it| it == *name)) {
        let known = choices("databases in use", in_use(), name);
        notes.push(format!("no connection is to a database named {name:?}; {known}"));
    }
    Ok(Diagnosis::new(findings, notes, Observed::at(evidence.snapshot.observed), limit))
}

async fn of_pooler(
    roster: &Roster,
    subject: &Subject,
    database: Option<&str>,
    limit: usize,
) -> Result<Diagnosis, Refusal> {
    let wanted = |key: &PoolKey| database.is_none_or(|name| key.database == name);
    let scope = Scope { wanted: &wanted, findings: limit, rows: limit };
    let Watched { mut look, mut findings } = watch(roster, &subject.target, &scope, |_, _| {}).await?;
    let mut notes = Vec::new();
    // A database that is asked about by name may be in trouble while its pool is not.
    if let Some((target, database)) =
        subject.linked.as_ref().filter(|it| it.config.tools.diagnose).zip(database)
    {
        let config = &target.config;
        if look.backends.iter().all(|backend| backend.name != config.name) {
            look.backends.push(watch::read(target, database).await);
        }
        let (own, others) = linked_findings(&look, &config.name, config.endpoint.kind, &findings);
        findings.extend(own);
        notes.extend(others.into_iter().filter_map(|it| {
            Some(format!("in the database {:?} on the same server: {}", it.database?, it.summary))
        }));
    }
    let snapshot = &look.pooler.snapshot;
    if let Some(facts) = snapshot.pooler() {
        notes.extend(reuseport_warning(&subject.target.config.endpoint, facts).map(str::to_owned));
        let names = || facts.databases.iter().map(|database| &database.name);
        // A misspelt name must not pass for a healthy pool.
        if let Some(name) =
            database.filter(|name| facts.tables.databases.is_some() && !names().any(|it| it == name))
        {
            let error = format!("the pooler has no database {name:?}");
            if subject.linked_database.is_none() {
                return Err(Refusal::new(error, choices("pooler's databases", names(), name)));
            }
            notes.push(format!(
                "{error}; unless `*` serves it and no client has come, mend `pooler_database`"
            ));
        }
    }
    for backend in &look.backends {
        let name = &backend.name;
        match &backend.read {
            Ok(read) => notes.extend(read.sessions.gaps.iter().map(|gap| format!("{name}: {}", gap.note()))),
            Err(failure) => notes.push(format!("{name} can't be read: {failure}; {}", failure.hint)),
        }
    }
    let sections = [Section::Databases, Section::Config, Section::Users];
    Ok(Diagnosis::new(
        findings,
        notes,
        Observed::at(snapshot.observed).with_gaps(&snapshot.gaps, &sections),
        limit,
    ))
}
