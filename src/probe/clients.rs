//! Whether the API server's other clients get what they ask it for.

use std::collections::BTreeMap;
use std::time::Duration;

use super::api::KUBERNETES_SERVICE;
use super::health::Asking;
use super::http::{Answer, Client, Question};
use super::round::access;
use super::{Liveness, NodeObject, Probe};
use crate::kube::Component;

const TIME_TO_REGISTER: Duration = Duration::from_secs(90);

/// The questions that are under way.
pub struct ClientRound<'a> {
    probe: Probe<'a>,
    daemons: Vec<(Component, Asking)>,
    admin: Option<Asking>,
}

#[derive(Default)]
pub struct ClientAnswers {
    pub access: BTreeMap<Component, Liveness>,
    /// Whether the rights that kubeadm stores in a new cluster are gone.
    pub has_lost_cluster_data: bool,
}

impl<'a> Probe<'a> {
    pub fn ask_as_clients(self, object: &NodeObject) -> ClientRound<'a> {
        let daemons = self
            .0
            .daemons()
            .filter_map(|it| Some((it.component, self.ask_as(it.component)?)));
        let may_have_lost_data =
            self.0.is_static_pod(Component::ApiServer) && !self.is_as_old_as_its_cluster(object);
        ClientRound {
            probe: self,
            daemons: daemons.collect(),
            admin: may_have_lost_data
                .then(|| Client::as_admin(self.0).map(|it| it.ask(KUBERNETES_SERVICE))),
        }
    }

    /// A cluster that loses its data loses its Nodes too, so one from the time of this node's set-up rules that out.
    fn is_as_old_as_its_cluster(self, object: &NodeObject) -> bool {
        let authority = self.0.path_flag(Component::ApiServer, "client-ca-file");
        let set_up = authority.and_then(|it| fs_err::metadata(it).ok()?.modified().ok());
        match (object, set_up) {
            (
                NodeObject::Found {
                    created: Some(created),
                    ..
                },
                Some(set_up),
            ) => (set_up - TIME_TO_REGISTER..set_up + TIME_TO_REGISTER).contains(created),
            _ => false,
        }
    }

    /// A request that this daemon makes itself, and has the right to.
    fn ask_as(self, component: Component) -> Option<Asking> {
        let path = match component {
            Component::Proxy => "/api/v1/services?limit=1".to_owned(),
            Component::ControllerManager | Component::Scheduler => {
                format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{component}")
            }
            _ => return None,
        };
        let kubeconfig = self.0.client_kubeconfig(component)?;
        Some(
            Client::as_daemon(self.0, component, &kubeconfig, &kubeconfig.server)
                .map(|it| it.ask(&path)),
        )
    }

    fn ask_for_kubeadms_config(self) -> Option<Asking> {
        let own = self.0.kubelet_kubeconfig().ok()??;
        let client = Client::as_daemon(self.0, Component::Kubelet, &own, &own.server);
        Some(client.map(|it| it.ask("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")))
    }
}

fn answer(asked: Asking) -> Answer {
    asked.and_then(Question::wait)
}

impl ClientRound<'_> {
    pub fn wait(self) -> ClientAnswers {
        let mut answers = ClientAnswers::default();
        for (component, asked) in self.daemons {
            let first = access(answer(asked));
            // Nothing is called broken on one try.
            let again = (first.passes() == Some(false))
                .then(|| self.probe.ask_as(component))
                .flatten();
            answers
                .access
                .insert(component, again.map_or(first, |it| access(answer(it))));
        }
        // Someone may have taken the administrator's rights away on purpose, but not the kubelets' too.
        let is_denied = |asked: Option<Asking>| {
            asked.is_some_and(|it| answer(it).is_ok_and(|reply| reply.is_denial()))
        };
        answers.has_lost_cluster_data =
            is_denied(self.admin) && is_denied(self.probe.ask_for_kubeadms_config());
        answers
    }
}
