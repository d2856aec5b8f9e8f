//! The words of `hook args` that have no dashes, and so name a field of the config file.

use anyhow::{Result, anyhow, bail};

use super::{ArgsVerb, AskedFlag};
use crate::checks::misfit;
use crate::checks::nearest;
use crate::finding::{Edit, Purpose};
use crate::kube::{Component, SchemaField};
use crate::node::{ConfigField, Daemon, Node};
use crate::syntax::{Place, hidden};

/// An error quotes a word only if it is close to a field's name, as it may be a secret that has lost its flag.
fn field_of(component: Component, asked: &AskedFlag) -> Result<ConfigField> {
    ConfigField::named(component, &asked.name).ok_or_else(|| match nearest(&asked.name, SchemaField::all(component).map(|it| it.path)) {
        Some(meant) => anyhow!("the config file of {component} has no field {}; write {meant}", asked.name),
        None => anyhow!("a word after -- is not a flag, and no field of {component}'s config file; write it like --max-pods=200"),
    })
}

pub fn get(daemon: &Daemon, asked: &AskedFlag) -> Result<Option<(String, Place)>> {
    let field = field_of(daemon.component, asked)?;
    if let Some(flag) = daemon.flag_over(&field) {
        log::warn!("{}: --{flag} overrides {}", daemon.origin(flag), asked.name);
    }
    let Some((document, entry)) = daemon
        .document_with(&field)
        .and_then(|it| Some((it, it.entry(&field.keys())?)))
    else {
        return Ok(None);
    };
    let text = entry
        .value
        .string()
        .map_or_else(|| entry.value.to_json().to_string(), String::from);
    Ok(Some((
        hidden::field(&field.keys(), &text),
        document.place(entry),
    )))
}

/// It makes them on the node too.
pub fn edits_to(
    node: &mut Node,
    component: Component,
    verb: ArgsVerb,
    asked: &AskedFlag,
) -> Result<Vec<Edit>> {
    let (daemon, field, name) = (
        node.daemon(component)?,
        field_of(component, asked)?,
        &asked.name,
    );
    let (documents, purpose) = match (verb, &asked.value) {
        (ArgsVerb::Set, Some(value)) => (
            vec![daemon.with_field(&field, value)?],
            Purpose::SetField(name.clone()),
        ),
        (ArgsVerb::Set, None) => bail!("{name} needs a value; write {name}=VALUE"),
        (ArgsVerb::Unset, None) => (
            daemon.without_field(&field)?,
            Purpose::RemoveField(name.clone()),
        ),
        (ArgsVerb::Unset, Some(_)) => bail!("leave the value out to remove {name}"),
    };
    let mut edits = Vec::new();
    for document in documents {
        // The judge is sure of that only where it knows the version.
        if let Some(wanted) = document
            .entry(&field.keys())
            .and_then(|it| misfit(field.holds, &it.value))
        {
            bail!("{name} cannot hold this value; write {wanted}");
        }
        node.replace_file(&document.path, Some(document.bytes.clone()))?;
        edits.push(Edit::write(
            document.path,
            document.bytes.to_vec(),
            purpose.clone(),
        ));
    }
    Ok(edits)
}
