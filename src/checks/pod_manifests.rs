//! What keeps the kubelet from starting a static pod at all: its volumes, its variables and its resources.

use std::path::Path;

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::host::is_run_time_path;
use crate::kube::go;
use crate::node::Node;
use crate::syntax::pod::Manifest;
use crate::syntax::yaml::Yaml;

pub const CHECK: Check = Check {
    id: "pod-manifests",
    summary: "Find a static pod that the kubelet cannot start",
    explanation: "The kubelet refuses a manifest that is no v1 Pod or has no name, with a number in quotes, a volumeMount \
        that names no volume, a variable whose value is not a string, or a resource that is not a quantity. It does not start a pod whose hostPath is missing or is \
        not of its stated type. The check covers the API server, the controller manager, the scheduler and etcd.",
    basis: Basis::Files,
    find,
};

/// The fields that take a number or a boolean, wherever they stand in a pod's `spec`.
const NEVER_TEXT: [&str; 20] = [
    "activeDeadlineSeconds",
    "allowPrivilegeEscalation",
    "containerPort",
    "failureThreshold",
    "fsGroup",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "periodSeconds",
    "priority",
    "privileged",
    "readOnly",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "successThreshold",
    "terminationGracePeriodSeconds",
    "timeoutSeconds",
];

struct ManifestFault<'a> {
    at: &'a Yaml,
    rule: &'static str,
    /// The volume, variable or resource.
    name: &'a str,
    problem: String,
    remedy: &'static str,
}

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for daemon in node.daemons() {
        let Some(manifest) = daemon.manifest() else {
            continue;
        };
        let component = daemon.component;
        let mut faults = Vec::from_iter(bad_header(&manifest.document));
        add_quoted_values(manifest.document.at(&["spec"]), &mut faults);
        faults.extend(bad_volumes(node, manifest));
        faults.extend(bad_variables(manifest));
        faults.extend(bad_resources(manifest));
        for fault in faults {
            let about = Fault::of_setting(component, fault.name, fault.rule);
            let problem = format!(
                "{}, so the kubelet does not start {component}",
                fault.problem
            );
            let finding = Finding::manual(problem, fault.remedy).about(about);
            found.push(
                finding
                    .at(manifest.place_of(fault.at))
                    .fatal(node, component),
            );
        }
    }
    found
}

fn bad_header(pod: &Yaml) -> Option<ManifestFault<'_>> {
    let is = |key, wanted| pod.at(&[key]).text() == Some(wanted);
    let (name, problem, remedy) = if !is("kind", "Pod") {
        (
            "kind",
            "the manifest's kind is not Pod",
            "write `kind: Pod`",
        )
    } else if !is("apiVersion", "v1") {
        (
            "apiVersion",
            "the manifest's apiVersion is not v1",
            "write `apiVersion: v1`",
        )
    } else if pod.at(&["metadata", "name"]).text().is_none() {
        (
            "metadata",
            "the pod has no name",
            "give it one under metadata",
        )
    } else {
        return None;
    };
    Some(ManifestFault {
        at: pod.at(&[name]),
        rule: "header",
        name,
        problem: problem.into(),
        remedy,
    })
}

fn add_quoted_values<'a>(within: &'a Yaml, faults: &mut Vec<ManifestFault<'a>>) {
    for item in within.items() {
        add_quoted_values(item, faults);
    }
    for (name, entry) in within.entries() {
        // In quotes a port is a name, which needs a letter.
        let is_a_port = |text: &str| name == "port" && text.parse::<u16>().is_ok();
        if entry
            .value
            .string()
            .is_some_and(|text| NEVER_TEXT.contains(&name) || is_a_port(text))
        {
            faults.push(ManifestFault {
                at: &entry.value,
                rule: "text",
                name,
                problem: format!("{name} is given as text"),
                remedy: "write a number, or true or false, without quotes",
            });
        }
        if name != "nodeSelector" {
            add_quoted_values(&entry.value, faults);
        }
    }
}

fn bad_volumes<'a>(node: &Node, manifest: &'a Manifest) -> Vec<ManifestFault<'a>> {
    let mut faults = Vec::new();
    for (mount, volume) in manifest.mounted_volumes() {
        let name = mount.at(&["name"]).text().unwrap_or_default();
        match volume {
            Some(volume) => faults.extend(bad_host_path(node, name, volume.at(&["hostPath"]))),
            None => faults.push(ManifestFault {
                at: mount.at(&["name"]),
                rule: "no volume",
                name,
                problem: format!("the pod mounts \"{name}\" and has no volume of that name"),
                remedy: "add it under volumes, or correct the name",
            }),
        }
    }
    faults
}

fn bad_host_path<'a>(node: &Node, name: &'a str, host_path: &'a Yaml) -> Option<ManifestFault<'a>> {
    let path = Path::new(host_path.at(&["path"]).text()?);
    let stated_type = host_path.at(&["type"]).text()?;
    let disk = &node.files.disk;
    if node.awaits_setup() || node.has_no_disk() || (!disk.is_live() && is_run_time_path(path)) {
        return None;
    }
    let is_folder = disk.metadata(path).ok()?.map(|found| found.is_dir());
    let (state, remedy) = match (stated_type, is_folder) {
        ("File" | "Directory", None) => ("is missing", "create it, or correct the path"),
        ("File" | "FileOrCreate", Some(true)) => ("is a folder", "correct the path or the type"),
        ("Directory" | "DirectoryOrCreate", Some(false)) => {
            ("is a file", "correct the path or the type")
        }
        _ => return None,
    };
    Some(ManifestFault {
        at: host_path.at(&["path"]),
        rule: "host path",
        name,
        problem: format!(
            "the volume \"{name}\" is of type {stated_type}, and {} {state}",
            path.display()
        ),
        remedy,
    })
}

/// A value is never shown, as it may be a secret.
fn bad_variables(manifest: &Manifest) -> Vec<ManifestFault<'_>> {
    let mut faults = Vec::new();
    for variable in manifest.container().at(&["env"]).items() {
        let value = variable.at(&["value"]);
        if value
            .scalar()
            .is_some_and(|scalar| !scalar.value.is_string())
        {
            let name = variable.at(&["name"]).text().unwrap_or_default();
            faults.push(ManifestFault {
                at: value,
                rule: "variable",
                name,
                problem: format!("the value of {name} is not a string"),
                remedy: "put it in quotes",
            });
        }
    }
    faults
}

fn bad_resources(manifest: &Manifest) -> Vec<ManifestFault<'_>> {
    let mut faults = Vec::new();
    for section in ["requests", "limits"] {
        for (name, entry) in manifest.container().at(&["resources", section]).entries() {
            let amount = &entry.value;
            if let Some(text) = amount.text()
                && go::quantity(text).is_none()
            {
                faults.push(ManifestFault {
                    at: amount,
                    rule: section,
                    name,
                    problem: format!("{name}: {text} under {section} is not a quantity"),
                    remedy: "write it like 250m, 512Mi or 1G",
                });
            }
        }
    }
    faults
}
