//! Asks every daemon at once whether it answers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::health::{Asking, TIME_FOR_READYZ, health};
use super::http::{Answer, Client, NoReply, Question};
use super::sockets::{Greetings, Liveness};
use super::{Access, NodeObject, Probe};
use crate::kube::Component::{self, Containerd, Dqlite, Etcd};
use crate::kube::{Dependency, Minor, Role};
use crate::node::local_proxy;

const TIME_FOR_HEALTH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only the runtime and the datastore, for when a daemon waits for its start.
    Dependencies,
    /// Enough to show that all is well.
    Quick,
    /// The pods' own probes too, and the way through our proxy.
    Gate,
    /// The datastore too, which logs each greeting. Enough to tell what is wrong.
    Thorough,
}

/// The questions that are under way.
#[derive(Default)]
pub struct Round {
    daemons: Vec<(Component, Asking)>,
    pod_probes: Vec<(Component, Asking)>,
    kubelet_access: Option<Asking>,

    version: Option<Asking>,
    through_proxy: Option<Asking>,
    runtime: Greetings,
    datastore: Greetings,
    /// The daemons whose answer is that to a greeting.
    greeted: Vec<Component>,
    etcd_with_space: Option<Asking>,
}

#[derive(Default)]
pub struct Answers {
    pub daemons: BTreeMap<Component, Liveness>,
    /// For each static pod, the first of its own probes that fails.
    pub pod_probes: BTreeMap<Component, Liveness>,
    /// Whether the kubelet's kubeconfig gets it to an API server.
    pub kubelet_access: Liveness,

    pub node: NodeObject,
    /// Asked only on a worker.
    pub apiserver_version: Option<Minor>,
    /// Whether an API server answers behind our own proxy, even if only to turn us away.
    pub through_proxy: Liveness,
    pub runtime: Liveness,
    pub datastore: Liveness,
    /// Whether etcd refuses every write for want of space.
    pub has_space_alarm: bool,
}

impl Answers {
    pub fn of(&self, component: Component) -> Liveness {
        self.daemons.get(&component).cloned().unwrap_or_default()
    }

    pub fn of_dependency(&self, dependency: Dependency) -> &Liveness {
        match dependency {
            Dependency::Runtime => &self.runtime,
            Dependency::Datastore => &self.datastore,
        }
    }
}

impl Probe<'_> {
    pub fn ask_all(self, depth: Depth) -> Round {
        let node = self.0;
        let mut round = Round {
            runtime: self.greet(Dependency::Runtime),
            ..Round::default()
        };
        if matches!(depth, Depth::Dependencies | Depth::Thorough)
            || node.find_daemon(Dqlite).is_some()
        {
            round.datastore = self.greet(Dependency::Datastore);
        }
        round.greeted = [Containerd, Dqlite]
            .into_iter()
            .filter(|it| node.find_daemon(*it).is_some())
            .collect();
        if depth == Depth::Dependencies {
            return round;
        }
        let limit = match depth {
            Depth::Thorough => TIME_FOR_READYZ,
            _ => TIME_FOR_HEALTH,
        };
        let components = node.daemons().map(|daemon| daemon.component);
        for component in components.filter(|it| it.runs_on(node.role)) {
            let asked = self.ask_health(component, limit);
            round.daemons.extend(asked.map(|it| (component, it)));

            if depth != Depth::Quick {
                let asked = self.ask_pod_probes(component).into_iter();
                round.pod_probes.extend(asked.map(|it| (component, it)));
            }
        }
        if depth != Depth::Gate {
            round.etcd_with_space = self
                .etcd_client()
                .map(|client| client.map(|it| it.ask("/health")));
        }
        if let Ok(Some(kubeconfig)) = node.kubelet_kubeconfig() {
            let client =
                Client::as_daemon(node, Component::Kubelet, &kubeconfig, &kubeconfig.server);
            if depth != Depth::Gate && node.role == Role::Worker {
                round.version = Some(client.clone().map(|it| it.ask("/version")));
            }
            round.kubelet_access = Some(client.map(|it| it.ask(&self.access_path(&kubeconfig))));
        }
        if depth != Depth::Quick
            && let Some(proxy) = local_proxy::listener(node)
        {
            round.through_proxy = Some(Client::anonymous(&proxy).map(|it| it.ask("/version")));
        }
        round
    }
}

impl Round {
    pub fn wait(self) -> Answers {
        let answer = |asked: Asking| asked.and_then(Question::wait);
        let mut answers = Answers::default();
        for (component, asked) in self.pod_probes {
            let known = answers.pod_probes.entry(component).or_insert(Liveness::Up);
            if *known == Liveness::Up {
                *known = health(answer(asked));
            }
        }
        if let Some(asked) = self.kubelet_access {
            let reply = answer(asked);
            answers.node = reply.as_ref().map(NodeObject::in_reply).unwrap_or_default();
            answers.kubelet_access = access(reply);
        }

        let version = self
            .version
            .and_then(|asked| answer(asked).ok()?.json().ok());
        answers.apiserver_version = version
            .and_then(|it| Minor::of_release(it["gitVersion"].as_str()?.trim_start_matches('v')));
        if let Some(asked) = self.through_proxy {
            answers.through_proxy = match health(answer(asked)) {
                Liveness::TurnsAway(_) => Liveness::Up,
                other => other,
            };
        }
        for (component, asked) in self.daemons {
            answers.daemons.insert(component, health(answer(asked)));
        }
        answers.runtime = self.runtime.liveness();
        answers.datastore = self.datastore.liveness();
        for component in self.greeted {
            let liveness = component
                .serves_as()
                .map(|it| answers.of_dependency(it).clone());
            answers.daemons.extend(liveness.map(|it| (component, it)));
        }
        if let Some(Liveness::Failing(reasons)) =
            self.etcd_with_space.map(|asked| health(answer(asked)))
        {
            answers.has_space_alarm =
                answers.of(Etcd) == Liveness::Up || reasons.concat().contains("NOSPACE");
        }
        answers
    }
}

pub(super) fn access(answer: Answer) -> Liveness {
    match answer.and_then(Access::shown_by) {
        Ok(Access::Allowed) => Liveness::Up,
        Ok(Access::Denied(why)) => Liveness::TurnsAway(why),
        Err(no_reply) => no_reply.into(),
    }
}

impl From<NoReply> for Liveness {
    fn from(no_reply: NoReply) -> Self {
        match no_reply {
            NoReply::CannotAsk(why) => Self::CannotAsk(why),
            other => Self::Down(other.to_string()),
        }
    }
}
