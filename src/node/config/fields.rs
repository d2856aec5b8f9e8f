//! Reads and edits a field of a config file by its own name, whether or not it has a flag.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;

use crate::kube::{Component, Field, SchemaField};
use crate::node::Daemon;
use crate::syntax::args::items;
use crate::syntax::yaml::{self, Document, Yaml};

pub struct ConfigField {
    pub keys: Vec<String>,
    /// As the schema spells it.
    pub holds: &'static str,
}

impl ConfigField {
    /// Dots lead into a map, and the rest of the name is then one key, as in `evictionHard.memory.available`.
    pub fn named(component: Component, name: &str) -> Option<Self> {
        let ends = name
            .match_indices('.')
            .map(|(at, _)| at)
            .chain([name.len()]);
        for end in ends {
            let holds = SchemaField::named(component, &name[..end]).last()?.holds;
            let mut keys: Vec<String> = name[..end].split('.').map(String::from).collect();
            match (name.get(end + 1..), holds.strip_prefix("{}")) {
                (None, _) => return Some(Self { keys, holds }),
                (Some(key), Some(holds)) => {
                    keys.push(key.into());
                    return Some(Self { keys, holds });
                }
                (Some(_), None) if holds == "struct" => {}
                (Some(_), None) => return None,
            }
        }
        None
    }

    pub fn keys(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    fn typed(&self, text: &str) -> Result<Json> {
        Ok(match self.holds {
            "text" | "duration" | "duration-or-null" => text.into(),
            _ if text.starts_with(['[', '{']) => {
                Yaml::parse("the value".as_ref(), text.as_bytes())?.to_json()
            }
            "[]text" => items(text).collect(),
            _ => yaml::plain(text),
        })
    }
}

impl Daemon {
    /// The file that has the last word on it.
    pub fn document_with(&self, field: &ConfigField) -> Option<&Document> {
        self.config
            .documents
            .iter()
            .rfind(|it| !it.root.at(&field.keys()).is_null())
    }

    /// That file, or else the main one, with this value.
    pub fn with_field(&self, field: &ConfigField, text: &str) -> Result<Document> {
        let document = self
            .document_with(field)
            .or(self.editable_documents(field)?.first());
        let document = document.with_context(|| {
            format!(
                "{} has no config file here; give it one with --config",
                self.component
            )
        })?;
        document.with(&field.keys(), &field.typed(text)?)
    }

    /// Each file that has the field, without it.
    pub fn without_field(&self, field: &ConfigField) -> Result<Vec<Document>> {
        let documents = self
            .editable_documents(field)?
            .iter()
            .filter(|it| it.entry(&field.keys()).is_some());
        documents.map(|it| it.without(&field.keys())).collect()
    }

    fn editable_documents(&self, field: &ConfigField) -> Result<&[Document]> {
        if let Some(fault) = self.config.faults.first() {
            bail!("{}", fault.problem);
        }
        ensure!(
            self.component != Component::Scheduler,
            "the scheduler's config file is not edited; edit it by hand, then run `hook restart kube-scheduler`"
        );
        if let Some(flag) = self.flag_over(field) {
            bail!(
                "{}: --{flag} overrides that field; edit the flag instead",
                self.origin(flag)
            );
        }
        Ok(&self.config.documents)
    }

    /// The flag that is given, and that outranks the field.
    pub fn flag_over(&self, field: &ConfigField) -> Option<&'static str> {
        let own = Field::all(self.component).find(|it| field.keys().starts_with(&it.keys()))?;
        // Gates add to those of the file.
        (own.flag != "feature-gates" && !self.leaves_to_config(own.flag)).then_some(own.flag)
    }
}
