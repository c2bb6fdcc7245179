//! A MySQL option file, such as `~/.my.cnf`, which fills the gaps of MySQL and MariaDB DSNs.
//!
//! INI libraries know none of its bare options, escapes and `!include` lines.

use std::path::{Path, PathBuf};

use super::names::SOCKET;
use crate::config::context::{Context, STRING_OVERHEAD};
use crate::config::document::{folder_of, read_lines};
use crate::config::dsn::parts::{MAX_PARAMETERS, OPTION_FILE, Parts, same};
use crate::config::error::{ConfigError, Problem, is_word};

const GROUPS: [&str; 4] = ["client", "client-server", "client-mariadb", "poolscope"];
const LOGIN: [&str; 6] = ["user", "password", "host", "port", "socket", "database"];
/// Also what ends a file that includes itself.
const MAX_FILES: usize = 50;

/// The options of the client groups, in the file's order.
pub fn read(path: &Path, context: &Context) -> Result<Vec<(String, String)>, ConfigError> {
    let mut reader = Reader { context, options: Vec::new(), files: 0 };
    reader.file(path)?;
    if reader.options.is_empty() {
        let message = "has no options under [client]; add that line, then `user` and `password`";
        return Err(ConfigError::in_file(path, Problem::whole_file(message)));
    }
    Ok(reader.options)
}

/// The DSN's own parameters win, and the last of an option wins over the earlier ones.
pub fn fill_gaps(parts: &mut Parts, context: &Context) -> Result<(), String> {
    if context.mysql_options.is_empty() {
        return Ok(());
    }
    let option = |name: &str| {
        context.mysql_options.iter().rfind(|(key, _)| same(key, name)).map(|(_, value)| value.as_str())
    };
    let is_other_user = parts.peek(&["user"]).zip(option("user")).is_some_and(|(own, its)| own != its);
    let has_socket = parts.peek(&SOCKET).is_some();
    let has_place = has_socket || parts.peek(&["host"]).is_some();
    // As to the `mysql` client, the socket serves only `localhost`, and then TLS doesn't apply.
    let by_socket = !has_place
        && option("socket").is_some()
        && option("host").is_none_or(|host| host == "localhost")
        && !option("protocol").is_some_and(|protocol| same(protocol, "tcp"));
    for (key, value) in context.mysql_options.iter().rev() {
        let applies = match key.as_str() {
            "password" => !is_other_user,
            "host" => !has_place,
            "socket" => by_socket,
            _ => !(is_about_tls(key) && (by_socket || has_socket)),
        };
        if applies {
            context.spend(value.len() + STRING_OVERHEAD)?;
            parts.push_fallback(key, value.clone(), OPTION_FILE);
        }
    }
    if !has_place && !by_socket {
        parts.push_fallback("host", "localhost".to_owned(), OPTION_FILE);
    }
    Ok(())
}

fn is_about_tls(key: &str) -> bool {
    key.starts_with("ssl") || key.starts_with("tls")
}

struct Reader<'a> {
    context: &'a Context<'a>,
    options: Vec<(String, String)>,
    files: usize,
}

impl Reader<'_> {
    fn file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let fault = |line, message: String| ConfigError::in_file(path, Problem { line, message });
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(fault(
                0,
                format!("is past the limit of {MAX_FILES} included files; look for a loop"),
            ));
        }
        let text = read_lines(path).map_err(|problem| ConfigError::in_file(path, problem))?;
        let mut is_ours = None;
        for (line, text) in (1..).zip(text.lines().map(str::trim)) {
            if text.is_empty() || text.starts_with(['#', ';']) {
                continue;
            }
            if let Some(directive) = text.strip_prefix('!') {
                for included in included(directive, path).map_err(|message| fault(line, message))? {
                    self.file(&included)?;
                }
            } else if let Some(rest) = text.strip_prefix('[') {
                let (group, _) =
                    rest.split_once(']').ok_or_else(|| fault(line, "a `[` is not closed".into()))?;
                is_ours = Some(GROUPS.iter().any(|ours| ours.eq_ignore_ascii_case(group.trim())));
            } else if is_ours
                .ok_or_else(|| fault(line, "an option is under no group; put [client] above it".into()))?
            {
                self.option(text).map_err(|message| fault(line, message))?;
            }
        }
        Ok(())
    }

    fn option(&mut self, text: &str) -> Result<(), String> {
        let (key, rest) = text.split_at(text.find(['=', '#']).unwrap_or(text.len()));
        let key = key.trim().to_ascii_lowercase().replace('_', "-");
        if !is_word(&key) {
            return Err("a line must be option=value, a [group] or a # comment".to_owned());
        }
        let (key, is_loose) = key.strip_prefix("loose-").map_or((key.as_str(), false), |key| (key, true));
        let (key, value) =
            match (rest.strip_prefix('='), key.strip_prefix("skip-").or(key.strip_prefix("disable-"))) {
                (_, Some(key)) => (key, "0".to_owned()),
                (Some(text), None) => (
                    key,
                    self.context
                        .expand(&value(text.trim())?)
                        .map_err(|fault| format!("the value {fault}"))?,
                ),
                // It asks for a prompt.
                (None, None) if key == "password" => return Ok(()),
                (None, None) => (key, "1".to_owned()),
            };
        if self.options.len() == MAX_PARAMETERS {
            return Err(format!("more than the limit of {MAX_PARAMETERS} options"));
        }
        if !is_loose || is_about_tls(key) || LOGIN.contains(&key) {
            self.options.push((key.to_owned(), value));
        }
        Ok(())
    }
}

fn included(directive: &str, from: &Path) -> Result<Vec<PathBuf>, String> {
    let path = |text: &str| folder_of(from).join(text.trim());
    match directive.split_once(char::is_whitespace) {
        Some(("include", file)) => Ok(vec![path(file)]),
        Some(("includedir", folder)) => {
            let entries =
                path(folder).read_dir().map_err(|error| format!("the folder can't be read: {error}"))?;
            let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
            files.sort_unstable();
            Ok(files)
        }
        _ => Err("a line that starts with ! must be `!include FILE` or `!includedir FOLDER`".to_owned()),
    }
}

/// Without its quotes, its comment and its escapes.
fn value(text: &str) -> Result<String, String> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''));
    let mut chars = text[usize::from(quote.is_some())..].chars();
    let mut value = String::new();
    while let Some(c) = chars.next() {
        let rest = chars.as_str().trim_start();
        match c {
            _ if Some(c) == quote && (rest.is_empty() || rest.starts_with('#')) => return Ok(value),
            _ if quote.is_none() && c.is_whitespace() && rest.starts_with('#') => break,
            // The `mysql` client would start a comment here, and mysqld_exporter would not.
            '#' if quote.is_none() => {
                return Err(
                    "a `#` may start a comment or belong to the value; put the value in quotes".into()
                );
            }
            '\\' => match chars.next() {
                Some('b') => value.push('\u{8}'),
                Some('t') => value.push('\t'),
                Some('n') => value.push('\n'),
                Some('r') => value.push('\r'),
                Some('s') => value.push(' '),
                Some(escaped @ ('\\' | '"' | '\'')) => value.push(escaped),
                other => value.extend(Some('\\').into_iter().chain(other)),
            },
            _ => value.push(c),
        }
    }
    if quote.is_some() { Err("a quote is not closed".to_owned()) } else { Ok(value) }
}
