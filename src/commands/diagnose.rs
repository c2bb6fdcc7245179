//! `poolscope diagnose`.

use std::cell::Cell;
use std::io::Write as _;

use futures_util::future::join_all;
use serde_json::json;

use super::json::inert_json;
use crate::config::Inputs;
use crate::explain::terminal::render;
use crate::explain::words::printable;
use crate::fleet::{Fleet, Mode, Roster, Shard, reload};
use crate::inspect::diagnose::{Diagnosis, read_subject};
use crate::inspect::select::{Need, Selection, Subject, every, select};
use crate::inspect::{Refusal, limit};
use crate::progress;

/// Whether every target answered, or what is wrong with the config or `name`.
pub async fn run(inputs: &Inputs, name: Option<&str>, json: bool) -> Result<bool, String> {
    let fleet = Fleet::start(reload::read(inputs)?, Shard::default(), Mode::OnDemand);
    let roster = fleet.complete_roster().await;
    let selection = choose(&roster, name).map_err(|it| printable(&it.to_string()))?;
    let answered = Cell::new(true);
    let ask = |subject| async {
        read_subject(&roster, subject, None, limit(None), name.is_none())
            .await
            .inspect_err(|_| answered.set(false))
    };
    let asking = async {
        if json {
            inert_json(&selection.answer(ask).await.unwrap_or_else(|refusal| json!(refusal)))
        } else {
            let subjects = selection.subjects();
            let answers = join_all(subjects.iter().map(|subject| ask(Subject::clone(subject)))).await;
            Vec::from_iter(subjects.into_iter().zip(answers).map(|(subject, answer)| text(subject, answer)))
                .join("\n")
        }
    };
    let output = progress::spinner("Diagnosing", asking).await;
    // The reader may be `head`.
    let _ = std::io::stdout().write_all(output.as_bytes());
    fleet.stop().await;
    Ok(answered.get())
}

/// A target's name wins over a group's.
fn choose(roster: &Roster, name: Option<&str>) -> Result<Selection, Refusal> {
    let is_group = |name| roster.config.targets.iter().flat_map(|it| &it.groups).any(|group| group == name);
    let selection = match name {
        None => every(roster, Need::Diagnose),
        Some(name) if roster.expand(name).is_empty() && is_group(name) => {
            select(roster, Need::Diagnose, None, Some(name))
        }
        Some(_) => select(roster, Need::Diagnose, name, None),
    };
    selection.and_then(|selection| match selection.subjects().is_empty() {
        true => Err(Refusal::new(
            "there is nothing to diagnose",
            "name a pooler, or opt a database in with `tools: [diagnose]` or --tools diagnose",
        )),
        false => Ok(selection),
    })
}

fn text(subject: &Subject, answer: Result<Diagnosis, Refusal>) -> String {
    let name = match (&subject.target.config.name, &subject.linked_database) {
        (pooler, Some(database)) => format!("{database} on {pooler}"),
        (name, None) => name.clone(),
    };
    match answer {
        Ok(Diagnosis { findings, findings_truncated, mut notes, observed, .. }) => {
            notes.extend(observed.unavailable.into_values());
            notes.extend(findings_truncated.then(|| "there are more findings than these".to_owned()));
            render(&name, &Vec::from_iter(findings.into_iter().map(|finding| finding.cut(10))), &notes)
        }
        Err(refusal) => printable(&format!("{name}: {refusal}")) + "\n",
    }
}
