//! Compares a daemon's files with what its process shows of its own settings. What the process has is `was`, and what
//! the files have is `now`.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;

use crate::host::processes;
use crate::kube::{self, Component, Field, FlagKind, go};
use crate::node::{Daemon, Difference, Node, Variable, is_proxy_variable};
use crate::secrets;
use crate::syntax::args::Value;

/// Nothing, if the program is a wrapper or kubelite.
pub fn own_arguments(command: &[String], component: Component) -> Option<&[String]> {
    let (program, arguments) = command.split_first()?;
    Path::new(program)
        .ends_with(component.name())
        .then_some(arguments)
}

pub fn in_flags(node: &Node, daemon: &Daemon, arguments: &[String]) -> Vec<Difference> {
    let running = flags_of(daemon.component, arguments);
    let mut written: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for flag in daemon.flags().filter(|flag| !flag.is_variable) {
        written
            .entry(flag.name.into())
            .or_default()
            .push(flag.value);
    }
    let only_running = running.keys().filter(|name| !written.contains_key(*name));
    let mut differences = Vec::new();
    for name in written.keys().chain(only_running) {
        let setting = daemon.flag(name);
        let meaning = |values: &Vec<&str>| meaning(node, daemon.component, name, values);
        let was = running.get(name).map(meaning);
        let now = written.get(name).map(meaning);
        // The kubelet fills in a pod's `$(VARIABLE)`.
        let is_unknown = matches!(setting.value, Value::Unknown(_))
            || now.as_ref().is_some_and(|value| value.contains("$("));
        if was != now && !is_unknown {
            let shown = |value: String| secrets::value(name, &value);
            differences.push(Difference {
                setting: name.clone(),
                name: format!("--{name}"),
                was: was.map(shown),
                now: now.map(shown),
                place: Some(setting.origin),
            });
        }
    }
    differences
}

fn flags_of(component: Component, arguments: &[String]) -> BTreeMap<String, Vec<&str>> {
    let mut flags: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut words = arguments.iter().peekable();
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            continue;
        }
        let flag = word.trim_start_matches('-');
        let (name, value) = match flag.split_once('=') {
            Some(assignment) => assignment,
            None => {
                let is_value = |next: &&String| !next.starts_with('-') || go::float(next).is_some();
                (flag, words.next_if(is_value).map_or("true", String::as_str))
            }
        };
        let name = kube::flag_after_one_dash(component, name).unwrap_or(name);
        flags.entry(name.replace('_', "-")).or_default().push(value);
    }
    flags
}

/// systemd may give a process variables of its own, so one that the files lack is no difference.
pub fn in_proxy_variables(node: &Node, component: Component, pid: u32) -> Vec<Difference> {
    let mut written = node.environment_of(component).variables;
    written.retain(|name, variable| is_proxy_variable(name) && !variable.value.contains('$'));
    let Some(running) = processes::environment(pid).filter(|_| !written.is_empty()) else {
        return Vec::new();
    };
    written.retain(|name, variable| running.get(name) != Some(&variable.value));
    let difference = |(name, variable): (String, Variable)| Difference {
        was: running.get(&name).map(|value| secrets::value(&name, value)),
        now: Some(secrets::value(&name, &variable.value)),
        place: Some(variable.place),
        setting: name.clone(),
        name,
    };
    written.into_iter().map(difference).collect()
}

/// One spelling for all that mean the same.
fn meaning(node: &Node, component: Component, name: &str, values: &[&str]) -> String {
    let kind = kube::flag_kind(component, name);
    let mut text = match kind {
        Some(FlagKind::List | FlagKind::Map) => values.join(","),
        _ => values.last().copied().unwrap_or_default().into(),
    };
    if let Some(snap) = &node.profile.snap {
        text = without_revisions(&text, snap);
    }
    Value::Known(text)
        .normalised(kind)
        .known()
        .unwrap_or_default()
        .into()
}

/// A snap's process has its revision where we read `current`.
fn without_revisions(text: &str, snap: &str) -> String {
    let is_revision = |part: &str| part.trim_start_matches('x').parse::<u32>().is_ok();
    let mut parts: Vec<&str> = text.split('/').collect();
    for index in 1..parts.len() {
        if parts[index - 1] == snap && is_revision(parts[index]) {
            parts[index] = "current";
        }
    }
    parts.join("/")
}

/// Against the kubelet's `/configz`. That has defaults filled in, so it cannot show a field that was taken out.
pub fn in_config(daemon: &Daemon, running: &Json) -> Vec<Difference> {
    let mut by_name = BTreeMap::new();
    for document in &daemon.config().documents {
        for (keys, written) in document.leaves() {
            let keys: Vec<&str> = keys.iter().map(|key| &**key).collect();
            let field = Field::all(daemon.component).find(|field| keys.starts_with(&field.keys()));
            if field.is_some_and(|field| daemon.written(field.flag) != Value::Unset) {
                continue;
            }
            let name = keys.join(".");
            let has = keys.iter().fold(running, |inner, key| &inner[*key]);
            // An unknown field is not in the answer either.
            if is_same(&written, has) || (has.is_null() && field.is_none()) {
                by_name.remove(&name);
                continue;
            }
            let shown = |value: &Json| {
                let text = value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from);
                secrets::value(&name, &text)
            };
            let difference = Difference {
                setting: field.map_or(name.clone(), |field| field.flag.into()),
                name: name.clone(),
                was: if has.is_null() {
                    None
                } else {
                    Some(shown(has))
                },
                now: Some(shown(&written)),
                place: document.entry(&keys).map(|entry| document.place(entry)),
            };
            by_name.insert(name, difference);
        }
    }
    by_name.into_values().collect()
}

/// An empty value stands for the default, which may be anything. Lists and maps are not compared.
fn is_same(written: &Json, running: &Json) -> bool {
    match (written, running) {
        (Json::Bool(on), _) => *on == running.as_bool().unwrap_or(false),
        (Json::Number(number), _) => {
            number.as_f64() == Some(0.0)
                || running.is_string()
                || number.as_f64() == running.as_f64()
        }
        (Json::String(text), _) if text.is_empty() || go::duration(text) == Some(0) => true,
        (Json::String(text), Json::String(has)) => {
            let is_same_time =
                go::duration(text).is_some() && go::duration(text) == go::duration(has);
            // The kubelet makes a relative path absolute.
            is_same_time || Path::new(has).ends_with(text.trim_start_matches("./"))
        }
        (Json::String(_), _) => !running.is_null(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::node::tests::Machine;

    const ARGS: &str = "/var/snap/k8s/common/args";

    fn names(differences: Vec<Difference>) -> Vec<String> {
        differences.into_iter().map(|it| it.name).collect()
    }

    #[test]
    fn flags_are_compared_by_meaning() {
        let machine = Machine::snap("k8s", ARGS);
        machine.write(
            &format!("{ARGS}/kubelet"),
            "--v 2\n--fail-swap-on\n--node-labels=a=1,b=2\n--root-dir=$SNAP_DATA/k\n--max-pods=50\n--new=1\n",
        );
        let node = machine.node("k8s");
        let running = "-v=2 --fail_swap_on=True --node-labels=b=2 --node-labels a=1 \
            --root-dir=/var/snap/k8s/x12/k --max-pods=40 --old";
        let running: Vec<String> = running.split(' ').map(String::from).collect();
        let kubelet = node.daemon(Component::Kubelet).unwrap();
        assert_eq!(
            names(in_flags(&node, kubelet, &running)),
            ["--max-pods", "--new", "--old"]
        );
    }

    #[test]
    fn defaults_overrides_and_spellings_in_the_config_are_no_difference() {
        let machine = Machine::snap("k8s", ARGS);
        machine.write(&format!("{ARGS}/kubelet"), "--config=/k.yaml\n--port=1\n");
        machine.write(
            "/k.yaml",
            "kind: KubeletConfiguration\nport: 2\nsyncFrequency: 2m\nhttpCheckFrequency: 0s\nmisspelt: 1\n\
             rotateCertificates: false\nmaxPods: 50\nproviderID: p\n",
        );
        let running = json!({"port": 1, "syncFrequency": "2m0s", "httpCheckFrequency": "20s", "maxPods": 110});
        let node = machine.node("k8s");
        let kubelet = node.daemon(Component::Kubelet).unwrap();
        assert_eq!(
            names(in_config(kubelet, &running)),
            ["maxPods", "providerID"]
        );
    }
}
