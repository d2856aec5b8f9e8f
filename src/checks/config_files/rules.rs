//! What the daemons demand of the fields that have no flag. Those with one are judged under the flag's name.

use serde_json::Value as Json;

use super::{ConfigJudge, Rejection};
use crate::kube::{Component, Field, Minor, SchemaField, Tracks, go, parse_bool};
use crate::syntax::args::Value;
use crate::syntax::yaml::{Document, MapEntry};

const RULES: &str = include_str!("rules.tsv");

/// A row of the table, whose header explains the tests.
struct FieldRule {
    path: &'static str,
    tracks: Tracks,
    test: &'static str,
    argument: &'static str,
    /// Completes "it must".
    demand: &'static str,
}

impl FieldRule {
    fn all(component: Component) -> impl Iterator<Item = Self> {
        let own =
            crate::kube::table::<6>(RULES).filter(move |[owner, ..]| *owner == component.name());
        own.filter_map(|[_, path, tracks, test, argument, demand]| {
            Some(Self {
                path,
                tracks: tracks.parse().ok()?,
                test,
                argument,
                demand,
            })
        })
    }
}

/// The file and the entry that have the last word on a field.
pub(super) fn in_force<'a>(
    documents: &'a [Document],
    path: &str,
) -> Option<(&'a Document, &'a MapEntry)> {
    documents.iter().rev().find_map(|document| {
        let entry = document.root.entry(path.split('.'))?;
        (!entry.value.is_null()).then_some((document, entry))
    })
}

fn value_in_force(documents: &[Document], path: &str) -> Json {
    in_force(documents, path).map_or(Json::Null, |(_, entry)| entry.value.to_json())
}

/// A number, or a duration in seconds.
fn amount(value: &Json) -> Option<f64> {
    match value {
        Json::String(text) => Some(go::duration(text)? as f64 / 1e9),
        _ => value.as_f64(),
    }
}

/// Whether this is more than the zero that stands for a field that is left out.
fn is_given(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::Bool(on) => *on,
        Json::Array(items) => !items.is_empty(),
        _ => value != "" && amount(value) != Some(0.0),
    }
}

impl ConfigJudge<'_> {
    pub(super) fn validate(&mut self, documents: &[Document]) {
        let component = self.daemon.component;
        for rule in FieldRule::all(component) {
            let Some((document, entry)) = in_force(documents, rule.path) else {
                continue;
            };
            let mut fields = SchemaField::named(component, rule.path);
            if rule.tracks.contains(self.track)
                && fields.any(|field| field.tracks.contains(&self.track))
                && self.is_validated(rule.path, documents)
                && self.breaks(&rule, &entry.value.to_json(), documents) == Some(true)
            {
                self.reject(Rejection {
                    place: document.place(entry),
                    setting: rule.path.into(),
                    rule: rule.test,
                    problem: format!("{} is invalid", rule.path),
                    remedy: format!("correct it or take it out: it must {}", rule.demand),
                });
            }
        }
    }

    /// Some sections count only while they are in use, and the scheduler's flags override its election.
    fn is_validated(&self, path: &str, documents: &[Document]) -> bool {
        if path.starts_with("nftables.") {
            return value_in_force(documents, "mode") == "nftables";
        }
        if !path.starts_with("leaderElection.") {
            return true;
        }
        let flags = self.daemon.names();
        let by_flag = self.daemon.value("leader-elect");
        !flags.iter().any(|flag| flag.starts_with("leader-elect-"))
            && by_flag.as_deref().and_then(parse_bool) != Some(false)
            && value_in_force(documents, "leaderElection.leaderElect") != false
    }

    /// Nothing, if that cannot be told.
    fn breaks(&self, rule: &FieldRule, value: &Json, documents: &[Document]) -> Option<bool> {
        let (first, second) = rule.argument.split_once(' ').unwrap_or((rule.argument, ""));
        let other = || value_in_force(documents, first);
        let other_amount = || {
            if let Some(text) = self.flag_for(first) {
                amount(&text.into())
            } else if is_given(&other()) {
                amount(&other())
            } else {
                second.parse().ok()
            }
        };
        let is_outside =
            || Some(!(first.parse().ok()?..=second.parse().ok()?).contains(&amount(value)?));
        Some(match rule.test {
            "within" => is_outside()?,
            "parallel" => amount(value)? > 1.0 && self.pulls_one_at_a_time(documents)?,
            _ if !is_given(value) => false,
            "zero-or-within" => is_outside()?,
            "one-of" => !rule.argument.split(' ').any(|choice| value == choice),
            "above" => amount(value)? <= other_amount()?,
            "below" => amount(value)? >= other_amount()?,
            "at-most" => amount(value)? > other_amount()?,
            "at-least" => amount(value)? < other_amount()?,
            "multiple-of" => amount(value)? % first.parse::<f64>().ok()? != 0.0,
            "without" => is_given(&other()),
            "with" => other() != second,
            "not-with-false" => other() == false,
            "gate" => !self.is_gate_on(first, second.parse().ok()?)?,
            "clean-path" => !is_clean_path(value.as_str()?),
            _ => return None,
        })
    }

    /// The value in force of a field that has a flag.
    fn flag_for(&self, path: &str) -> Option<String> {
        let field = Field::all(self.daemon.component).find(|field| field.path == path)?;
        self.daemon.value(field.flag)
    }

    /// The default is settled from the main file alone, before the drop-ins and the flags.
    fn pulls_one_at_a_time(&self, documents: &[Document]) -> Option<bool> {
        match self.daemon.setting("serialize-image-pulls").value {
            Value::Known(text) => parse_bool(&text),
            Value::Unknown(_) => None,
            Value::Unset => {
                let main = &documents[..1];
                let in_main = amount(&value_in_force(main, "maxParallelImagePulls"));
                Some(self.is_drop_in(&main[0]) || in_main.is_none_or(|most| most < 2.0))
            }
        }
    }

    fn is_gate_on(&self, gate: &str, on_by_default_from: Minor) -> Option<bool> {
        match self.node.gate(self.daemon, gate) {
            Value::Known(value) => parse_bool(&value),
            Value::Unknown(_) => None,
            Value::Unset => Some(self.track >= on_by_default_from),
        }
    }
}

/// The kubelet cleans a relative path as it resolves it.
fn is_clean_path(path: &str) -> bool {
    let Some(steps) = path.strip_prefix('/') else {
        return true;
    };
    steps.is_empty()
        || steps
            .split('/')
            .all(|step| !matches!(step, "" | "." | ".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_read_and_is_about_a_field() {
        let mut count = 0;
        for component in [Component::Kubelet, Component::Proxy, Component::Scheduler] {
            for rule in FieldRule::all(component) {
                let mut fields = SchemaField::named(component, rule.path);
                assert!(fields.next().is_some(), "{}", rule.path);
                count += 1;
            }
        }
        let data = RULES.lines().filter(|row| !row.starts_with('#'));
        assert_eq!(count, data.count());
    }
}
