//! For YAML, scalar by scalar.

use std::collections::BTreeMap;
use std::path::Path;

use super::{TakenBack, Versions};
use crate::syntax::yaml::{self, Scalar, Yaml};

/// Each scalar under the keys that lead to it.
type Scalars = BTreeMap<Vec<String>, Scalar>;

/// Nothing, unless the file is a YAML map in which our edit only replaced scalars.
pub fn take_back(path: &Path, versions: Versions) -> Option<TakenBack> {
    let before = scalars(path, versions.before)?;
    let after = scalars(path, versions.after)?;
    let now = scalars(path, versions.now)?;
    let mut edited = Vec::new();
    for (keys, old) in &before {
        if after.get(keys)?.text != old.text {
            edited.push(keys);
        }
    }
    if edited.is_empty() || after.len() != before.len() {
        return None;
    }
    let mut changes = Vec::new();
    let mut conflicts = Vec::new();
    for keys in edited {
        let old = &before[keys].text;
        match now.get(keys) {
            Some(current) if current.text == *old => {}
            Some(current) if current.text == after[keys].text => {
                changes.push((current, old.clone()))
            }
            _ => conflicts.push(keys.join(".")),
        }
    }
    let bytes = yaml::replace(path, versions.now, &changes).ok()?;
    Some(TakenBack { bytes, conflicts })
}

fn scalars(path: &Path, bytes: &[u8]) -> Option<Scalars> {
    let document = Yaml::parse(path, bytes).ok().filter(Yaml::is_map)?;
    let mut found = Scalars::new();
    collect(&document, &[], &mut found);
    Some(found)
}

fn collect(value: &Yaml, keys: &[String], found: &mut Scalars) {
    if let Some(scalar) = value.scalar() {
        found.insert(keys.into(), scalar.clone());
    }
    for (key, entry) in value.entries() {
        collect(&entry.value, &[keys, &[key.to_owned()]].concat(), found);
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for item in value.items() {
        let name = name_of(item);
        let count = counts.entry(name).or_default();
        let key = match (name, *count) {
            ("", _) | (_, 1..) => format!("{name}[{count}]"),
            _ => name.to_owned(),
        };
        *count += 1;
        collect(item, &[keys, &[key]].concat(), found);
    }
}

/// What an item of a list is known by wherever it moves: its `name`, or the flag that it gives.
fn name_of(item: &Yaml) -> &str {
    match item.text().and_then(|text| text.split_once('=')) {
        Some((flag, _)) if flag.starts_with("--") => flag,
        _ => item.at(&["name"]).text().unwrap_or_default(),
    }
}
