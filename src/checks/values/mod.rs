//! Values that a daemon refuses: first as its flag parser reads them, then as it validates them.

mod formats;
mod rules;
#[cfg(test)]
mod tests;
pub mod types;

use rules::Rule;

use super::condition::Condition;
use super::in_force::InForce;
use super::{Basis, Check};
use crate::finding::Finding;
use crate::kube::{self, FlagType, table};
use crate::node::{Assignment, Node};
use crate::secrets;
use crate::syntax::args::{Value, items};
use crate::syntax::yaml::Yaml;

const RULES: &str = include_str!("rules.tsv");

pub const CHECK: Check = Check {
    id: "bad-values",
    summary: "Find values that a daemon cannot read, or refuses",
    explanation: "A daemon exits if it cannot read a flag as its type, even where a later flag overrides it: a \
        duration needs a unit, and a number takes none. It also exits if a value in force, from a flag or from its \
        config file, is out of bounds, is not among its choices on this version, or is a malformed label, taint, \
        threshold, quantity or address range. A value that depends on a variable or a command is not judged.",
    basis: Basis::Tables,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for settings in InForce::all(node) {
        let mut unreadable = Vec::new();
        for flag in settings.daemon.flags() {
            if let Some(finding) = of_wrong_type(&settings, flag) {
                unreadable.push(flag.name);
                found.push(finding);
            }
        }
        found.extend(pod_variables_of_wrong_type(&settings));
        let mut names = settings.daemon.names_in_force();
        names.retain(|name| !unreadable.contains(name));
        found.extend(against_rules(&settings, &names));
    }
    found
}

fn of_wrong_type(settings: &InForce, flag: Assignment) -> Option<Finding> {
    let Assignment {
        name, value, known, ..
    } = flag;
    // The fix args-syntax tells of a flag that has no value, and so takes the next flag for one.
    let lacks_value =
        value == "true" && settings.daemon.written(name) == Value::Unknown(String::new());
    if !known || lacks_value || value.starts_with("--") {
        return None;
    }
    let wanted = types::wanted(settings.flag_type(name)?, name, value, settings.minor)?;
    let problem = format!(
        "{} cannot read --{name}={}, so it does not start",
        settings.component(),
        secrets::value(name, value)
    );
    let is_this = |other: Assignment| other.name == name && other.value == value;
    let finding = Finding::manual(problem, format!("write {wanted}"));
    let finding = finding.at(settings.daemon.origin_where(is_this));
    Some(settings.fatal(finding, name, "type", value))
}

fn pod_variables_of_wrong_type(settings: &InForce) -> Vec<Finding> {
    let (Some(manifest), Some(prefix)) = (
        settings.daemon.manifest(),
        kube::variable_prefix(settings.component()),
    ) else {
        return Vec::new();
    };
    let of_entry = |entry: &Yaml| {
        let name = kube::flag_of_variable(prefix, entry.at(&["name"]).text()?)?;
        let value = entry
            .at(&["value"])
            .text()
            .filter(|it| !it.contains("$("))?;
        let flag = Assignment {
            name: &name,
            value,
            known: true,
            is_variable: true,
        };
        Some(of_wrong_type(settings, flag)?.at(manifest.place_of(entry)))
    };
    manifest
        .container()
        .at(&["env"])
        .items()
        .iter()
        .filter_map(of_entry)
        .collect()
}

fn against_rules(settings: &InForce, names: &[&str]) -> Vec<Finding> {
    let mut found = Vec::new();
    for [subjects, components, tracks, part, rule, when] in table(RULES) {
        for name in subjects.split(' ') {
            if !names.contains(&name)
                || !settings.is_among(components, tracks)
                || !Condition::all_hold(when, settings)
            {
                continue;
            }
            let rule = Rule::new(rule, settings.minor);
            for text in parts(settings, name, part) {
                found.extend(refused(settings, name, &text, &rule));
            }
        }
    }
    found
}

fn refused(settings: &InForce, name: &str, text: &str, rule: &Rule) -> Option<Finding> {
    let wanted = rule.wanted(text)?;
    let component = settings.component();
    let shown = if settings.known(name)? == text {
        settings.with_value(name, text)
    } else {
        let part = secrets::value(name, text);
        format!("\"{part}\" in {}", settings.spelled(name))
    };
    let remedy = format!("write {wanted}");
    let holds_it = |flag: Assignment| flag.name == name && flag.value.contains(text);
    let place = if settings.is_flag(name) && settings.daemon.flags().any(holds_it) {
        settings.daemon.origin_where(holds_it)
    } else {
        settings.place(name)
    };
    if rule.may_be_out_of_date() {
        let problem = format!("{component} may refuse {shown}, as earlier versions do");
        let note = Finding::note(problem, remedy).at(place);
        return Some(note.if_read(settings.node, component));
    }
    let problem = format!("{component} refuses {shown}, so it does not start");
    let finding = Finding::manual(problem, remedy).at(place);
    Some(settings.fatal(finding, name, rule.text, text))
}

/// The pieces of the value in force that a rule is about.
fn parts(settings: &InForce, name: &str, part: &str) -> Vec<String> {
    let Some(value) = settings.known(name) else {
        return Vec::new();
    };
    let pairs = items(&value).map(|item| item.split_once(['=', '<']).unwrap_or((item, "")));
    match part {
        "even-empty" => vec![value.clone()],
        _ if value.is_empty() => Vec::new(),
        "items" => list_items(settings, name, &value),
        "keys" => pairs.map(|(key, _)| key.trim().into()).collect(),
        "values" => pairs.map(|(_, value)| value.trim().into()).collect(),
        _ => vec![value.clone()],
    }
}

/// A list flag keeps the spaces around its items, and its empty ones.
fn list_items(settings: &InForce, name: &str, value: &str) -> Vec<String> {
    if !settings.is_flag(name) || settings.flag_type(name) != Some(FlagType::Strings) {
        return items(value).map(String::from).collect();
    }
    let occurrences = settings.daemon.flags().filter(|flag| flag.name == name);
    occurrences
        .flat_map(|flag| types::csv(flag.value).unwrap_or_default())
        .collect()
}
