//! Whether containerd can give a pod its network.

use std::path::{Path, PathBuf};

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::Component::Containerd;
use crate::node::{Node, USUAL_PROGRAM_FOLDERS};
use crate::syntax::Place;

pub const CHECK: Check = Check {
    id: "pod-network",
    summary: "Find a CNI config or program that containerd cannot use",
    explanation: "containerd reads only the first CNI config by name, so the Node is NotReady if that one is broken. No \
        pod gets a network if a program that it names is not in bin_dir. Under --root a program is missed only if it \
        lies in another usual folder.",
    basis: Basis::Workloads,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let Some(network) = node.pod_network().filter(|_| !node.awaits_setup()) else {
        return Vec::new();
    };
    let programs = match network.programs {
        Ok(programs) => programs,
        Err((place, what)) => {
            let problem = format!(
                "the first CNI config by name {what}, and containerd reads no other, so no pod gets a network"
            );
            let finding = Finding::manual(problem, "correct it, or move it out of that folder");
            return vec![
                finding
                    .about(Fault::of_setting(Containerd, "conf_dir", "broken"))
                    .at(place),
            ];
        }
    };
    let disk = &node.files.disk;
    let is_absent =
        |folder: &PathBuf, name: &str| matches!(disk.metadata(&folder.join(name)), Ok(None));
    let own = &network.program_folders;
    let mut found = Vec::new();
    for name in programs
        .iter()
        .filter(|name| own.iter().all(|folder| is_absent(folder, name)))
    {
        let folder = own[0].display();
        let remedy = match USUAL_PROGRAM_FOLDERS
            .iter()
            .find(|it| disk.exists(&Path::new(it).join(name)))
        {
            Some(other) => format!(
                "set bin_dir = \"{other}\" in containerd's config and restart it, or run `cp {other}/* {folder}`"
            ),
            None if disk.is_live() => format!(
                "install it in {folder}; restarting the CNI's own pod on this node may do that"
            ),
            None => continue,
        };
        let problem = format!(
            "the CNI program {name} is not in containerd's bin_dir {folder}, so no pod gets a network"
        );
        let finding = Finding::manual(problem, remedy)
            .about(Fault::of_setting(Containerd, "bin_dir", "missing"));
        found.push(Finding {
            place: network.config.as_ref().map(Place::file),
            ..finding
        });
        // They usually come and go together.
        break;
    }
    found
}
