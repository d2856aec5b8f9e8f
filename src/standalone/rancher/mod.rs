//! The `*-arg` lists of k3s and RKE2, whose items reach the stock daemons.

mod installed;

use super::documents::Part;
use super::draft::{Argument, Draft};
use super::given;
use crate::checks::nearest;
use crate::finding::{Fault, Finding};
use crate::kube::{Component, Minor};
use crate::syntax::Place;
use crate::syntax::yaml::Yaml;

pub use self::installed::judge_node;

const LISTS: [(Component, &str); 7] = [
    (Component::Kubelet, "kubelet-arg"),
    (Component::Proxy, "kube-proxy-arg"),
    (Component::ApiServer, "kube-apiserver-arg"),
    (Component::ControllerManager, "kube-controller-manager-arg"),
    (Component::ControllerManager, "kube-controller-arg"),
    (Component::Scheduler, "kube-scheduler-arg"),
    (Component::Etcd, "etcd-arg"),
];
/// Keys that no other file is likely to have.
const OTHER_KEYS: &str = "write-kubeconfig-mode tls-san node-name node-label node-taint node-ip node-external-ip cluster-init cluster-cidr \
    service-cidr token-file agent-token flannel-backend flannel-iface disable-network-policy disable-kube-proxy secrets-encryption \
    datastore-endpoint system-default-registry audit-policy-file etcd-snapshot-schedule-cron kube-cloud-controller-manager-arg";
/// Its own keys that name a file for the API server, with their flags.
const NAMED_FILES: [(&str, &str); 2] = [
    ("audit-policy-file", "audit-policy-file"),
    (
        "pod-security-admission-config-file",
        "admission-control-config-file",
    ),
];
/// They take these out themselves: k3s the first, and RKE2 the kubelet's logging flags.
const NOT_PASSED_ON: [&str; 6] = [
    "advertise-port",
    "logtostderr",
    "alsologtostderr",
    "stderrthreshold",
    "log-file",
    "log-file-max-size",
];
const FIRST_TO_SWALLOW_AN_ITEM: Minor = Minor(32);

/// One item of a list, with the list's key.
#[derive(Clone)]
struct Item {
    key: String,
    text: String,
    place: Place,
}

pub fn is_its(root: &Yaml) -> bool {
    let has = |key: &str| {
        root.entries()
            .keys()
            .any(|it| it.trim_end_matches('+') == key)
    };
    let mut keys = LISTS
        .iter()
        .map(|(_, key)| *key)
        .chain(OTHER_KEYS.split_whitespace());
    keys.any(has)
        || (has("server") && has("token"))
        || root.entries().keys().any(|it| misspelt_list(it).is_some())
}

fn misspelt_list(key: &str) -> Option<&'static str> {
    let key = key.trim_end_matches('+');
    nearest(key, LISTS.iter().map(|(_, it)| *it))
        .filter(|it| *it != key && LISTS.iter().all(|(_, other)| *other != key))
}

pub fn draft_of_file(part: &Part, track: Minor) -> Draft {
    let mut draft = Draft::default();
    let items = items_in(&[part], &mut draft.findings);
    add_daemons(&mut draft, &items, &[part], track);
    draft
}

/// A later key replaces an earlier one, unless it ends in a plus.
fn items_in(files: &[&Part], found: &mut Vec<Finding>) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    for (part, entry) in files
        .iter()
        .flat_map(|part| part.root.written_entries().iter().map(move |it| (part, it)))
    {
        let key = entry.key.trim_end_matches('+');
        let mut refuse = |place, problem: String, remedy: String| {
            found.push(
                Finding::manual(problem, remedy)
                    .about(Fault::InstallerSetting(key.into()))
                    .at(place),
            )
        };
        if let Some(meant) = misspelt_list(key) {
            refuse(
                part.place_at(entry.key_span.start),
                format!(
                    "there is no key {key}, so its items are lost, and k3s' agent does not start"
                ),
                format!("write {meant}"),
            );
        }
        if key == entry.key {
            items.retain(|it| it.key != key);
        }
        let values = if entry.value.items().is_empty() {
            std::slice::from_ref(&entry.value)
        } else {
            entry.value.items()
        };
        for value in values {
            if value.is_map() && key.ends_with("-arg") {
                refuse(
                    part.place_of(value),
                    format!("this item of {key} is a map, which reaches the daemon garbled"),
                    "write it as name=value".into(),
                );
            }
            items.extend(value.text().map(|text| Item {
                key: key.into(),
                text: text.into(),
                place: part.place_of(value),
            }));
        }
    }
    items
}

fn add_daemons(draft: &mut Draft, items: &[Item], files: &[&Part], track: Minor) {
    for component in Component::all() {
        let mut flags = given::flags("k3s", component, track, files);
        flags.retain(|it| it.name() != "config-dir");
        let mut place = None;
        for (key, flag) in NAMED_FILES
            .iter()
            .filter(|_| component == Component::ApiServer)
        {
            if let Some(item) = items.iter().rfind(|it| it.key == *key) {
                flags.push(Argument::flag(flag, &item.text, Some(item.place.clone())));
                place = Some(item.place.clone());
            }
        }
        let own: Vec<&Item> = items
            .iter()
            .filter(|it| LISTS.contains(&(component, &it.key)))
            .collect();
        let mut extra = Vec::new();
        for (index, item) in own.iter().enumerate() {
            let text = item.text.strip_prefix("--").unwrap_or(&item.text);
            let (written, value) = text.split_once('=').unwrap_or((text, "true"));
            // With a plus or a minus it adds to the built-in value.
            let name = written.trim_end_matches(['+', '-']);
            if name == written {
                flags.retain(|it| it.name() != name && it.name() != replaced_by(name));
            }
            if component == Component::Kubelet
                && track >= FIRST_TO_SWALLOW_AN_ITEM
                && !text.contains(['=', ' '])
                && index + 1 < own.len()
            {
                let note = Finding::note(
                    "an item of kubelet-arg without = may make the next one disappear",
                    format!("write {name}=true"),
                );
                draft.findings.push(note.at(item.place.clone()));
            }
            if !NOT_PASSED_ON.contains(&name)
                || (component != Component::Kubelet && name != NOT_PASSED_ON[0])
            {
                extra.push(Argument::flag(name, value, Some(item.place.clone())));
            }
            place = Some(item.place.clone());
        }
        if let Some(place) = place.filter(|_| !(flags.is_empty() && extra.is_empty())) {
            draft.add_flags(component, [flags, extra].concat(), place);
        }
    }
}

/// The built-in flag that is left out where this one is given.
fn replaced_by(name: &str) -> &str {
    match name {
        "authorization-config" => "authorization-mode",
        "authentication-config" => "anonymous-auth",
        other => other,
    }
}
