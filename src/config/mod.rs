//! Files, flags and DSNs, turned into checked types.

mod context;
mod dbhub;
pub mod document;
mod dsn;
mod endpoint;
mod error;
mod flags;
mod native;
mod roster;
mod target;
#[cfg(test)]
mod tests;
mod types;
pub mod values;

use std::path::{Path, PathBuf};

use context::{Context, Environment};
pub use endpoint::{Endpoint, Host, Tls, TlsMode};
pub use error::ConfigError;
use roster::Roster;
pub use types::{Cadence, Compat, Config, Secret, TargetConfig, Tools};

/// The values of the flags that name targets.
#[derive(Clone, Default)]
pub struct Inputs {
    pub file: Option<PathBuf>,
    pub targets: Vec<String>,
    pub tools: Vec<String>,
    pub statements: bool,
    pub exporter_dsn: Option<String>,
    pub exporter_pid_file: Option<PathBuf>,
}

/// Reads and checks everything. It blocks, and touches no server and no secret's file.
pub fn load(inputs: &Inputs) -> Result<Config, ConfigError> {
    load_in(inputs, &|name| std::env::var(name))
}

fn load_in(inputs: &Inputs, environment: Environment) -> Result<Config, ConfigError> {
    let mut roster = Roster::default();
    // The flags' targets come first in time, so that the file's `pooler` may name them.
    flags::read(inputs, &Context::new(PathBuf::new(), environment), &mut roster)?;
    if let Some(path) = &inputs.file {
        read_file(path, environment, &mut roster)?;
    }
    roster.finish()
}

fn read_file(path: &Path, environment: Environment, roster: &mut Roster) -> Result<(), ConfigError> {
    let context = Context::new(document::folder_of(path), environment);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let known = roster.warnings.len();
    match extension.as_str() {
        "yaml" | "yml" => document::read_yaml(path).and_then(|root| native::read(&root, &context, roster)),
        "toml" => document::read_toml(path).and_then(|root| dbhub::read(&root, &context, roster)),
        _ => Err(document::Problem::whole_file(
            "the name must end in .yaml or .yml, or in .toml for a DBHub file",
        )),
    }
    .map_err(|problem| ConfigError::in_file(path, problem))?;
    for warning in &mut roster.warnings[known..] {
        *warning = format!("{}: {warning}", path.display());
    }
    Ok(())
}
