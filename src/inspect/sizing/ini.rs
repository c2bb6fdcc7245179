//! The lines of `pgbouncer.ini` that differ between two setups.

use std::collections::HashSet;

use crate::explain::words::printable;
use crate::model::{DatabaseSetup, Limit, PoolerSetup, UserSetup};

/// Only for these databases and users.
pub fn lines(
    now: &PoolerSetup,
    next: &PoolerSetup,
    databases: &HashSet<&str>,
    users: &HashSet<&str>,
) -> Vec<String> {
    let databases = next
        .databases
        .iter()
        .filter(|it| now.database(&it.name) != Some(it) && databases.contains(&*it.name));
    let users = next.users.iter().filter(|it| now.user(&it.name) != Some(it) && users.contains(&*it.name));
    let clients = next.max_clients.filter(|_| next.max_clients != now.max_clients);
    let sections: [(_, Vec<_>); 3] = [
        ("[databases]", databases.map(database).collect()),
        ("[users]", users.map(user).collect()),
        ("[pgbouncer]", clients.map(|most| format!("max_client_conn = {most}")).into_iter().collect()),
    ];
    let mut lines = Vec::new();
    for (section, entries) in sections.into_iter().filter(|(_, entries)| !entries.is_empty()) {
        lines.push(section.to_owned());
        if section != "[pgbouncer]" {
            lines.push("; Keep any other options that these lines have now.".to_owned());
        }
        lines.extend(entries.iter().map(|line| printable(line)));
    }
    lines
}

fn database(it: &DatabaseSetup) -> String {
    let options = [
        ("host", it.host.clone().filter(|host| !host.is_empty())),
        ("port", text(it.port)),
        ("dbname", it.backend_database.clone()),
        ("user", it.forced_user.clone()),
        ("pool_mode", it.mode.clone()),
        ("pool_size", text(it.size.and_then(Limit::finite))),
        ("max_db_connections", text(it.limit)),
    ];
    entry(&it.name, &options)
}

fn user(it: &UserSetup) -> String {
    entry(
        &it.name,
        &[("pool_size", text(it.size.and_then(Limit::finite))), ("max_user_connections", text(it.limit))],
    )
}

fn text(number: Option<u64>) -> Option<String> {
    number.map(|number| number.to_string())
}

fn entry(name: &str, options: &[(&str, Option<String>)]) -> String {
    let options = options
        .iter()
        .filter_map(|(key, value)| Some(format!("{key}={}", quoted(value.as_ref()?, "/:,", '\''))));
    format!("{} = {}", quoted(name, "", '"'), Vec::from_iter(options).join(" "))
}

fn quoted(text: &str, also_plain: &str, quote: char) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c) || also_plain.contains(c);
    match !text.is_empty() && text.chars().all(plain) {
        true => text.to_owned(),
        false => format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_client_chose_stays_one_name_on_one_line() {
        let name = "a\"b'\n[pgbouncer]".to_owned();
        let odd = DatabaseSetup { backend_database: Some(name.clone()), name, ..DatabaseSetup::default() };
        let now = PoolerSetup { databases: vec![odd], ..PoolerSetup::default() };
        let mut next = now.clone();
        let names = HashSet::from([&*now.databases[0].name]);
        assert!(lines(&now, &next, &names, &names).is_empty());
        next.databases[0].size = Some(Limit::At(7));
        let expected = r#""a""b'\n[pgbouncer]" = dbname='a"b''\n[pgbouncer]' pool_size=7"#;
        assert_eq!(lines(&now, &next, &names, &names)[2], expected);
    }
}
