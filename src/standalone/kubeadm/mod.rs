//! kubeadm's configuration: its extra arguments, and the mistakes that kubeadm itself refuses or passes over.

pub mod pods;

use super::Patches;
use super::documents::{Part, UNKNOWN};
use super::draft::{Argument, Draft};
use crate::checks::nearest;
use crate::finding::{Fault, Finding};
use crate::kube::{Component, Minor};
use crate::syntax::Place;
use crate::syntax::yaml::{Shape, Yaml};

const GROUP: &str = "kubeadm.k8s.io/";
const CLUSTER: &str = "ClusterConfiguration";
const KINDS: [&str; 3] = ["InitConfiguration", "JoinConfiguration", CLUSTER];
/// The keys that lead to a daemon's flags or mounts. kubeadm passes over one that is misspelt, with all that is under it.
const KEYS: [&str; 10] = [
    "apiServer",
    "controllerManager",
    "scheduler",
    "etcd",
    "local",
    "extraArgs",
    "extraVolumes",
    "nodeRegistration",
    "kubeletExtraArgs",
    "kubernetesVersion",
];

pub fn is_its(kind: &str, api_version: &str) -> bool {
    let has_no_flags = matches!(
        kind,
        "ResetConfiguration" | "UpgradeConfiguration" | "ClusterStatus"
    );
    (api_version.starts_with(GROUP) && !has_no_flags)
        || (KINDS.contains(&kind) && (api_version.is_empty() || api_version.contains("kubeadm")))
}

/// `all` are the file's documents.
pub fn draft(part: &Part, all: &[Part], track: Minor, patches: Patches) -> Draft {
    let mut draft = Draft::default();
    draft.may_be_patched = patches == Patches::Possible
        || all
            .iter()
            .any(|it| it.root.entry(["patches", "directory"]).is_some());
    let kind = part.root.at(&["kind"]);
    if !kind.text().is_some_and(|it| KINDS.contains(&it)) {
        draft.findings.push(refusal(
            part.place_of(kind),
            "kind",
            "kubeadm does not know this kind",
            &format!("write one of {}", KINDS.join(", ")),
        ));
    }
    let version = part.root.at(&["apiVersion"]);
    if !matches!(
        version.text().and_then(|it| it.strip_prefix(GROUP)),
        Some("v1beta2" | "v1beta3" | "v1beta4" | "v1")
    ) {
        draft.findings.push(refusal(
            part.place_of(version),
            "apiVersion",
            "kubeadm does not read this apiVersion",
            &format!("write {GROUP}v1beta4"),
        ));
    }
    misspelt_keys(part, &part.root, &mut draft.findings);

    if kind.text() == Some(CLUSTER) {
        let init = all
            .iter()
            .find(|it| it.root.at(&["kind"]).text() == Some(KINDS[0]));
        for pod in pods::all(part, init, track, &mut draft.findings) {
            pod.add_to(&mut draft);
        }
        return draft;
    }
    let extra = part.root.at(&["nodeRegistration", "kubeletExtraArgs"]);
    let mut flags = Vec::new();
    // It joins them with spaces, and quotes nothing.
    for Argument { word, place } in extra_arguments(part, extra, &mut draft.findings) {
        flags.extend(word.split_whitespace().map(|word| Argument {
            word: word.into(),
            place: place.clone(),
        }));
    }
    if !flags.is_empty() {
        // Some defaults depend on there being one.
        flags.insert(
            0,
            Argument::flag("config", "/var/lib/kubelet/config.yaml", None),
        );
        draft.add_flags(Component::Kubelet, flags, part.place_of(extra));
    }
    draft
}

fn refusal(place: Place, setting: &str, problem: &str, remedy: &str) -> Finding {
    Finding::manual(problem, remedy)
        .about(Fault::InstallerSetting(setting.into()))
        .at(place)
}

fn misspelt_keys(part: &Part, section: &Yaml, found: &mut Vec<Finding>) {
    for (key, entry) in section.entries() {
        if !KEYS.contains(&key) {
            let problem = format!("kubeadm does not know {key}, and ignores all that is under it");
            let meant = nearest(key, KEYS.into_iter()).filter(|_| key != "extraEnvs");
            found.extend(meant.map(|meant| {
                refusal(
                    part.place_at(entry.key_span.start),
                    key,
                    &problem,
                    &format!("write {meant}"),
                )
            }));
        } else if !key.ends_with("Args") {
            misspelt_keys(part, &entry.value, found);
        }
    }
}

/// From v1beta4 they are a list of names and values, and before that a map.
pub fn has_lists(part: &Part) -> bool {
    !part
        .root
        .at(&["apiVersion"])
        .text()
        .is_some_and(|it| it.ends_with("v1beta2") || it.ends_with("v1beta3"))
}

fn extra_arguments(part: &Part, extra: &Yaml, found: &mut Vec<Finding>) -> Vec<Argument> {
    let is_list = matches!(extra.shape, Shape::List(_));
    if !extra.is_null() && (extra.scalar().is_some() || is_list != has_lists(part)) {
        let remedy = if has_lists(part) {
            "write each as `- {name: FLAG, value: \"VALUE\"}`"
        } else {
            "write each as `FLAG: \"VALUE\"`"
        };
        found.push(refusal(
            part.place_of(extra),
            "extraArgs",
            "kubeadm refuses extra arguments in this form, with this apiVersion",
            remedy,
        ));
    }
    let of_map = extra
        .entries()
        .into_iter()
        .map(|(name, entry)| (name, &entry.value, part.place_at(entry.key_span.start)));
    let of_list = extra.items().iter().map(|item| {
        (
            item.at(&["name"]).text().unwrap_or_default(),
            item.at(&["value"]),
            part.place_of(item),
        )
    });
    let mut flags = Vec::new();
    for (name, value, place) in of_map.chain(of_list) {
        if name.is_empty() || name.starts_with('-') {
            let name = name.split('=').next().unwrap_or_default();
            found.push(refusal(
                place,
                name,
                "this argument needs a name without dashes, as kubeadm adds those itself",
                "write it like event-ttl",
            ));
            continue;
        }
        if !value.is_null() && value.string().is_none() {
            found.push(refusal(
                part.place_of(value),
                name,
                &format!("the value of {name} is not text, so kubeadm refuses the file"),
                "put it in quotes",
            ));
        }
        let text = if value.is_null() {
            ""
        } else {
            value.scalar().map_or(UNKNOWN, |it| &it.text)
        };
        flags.push(Argument::flag(name, text, Some(place)));
    }
    flags
}
