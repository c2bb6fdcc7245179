//! The findings that an incident keeps: one for each cause and culprit, as at its worst.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::{Cause, Evidence, Finding, KeptFinding};

/// Past this many, the slightest is forgotten here for each new one. The history still has it.
pub const MOST_KEPT: usize = 100;

#[derive(Debug, Default)]
pub struct KeptFindings {
    /// In the order found. Each has its evidence only until that is handed over.
    kept: Vec<KeptFinding>,
    /// For each cause, the waiters summed over the diagnoses in which it was the worst.
    weights: BTreeMap<Cause, u64>,
}

impl KeptFindings {
    /// Whether [`Self::record`] would keep this finding, and so needs its evidence.
    pub fn would_keep(&self, finding: &Finding) -> bool {
        match self.kept.iter().find(|kept| same(&kept.finding, finding)) {
            Some(kept) => rank(finding) > rank(&kept.finding),
            None => finding.cause != Cause::Unknown || self.kept.is_empty(),
        }
    }

    /// Takes one diagnosis, the worst finding first. Returns those with a new cause or culprit.
    pub fn record(
        &mut self,
        seen: SystemTime,
        findings: &[Arc<Finding>],
        evidence: Option<&Evidence>,
    ) -> Vec<Arc<Finding>> {
        let known = findings.iter().find(|finding| finding.cause != Cause::Unknown);
        if let Some(worst) = known {
            self.kept.retain(|kept| kept.finding.cause != Cause::Unknown);
            let weight = self.weights.entry(worst.cause).or_default();
            *weight = weight.saturating_add(worst.waiting_clients.max(1));
        }
        let mut news = Vec::new();
        for finding in findings.iter().filter(|it| known.is_none() || it.cause != Cause::Unknown) {
            let keep = self.would_keep(finding);
            if let Some(kept) = self.kept.iter_mut().find(|kept| same(&kept.finding, finding)) {
                kept.last_seen = kept.last_seen.max(seen);
                if keep {
                    (kept.finding, kept.evidence) = (finding.clone(), evidence.cloned());
                }
            } else if keep {
                self.make_room();
                let (finding, evidence) = (finding.clone(), evidence.cloned());
                news.push(finding.clone());
                self.kept.push(KeptFinding { first_seen: seen, last_seen: seen, finding, evidence });
            }
        }
        news
    }

    /// Drops the one that cost the least waiting, but never the only one of its cause.
    fn make_room(&mut self) {
        if self.kept.len() < MOST_KEPT {
            return;
        }
        let cost = |kept: &KeptFinding| {
            let alone = self.kept.iter().filter(|it| it.finding.cause == kept.finding.cause).count() == 1;
            let seconds = kept.last_seen.duration_since(kept.first_seen).unwrap_or_default().as_secs() + 1;
            (alone, kept.finding.waiting_clients.saturating_mul(seconds))
        };
        if let Some(slightest) = (0..self.kept.len()).min_by_key(|index| cost(&self.kept[*index])) {
            self.kept.remove(slightest);
        }
    }

    /// The cause behind most of the waiting.
    pub fn cause(&self) -> Option<Cause> {
        self.weights.iter().rev().max_by_key(|(_, weight)| **weight).map(|(cause, _)| *cause)
    }

    /// Without their evidence.
    pub fn list(&self) -> Vec<KeptFinding> {
        self.kept.iter().map(|kept| KeptFinding { evidence: None, ..kept.clone() }).collect()
    }

    /// With the evidence that is new since the last call.
    pub fn hand_over(&mut self) -> Vec<KeptFinding> {
        let with_evidence = self.kept.clone();
        self.kept.iter_mut().for_each(|kept| kept.evidence = None);
        with_evidence
    }
}

fn same(a: &Finding, b: &Finding) -> bool {
    a.cause == b.cause && a.culprit == b.culprit
}

/// More waiters are worse. With as many, the one that tells more is kept, and then the longer wait. The
/// steps are coarse, so that a steady stall is not stored anew at each diagnosis.
fn rank(finding: &Finding) -> impl Ord + use<> {
    let told = [
        finding.blamed().is_some(),
        finding.blamed().is_some_and(|blamed| blamed.statement.is_some()),
        finding.lock.as_ref().is_some_and(|lock| lock.relation.is_some()),
        finding.command.is_some(),
    ];
    let wait = (finding.longest_wait_s.unwrap_or(0.0) * 2.0) as u64;
    let window = finding.time_spent.as_ref().map_or(0.0, |time| time.window_s * 2.0) as u64;
    (finding.waiting_clients, told.iter().filter(|it| **it).count(), wait.checked_ilog2(), window)
}
