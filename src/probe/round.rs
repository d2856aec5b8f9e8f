//! Asks every daemon at once whether it answers. A start of kubectl costs more than all the rest, so a healthy node
//! needs only one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::api::KUBERNETES_SERVICE;
use super::health::answers_plain_healthz;
use super::kubectl::{Kubectl, StartedKubectl, is_silence};
use super::sockets::{Asked, Greetings, Liveness, Socket};
use super::{Access, Dependency, Probe};
use crate::host::command::Output;
use crate::kube::Component;
use crate::node::{Endpoint, Kubeconfig};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Enough to show that all is well.
    Quick,
    /// Enough to tell what is not.
    Thorough,
}

pub struct Round {
    api: ApiQuestions,
    healthz: Vec<(Component, Asked<Liveness>)>,
    greetings: Vec<(Component, Greetings)>,
    runtime: Greetings,
    datastore: Greetings,
}

/// The slow part of a round, which is under way.
pub struct ApiQuestions {
    depth: Depth,
    apiserver: Option<StartedKubectl>,
    kubelet_access: KubeletAccess,
}

enum KubeletAccess {
    NotAsked,
    /// The question to the API server is asked as the kubelet, and serves for both.
    WithApiServer,
    Asked(StartedKubectl),
}

pub struct Answers {
    daemons: BTreeMap<Component, Liveness>,
    /// Whether the kubelet's kubeconfig gets it to an API server.
    pub kubelet_access: Liveness,
    pub runtime: Liveness,
    pub datastore: Liveness,
}

impl Answers {
    pub fn of(&self, component: Component) -> Liveness {
        let answer = self.daemons.get(&component);
        answer.cloned().unwrap_or(Liveness::Unknown)
    }
}

impl Probe<'_> {
    pub fn ask_api(self, depth: Depth) -> ApiQuestions {
        let node = self.0;
        let local = match node.local_apiserver() {
            Ok(local) if Component::ApiServer.runs_on(node.role) => Some(local),
            _ => None,
        };
        let kubelet = node.kubelet_kubeconfig().ok().flatten();
        let (apiserver, kubelet_access) = match (kubelet, local) {
            (Some(kubelet), Some(local)) if depth == Depth::Quick && kubelet.server == local => {
                let question = self.start(&kubelet, &local, KUBERNETES_SERVICE);
                (question, KubeletAccess::WithApiServer)
            }
            (kubelet, local) => (
                local.and_then(|local| self.ask_apiserver(&local, depth)),
                self.ask_as_kubelet(kubelet),
            ),
        };
        ApiQuestions {
            depth,
            apiserver,
            kubelet_access,
        }
    }

    pub fn ask_the_rest(self, api: ApiQuestions) -> Round {
        let node = self.0;
        let datastore = match api.depth {
            // etcd logs each greeting, and an API server that serves shows that it is up.
            Depth::Quick => Vec::new(),
            Depth::Thorough => Dependency::Datastore.sockets(node),
        };
        let mut round = Round {
            api,
            healthz: Vec::new(),
            greetings: Vec::new(),
            runtime: Greetings::send(&Dependency::Runtime.sockets(node)),
            datastore: Greetings::send(&datastore),
        };
        for component in node.daemons().map(|daemon| daemon.component) {
            if component.runs_on(node.role)
                && let Some(endpoint) = self.health_endpoint(component)
            {
                round.ask(component, endpoint);
            }
        }
        round
    }

    fn start(self, identity: &Kubeconfig, server: &Endpoint, path: &str) -> Option<StartedKubectl> {
        let kubectl = Kubectl::as_user_at(self.0, identity, server).ok()?;
        Some(kubectl.get(path).start())
    }

    fn ask_apiserver(self, local: &Endpoint, depth: Depth) -> Option<StartedKubectl> {
        let path = match depth {
            // It comes from the datastore, and a fix wants it anyway.
            Depth::Quick => KUBERNETES_SERVICE,
            Depth::Thorough => "/readyz",
        };
        match self.0.admin_kubeconfig() {
            Ok(Some(admin)) => self.start(&admin, local, path),
            _ => Some(Kubectl::anonymous(self.0, local).get("/readyz").start()),
        }
    }

    fn ask_as_kubelet(self, kubeconfig: Option<Kubeconfig>) -> KubeletAccess {
        let start = |file: Kubeconfig| self.start(&file, &file.server, &self.access_path(&file));
        match kubeconfig.and_then(start) {
            Some(started) => KubeletAccess::Asked(started),
            None => KubeletAccess::NotAsked,
        }
    }
}

impl Round {
    fn ask(&mut self, component: Component, endpoint: Endpoint) {
        if matches!(component, Component::Kubelet | Component::Proxy)
            && let Some(address) = endpoint.address()
        {
            let server = SocketAddr::new(address, endpoint.port);
            let asked = Asked::start(Duration::from_secs(3), move || healthz(server));
            self.healthz.push((component, asked));
        } else {
            let greetings = Greetings::send(&[Socket::Tcp(endpoint)]);
            self.greetings.push((component, greetings));
        }
    }

    pub fn wait(self) -> Answers {
        let mut daemons = BTreeMap::new();
        for (component, asked) in self.healthz {
            daemons.insert(component, asked.wait().unwrap_or(Liveness::Unknown));
        }
        for (component, greetings) in self.greetings {
            daemons.insert(component, greetings.liveness());
        }
        let apiserver = self.api.apiserver.and_then(|started| started.wait().ok());
        if let Some(answer) = apiserver
            .as_ref()
            .and_then(|it| readiness(it, self.api.depth))
        {
            daemons.insert(Component::ApiServer, answer);
        }
        let as_kubelet = match self.api.kubelet_access {
            KubeletAccess::NotAsked => None,
            KubeletAccess::WithApiServer => apiserver,
            KubeletAccess::Asked(started) => started.wait().ok(),
        };
        Answers {
            daemons,
            kubelet_access: match as_kubelet.as_ref().map(Access::shown_by) {
                Some(Ok(_)) => Liveness::Up,
                Some(Err(why)) => Liveness::Down(why.to_string()),
                None => Liveness::Unknown,
            },
            runtime: self.runtime.liveness(),
            datastore: self.datastore.liveness(),
        }
    }
}

fn healthz(server: SocketAddr) -> Liveness {
    match answers_plain_healthz(server) {
        Ok(true) => Liveness::Up,
        Ok(false) => Liveness::Down("its /healthz fails".into()),
        Err(error) if error.to_string().contains("refused") => {
            Liveness::Down("connection refused".into())
        }
        Err(_) => Liveness::Down("no answer from its /healthz".into()),
    }
}

/// Nothing, if the failure may be that of the identity which asked.
fn readiness(output: &Output, depth: Depth) -> Option<Liveness> {
    if output.succeeded() {
        return Some(Liveness::Up);
    }
    let failed = failed_checks(&output.stderr);
    if !failed.is_empty() {
        return Some(Liveness::Down(format!(
            "its /readyz fails on {}",
            failed.join(", ")
        )));
    }
    if output.stderr.contains("was refused") {
        return Some(Liveness::Down("connection refused".into()));
    }
    if is_silence(output) || depth == Depth::Quick {
        return Some(Liveness::Down("no answer from its /readyz".into()));
    }
    None
}

/// `/readyz` marks each with `[-]`.
fn failed_checks(answer: &str) -> Vec<&str> {
    let rests = answer.split("[-]").skip(1);
    rests.filter_map(|rest| rest.split(' ').next()).collect()
}
