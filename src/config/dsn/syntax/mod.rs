//! From text to `Parts`: which syntax a string has, and its variables.

mod encoding;
mod go;
mod pairs;
mod url;

pub use self::url::of_type;
use super::parts::Parts;
use super::{postgres, sqlserver};
use crate::config::context::Context;

/// Room for a cloud token as the password.
const MAX_BYTES: usize = 64 << 10;

/// Where a syntax has no escapes, variables are replaced after the split, so their values need no quotes.
pub fn split(template: &str, context: &Context) -> Result<Parts, String> {
    let template = as_pasted(template)?;
    let expand = |value: &str| context.expand(value);
    let split_first = match url::scheme(template) {
        Some((scheme, rest)) => url::has_no_escapes(scheme, rest).then(|| url::split(scheme, rest, &expand)),
        None if template.starts_with("${") => None,
        None => pairs::split(template, &expand),
    };
    split_first.unwrap_or_else(|| split_expanded(&url::expand(template, context)?))
}

pub fn split_expanded(text: &str) -> Result<Parts, String> {
    let text = as_pasted(text)?;
    let as_it_is = |value: &str| Ok(value.to_owned());
    match url::scheme(text) {
        Some((scheme, rest)) => url::split(scheme, rest, &as_it_is),
        None => pairs::split(text, &as_it_is).or_else(|| go::split(text)).unwrap_or_else(|| {
            Err("is not a connection string; write a URL such as postgres://user@host:port/database, a JDBC \
                 URL, libpq's `host=... user=...`, Go's user@tcp(host)/database, or SQL Server's \
                 `Server=...;User ID=...`"
                .to_owned())
        }),
    }
}

/// Without the quotes of a `.env` file, or the `psql` that consoles put in front.
fn as_pasted(text: &str) -> Result<&str, String> {
    if text.len() > MAX_BYTES {
        return Err("is longer than the limit of 64 KiB".to_owned());
    }
    let text = text.trim();
    let text = text.strip_prefix("psql ").map_or(text, str::trim_start);
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    Ok(inside('"').or_else(|| inside('\'')).unwrap_or(text))
}

/// Splits `[NAME=]DSN`. A first word that is a DSN keyword is a name only in front of a URL.
pub fn split_name(text: &str) -> (Option<&str>, &str) {
    let is_url = |text| as_pasted(text).is_ok_and(|text| url::scheme(text).is_some());
    let Some((name, dsn)) = text.split_once('=').filter(|_| !is_url(text)) else { return (None, text) };
    let first_word = name.trim().trim_start_matches("psql ").trim_start_matches(['"', '\'']);
    let is_keyword = postgres::names::is_keyword(first_word) || sqlserver::is_keyword(first_word);
    // In a Go DSN, the first `=` may be in the password or the parameters.
    let is_login = name.contains([':', '@']) && go::split(text).is_some() && !pairs::is_one(dsn.trim_start());
    if is_url(dsn) || !(is_keyword || is_login) { (Some(name.trim()), dsn) } else { (None, text) }
}
