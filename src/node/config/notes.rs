//! What a person should know about an edit, because of the config files.

use std::path::Path;

use serde::Deserialize;

use super::FieldValue;
use crate::kube::{Component, Field, FieldType, SHIFTING_DEFAULTS};
use crate::node::{Daemon, Node};
use crate::syntax::args::{Op, Value, items};

/// The tool that writes the profile's `kubelet-config` file anew.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct ConfigOwner {
    name: String,
    /// What it writes the file from.
    kept_in: String,
}

impl Node {
    /// Where to make an edit to this config file last, if a tool will write the file again.
    pub fn how_to_keep(&self, path: &Path) -> Option<String> {
        let ConfigOwner { name, kept_in } = self.profile.kubelet_config_owner.as_ref()?;
        if self.profile.kubelet_config.as_deref() != Some(path) {
            return None;
        }
        Some(format!(
            "{name} writes {} again, so make the same edit in {kept_in}",
            path.display()
        ))
    }

    /// A sentence for each consequence of `op`, which is among the edits that lead to `after`.
    pub fn config_notes(&self, after: &Self, component: Component, op: &Op) -> Vec<String> {
        let (Ok(old), Ok(new)) = (self.daemon(component), after.daemon(component)) else {
            return Vec::new();
        };
        match op {
            Op::Set(name, _) | Op::Remove(name) if name == "config" => switch_of_config(old, new),
            Op::Set(name, _) | Op::SetItem(name, _) if new.ignores_flag(name) => {
                Vec::from_iter(field_for_flag(new, name))
            }
            Op::Set(name, _) | Op::Repeat(name, _) => Vec::from_iter(dropped_keys(old, new, name)),
            Op::Unset(name) | Op::RemoveItem(name, _) | Op::Substitute(name, ..) => {
                let Some(field) = Field::of(component, name) else {
                    return Vec::new();
                };
                let mut notes = Vec::new();
                for (was, is) in old.config.documents.iter().zip(&new.config.documents) {
                    if was.bytes != is.bytes && was.entry(&field.keys()).is_some() {
                        notes.extend(self.how_to_keep(&is.path));
                    }
                }
                notes
            }
            _ => Vec::new(),
        }
    }
}

fn field_for_flag(daemon: &Daemon, name: &str) -> Option<String> {
    let FieldValue { field, origin, .. } = daemon.config.value(name)?;
    Some(format!(
        "{} ignores --{name}, as it has a --config, so the value goes into {} at {origin}",
        daemon.component, field.path
    ))
}

/// The keys that were in force from the config files, and that a new flag does not repeat.
fn dropped_keys(old: &Daemon, new: &Daemon, name: &str) -> Option<String> {
    let FieldValue {
        field,
        text,
        origin,
    } = old.in_force_from_config(name)?;
    if !field.holds.is_map() || field.holds == FieldType::Gates {
        return None;
    }
    let kept = new.value(name).unwrap_or_default();
    let kept = keys_in(&kept);
    let mut dropped = keys_in(text);
    dropped.retain(|key| !kept.contains(key));
    if dropped.is_empty() {
        return None;
    }
    // A header's value may hold commas, so what looks like a key may be part of a secret.
    let dropped = match field.holds {
        FieldType::Headers => "its other headers".into(),
        _ => dropped.join(", "),
    };
    Some(format!(
        "--{name} replaces all of {} at {origin}, and so drops {dropped}; name them in the flag to keep them",
        field.path
    ))
}

fn keys_in(map: &str) -> Vec<&str> {
    items(map)
        .filter_map(|item| item.split(['=', '<', ':']).next())
        .collect()
}

/// What else changes when a daemon gains or loses its config file.
fn switch_of_config(old: &Daemon, new: &Daemon) -> Vec<String> {
    let has_config = new.config.main.is_some();
    if old.config.main.is_some() == has_config {
        return Vec::new();
    }
    let mut notes = Vec::new();
    for name in new.names() {
        if new.ignores_flag(name) {
            notes.push(format!(
                "{} now ignores --{name}, as it has a --config",
                new.component
            ));
        }
    }
    if new.component != Component::Kubelet {
        return notes;
    }
    for default in SHIFTING_DEFAULTS {
        if new.setting(default.flag).value == Value::Unset {
            let (with, value) = match has_config {
                true => ("with", default.with_config),
                false => ("without", default.without_config),
            };
            notes.push(format!(
                "{with} a --config, the kubelet's --{} defaults to {value}",
                default.flag
            ));
        }
    }
    notes
}
