//! poolscope's own YAML file.

use super::builder::ConfigBuilder;
use super::context::Context;
use super::document::{Field, Mapping, Node, Problem};
use super::target::{self, Reader};
use super::types::Secret;

pub fn read(root: &Node, context: &Context, builder: &mut ConfigBuilder) -> Result<(), Problem> {
    let mut top = root.root().mapping()?;
    // As in Compose, these only hold anchors.
    top.0.retain(|field| !field.key.starts_with("x-"));
    let top = top.only(&["defaults", "mcp", "targets"])?;

    if let Some(mcp) = top.get("mcp") {
        builder.mcp_token = token(mcp, context)?;
    }
    let defaults = top.get("defaults").map(defaults).transpose()?.unwrap_or_default();
    let entries = top.get("targets").map(Field::items).unwrap_or_default();
    // A file with settings alone may go with `--target`. One that was cut short must not pass.
    if entries.is_empty() && (top.0.is_empty() || builder.iter().next().is_none()) {
        return Err(Problem::whole_file(
            "has no targets; add `targets:` with a list of entries, each with a `name` and a `dsn`",
        ));
    }
    builder.room_for(entries.len()).map_err(Problem::whole_file)?;

    let mut reader = Reader::new(context, defaults);
    for entry in entries {
        let before = context.spent();
        let (target, others) = reader.read(entry, &mut builder.warnings)?;
        let added = builder.add_hosts(target, others, context.spent() - before, entry.line(), context);
        added.map_err(|message| entry.problem(message))?;
    }
    for (name, field) in &reader.links {
        builder.check_pooler(name).map_err(|predicate| field.fault(predicate))?;
    }
    builder
        .link_listed_poolers(context)
        .map_err(|predicate| Problem::whole_file(format!("`pooler` {predicate}")))?;
    check_discovered_names(builder)
}

fn defaults(field: Field) -> Result<Mapping, Problem> {
    let defaults = field.mapping_of(&target::KEYS)?;
    match defaults.get("name").or(defaults.get("dsn")) {
        Some(field) => Err(field.fault("can't have a default; give it in each target")),
        None => Ok(defaults),
    }
}

fn token(mcp: Field, context: &Context) -> Result<Option<Secret>, Problem> {
    const KEYS: [&str; 2] = ["token", "token_file"];
    let Some(field) = mcp.mapping_of(&KEYS)?.one_of(&KEYS)? else { return Ok(None) };
    if field.key == "token_file" {
        return Ok(Some(Secret::File(context.file(field)?)));
    }
    context.parse(field, |token| match token {
        "" => Err("is empty; give a long random one, or remove the key".to_owned()),
        _ => Ok(Some(Secret::Value(token.into()))),
    })
}

/// `NAME/ADDRESS` is kept for what `discover` finds.
fn check_discovered_names(builder: &ConfigBuilder) -> Result<(), Problem> {
    for (target, line) in builder.iter().filter(|(target, _)| target.listed_in.is_none()) {
        let Some((parent, _)) = target.name.rsplit_once('/') else { continue };
        if builder.get(parent).is_some_and(|parent| parent.discover_dns) {
            let message =
                format!("names under `{parent}/` are for the addresses it discovers; rename this one");
            return Err(Problem { line, message });
        }
    }
    Ok(())
}
