//! `hook args get`.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Asked, Shown, fields};
use crate::commands::Common;
use crate::host::Host;
use crate::kube::Component;
use crate::node::{Node, Setting};
use crate::report::SCHEMA;
use crate::syntax::args::Value;
use crate::{run, secrets};

/// Exits 1 if a flag that was asked for is unset, or if a value cannot be known.
pub fn get(
    common: &Common,
    host: &Host,
    component: Component,
    asked: &Asked,
    shown: Shown,
) -> Result<u8> {
    let node = Node::read(&host.disk, run::detect(host)?, None)?;
    let daemon = node.daemon(component)?;
    let count = asked.flags.len() + asked.fields.len();
    if let Some((place, why)) = daemon.syntax_error() {
        bail!("{place}: {why}");
    }
    for fault in &daemon.config().faults {
        log::warn!("{}", fault.problem);
    }
    for name in daemon.names() {
        let is_asked = count == 0 || asked.flags.iter().any(|flag| flag.name == name);
        if is_asked && daemon.ignores_flag(name) {
            log::warn!(
                "{}: {component} ignores --{name}, as it has a --config",
                daemon.flag(name).origin
            );
        }
    }
    let names = if count == 0 {
        daemon.names_in_force()
    } else {
        asked.flags.iter().map(|flag| flag.name.as_str()).collect()
    };
    let mut found = Vec::new();
    for name in names {
        let Setting { value, origin, .. } = daemon.setting(name);
        if matches!(value, Value::Unknown(_)) && daemon.config_fault_hiding(name).is_none() {
            log::warn!("{origin}: the value of --{name} cannot be known without running the file");
        }
        found.push((
            format!("--{name}"),
            value
                .known()
                .map(|value| (secrets::value(name, value), origin)),
        ));
    }
    for field in &asked.fields {
        found.push((field.name.clone(), fields::get(daemon, field)?));
    }

    let mut values = BTreeMap::new();
    let mut origins = BTreeMap::new();
    let mut text = String::new();
    for (name, given) in found {
        if let Some((value, origin)) = &given {
            if count != 1 {
                text += &format!("{name}=");
            }
            text += value;
            if shown == Shown::WithOrigins {
                text += &format!("  # {origin}");
            }
            text.push('\n');
            origins.insert(
                name.clone(),
                json!({"file": origin.file.to_string_lossy(), "line": origin.line}),
            );
        }
        values.insert(name, given.map(|(value, _)| value));
    }
    common.print(
        &json!({"schema": SCHEMA, "flags": values, "origins": origins}),
        || text,
    );
    Ok(u8::from(values.values().any(Option::is_none)))
}
