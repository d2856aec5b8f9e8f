//! containerd's cgroup driver against the kubelet's.

use std::path::Path;

use super::config::ConfigRules;
use crate::finding::{Fault, Finding};
use crate::kube::Component::{Containerd, Kubelet};
use crate::kube::{Minor, parse_bool};
use crate::node::containerd::{self, CriSetting, Given};
use crate::syntax::Place;
use crate::syntax::args::Value;

const FIRST_TO_ASK_FOR_DRIVER: Minor = Minor(31);

impl ConfigRules<'_> {
    pub(super) fn cgroup_driver(&mut self) {
        let (node, config) = (self.node, self.config);
        let Some(kubelet) = node
            .daemon(Kubelet)
            .ok()
            .filter(|it| it.config().faults.is_empty())
        else {
            return;
        };
        let driver = kubelet.setting("cgroup-driver");
        let wants_systemd = match driver.value.known() {
            Some("systemd") => true,
            Some("cgroupfs") => false,
            None if driver.value == Value::Unset => false,
            _ => return,
        };
        let of_runtime = |keys: &[&str]| {
            config.get(
                CriSetting::RUNTIMES,
                &[&[config.default_runtime()], keys].concat(),
            )
        };
        let given = of_runtime(&["options", "SystemdCgroup"]);
        let is_runc = of_runtime(&["runtime_type"])
            .and_then(Given::text)
            .is_none_or(|it| it.contains(".runc."));
        let has_systemd = given.is_some_and(|it| it.value().to_json() == true);
        let by_gate = node
            .gate(kubelet, "KubeletCgroupDriverFromCRI")
            .known()
            .and_then(parse_bool);
        let is_told = config.merges()
            && by_gate.unwrap_or(
                node.minor
                    .is_none_or(|minor| minor >= FIRST_TO_ASK_FOR_DRIVER),
            );
        let is_seen = !config.documents.is_empty() || node.files.disk.is_live();
        if has_systemd == wants_systemd || is_told || (given.is_none() && !is_runc) || !is_seen {
            return;
        }
        let name = |is_systemd| if is_systemd { "systemd" } else { "cgroupfs" };
        let problem = format!(
            "{} gives containerd the cgroup driver {}, and the kubelet's cgroupDriver is {} ({}), so pods fail to start or keep restarting",
            if given.is_some() {
                "SystemdCgroup"
            } else {
                "the lack of SystemdCgroup"
            },
            name(has_systemd),
            name(wants_systemd),
            driver.origin
        );
        let remedy = format!(
            "write SystemdCgroup = {wants_systemd} in the options of the runtime {}, and restart containerd",
            config.default_runtime()
        );
        let file = config
            .documents
            .first()
            .map_or(Path::new(containerd::DEFAULT_CONFIG), |it| &it.path);
        let place = given
            .or(config.cri_tables().pop())
            .map_or(Place::file(file), Given::place);
        let finding = Finding::manual(problem, remedy).about(Fault::of_setting(
            Kubelet,
            "cgroup-driver",
            "differs",
        ));
        self.found.push(finding.at(place).if_read(node, Containerd));
    }
}
