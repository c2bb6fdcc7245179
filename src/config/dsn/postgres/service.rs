//! libpq's connection service files, which `service=NAME` draws on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::config::context::{Context, STRING_OVERHEAD, Services};
use crate::config::document::read_lines;
use crate::config::dsn::parts::{MAX_PARAMETERS, Parts};
use crate::config::error::{ConfigError, Problem, is_word};

/// Where Debian's libpq looks. Other builds differ, and `PGSYSCONFDIR` names theirs.
const SYSTEM_FOLDER: &str = "/etc/postgresql-common";

/// The user's file comes first, then the system's. The string's own parameters win over both.
pub fn fill_gaps(parts: &mut Parts, context: &Context) -> Result<(), String> {
    let Some(name) = parts.take(&["service"]) else { return Ok(()) };
    let named = context.variable("PGSERVICEFILE").map(PathBuf::from);
    let must_exist = [named.is_some(), false];
    let system = context.variable("PGSYSCONFDIR").unwrap_or_else(|| SYSTEM_FOLDER.to_owned());
    let paths = [
        named.or_else(|| context.in_home(".pg_service.conf")),
        Some(Path::new(&system).join("pg_service.conf")),
    ];

    for ((path, must_exist), cache) in paths.iter().zip(must_exist).zip(&context.services) {
        let Some(path) = path.as_deref().filter(|path| must_exist || path.exists()) else { continue };
        let unusable = |problem: &Problem| {
            format!("names a `service`, but {}", ConfigError::in_file(path, problem.clone()))
        };
        let services = cache.get_or_init(|| read_lines(path).map(|text| parse(&text)));
        let Some(service) = services.as_ref().map_err(unusable)?.get(&name) else { continue };
        for (key, value) in service.as_ref().map_err(unusable)? {
            context.spend(value.len() + STRING_OVERHEAD)?;
            // libpq keeps quotes as part of a value, which only a password can mean.
            let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
            let unquoted = inside('"').or_else(|| inside('\''));
            if key == "password" && unquoted.is_some() {
                parts.warning = Some("as in libpq, the quotes around its service's password are part of it");
            }
            let value = unquoted.filter(|_| key != "password").unwrap_or(value);
            parts.push_fallback(key, value.to_owned(), "the service file");
        }
        return Ok(());
    }
    let places: Vec<_> = paths.iter().flatten().map(|path| path.display().to_string()).collect();
    Err(format!(
        "names a `service` that is not in {}; add it there, or set PGSERVICEFILE",
        places.join(" or ")
    ))
}

/// As in libpq, values have no escapes, the first of a name wins, and a bad line spoils only its service.
fn parse(text: &str) -> Services {
    let (mut services, mut current): (Services, _) = (HashMap::new(), None);
    for (line, text) in (1..).zip(text.lines().map(str::trim)) {
        if let Some((name, _)) = text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            current = Some(name.trim()).filter(|name| !services.contains_key(*name));
            services.extend(current.map(|name| (name.to_owned(), Ok(Vec::new()))));
            continue;
        }
        let service = current.filter(|_| !text.is_empty() && !text.starts_with('#'));
        let Some(service) = service.and_then(|name| services.get_mut(name)) else { continue };
        let Ok(parameters) = service else { continue };
        let pair = text.split_once('=').map(|(key, value)| (key.trim_end(), value.trim_start()));
        let message = match pair.filter(|(key, _)| is_word(key)) {
            None => "a line must be key=value, a [service] or a # comment".to_owned(),
            Some(("service", _)) => "a service can't name another".to_owned(),
            Some(_) if parameters.len() == MAX_PARAMETERS => format!("more than {MAX_PARAMETERS} parameters"),
            Some((key, value)) => {
                parameters.push((key.to_owned(), value.to_owned()));
                continue;
            }
        };
        *service = Err(Problem { line, message });
    }
    services
}
