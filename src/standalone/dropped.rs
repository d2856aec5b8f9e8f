//! The settings that `kubeadm upgrade` would drop, because its ConfigMaps do not have them.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::documents::{Part, SourceText};
use super::given;
use super::kubeadm::has_lists;
use super::kubeadm::pods::{self, PodDraft};
use crate::checks::has_track;
use crate::kube::Component::{self, Kubelet};
use crate::kube::{Field, go, table};
use crate::node::{Daemon, Node};
use crate::secrets;
use crate::syntax::{Place, hidden};

const OWN_FIELDS: &str = include_str!("kubeadm-kubelet.tsv");
/// kubeadm gives these a value by what it finds on the node.
const BY_THE_NODE: [&str; 5] = [
    "initial-cluster-state",
    "cluster-signing-cert-file",
    "cluster-signing-key-file",
    "etcd-servers",
    "listen-metrics-urls",
];

pub struct Dropped {
    pub component: Component,
    /// As a `Difference` has it.
    pub setting: String,
    /// As it is written.
    pub name: String,
    pub place: Place,
    /// What to add, and where.
    pub remedy: String,
}

fn document(text: &str) -> Option<Part> {
    SourceText::read(Path::new(""), text.as_bytes())
        .ok()?
        .parts()
        .into_iter()
        .flatten()
        .find(|it| it.root.is_map())
}

pub fn from_manifests(node: &Node, cluster_configuration: &str) -> Vec<Dropped> {
    let (Some(cluster), Some(installed)) =
        (document(cluster_configuration), node.installed_minor())
    else {
        return Vec::new();
    };
    let mut dropped = Vec::new();
    for pod in pods::all(&cluster, None, installed, &mut Vec::new()) {
        if let Some(daemon) = node
            .daemon(pod.component)
            .ok()
            .filter(|it| it.is_static_pod() && it.is_readable())
        {
            dropped.extend(flags(daemon, &pod, has_lists(&cluster)));
            dropped.extend(mounts(daemon, &pod));
        }
    }
    dropped
}

fn flags(daemon: &Daemon, pod: &PodDraft, has_lists: bool) -> Vec<Dropped> {
    let mut dropped = Vec::new();
    for (flag, place) in daemon.flags().zip(daemon.origins()) {
        let (name, component) = (flag.name, pod.component);
        let kept: Vec<_> = pod.flags.iter().filter(|it| it.name() == name).collect();
        let is_kept = kept.iter().any(|it| {
            it.value().is_none_or(|value| value == flag.value)
                || (it.place.is_none() && BY_THE_NODE.contains(&name))
        });
        // An earlier kubeadm may have written it.
        let is_left_over = kept.is_empty()
            && (given::ever_gives("kubeadm", component, name) || BY_THE_NODE.contains(&name));
        if is_kept || is_left_over {
            continue;
        }
        let value = json!(secrets::value(name, flag.value));
        let line = if has_lists {
            format!("- {{name: {name}, value: {value}}}")
        } else {
            format!("{name}: {value}")
        };
        let remedy = format!(
            "put `{line}` under {}.extraArgs in the ConfigMap kube-system/kubeadm-config",
            pod.section
        );
        dropped.push(Dropped {
            component,
            setting: name.into(),
            name: format!("--{name}"),
            place,
            remedy,
        });
    }
    dropped
}

fn mounts(daemon: &Daemon, pod: &PodDraft) -> Vec<Dropped> {
    let Some(manifest) = daemon.manifest() else {
        return Vec::new();
    };
    let mut dropped = Vec::new();
    for (written, volume) in manifest.mounted_volumes() {
        let [name, path] =
            ["name", "mountPath"].map(|key| written.at(&[key]).text().unwrap_or_default());
        if pod
            .mounts
            .values()
            .any(|(kept, _)| Path::new(path).starts_with(kept))
        {
            continue;
        }
        let on_host = volume.and_then(|it| it.at(&["hostPath", "path"]).text());
        let remedy = match on_host.filter(|_| pod.component.is_kubernetes()) {
            Some(on_host) => format!(
                "put `- {{name: {name}, hostPath: {on_host}, mountPath: {path}, readOnly: {}}}` under {}.extraVolumes in the ConfigMap kube-system/kubeadm-config",
                written.at(&["readOnly"]).to_json() == true,
                pod.section
            ),
            None => "give the upgrade a kubeadm patch for it".into(),
        };
        let name = format!("mount {path}");
        dropped.push(Dropped {
            component: pod.component,
            setting: name.clone(),
            name,
            place: manifest.place_of(written),
            remedy,
        });
    }
    dropped
}

pub fn from_kubelet_config(node: &Node, shared: &str) -> Vec<Dropped> {
    let documents = node
        .daemon(Kubelet)
        .map(|it| &it.config().documents[..])
        .unwrap_or_default();
    let own = documents
        .iter()
        .find(|it| Some(&it.path) == node.profile.kubelet_config.as_ref());
    let (Some(own), Some(shared), Some(minor)) = (own, document(shared), node.minor) else {
        return Vec::new();
    };
    let mut dropped = Vec::new();
    for (keys, value) in own.leaves() {
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        let (name, kept) = (keys.join("."), shared.root.at(&keys).to_json());
        let is_kubeadms =
            table(OWN_FIELDS).any(|[field, tracks]| field == name && has_track(tracks, minor));
        if is_same(&value, &kept) || (is_zero(&kept) && (is_kubeadms || is_zero(&value))) {
            continue;
        }
        let nested = keys.iter().rev().skip(1).fold(
            format!(
                "{}: {}",
                keys[keys.len() - 1],
                hidden::field(&keys, &value.to_string())
            ),
            |inner, key| format!("{key}: {{{inner}}}"),
        );
        dropped.extend(own.entry(&keys).map(|entry| {
            Dropped {
                component: Kubelet,
                setting: Field::all(Kubelet)
                    .find(|it| keys.starts_with(&it.keys()))
                    .map_or(name.clone(), |it| it.flag.into()),
                place: own.place(entry),
                remedy: format!("put `{nested}` in the ConfigMap kube-system/kubelet-config"),
                name,
            }
        }));
    }
    dropped
}

/// kubeadm writes 1m as 1m0s.
fn is_same(one: &Json, other: &Json) -> bool {
    let duration = |it: &Json| go::duration(it.as_str()?);
    one == other || (duration(one).is_some() && duration(one) == duration(other))
}

/// What kubeadm writes for a field that nobody has set.
fn is_zero(value: &Json) -> bool {
    [
        json!(null),
        json!(0),
        json!("0"),
        json!("0s"),
        json!(""),
        json!({}),
    ]
    .contains(value)
}
