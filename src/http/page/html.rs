//! The page's frame and its four sections. maud escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::pools::PoolRow;
use super::view::{FINDING_ROWS, IncidentRow, Listed, Query, State, TargetRow, View};
use super::{SCRIPT, STYLE, parts};
use crate::explain::words::{count, duration};
use crate::model::Finding;

pub fn page(view: &View, query: &Query, metrics_path: &str) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if view.waiting > 0 { (view.waiting) " waiting · " } "poolscope" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
                noscript { meta http-equiv="refresh" content="10"; }
            }
            body {
                header {
                    h1 { a href="." { "poolscope" } }
                    small #updated { "as of " (parts::clock(view.now)) " UTC" }
                    small #held .warn hidden { "paused while text is selected" }
                    form role="search" {
                        input type="search" name="q" value=(query.filter) aria-label="Filter"
                            placeholder="Filter by target, group or pool";
                    }
                }
                p #stale .card.notice.bad role="alert" hidden { "poolscope doesn't answer. What follows is old." }
                main #status {
                    @if let Some(error) = &view.reload_error {
                        p.card.notice.warn { "The last reload was refused, so the old config is in force: " (parts::text(error)) }
                    }
                    (tiles(view))
                    (findings(view, query))
                    (pools(&view.pools, query))
                    (incidents(&view.incidents, view, query))
                    (targets(&view.targets, query))
                }
                footer.faint {
                    "poolscope " (env!("CARGO_PKG_VERSION")) " · "
                    a href={ "." (metrics_path) } { "metrics" } " · "
                    a href="sd" { "service discovery" } " · MCP at /mcp"
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    }
}

fn tiles(view: &View) -> Markup {
    // With no pooler in sight, nobody knows who waits.
    let known = |text: String| if view.poolers_up > 0 { text } else { "–".to_owned() };
    let longest = if view.waiting > 0 { duration(view.longest_wait) } else { "–".to_owned() };
    html! {
        div.tiles {
            div.card { b.bad[view.waiting > 0] { (known(view.waiting.to_string())) } small { "clients waiting" } }
            div.card { b.bad[view.waiting > 0] { (longest) } small { "longest wait" } }
            div.card { b.bad[view.open_incidents > 0] { (view.open_incidents) } small { "open incidents" } }
            div.card { b.bad[view.targets_down > 0] { (view.targets_up) " of " (view.targets.total) } small { "targets up" } }
        }
    }
}

fn section<T>(
    id: &str,
    [title, order, none]: [&str; 3],
    list: &Listed<T>,
    query: &Query,
    body: Markup,
) -> Markup {
    html! {
        section #(id) {
            h2 { (title) @if !list.rows.is_empty() { small { (order) } } }
            @if list.rows.is_empty() { p.card.empty { (none) } } @else { (body) }
            @if list.total > list.rows.len() {
                p.more.faint {
                    (list.rows.len()) " of " (list.total) " shown. "
                    @if query.all { "Filter to find the others." } @else { a href=(query.with_all()) { "Show more" } }
                }
            }
        }
    }
}

fn findings(view: &View, query: &Query) -> Markup {
    let none = match (view.waiting, view.targets_down) {
        (0, 0) => "Nothing stalls.",
        (0, _) => "Nothing stalls on the targets that answer.",
        _ => "Clients are queueing. A cause is looked for once that has lasted a second.",
    };
    let cards = html! {
        @for (observed, finding) in &view.findings.rows {
            article.finding.card { (parts::finding(finding, Some(*observed))) }
        }
    };
    section("findings", ["Why clients wait", "", none], &view.findings, query, cards)
}

fn pools(list: &Listed<PoolRow>, query: &Query) -> Markup {
    let table = html! {
        div.card { table.stack {
            thead { tr {
                th { "Pool" } th.number { "Waiting" } th.number { "Longest wait" } th.number { "Active clients" }
                th { "Servers in use" } th { "Waiting, last 5 minutes" }
            } }
            tbody { @for row in &list.rows {
                tr {
                    td.wide { (parts::pool_name(&row.key)) " " small { bdi { (parts::text(&row.target)) } @if let Some(seen) = row.old { ", " (parts::ago(seen)) } } }
                    td.number.bad[row.waiting > 0] data-label="waiting" { (row.waiting) }
                    td.number.bad data-label="longest" { @if row.waiting > 0 { (duration(row.longest_wait)) } }
                    td.number data-label="active" { (parts::number(row.active_clients)) }
                    td.servers data-label="servers" { (parts::meter(row.active_servers, row.size)) }
                    td.history.wide { (parts::chart(&row.chart)) }
                }
            } }
        } }
    };
    section("pools", ["Pools", "worst first", "No pooler shows a pool."], list, query, table)
}

fn incidents(list: &Listed<IncidentRow>, view: &View, query: &Query) -> Markup {
    let rows = html! {
        div.card { @for IncidentRow { target, incident } in &list.rows {
            @let length = incident.ended.unwrap_or(view.now.wall).duration_since(incident.started).unwrap_or_default().as_secs_f64();
            @let started = crate::model::Moment { wall: incident.started, ..view.now };
            details #{ "incident:" (target) ":" (incident.id) } {
                summary {
                    time datetime=(started.rfc3339()) { (parts::day_and_clock(started)) }
                    span { @if let crate::model::Place::Pool(key) = &incident.place { (parts::pool_name(key)) } " " span.faint { "on " bdi { (target) } } }
                    span { @if let Some(first) = incident.findings.first() { span.cause { (first.finding.cause.as_str()) } } }
                    small {
                        "up to " (count(incident.peak_waiting, "client")) " · "
                        @match (incident.ended, incident.end_unseen) {
                            (None, _) => b.bad { "open for " (duration(length)) },
                            (_, true) => { "out of sight after " (duration(length)) },
                            (_, false) => { "lasted " (duration(length)) },
                        }
                    }
                }
                @for finding in &incident.findings { div.finding { (parts::finding(&Finding::clone(&finding.finding).cut(FINDING_ROWS), None)) } }
                @if incident.findings.is_empty() { p.empty { "No diagnosis was captured." } }
            }
        } }
    };
    section(
        "incidents",
        ["Incidents", "open ones, then the newest; in UTC", "None since poolscope started."],
        list,
        query,
        rows,
    )
}

fn targets(list: &Listed<TargetRow>, query: &Query) -> Markup {
    let table = html! {
        div.card { table.stack.targets {
            thead { tr { th { "Target" } th { "State" } th.number { "Connections" } th.number { "Last read" } th { "Problems" } } }
            tbody { @for row in &list.rows {
                @let (class, state) = match row.state {
                    State::Down => ("bad", "✕ down"),
                    State::Degraded => ("warn", "▲ degraded"),
                    State::Starting => ("faint", "starting"),
                    State::Up => ("good", "● up"),
                    State::NotPolled => ("faint", "not polled"),
                };
                tr {
                    td.wide { bdi { (parts::text(&row.name)) } " " small { (row.kind) " " (parts::text(row.version.as_deref().unwrap_or_default())) } }
                    td.(class) { (state) }
                    td.number data-label="connections" {
                        @if let Some((used, most)) = row.connections { (used) @if let Some(most) = most { span.faint { " of " (most) } } }
                    }
                    td.number data-label="read" { @if let Some(read) = row.last_read { (parts::ago(read)) } }
                    td.wide {
                        @for (problem, hint) in &row.problems { p { (parts::text(problem)) small { (parts::text(hint)) } } }
                        @if let Some((at, error)) = &row.past_error { small { "Last error, " (parts::ago(*at)) ": " (parts::text(error)) } }
                    }
                }
            } }
        } }
    };
    section("targets", ["Targets", "problems first", "No target matches."], list, query, table)
}
