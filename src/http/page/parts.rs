//! The pieces that the page's sections share.

use std::fmt::Write;

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::pools::{Chart, SLOTS};
pub use crate::explain::words::printable as text;
use crate::explain::words::{self, PARTY_COLUMNS};
use crate::model::Finding;
use crate::model::{Moment, PoolKey};

pub fn clock(moment: Moment) -> String {
    DateTime::<Utc>::from(moment.wall).format("%H:%M:%S").to_string()
}

pub fn day_and_clock(moment: Moment) -> String {
    DateTime::<Utc>::from(moment.wall).format("%-d %b %H:%M:%S").to_string()
}

pub fn ago(moment: Moment) -> String {
    match moment.age_seconds() {
        seconds @ ..10.0 => format!("{seconds:.0} s ago"),
        seconds => format!("{} ago", words::duration(seconds)),
    }
}

pub fn number(value: Option<u64>) -> String {
    value.map_or_else(|| "–".to_owned(), |value| value.to_string())
}

pub fn pool_name(key: &PoolKey) -> Markup {
    html! { bdi { (text(&key.database)) } span.faint { "/" } bdi { (text(&key.user)) } }
}

pub fn meter(used: Option<u64>, size: Option<u64>) -> Markup {
    html! {
        @if let (Some(used), Some(size @ 1..)) = (used, size) {
            svg.meter.full[used >= size] viewBox={ "0 0 " (size) " 1" } preserveAspectRatio="none" aria-hidden="true" {
                rect width=(used) height="1" {}
            }
            (used) span.faint { " of " (size) }
        } @else {
            (number(used))
        }
    }
}

/// Bars for the queue, over a line that breaks where there was no sample.
pub fn chart(chart: &Chart) -> Markup {
    let peak = chart.iter().flatten().copied().max().unwrap_or(0);
    let (mut seen, mut bars, mut x) = (String::new(), String::new(), 0);
    for run in chart.chunk_by(|a, b| a == b) {
        let width = run.len();
        if let Some(waiting) = run[0] {
            let _ = write!(seen, "M{x} 25h{width}v1h-{width}z");
            if waiting > 0 {
                let height = (waiting.saturating_mul(25) / peak).max(2);
                let _ = write!(bars, "M{x} 25v-{height}h{width}v{height}z");
            }
        }
        x += width;
    }
    html! {
        svg.chart viewBox={ "0 0 " (SLOTS) " 26" } preserveAspectRatio="none" role="img"
            aria-label={ "at most " (peak) " waiting in the last 5 minutes" } {
            path.seen d=(seen) {}
            path.queue d=(bars) {}
        }
        @if peak > 0 { small { "peak " (peak) } }
    }
}

/// Sets what stands between backticks as code.
pub fn with_code(sentence: &str) -> Markup {
    html! { @for (index, part) in text(sentence).split('`').enumerate() {
        @if index % 2 == 1 { code { (part) } } @else { (part) }
    } }
}

/// `observed` is given for a current finding.
pub fn finding(finding: &Finding, observed: Option<Moment>) -> Markup {
    let culprit = finding.blamed();
    let rows: Vec<_> = (finding.connections())
        .map(|(role, party)| {
            (culprit.is_some_and(|it| std::ptr::eq(it, party)), words::party_cells(role, party))
        })
        .collect();
    let filled = |at: &usize| rows.iter().any(|(_, cells)| !cells[*at].is_empty());
    let columns: Vec<_> = (0..PARTY_COLUMNS.len()).filter(filled).collect();
    html! {
        h3 {
            span.cause { (finding.cause.as_str()) }
            bdi { (text(&words::place(finding))) }
            small { "on " bdi { (text(&finding.connection)) } @if let Some(queue) = words::queue(finding) { " · " (queue) } }
            small { @if let Some(observed) = observed { "seen " (ago(observed)) } }
        }
        p { (text(&finding.summary)) }
        @if !rows.is_empty() {
            div.scroll { table.stack {
                thead { tr { @for &at in &columns { th { (PARTY_COLUMNS[at]) } } } }
                tbody { @for (blamed, cells) in &rows {
                    tr.blamed[*blamed] { @for &at in &columns {
                        td data-label=[(at > 0).then_some(PARTY_COLUMNS[at])] { (text(&cells[at])) }
                    } }
                } }
            } }
            @if finding.connections_truncated() { small { "The diagnose tool lists more." } }
        }
        @if !finding.waiters.is_empty() {
            p.waiters {
                b { "Waiting: " }
                @for (index, group) in finding.waiters.iter().enumerate() {
                    @if index > 0 { ", " } bdi { (text(&words::waiters(group))) }
                }
                @if finding.waiters_truncated { ", and more" }
            }
        }
        // A pid in old advice may be another connection's by now.
        p { b { @if observed.is_some() { "Advice: " } @else { "Advice at the time: " } } (with_code(&finding.advice)) }
    }
}
