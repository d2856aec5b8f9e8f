//! MicroK8s' launch configuration, whose arguments go into the args files line by line.

use super::documents::{Part, UNKNOWN};
use super::draft::{Argument, Draft};
use super::given;
use crate::checks::nearest;
use crate::finding::{Fault, Finding};
use crate::kube::{Component, Minor};
use crate::syntax::yaml::Yaml;

const SECTIONS: [(Component, &str); 8] = [
    (Component::Kubelet, "extraKubeletArgs"),
    (Component::Proxy, "extraKubeProxyArgs"),
    (Component::ApiServer, "extraKubeAPIServerArgs"),
    (
        Component::ControllerManager,
        "extraKubeControllerManagerArgs",
    ),
    (Component::Scheduler, "extraKubeSchedulerArgs"),
    (Component::Etcd, "extraEtcdArgs"),
    (Component::Containerd, "extraContainerdArgs"),
    (Component::Dqlite, "extraDqliteArgs"),
];
const OTHER_KEYS: [&str; 10] = [
    "addons",
    "addonRepositories",
    "extraSANs",
    "containerdRegistryConfigs",
    "extraConfigFiles",
    "persistentClusterToken",
    "extraCNIEnv",
    "extraKubeliteEnv",
    "extraContainerdEnv",
    "extraFlanneldArgs",
];

pub fn is_its(root: &Yaml) -> bool {
    let has_version = root
        .at(&["version"])
        .text()
        .is_some_and(|it| it.starts_with("0."));
    root.entries().keys().any(|key| {
        SECTIONS.iter().any(|(_, name)| name == key)
            || (has_version
                && (OTHER_KEYS.contains(key) || key.starts_with("extra") || *key == "join"))
    })
}

pub fn draft(part: &Part, track: Minor) -> Draft {
    let mut draft = Draft::default();
    draft.is_microk8s = true;
    let mut refuse = |offset, key: &str, problem: String, remedy: String| {
        draft.findings.push(
            Finding::manual(problem, remedy)
                .about(Fault::InstallerSetting(key.into()))
                .at(part.place_at(offset)),
        );
    };
    if part.root.at(&["version"]).is_null() {
        refuse(
            part.root.span.start,
            "version",
            "MicroK8s refuses a launch configuration without a version".into(),
            "add `version: 0.1.0`".into(),
        );
    }
    for (key, entry) in part.root.entries() {
        let names = SECTIONS.iter().map(|(_, name)| *name);
        if names.clone().any(|it| it == key) {
            if !entry.value.is_map() && !entry.value.is_null() {
                refuse(
                    entry.key_span.start,
                    key,
                    format!("MicroK8s refuses {key} unless it is a map"),
                    "write each as `--FLAG: VALUE`".into(),
                );
            }
        } else if let Some(meant) =
            nearest(key, names).filter(|_| !OTHER_KEYS.contains(&key) && !key.ends_with("Env"))
        {
            refuse(
                entry.key_span.start,
                key,
                format!("MicroK8s does not know {key}, and ignores all that is under it"),
                format!("write {meant}"),
            );
        }
    }

    for (component, key) in SECTIONS {
        let section = part.root.at(&[key]);
        let mut flags = given::flags("microk8s", component, track, &[]);
        for (name, entry) in section.entries() {
            flags.retain(|it| format!("--{}", it.name()) != name);
            // A null only deletes the line.
            if !entry.value.is_null() {
                let value = entry.value.scalar().map_or(UNKNOWN, |it| &it.text);
                flags.push(Argument {
                    word: format!("{name}={value}"),
                    place: Some(part.place_at(entry.key_span.start)),
                });
            }
        }
        // kubelite's five are judged together, as they share a process.
        if !flags.is_empty() && (component.is_kubernetes() || section.is_map()) {
            draft.add_flags(
                component,
                flags,
                part.place_of(if section.is_null() {
                    &part.root
                } else {
                    section
                }),
            );
        }
    }
    draft
}
