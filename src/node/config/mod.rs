//! The config files that a daemon's flags name, as settings under the flags' own names.

mod containerd;
mod edit;
mod fields;
mod notes;
mod read;
mod spelling;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::{Daemon, Setting};
use crate::kube::{self, Component, Field, FieldType};
use crate::syntax::Place;
use crate::syntax::args::{Meaning, Value, item_key, items};
use crate::syntax::yaml::{Document, MapEntry};

pub use fields::ConfigField;
pub use notes::ConfigOwner;
pub use read::{ConfigFault, ConfigFaultKind};

/// All of one daemon's config files.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The file that `--config` names, whether or not it can be read.
    pub main: Option<PathBuf>,
    /// With their trees and places, in order of precedence: the last one wins.
    pub documents: Vec<Document>,
    pub faults: Vec<ConfigFault>,
    /// Where a new file would be read too.
    pub folders: Vec<PathBuf>,
    /// What the files together give each field that has a flag.
    pub(super) values: Vec<FieldValue>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldValue {
    pub field: Field,
    /// As the flag would spell it.
    pub text: String,
    pub origin: Place,
}

/// One gate as one file gives it.
pub struct ConfigGate<'a> {
    pub name: &'a str,
    /// Nothing, if it is not a boolean.
    pub on: Option<bool>,
    pub origin: Place,
}

impl Config {
    fn with_values(mut self, component: Component) -> Self {
        if !self.documents.is_empty() {
            self.values = Field::all(component)
                .filter_map(|field| self.merged(field))
                .collect();
        }
        self
    }

    /// A later file's maps merge by key, its other values replace, and its nulls change nothing.
    fn merged(&self, field: Field) -> Option<FieldValue> {
        let mut merged = Json::Null;
        let mut last: Option<(&Document, &MapEntry)> = None;
        for document in &self.documents {
            let Some(entry) = document.root.entry(field.path.split('.')) else {
                continue;
            };
            match (&mut merged, entry.value.to_json()) {
                (_, Json::Null) => continue,
                (Json::Object(earlier), Json::Object(mut later)) => {
                    later.retain(|_, value| !value.is_null());
                    earlier.append(&mut later);
                }
                (_, value) => merged = value,
            }
            last = Some((document, entry));
        }
        let (document, entry) = last?;
        let mut text = spelling::as_flag(field, &merged)?;
        // The kubelet resolves the main file's paths, and leaves those of a drop-in to its working folder.
        if field.holds == FieldType::Path && !text.is_empty() && self.is_main(document) {
            text = document
                .path
                .with_file_name("")
                .join(&text)
                .display()
                .to_string();
        }
        Some(FieldValue {
            field,
            text,
            origin: document.place(entry),
        })
    }

    fn is_main(&self, document: &Document) -> bool {
        self.main.as_ref() == Some(&document.path)
    }

    pub(super) fn value(&self, flag: &str) -> Option<&FieldValue> {
        self.values.iter().find(|value| value.field.flag == flag)
    }

    /// Also those that a later file or a flag overrides, in the order of the files.
    pub fn gates(&self) -> Vec<ConfigGate<'_>> {
        let mut gates = Vec::new();
        for document in &self.documents {
            let Some(map) = document.entry(&["featureGates"]) else {
                continue;
            };
            for (name, entry) in map.value.entries() {
                let on = match entry.value.to_json() {
                    Json::Bool(on) => Some(on),
                    Json::Null if self.is_main(document) => Some(false),
                    Json::Null => continue,
                    _ => None,
                };
                gates.push(ConfigGate {
                    name,
                    on,
                    origin: document.place(entry),
                });
            }
        }
        gates
    }

    /// Also those that cannot be read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let read = self
            .documents
            .iter()
            .map(|document| document.path.as_path());
        read.chain(self.faults.iter().map(|fault| fault.path.as_path()))
    }
}

impl Daemon {
    /// Whether the daemon discards this flag, because it has a config file.
    pub fn ignores_flag(&self, name: &str) -> bool {
        self.config.main.is_some() && kube::is_ignored_under_config(self.component, name)
    }

    /// Whether a flag or a config file gives this setting, even one that does not count.
    pub fn mentions(&self, name: &str) -> bool {
        self.written(name) != Value::Unset || self.config.value(name).is_some()
    }

    /// Whether the config files have the last word on this setting, as no flag overrides them.
    fn leaves_to_config(&self, name: &str) -> bool {
        match self.written(name) {
            Value::Unset => true,
            Value::Known(text) if text.is_empty() && name == "hostname-override" => true,
            _ => self.ignores_flag(name),
        }
    }

    /// The value of the config files, if no flag overrides it.
    pub(super) fn in_force_from_config(&self, name: &str) -> Option<&FieldValue> {
        let value = self.config.value(name)?;
        self.leaves_to_config(name).then_some(value)
    }

    /// The settings whose whole value comes from the config files.
    pub(super) fn config_values_in_force(&self) -> impl Iterator<Item = &FieldValue> {
        let values = self.config.values.iter();
        values.filter(|value| self.leaves_to_config(value.field.flag))
    }

    /// The value in force, given what the flags say.
    pub(super) fn over_config(&self, name: &str, flag: Value) -> Value {
        let flag = if self.ignores_flag(name) {
            Value::Unset
        } else {
            flag
        };
        let Some(from_files) = self.config.value(name) else {
            return flag;
        };
        match flag {
            Value::Unknown(_) => flag,
            _ if self.leaves_to_config(name) => Value::Known(from_files.text.clone()),
            Value::Known(gates) if from_files.field.holds == FieldType::Gates => {
                let both = items(&from_files.text).chain(items(&gates));
                let by_key = BTreeMap::from_iter(both.map(|item| (item_key(item), item)));
                Value::Known(Vec::from_iter(by_key.into_values()).join(","))
            }
            _ => flag,
        }
    }

    /// What the daemon would go by at its next start, from its flags or its config files.
    pub fn setting(&self, name: &str) -> Setting {
        let value = match self.config_fault_hiding(name) {
            Some(_) => Value::Unknown(String::new()),
            None => self.over_config(name, self.args.get(name)),
        };
        Setting {
            name: name.into(),
            value,
            origin: self.origin(name),
        }
    }

    /// A config file that cannot be read, and that might have the last word on this setting.
    pub fn config_fault_hiding(&self, name: &str) -> Option<&ConfigFault> {
        let mut faults = self.config.faults.iter();
        let fault = faults.find(|fault| fault.kind != ConfigFaultKind::Missing)?;
        Field::of(self.component, name)?;
        self.leaves_to_config(name).then_some(fault)
    }

    /// The name of each setting that is in force, once: those of the flags, then those of the config files.
    pub fn names_in_force(&self) -> Vec<&str> {
        let mut names = self.names();
        names.retain(|name| !self.ignores_flag(name));
        for value in &self.config.values {
            if !names.contains(&value.field.flag) {
                names.push(value.field.flag);
            }
        }
        names
    }

    /// Equal for two daemons whose sources differ only in spelling, or in fields that are overridden.
    pub fn meaning(&self) -> Meaning {
        let mut meaning = self.args.meaning();
        if self.config.paths().next().is_none() {
            return meaning;
        }
        // No flag's name has a space, so the keys for the files are apart from those for the flags.
        for FieldValue { field, .. } in &self.config.values {
            let value = match self.over_config(field.flag, self.written(field.flag)) {
                Value::Known(text) => Value::Known(spelling::normalised(*field, &text)),
                other => other,
            };
            let key = if self.ignores_flag(field.flag) {
                format!("field {}", field.path)
            } else {
                field.flag.into()
            };
            meaning.flags.insert(key, value);
        }
        let with_flags: Vec<Vec<&str>> = Field::all(self.component)
            .map(|field| field.keys())
            .collect();
        for document in &self.config.documents {
            for (keys, value) in document.leaves() {
                let is_inside =
                    |field: &Vec<&str>| field.iter().zip(&keys).all(|(one, other)| one == other);
                if !value.is_null() && !with_flags.iter().any(is_inside) {
                    meaning.flags.insert(
                        format!("field {}", keys.join(".")),
                        Value::Known(value.to_string()),
                    );
                }
            }
        }
        for fault in &self.config.faults {
            meaning.flags.insert(
                format!("file {}", fault.path.display()),
                Value::Unknown(fault.problem.clone()),
            );
        }
        meaning
    }
}
