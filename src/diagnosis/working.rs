//! The findings for a node whose daemons run, and which does not work all the same.

use super::findings::{APISERVER, DATASTORE, Findings, KUBELET, RUNTIME, is_open};
use super::{Diagnosis, node_status, pods};
use crate::checks::{live, pod_network, proxy};
use crate::finding::{Fault, Finding, FindingKind};
use crate::kube::Component::{self, ApiServer, Kubelet};
use crate::node::{Kubeconfig, Node};
use crate::observe::DaemonState;
use crate::observe::Snapshot;
use crate::observe::{DaemonSnapshot, Presence};
use crate::probe::Liveness;
use crate::probe::NoReply;
use std::time::Duration;

const TIME_TO_READ_ROLES: Duration = Duration::from_secs(20);

impl Findings<'_> {
    /// Drops what the files suggest and the live node settles. It comes before all that keeps an index.
    pub fn drop_guesses(&mut self) {
        let Snapshot {
            answers, workloads, ..
        } = self.diagnosis.snapshot;
        let has_better = pods::missing_resolver(self.diagnosis).filter(|_| self.wants(live::PODS));
        self.all.retain(|(_, finding)| match finding.fault {
            Fault::ProxyInTheWay(Kubelet) => answers.kubelet_access.passes().is_none(),
            Fault::ProxyInTheWay(component) => workloads
                .clients
                .access
                .get(&component)
                .and_then(Liveness::passes)
                .is_none(),
            _ => {
                finding.kind != FindingKind::Note
                    || has_better
                        .as_ref()
                        .is_none_or(|it| it.place != finding.place)
            }
        });
    }

    /// No daemon can be asked then, and some cannot work, so they have no findings of their own.
    pub fn add_dead_loopback(&mut self) -> bool {
        let is_down =
            self.diagnosis.snapshot.workloads.is_loopback_down && self.wants(live::DAEMONS);
        if is_down {
            let problem = "the loopback interface is down, so the daemons cannot reach each other, and health checks and kubectl exec fail";
            self.push(
                live::DAEMONS,
                Finding::manual(problem, "run `ip link set lo up`; a boot does that too")
                    .about(Fault::LoopbackDown),
            );
        }
        is_down
    }

    /// The API server's other clients, each by the request that it would make.
    pub fn add_cut_off_daemons(&mut self) {
        let Diagnosis { node, snapshot, .. } = self.diagnosis;
        // A new API server denies everyone until it has read its roles.
        let is_unsettled = |it: &DaemonSnapshot| {
            it.state != DaemonState::Running
                || matches!(it.supervised.presence, Presence::Alive { age } if age < TIME_TO_READ_ROLES)
        };
        if !self.wants(live::DAEMONS) || snapshot.daemon(ApiServer).is_some_and(is_unsettled) {
            return;
        }
        for (&component, answer) in &snapshot.workloads.clients.access {
            let (Liveness::Down(why) | Liveness::TurnsAway(why), Some(kubeconfig)) =
                (answer, node.client_kubeconfig(component))
            else {
                continue;
            };
            if snapshot.state(component) != DaemonState::Running {
                continue;
            }
            let shares_kubelets_fate = snapshot.answers.kubelet_access == *answer;
            let is_named = |id: &str, finding: &Finding| {
                id != live::UNREAD && finding.component == Some(component)
            };
            let cause = self
                .cause_of(APISERVER)
                .filter(|_| shares_kubelets_fate)
                .or(self.open_where(&is_named));
            match cause {
                Some(index) => {
                    self.add_effect(index, &format!("{component} cannot use its API server"))
                }
                None => drop(self.push(live::DAEMONS, cut_off(node, component, &kubeconfig, why))),
            }
        }
    }

    pub fn add_node_and_pods(&mut self) {
        let diagnosis = self.diagnosis;
        let Diagnosis { snapshot, .. } = diagnosis;
        let Some(kubelet) = snapshot.daemon(Kubelet).filter(|it| it.state.should_run()) else {
            return;
        };
        let mut lost_data = None;
        if snapshot.workloads.clients.has_lost_cluster_data && self.wants(live::DATASTORE) {
            let problem = "the cluster has lost its data: the permissions that kubeadm stored for the administrator and the nodes are gone";
            let remedy = format!(
                "check that etcd's data folder is the right one, and is mounted; or else follow {}",
                super::words::recovery_guide(diagnosis.node)
            );
            lost_data = Some(self.push(
                live::DATASTORE,
                Finding::manual(problem, remedy).about(Fault::LostClusterData),
            ));
        }
        if self.wants(live::NODE)
            && let Some(finding) = node_status::not_ready(diagnosis)
        {
            let effect = if finding.fault == Fault::NodeMissing {
                "the Node is missing"
            } else {
                "the Node is NotReady"
            };
            match self.cause_of_not_ready().or(lost_data) {
                Some(index) => self.add_effect(index, effect),
                None => drop(self.push(live::NODE, finding)),
            }
        }
        self.add(live::NODE, &|| node_status::pressures(diagnosis));
        self.add(live::SKEW, &|| {
            Vec::from_iter(node_status::version_skew(diagnosis))
        });
        if kubelet.state != DaemonState::Running {
            return;
        }
        self.add_failing_pods();
        if self
            .cause_of(APISERVER)
            .or(self.cause_of(DATASTORE))
            .is_none()
        {
            self.add(live::NODE, &|| {
                Vec::from_iter(node_status::refused_heartbeat(diagnosis))
            });
        }
        if !diagnosis.is_settling() {
            self.add(live::TRAFFIC, &|| pods::dropped_traffic(diagnosis));
        }
        if !kubelet.supervised.status.unit.is_enabled {
            let remedy = format!(
                "unless its installer starts it, run `systemctl enable {}`",
                kubelet.service.unit
            );
            self.add(live::DAEMONS, &|| {
                vec![Finding::note(
                    "the kubelet is not enabled, so systemd does not start it at a boot",
                    &remedy,
                )]
            });
        }
    }

    fn cause_of_not_ready(&self) -> Option<usize> {
        let mut conditions = self.diagnosis.snapshot.answers.node.conditions().iter();
        let lacks_network = conditions.any(node_status::is_about_the_network);
        let explains = |id: &str, finding: &Finding| {
            matches!(
                finding.fault,
                Fault::CertifiedForAnotherName { .. } | Fault::PendingRename
            ) || (lacks_network && id == pod_network::CHECK.id)
        };
        [RUNTIME, KUBELET, APISERVER]
            .into_iter()
            .find_map(|need| self.cause_of(need))
            .or(self.open_where(&explains))
    }

    fn add_failing_pods(&mut self) {
        if !self.wants(live::PODS) {
            return;
        }
        let resolver = pods::missing_resolver(self.diagnosis).map(|it| self.push(live::PODS, it));
        let Some(finding) = pods::failing_sandboxes(self.diagnosis) else {
            return;
        };
        let explains =
            |id: &str, it: &Finding| id == pod_network::CHECK.id || it.fault == Fault::FullDisk;
        match resolver
            .or(self.cause_of(RUNTIME))
            .or(self.open_where(&explains))
        {
            Some(index) => self.all[index].1.details.extend(finding.details),
            None => drop(self.push(live::PODS, finding)),
        }
    }

    fn open_where(&self, matches: &dyn Fn(&str, &Finding) -> bool) -> Option<usize> {
        self.all
            .iter()
            .position(|(id, finding)| is_open(finding) && matches(id, finding))
    }
}

/// For a daemon that runs, and whose request to its API server fails.
pub fn cut_off(node: &Node, component: Component, kubeconfig: &Kubeconfig, why: &str) -> Finding {
    if let Some(proxy) = node.proxy_for(component, &kubeconfig.server) {
        let finding = proxy::finding(node, component, &kubeconfig.server, &proxy);
        return Finding {
            details: vec![format!("that request fails: {why}")],
            ..finding
        };
    }
    let article = if component == Kubelet { "the " } else { "" };
    let problem = format!(
        "{article}{component} cannot use its API server at {}: {why}",
        kubeconfig.server
    );
    let remedy = if why == NoReply::Silent.to_string() {
        "bring that server back, or correct the address in this file; if it is up, look at the way there (ip route get, ip neigh, firewalls)"
    } else {
        "bring that server back, or correct the address or the credentials in this file"
    };
    Finding::manual(problem, remedy)
        .about(Fault::CutOffFromApiServer(component))
        .at(kubeconfig.place())
        .if_read(node, component)
}
