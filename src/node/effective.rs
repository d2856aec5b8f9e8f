//! All of a daemon's settings in force as one value, which can be stored and compared with a later one.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Daemon, Node};
use crate::kube::{Component, Field, FieldType, FlagKind};
use crate::secrets;
use crate::syntax::args::Value;
use crate::syntax::{Place, hidden};

/// By a key that is the same whether a flag or a config field gives the setting.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct EffectiveSettings(BTreeMap<String, EffectiveSetting>);

#[derive(Clone, Debug, Deserialize, Serialize)]
struct EffectiveSetting {
    /// As it is written: `--max-pods`, or `maxPods`.
    name: String,
    value: String,
    #[serde(skip)]
    place: Option<Place>,
}

/// One setting that is not as it was. Its values have their secrets hidden.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// Its flag without the dashes, even where a field gives it. Otherwise the field's path, the mount or the file.
    pub setting: String,
    /// As it is written.
    pub name: String,
    pub was: Option<String>,
    pub now: Option<String>,
    pub place: Option<Place>,
}

const READABLE: &str = "readable";
const FAULT: &str = "file ";
const OVERRIDDEN: &str = "overridden ";
const FIELD: &str = "field ";
const MOUNT: &str = "mount ";
const VARIABLE: &str = "variable ";

impl EffectiveSettings {
    pub fn of(node: &Node, component: Component) -> Self {
        let mut settings = Self::default();
        let Some(daemon) = node.find_daemon(component) else {
            return settings;
        };
        if let Some(damage) = daemon.read_failure() {
            settings.add_fault(damage.place(), damage.describe());
            return settings;
        }
        if let Some((place, why)) = daemon.syntax_error() {
            settings.add_fault(place.clone(), format!("{place}: {why}"));
        }
        for fault in &daemon.config().faults {
            let place = fault
                .malformed
                .as_ref()
                .map_or(Place::file(&fault.path), |it| it.place.clone());
            settings.add_fault(place, fault.problem.clone());
        }
        settings.add_flags_and_fields(daemon);
        settings.add_overridden_flags(daemon);
        settings.add_quoted_fields(daemon);
        settings.add_pod(daemon);
        // A pod's are among its fields.
        if !daemon.is_static_pod() {
            for (name, variable) in node.environment_of(component).variables {
                settings.add(
                    &format!("{VARIABLE}{name}"),
                    &name,
                    variable.value,
                    Some(variable.place),
                );
            }
        }
        settings
    }

    /// To compare with a record of a release that kept none.
    pub fn without_variables(mut self) -> Self {
        self.0.retain(|key, _| !key.starts_with(VARIABLE));
        self
    }

    fn add(&mut self, key: &str, name: &str, value: String, place: Option<Place>) {
        let name = name.to_owned();
        self.0
            .insert(key.into(), EffectiveSetting { name, value, place });
    }

    fn add_fault(&mut self, place: Place, problem: String) {
        let file = place.file.display().to_string();
        self.add(&format!("{FAULT}{file}"), &file, problem, Some(place));
    }

    fn add_flags_and_fields(&mut self, daemon: &Daemon) {
        let meaning = daemon.meaning();
        if meaning.stray_words() > 0 {
            // Only their number, since one may be a secret that has lost its flag.
            let name = "words that are not flags";
            self.add(name, name, meaning.stray_words().to_string(), None);
        }
        let documents = daemon.config().documents.iter();
        let mut places: HashMap<String, Place> = documents.flat_map(|it| it.places()).collect();
        for (key, value) in meaning.flags {
            let (Value::Known(text) | Value::Unknown(text)) = value else {
                continue;
            };
            if key.starts_with(FAULT) {
                continue;
            }
            if let Some(path) = key.strip_prefix(FIELD) {
                self.add(&key, path, text, places.remove(path));
            } else if let Some(found) = daemon.in_force_from_config(&key) {
                self.add(&key, found.field.path, text, Some(found.origin.clone()));
            } else {
                self.add(&key, &format!("--{key}"), text, Some(daemon.origin(&key)));
            }
        }
    }

    /// A bad value stops the daemon even if a later one overrides it.
    fn add_overridden_flags(&mut self, daemon: &Daemon) {
        let flags = daemon.args.flags().zip(daemon.args.places());
        let mut in_force = BTreeMap::new();
        for (flag, place) in flags {
            let accumulates = flag.kind.is_none_or(FlagKind::accumulates);
            let last = in_force
                .entry(&flag.name)
                .or_insert_with(|| daemon.written(&flag.name));
            if !accumulates && last.known() != Some(flag.value()) {
                let name = format!("--{} (overridden)", flag.name);
                let key = format!("{OVERRIDDEN}{}", flag.name);
                self.add(&key, &name, flag.value().into(), Some(place));
            }
        }
    }

    /// A number or a boolean in quotes stops the daemon, even if it reads the same or a flag overrides it.
    fn add_quoted_fields(&mut self, daemon: &Daemon) {
        for field in Field::all(daemon.component) {
            if !matches!(field.holds, FieldType::Number | FieldType::Switch) {
                continue;
            }
            for document in &daemon.config().documents {
                let Some(entry) = document.entry(&field.keys()) else {
                    continue;
                };
                let Some(text) = entry.value.string() else {
                    continue;
                };
                let key = match daemon.in_force_from_config(field.flag) {
                    Some(_) => field.flag.to_owned(),
                    None => format!("{FIELD}{}", field.path),
                };
                let place = document.place(entry);
                self.add(&key, field.path, format!("{text:?}"), Some(place));
            }
        }
    }

    fn add_pod(&mut self, daemon: &Daemon) {
        let Some(manifest) = daemon.manifest() else {
            return;
        };
        let file = Place::file(manifest.command_place().file);
        for mount in daemon.pod_mounts() {
            let name = format!("{MOUNT}{}", mount.in_container.display());
            let mut source = match mount.on_host {
                Some(path) => path.display().to_string(),
                None => "not from the host".into(),
            };
            if mount.is_read_only {
                source += " (read-only)";
            }
            self.add(&name, &name, source, Some(file.clone()));
        }
        for (path, text) in manifest.parts().rest {
            self.add(&format!("{FIELD}{path}"), &path, text, Some(file.clone()));
        }
    }

    pub fn differences(&self, now: &Self) -> Vec<Difference> {
        let is_new_fault = |key: &String| key.starts_with(FAULT) && !self.0.contains_key(key);
        let has_unreadable_file = now.0.keys().any(is_new_fault);
        let mut keys: Vec<&str> = self
            .0
            .keys()
            .chain(now.0.keys())
            .map(String::as_str)
            .collect();
        keys.sort_unstable();
        keys.dedup();
        let mut differences = Vec::new();
        for key in keys {
            let old = self.0.get(key);
            let new = now.0.get(key);
            let Some(newest) = new.or(old) else { continue };
            // What such a file held is not gone, only out of sight.
            if new.is_none() && has_unreadable_file {
                continue;
            }
            if let Some(flag) = key.strip_prefix(OVERRIDDEN) {
                // An overridden value that is gone does no harm, and nor does the one that was in force.
                let in_force = self.0.get(flag).map(|setting| &setting.value);
                if new.is_none_or(|new| Some(&new.value) == in_force) {
                    continue;
                }
            }
            if old.map(|old| &old.value) != new.map(|new| &new.value) {
                differences.push(Difference {
                    setting: setting_of(key).into(),
                    name: newest.name.clone(),
                    was: shown(key, old),
                    now: shown(key, new),
                    place: new.and_then(|new| new.place.clone()),
                });
            }
        }
        differences
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0
            .get(flag)
            .is_some_and(|setting| !setting.value.is_empty())
    }

    /// One for the digests of several components.
    pub fn digest_of_all(each: impl Iterator<Item = (Component, String)>) -> String {
        let text: String = each
            .map(|(component, digest)| format!("{component} {digest}"))
            .collect();
        secrets::digest(text.as_bytes())
    }

    /// Equal for equal settings.
    pub fn digest(&self) -> String {
        let mut text = String::new();
        for (key, setting) in &self.0 {
            text += &format!("{key}\0{}\0", setting.value);
        }
        secrets::digest(text.as_bytes())
    }
}

fn setting_of(key: &str) -> &str {
    let prefixes = [FAULT, OVERRIDDEN, FIELD, VARIABLE].into_iter();
    prefixes
        .filter_map(|it| key.strip_prefix(it))
        .next()
        .unwrap_or(key)
}

impl Node {
    /// `was` is as this node has it, and `now` as the other does.
    pub fn differences(&self, now: &Self, component: Component) -> Vec<Difference> {
        EffectiveSettings::of(self, component).differences(&EffectiveSettings::of(now, component))
    }

    /// Equal for equal settings of these components.
    pub fn digest_of(&self, components: &[Component]) -> String {
        let daemons = components.iter().filter_map(|it| self.find_daemon(*it));
        EffectiveSettings::digest_of_all(daemons.map(|it| {
            (
                it.component,
                EffectiveSettings::of(self, it.component).digest(),
            )
        }))
    }
}

fn shown(key: &str, setting: Option<&EffectiveSetting>) -> Option<String> {
    if key.starts_with(FAULT) {
        let state = setting.map_or(READABLE, |setting| &setting.value);
        return Some(secrets::sentence(state));
    }
    let value = &setting?.value;
    let Some(path) = key.strip_prefix(FIELD) else {
        return Some(secrets::value(setting_of(key), value));
    };
    Some(hidden::field(&Vec::from_iter(path.split('.')), value))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // Such a problem names its file.
        if self.is_a_fault() {
            return f.write_str(self.now.as_deref().unwrap_or_default());
        }
        let [was, now] = [&self.was, &self.now].map(|value| match value.as_deref() {
            None => "(not set)",
            Some("") => "(empty)",
            Some(text) => text,
        });
        write!(f, "{}: {was} -> {now}", self.name)
    }
}

impl Difference {
    /// Whether this is to a mount, under which lies the file that the other setting names.
    pub fn mounts_file_of(&self, other: &Self) -> bool {
        let folder_and_file = self.setting.strip_prefix(MOUNT).zip(other.now.as_ref());
        folder_and_file.is_some_and(|(folder, file)| std::path::Path::new(file).starts_with(folder))
    }

    /// `setting` is a flag's name, or a field's path.
    pub fn is_to(&self, setting: &str) -> bool {
        let is_below = |outer: &str, inner: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        [&self.setting, &self.name]
            .iter()
            .any(|own| *own == setting || is_below(own, setting) || is_below(setting, own))
    }

    /// Whether a whole file has become unreadable.
    pub fn is_a_fault(&self) -> bool {
        self.was.as_deref() == Some(READABLE)
    }

    pub fn with_place(&self) -> String {
        match &self.place {
            Some(place) if place.file.as_os_str() != &*self.name => format!("{self}  ({place})"),
            _ => self.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::Component::Kubelet;
    use crate::node::tests::Machine;

    const ARGS: &str = "/var/snap/k8s/common/args";

    fn settings(flags: &str, config: &str) -> EffectiveSettings {
        let machine = Machine::snap("k8s", ARGS);
        machine.write(&format!("{ARGS}/kubelet"), &format!("--config=/k\n{flags}"));
        machine.write("/k", config);
        EffectiveSettings::of(&machine.node("k8s"), Kubelet)
    }

    #[test]
    fn only_what_the_daemon_would_notice_differs() {
        let good = settings("--v=2\n", "kind: K\nmaxPods: 9\n");
        for (flags, config, expected) in [
            ("# Logs\n--v 2\n--max-pods=9\n", "kind: K\n", &[][..]),
            ("", "kind: K\nmaxPods: 9\n", &["--v: 2 -> (not set)"]),
            (
                "--v=2\n",
                "kind: K\nmaxPods: '9'\n",
                &["maxPods: 9 -> \"9\"  (/k:2)"],
            ),
            (
                "--v=2\n",
                "kind: K\nmaxPods: 9\nvault: {token: hunter2}\n",
                &["vault.token: (not set) -> <hidden>  (/k:3)"],
            ),
            (
                "--v=2 hunter2\n",
                "kind: K\nmaxPods: 9\n",
                &["words that are not flags: (not set) -> 1"],
            ),
            (
                "--v=2\n--v=3\n",
                "kind: K\nmaxPods: 9\n",
                &["--v: 2 -> 3  (/var/snap/k8s/common/args/kubelet:3)"],
            ),
            (
                "--v=2O\n--v=2\n",
                "kind: K\nmaxPods: 9\n",
                &["--v (overridden): (not set) -> 2O  (/var/snap/k8s/common/args/kubelet:2)"],
            ),
            ("--v=2\n", "", &["/k is empty"]),
        ] {
            let now = settings(flags, config);
            let differences = good.differences(&now);
            let shown: Vec<String> = differences.iter().map(Difference::with_place).collect();
            assert_eq!(shown, expected);
            assert_eq!(good.digest() == now.digest(), expected.is_empty());
        }
    }
}
