//! Sends each edit to the flags, to the config files, or to both.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use super::{Config, spelling};
use crate::kube::{self, Field, FieldType, parse_bool};
use crate::node::Daemon;
use crate::syntax::args::{Op, Value, item_key, items};
use crate::syntax::yaml::Document;

impl Daemon {
    /// The edit that leaves a setting with no value, in a flag or in a config file.
    pub fn removal(&self, name: &str) -> Op {
        match self.config.value(name) {
            Some(_) => Op::Unset(name.into()),
            None => Op::remove(name),
        }
    }

    /// Whether the flags alone do not settle what `op` does.
    pub(in crate::node) fn involves_config(&self, op: &Op) -> bool {
        match op {
            Op::Set(name, _) | Op::Repeat(name, _) | Op::Substitute(name, ..) => {
                self.ignores_flag(name) || self.in_force_from_config(name).is_some()
            }
            Op::SetItem(name, item) => {
                self.ignores_flag(name) || self.config_has_item(name, item_key(item))
            }
            Op::RemoveItem(name, key) => self.config_has_item(name, key),
            Op::Unset(_) => true,
            Op::Remove(_) | Op::Rename(..) | Op::FixSyntax(_) => false,
        }
    }

    fn config_has_item(&self, name: &str, key: &str) -> bool {
        let value = self.config.value(name);
        value.is_some_and(|value| items(&value.text).any(|item| item_key(item) == key))
    }

    /// For an edit that involves the config files: whether what it asks for is in force already.
    pub(in crate::node) fn is_in_force(&self, op: &Op) -> bool {
        match op {
            Op::Set(name, wanted) => {
                let (Some(field), Ok(wanted)) =
                    (Field::of(self.component, name), self.meaning_of(wanted))
                else {
                    return false;
                };
                let present = self.setting(name).value;
                let is_wanted = |text| {
                    spelling::normalised(field, text) == spelling::normalised(field, &wanted)
                };
                present.known().is_some_and(is_wanted)
            }
            Op::SetItem(name, wanted) => {
                let present = self.setting(name).value;
                let is_wanted = |item| {
                    item_key(item) == item_key(wanted) && switch_in(item) == switch_in(wanted)
                };
                switch_in(wanted).is_some()
                    && items(present.known().unwrap_or_default()).any(is_wanted)
            }
            Op::Unset(name) => !self.mentions(name),
            _ => false,
        }
    }

    /// The daemon after an edit that involves the config files.
    pub(in crate::node) fn edited_with_config(&self, op: &Op) -> Result<Self> {
        if self.is_in_force(op) {
            return Ok(self.clone());
        }
        match op {
            Op::Set(name, _) | Op::SetItem(name, _) if self.ignores_flag(name) => {
                let ignored =
                    || format!("{} ignores --{name}, as it has a --config", self.component);
                self.with_field_set(name, op).with_context(ignored)
            }
            // A first flag would replace the files' list, and not add to it.
            Op::Repeat(name, more) => {
                let mut all = Vec::from_iter(self.value(name));
                all.push(more.clone());
                self.edited_with_config(&Op::set(name, &all.join(",")))
            }
            Op::Unset(name) => {
                let edited = self.with_flags_edited(&Op::remove(name))?;
                match Field::of(self.component, name) {
                    Some(field) => {
                        edited.with_documents(|document| document.without(&field.keys()))
                    }
                    None => Ok(edited),
                }
            }
            Op::RemoveItem(name, key) => self.with_flags_edited(op)?.without_config_item(name, key),
            Op::Substitute(name, old, new) => self
                .with_flags_edited(op)?
                .with_text_replaced(name, old, new),
            _ => self.with_flags_edited(op),
        }
    }

    fn with_flags_edited(&self, op: &Op) -> Result<Self> {
        Ok(self.with_args(self.args.edited(op)?))
    }

    fn with_field_set(&self, name: &str, op: &Op) -> Result<Self> {
        if let Some(fault) = self.config.faults.first() {
            bail!("{}", fault.problem);
        }
        let field =
            Field::of(self.component, name).context("give the port with the bind address")?;
        let mut keys: Vec<&str> = field.keys();
        let value = match op {
            Op::Set(_, text) => spelling::as_field(field, &self.meaning_of(text)?)?,
            Op::SetItem(_, item) => {
                keys.push(item_key(item));
                switch_in(item)
                    .context("a gate must be true or false")?
                    .into()
            }
            _ => return Ok(self.clone()),
        };
        ensure!(
            !field.zero_is_default || spelling::as_flag(field, &value).is_some(),
            "a zero in {} stands for the default; unset it to get that",
            field.path
        );
        self.with_documents(|document| document.with(&keys, &value))
    }

    fn without_config_item(&self, name: &str, key: &str) -> Result<Self> {
        let Some(value) = self.config.value(name) else {
            return Ok(self.clone());
        };
        if value.field.holds.is_map() {
            let keys = [&value.field.keys()[..], &[key]].concat();
            return self.with_documents(|document| document.without(&keys));
        }
        ensure!(
            self.in_force_from_config(name).is_none(),
            "{}: one item is not taken out of {}; edit it by hand, or set the whole list",
            value.origin,
            value.field.path
        );
        Ok(self.clone())
    }

    fn with_text_replaced(&self, name: &str, old: &str, new: &str) -> Result<Self> {
        let Some(value) = self.config.value(name) else {
            return Ok(self.clone());
        };
        let Field { holds, path, .. } = value.field;
        ensure!(
            matches!(holds, FieldType::Text | FieldType::Path),
            "{}: {path} is not plain text; edit it by hand",
            value.origin
        );
        let keys = value.field.keys();
        self.with_documents(|document| {
            match document.entry(&keys).map(|entry| entry.value.to_json()) {
                Some(Json::String(text)) => document.with(&keys, &text.replace(old, new).into()),
                _ => Ok(document.clone()),
            }
        })
    }

    fn with_documents(&self, edit: impl Fn(&Document) -> Result<Document>) -> Result<Self> {
        let documents = self
            .config
            .documents
            .iter()
            .map(edit)
            .collect::<Result<_>>()?;
        let mut edited = self.clone();
        edited.config = Rc::new(
            Config {
                documents,
                ..Config::clone(&self.config)
            }
            .with_values(self.component),
        );
        Ok(edited)
    }

    /// Whether both name the same config files.
    pub(in crate::node) fn names_same_config(&self, other: &Self) -> bool {
        let flags = |daemon: &Self| -> [Value; 3] {
            [
                kube::config_flag(self.component),
                "config-dir",
                "kubeconfig",
            ]
            .map(|name| daemon.written(name))
        };
        flags(self) == flags(other)
    }
}

fn switch_in(item: &str) -> Option<bool> {
    parse_bool(item.split_once('=')?.1.trim())
}
