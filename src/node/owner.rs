//! The distribution's own tools that write a flag back.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Node;
use crate::kube::{Component, Tracks};
use crate::syntax::args::{Value, item_key, items};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    name: String,
    /// Ends the sentence "it may write the flag again".
    when: String,
    #[serde(default)]
    tracks: Tracks,
    #[serde(default)]
    writes: Writes,
    /// A flag's name, or `name=key` for one key of a map.
    flags: BTreeMap<Component, Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Writes {
    #[default]
    Always,
    IfAbsent,
}

impl Node {
    /// A sentence for each setting that differs in `after`, and that its owner will not leave so.
    pub fn owners_overruled(&self, after: &Self, component: Component) -> Vec<String> {
        let mut sentences = Vec::new();
        let distribution = &self.profile.name;
        for owner in &self.profile.owner {
            if self
                .minor
                .is_some_and(|minor| !owner.tracks.contains(minor))
            {
                continue;
            }
            for setting in owner.flags.get(&component).into_iter().flatten() {
                let new = after.owned_value(component, setting);
                let is_left_alone = owner.writes == Writes::IfAbsent && new != Value::Unset;
                if new != self.owned_value(component, setting) && !is_left_alone {
                    sentences.push(format!(
                        "{} owns {component}'s --{setting}, and may write it again {}",
                        owner.name, owner.when
                    ));
                }
            }
        }
        if self.has_marker(self.profile.keep_flags_if.as_deref()) {
            return sentences;
        }
        for (flag, tracks) in &self.profile.deleted_at_start {
            let new = after.owned_value(component, flag);
            let is_set = new != Value::Unset && new != self.owned_value(component, flag);
            if is_set && self.minor.is_some_and(|minor| tracks.contains(minor)) {
                sentences.push(format!(
                    "the start-up script of {distribution} owns {component}'s --{flag}, and deletes it at every start"
                ));
            }
        }
        sentences
    }

    fn owned_value(&self, component: Component, setting: &str) -> Value {
        let Some(daemon) = self.find_daemon(component) else {
            return Value::Unset;
        };
        let Some((flag, key)) = setting.split_once('=') else {
            return daemon.written(setting);
        };
        let map = daemon.value(flag).unwrap_or_default();
        let item = items(&map).find(|item| item_key(item) == key);
        item.map_or(Value::Unset, |item| Value::Known(item.into()))
    }
}
