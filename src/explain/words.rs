//! Small phrases that findings, the terminal and the page share.

use crate::model::{ConnectionSummary, Finding, Waiters};

/// The headings of [`party_cells`].
pub const PARTY_COLUMNS: [&str; 8] =
    ["role", "pid", "state", "for", "user", "application", "address", "blocked by"];

/// False for a character that could move a terminal's cursor or reorder the text around it.
pub fn is_printable(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out each character that is not printable.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_printable(c) { shown.push(c) } else { shown.extend(c.escape_default()) }
    }
    shown
}

/// A client's name, cut to what a sentence or a table can bear. PostgreSQL's own fit whole.
pub fn clip(name: &str) -> String {
    match name.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

/// A duration to two figures or so: `40 ms`, `3.2 s`, `5 min`.
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..9.95 => format!("{seconds:.1} s"),
        ..119.5 => format!("{seconds:.0} s"),
        ..7170.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// `1 server`, `2 servers`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

fn client(name: Option<&str>, addr: Option<&str>) -> Option<String> {
    match (name.map(clip), addr) {
        (Some(name), Some(addr)) => Some(format!("{name} at {addr}")),
        (name, addr) => name.or(addr.map(str::to_owned)),
    }
}

/// `pid 71 (billing at 10.0.0.5)`, with whichever parts are known.
pub fn who(party: &ConnectionSummary) -> String {
    let name = party.application_name.as_deref().or(party.user.as_deref());
    match (party.pid, client(name, party.addr.as_deref())) {
        (Some(pid), Some(client)) => format!("pid {pid} ({client})"),
        (Some(pid), None) => format!("pid {pid}"),
        (None, client) => client.unwrap_or_else(|| "an unknown client".to_owned()),
    }
}

/// [`who`], then what it has been doing and for how long.
pub fn who_and_what(party: &ConnectionSummary) -> String {
    let what = match party.state.as_str() {
        "active" => "on one statement",
        "idle" => "idle",
        "idle_in_transaction" => "idle in a transaction",
        "idle_in_transaction_aborted" => "idle in an aborted transaction",
        _ => return who(party),
    };
    match party.seconds {
        Some(seconds) => format!("{}, {what} for {}", who(party), duration(seconds)),
        None => format!("{}, {what}", who(party)),
    }
}

/// `3 × web at 10.0.0.5`.
pub fn waiters(group: &Waiters) -> String {
    let who = client(group.application_name.as_deref(), group.addr.as_deref());
    format!("{} × {}", group.count, who.as_deref().unwrap_or("unnamed"))
}

/// `shop/app`, with whichever parts are known.
pub fn place(finding: &Finding) -> String {
    let parts: Vec<_> = [&finding.database, &finding.user].into_iter().flatten().map(|it| clip(it)).collect();
    parts.join("/")
}

/// `5 clients waiting, the longest for 3.2 s`; `None` when nobody waits.
pub fn queue(finding: &Finding) -> Option<String> {
    let longest = finding.longest_wait_s.map(|wait| format!(", the longest for {}", duration(wait)));
    (finding.waiting_clients > 0).then(|| {
        format!("{} waiting{}", count(finding.waiting_clients, "client"), longest.unwrap_or_default())
    })
}

/// A row of a table of parties; a cell is empty where nothing is known.
pub fn party_cells(role: &str, party: &ConnectionSummary) -> [String; PARTY_COLUMNS.len()] {
    let address = match (&party.addr, party.port) {
        (Some(addr), Some(port)) if addr.contains(':') => format!("[{addr}]:{port}"),
        (Some(addr), Some(port)) => format!("{addr}:{port}"),
        (addr, _) => addr.clone().unwrap_or_default(),
    };
    let blockers: Vec<_> = party.blocked_by.iter().flatten().map(i64::to_string).collect();
    [
        role.to_owned(),
        party.pid.map(|pid| pid.to_string()).unwrap_or_default(),
        party.state.as_str().to_owned(),
        party.seconds.map(duration).unwrap_or_default(),
        party.user.as_deref().map(clip).unwrap_or_default(),
        party.application_name.as_deref().map(clip).unwrap_or_default(),
        address,
        clip(&blockers.join(", ")),
    ]
}
