//! The `key=value` syntaxes: libpq's, with spaces between, and ADO.NET's, ODBC's and JDBC's, with semicolons.

use super::encoding::Decoder;
use crate::config::dsn::parts::{Driver, Parts, same};
use crate::config::dsn::{address, postgres, sqlserver};
use crate::model::Kind;

enum Syntax {
    Libpq,
    Semicolons,
    /// Npgsql's or MySqlConnector's, which can't be told apart.
    OtherDotNet,
}

fn syntax(text: &str) -> Option<Syntax> {
    let first = text.split_once('=')?.0.trim();
    let keys = || text.split(';').map(|pair| pair.split('=').next().unwrap_or_default());
    let names_server = || keys().any(sqlserver::is_server_key);
    match (postgres::names::is_keyword(first), sqlserver::is_keyword(first)) {
        (true, true) if !names_server() => Some(Syntax::Libpq),
        (true, false) => Some(Syntax::Libpq),
        _ if keys().any(|key| key.trim() == "Host") && !names_server() => Some(Syntax::OtherDotNet),
        (_, true) => Some(Syntax::Semicolons),
        _ if names_server() => Some(Syntax::Semicolons),
        _ => text.split_whitespace().any(|pair| pair.starts_with("host=")).then_some(Syntax::Libpq),
    }
}

pub fn is_one(text: &str) -> bool {
    syntax(text).is_some()
}

/// `None` when the text is of none of these syntaxes.
pub fn split(text: &str, value_of: Decoder) -> Option<Result<Parts, String>> {
    Some(match syntax(text)? {
        Syntax::Libpq => libpq(text, value_of),
        Syntax::Semicolons => {
            let is_odbc = text.split(';').any(|pair| same(pair.split('=').next().unwrap_or(""), "Driver"));
            semicolons(Parts::new(Kind::SqlServer, Driver::Unknown), text, is_odbc, value_of)
        }
        Syntax::OtherDotNet => Err("is a .NET string that doesn't name its engine; write it as \
                                    postgres://user@host/database or mysql://user@host"
            .to_owned()),
    })
}

/// JDBC's `host\instance:port;key=value`.
pub fn after_host(mut parts: Parts, text: &str, value_of: Decoder) -> Result<Parts, String> {
    parts.driver = Driver::Jdbc;
    let (server, rest) = text.split_once(';').unwrap_or((text, ""));
    if server.contains(['@', '/', '?', '=']) {
        return Err("has more than a host before its first `;`; write //HOST:1433;user=USER".to_owned());
    }
    address::push_list(&mut parts, &value_of(server)?, |text| Ok(text.to_owned()))?;
    semicolons(parts, rest, true, value_of)
}

fn libpq(text: &str, value_of: Decoder) -> Result<Parts, String> {
    const QUOTE: &str = r"write a value with spaces as 'a b', and ' or \ in it as \' or \\";
    let mut parts = Parts::new(Kind::Postgres, Driver::Unknown);
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let (key, after) = rest
            .split_once('=')
            .map(|(key, after)| (key.trim_ascii_end(), after.trim_ascii_start()))
            .filter(|(key, _)| !key.contains(char::is_whitespace))
            .ok_or_else(|| format!("has a word that is not key=value; {QUOTE}"))?;
        let quoted = after.starts_with('\'');
        let mut chars = after[usize::from(quoted)..].chars();
        let mut value = String::new();
        loop {
            match chars.next() {
                Some('\\') => value.extend(chars.next()),
                Some('\'') if quoted => break,
                Some(c) if quoted || !c.is_ascii_whitespace() => value.push(c),
                None if quoted => return Err(format!("has a quote that is not closed; {QUOTE}")),
                _ => break,
            }
        }
        parts.push(key, value_of(&value)?);
        rest = chars.as_str().trim_ascii_start();
    }
    Ok(parts)
}

/// ODBC and JDBC quote a value with braces, and SqlClient with quotes.
fn semicolons(mut parts: Parts, text: &str, braces: bool, value_of: Decoder) -> Result<Parts, String> {
    let cure = match braces {
        true => "write a value with ; as {a;b}, and double a } inside it",
        false => "write a value with ; as \"a;b\", and double a quote inside it",
    };
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Ok(parts);
        }
        let (key, after) = rest
            .split_once('=')
            .map(|(key, after)| (key.trim(), after.trim_start()))
            .filter(|(key, _)| !key.contains(';'))
            .ok_or_else(|| format!("has a part that is not Key=Value; {cure}"))?;
        let quoted = |closing| {
            unquote(&after[1..], closing)
                .filter(|(_, tail)| tail.is_empty() || tail.starts_with(';'))
                .ok_or_else(|| format!("has a quote that doesn't end its value; {cure}"))
        };
        let (value, tail) = match after.chars().next() {
            Some('{') if braces => quoted('}')?,
            Some(quote @ ('"' | '\'')) if !braces => quoted(quote)?,
            // ODBC would take the braces off, and SqlClient would keep them.
            Some('{') => return Err(format!("has a value that starts with {{, which needs quotes; {cure}")),
            _ => {
                let (value, tail) = after.split_once(';').unwrap_or((after, ""));
                (value.trim_end().to_owned(), tail)
            }
        };
        parts.push(key, value_of(&value)?);
        rest = tail;
    }
}

/// The text up to the closing quote, where a doubled one is itself, and what follows.
fn unquote(mut text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    loop {
        let (run, after) = text.split_once(quote)?;
        value.push_str(run);
        let Some(more) = after.strip_prefix(quote) else { return Some((value, after.trim_start())) };
        value.push(quote);
        text = more;
    }
}
