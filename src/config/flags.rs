//! Targets from the command line: `--target`, and pgbouncer_exporter's flags.

use std::collections::{HashMap, HashSet};

use super::context::Context;
use super::roster::Roster;
use super::{Compat, ConfigError, Endpoint, Host, Inputs, Tools, dsn, values};
use crate::model::Kind;

const EXPORTER_FLAG: &str = "--pgBouncer.connectionString";

pub fn read(inputs: &Inputs, context: &Context, roster: &mut Roster) -> Result<(), ConfigError> {
    read_exporter(inputs, context, roster).map_err(ConfigError)?;
    read_targets(inputs, context, roster).map_err(ConfigError)
}

fn read_exporter(inputs: &Inputs, context: &Context, roster: &mut Roster) -> Result<(), String> {
    let Some(text) = &inputs.exporter_dsn else {
        return match inputs.exporter_pid_file {
            Some(_) => Err(format!("--pgBouncer.pid-file needs {EXPORTER_FLAG}; in a file, use `pid_file`")),
            None => Ok(()),
        };
    };
    let dsn = dsn::parse_exporter(text, context).map_err(|fault| format!("{EXPORTER_FLAG} {fault}"))?;
    let mut target = dsn.into_target("pgbouncer".to_owned(), &mut roster.warnings);
    target.compat = Compat::InPlace;
    target.pid_file = inputs.exporter_pid_file.clone().filter(|path| !path.as_os_str().is_empty());
    roster.add(target, 0)
}

fn read_targets(inputs: &Inputs, context: &Context, roster: &mut Roster) -> Result<(), String> {
    let mut tools = Tools::default();
    for list in &inputs.tools {
        values::add_tools(&mut tools, list).map_err(|fault| format!("--tools {fault}"))?;
    }
    if inputs.targets.is_empty() && !inputs.tools.is_empty() {
        return Err("--tools applies to --target alone; in a file, set `tools` on the target".to_owned());
    }
    if inputs.statements && inputs.targets.is_empty() {
        return Err(
            "--statements applies to --target alone; in a file, set `statements` on the target".to_owned()
        );
    }
    if inputs.statements && !tools.diagnose {
        return Err("--statements needs --tools diagnose".to_owned());
    }
    roster.room_for(inputs.targets.len())?;

    let given: Vec<_> = inputs.targets.iter().map(|text| dsn::split_name(text.trim())).collect();
    let named: HashSet<&str> = given.iter().filter_map(|(name, _)| *name).collect();
    let mut repeats = HashMap::<String, usize>::new();
    for (index, (name, text)) in given.into_iter().enumerate() {
        let flag =
            if inputs.targets.len() > 1 { format!("--target {}", index + 1) } else { "--target".into() };
        let dsn = dsn::parse(text, context).map_err(|fault| format!("{flag}: the DSN {fault}"))?;
        let name = match name {
            Some(name) => values::name(name).map_err(|fault| format!("{flag}: the name {fault}"))?,
            None => {
                let stem = values::name(&default_name(&dsn.endpoint))
                    .map_err(|_| format!("{flag}: the address makes no name; give one, as in NAME=DSN"))?;
                let repeat = repeats.entry(stem.clone()).or_default();
                loop {
                    *repeat += 1;
                    let name = if *repeat == 1 { stem.clone() } else { format!("{stem}-{repeat}") };
                    if !named.contains(name.as_str()) && roster.get(&name).is_none() {
                        break name;
                    }
                }
            }
        };
        let mut target = dsn.into_target(name, &mut roster.warnings);
        if !target.endpoint.kind.is_pooler() {
            target.opt_in(tools, inputs.statements);
        }
        roster.add(target, 0).map_err(|fault| format!("{flag}: {fault}"))?;
    }
    Ok(())
}

/// Made of the address, so that adding a target renames no other.
fn default_name(endpoint: &Endpoint) -> String {
    let server = match (&endpoint.host, &endpoint.instance) {
        (Host::Path(path), _) => path.display().to_string(),
        (Host::Tcp(host), Some(instance)) => format!("{host}\\{instance}"),
        (Host::Tcp(host), None) if host.contains(':') => format!("[{host}]:{}", endpoint.port),
        (Host::Tcp(host), None) => format!("{host}:{}", endpoint.port),
    };
    match &endpoint.database {
        Some(database) if endpoint.kind != Kind::PgBouncer => format!("{server}/{database}"),
        _ => server,
    }
}
