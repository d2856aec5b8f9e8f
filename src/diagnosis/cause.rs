//! Why one service does not work: whose failure it is, which setting its last words name, and what else is to blame.

use std::fmt;

use super::Diagnosis;
use super::blame::{self, Blamed};
use crate::host::services::Service;
use crate::kube::Component::{self, ApiServer, Containerd, Kubelet};
use crate::kube::Dependency;
use crate::node::Node;
use crate::observe::{DaemonSnapshot, DaemonState, FatalLine, Presence};
use crate::probe::{HealthCheck, Liveness};
use crate::secrets;

/// Words of a fatal line, in lower case, that tell of something else than a setting. An edit may still be behind it.
#[rustfmt::skip]
const HINDRANCES: [(&str, Hindrance); 13] = [
    ("inotify_add_watch",        Hindrance::Machine("raise fs.inotify.max_user_watches, with sysctl -w and in /etc/sysctl.d")),
    ("address already in use",   Hindrance::Port),
    ("checkpoint",               Hindrance::Checkpoint),
    ("creating leases",          Hindrance::Server),
    ("storage factory",          Hindrance::Server),
    ("etcdserver: ",             Hindrance::Server),
    ("no space left on device",  Hindrance::Machine("free some space (df -h; df -i)")),
    ("read-only file system",    Hindrance::Machine("make that file system writable (findmnt -O ro; dmesg)")),
    ("failed at step exec",      Hindrance::Machine("install that program again")),
    ("too many open files",      Hindrance::Machine("raise fs.inotify.max_user_instances, or the unit's LimitNOFILE")),
    ("swap on",                  Hindrance::Machine("run swapoff -a")),
    ("cannot assign requested",  Hindrance::Machine("bring that address back")),
    ("sigquit: quit",            Hindrance::Machine("find who sent it SIGQUIT")),
];

/// What etcd and dqlite say of data that they cannot read, in lower case.
const DAMAGED_DATA: [&str; 19] = [
    "crc mismatch",
    "invalid database",
    "freepages: ",
    "page expected to be",
    "fatal error: fault",
    "wal: file not found",
    "wal: snapshot",
    "wal: slice bounds",
    "wal: max entry size",
    "failed to read wal",
    "failed to repair wal",
    "backend from snapshot",
    "failed to open database",
    "data inconsistency",
    "was the raft log corrupted",
    "raft_start(): io:",
    "raft_start(): corrupt",
    "database disk image is malformed",
    "alarm corrupt",
];

/// One way in which a service was seen not to work.
#[derive(Clone, Debug)]
pub struct Symptom {
    pub service: Service,
    pub last_words: Option<FatalLine>,
    pub was_killed: bool,
    /// For a process that lives on, the check that it fails.
    pub silent: Option<HealthCheck>,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub symptom: Symptom,
    /// Whose failure it is. Nothing, if several share the process and nothing tells.
    pub component: Option<Component>,
    /// The setting that its last words are about, unless that is innocent.
    pub blamed: Option<Blamed>,
    pub outside: Option<Outside>,
}

/// A cause that lies outside the daemon's settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outside {
    Kill,
    /// Something that it needs is seen to be down, so its failure is an effect.
    Lacks(Need),
    /// By its last words.
    Met(Hindrance),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Dependency(Dependency),
    Daemon(Component),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hindrance {
    Runtime,
    /// A server did not answer in time.
    Server,
    Port,
    Checkpoint,
    DamagedData,
    NoQuorum,
    /// With what to do.
    Machine(&'static str),
}

impl Need {
    pub fn of(component: Component) -> Self {
        component
            .serves_as()
            .map_or(Self::Daemon(component), Self::Dependency)
    }
}

impl Hindrance {
    pub fn said_by(line: &FatalLine) -> Option<Self> {
        if line.is_about_the_runtime() {
            return Some(Self::Runtime);
        }
        let text = line.text.to_lowercase();
        let (_, hindrance) = HINDRANCES.iter().find(|(words, _)| text.contains(words))?;
        Some(*hindrance)
    }
}

impl fmt::Display for Outside {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Kill => "it was killed from outside",
            Self::Lacks(Need::Dependency(dependency)) => return write!(f, "{dependency} is down"),
            Self::Lacks(Need::Daemon(component)) => {
                return write!(f, "it lacks a working {component}");
            }
            Self::Met(Hindrance::Runtime) => "it could not use the container runtime",
            Self::Met(Hindrance::Server) => "a server that it needs did not answer",
            Self::Met(Hindrance::Port) => "another program held its port",
            Self::Met(Hindrance::Checkpoint) => "it could not use its checkpoint",
            Self::Met(Hindrance::DamagedData) => "its data is damaged",
            Self::Met(Hindrance::NoQuorum) => "its cluster has no quorum",
            Self::Met(Hindrance::Machine(_)) => "its last words are about the machine",
        })
    }
}

impl Symptom {
    pub fn silent(service: &Service, check: HealthCheck) -> Self {
        Self {
            service: service.clone(),
            last_words: None,
            was_killed: false,
            silent: Some(check),
        }
    }

    /// The setting that it points to most clearly, of those that are `wanted`.
    pub(super) fn blames(
        &self,
        node: &Node,
        suspects: &[Component],
        wanted: &dyn Fn(Component, &str) -> bool,
    ) -> Option<Blamed> {
        let daemons = suspects.iter().filter_map(|it| node.daemon(*it).ok());
        let line = self.last_words.as_ref()?;
        // Of two equal ones, the daemon that starts first.
        let all = daemons
            .rev()
            .filter_map(|daemon| blame::setting(daemon, &line.text, wanted));
        all.max_by_key(|blamed| blamed.weight.clue)
    }

    /// Equal for two failures of the same kind, whatever times, ports and process ids they quote.
    pub fn digest(&self) -> String {
        let words = self.last_words.as_ref().map(|line| line.text.as_str());
        let words = words
            .or(self.silent.map(HealthCheck::name))
            .unwrap_or_default();
        secrets::digest(words.replace(|it: char| it.is_ascii_digit(), "").as_bytes())
    }
}

impl Diagnosis<'_> {
    /// Nothing, if the service works, is starting, or is not meant to run.
    pub fn cause_now(&self, service: &Service) -> Option<Cause> {
        let Diagnosis { node, snapshot, .. } = self;
        let supervised = snapshot.service(service)?;
        let states = || snapshot.daemons_of(service).map(|it| it.state);
        if states().any(|it| matches!(it, DaemonState::Down | DaemonState::CrashLooping)) {
            return Some(self.cause_of(Symptom {
                service: service.clone(),
                last_words: supervised.fatal_line.clone(),
                was_killed: supervised.was_killed,
                silent: None,
            }));
        }
        let is_silent = |it: &Component| snapshot.state(*it) == DaemonState::NotAnswering;
        let check = match node.in_start_order(service).into_iter().find(is_silent) {
            Some(component) => HealthCheck::Answers(component),
            None if states().any(|it| it == DaemonState::Starting) => return None,
            None if !supervised.presence.has_process() => return None,
            None => snapshot.first_fault(&HealthCheck::of_service(node, service))?,
        };
        Some(self.cause_of(Symptom::silent(service, check)))
    }

    pub fn cause_of(&self, mut symptom: Symptom) -> Cause {
        if symptom.silent.is_some()
            && let Some(supervised) = self
                .snapshot
                .service(&symptom.service)
                .filter(|it| it.has_given_up())
        {
            symptom.last_words.clone_from(&supervised.last_error);
        }
        let sharers = self.node.in_start_order(&symptom.service);
        let by_words = symptom.last_words.as_ref().and_then(|line| line.component);
        let mut component = match sharers[..] {
            [only] => Some(only),
            _ => by_words
                .filter(|it| sharers.contains(it))
                .or(symptom.silent.and_then(HealthCheck::component)),
        };
        let suspects = component.map_or(sharers, |it| vec![it]);
        let mut blamed = symptom.blames(self.node, &suspects, &|_, _| true);
        component = component.or(blamed.as_ref().map(|it| it.component));

        let outside = self.outside(&symptom, component);
        let line = symptom.last_words.as_ref();
        let gave_up = line.is_some_and(|it| it.is_about_a_server() && !it.is_about_a_handshake());
        let is_effect = matches!(
            outside,
            Some(Outside::Lacks(_) | Outside::Met(Hindrance::Runtime | Hindrance::DamagedData))
        );
        if gave_up || is_effect {
            // Such a line quotes settings that have always worked.
            blamed = blamed.filter(|it| !is_effect && self.is_edited(it.component, &it.setting));
        }
        if let Some(Outside::Met(Hindrance::Port | Hindrance::Checkpoint)) = outside {
            blamed = blamed.filter(|it| {
                !self
                    .records
                    .have_present_value(self.node, it.component, &it.setting)
                    || self.is_edited(it.component, &it.setting)
            });
        }
        Cause {
            symptom,
            component,
            blamed,
            outside,
        }
    }

    fn outside(&self, symptom: &Symptom, component: Option<Component>) -> Option<Outside> {
        if symptom.was_killed {
            return Some(Outside::Kill);
        }
        let supervised = self.snapshot.service(&symptom.service);
        let line = symptom.last_words.as_ref();
        let is_frozen = supervised.is_some_and(|it| it.presence == Presence::Frozen);
        if !is_frozen
            && !line.is_some_and(FatalLine::is_its_own_fault)
            && let Some(need) = self.unmet_need(symptom, component)
        {
            return Some(Outside::Lacks(need));
        }
        if is_frozen {
            return Some(Outside::Met(Hindrance::Machine("continue its process")));
        }
        if let Some(datastore) = component.filter(|it| it.is_datastore())
            && let Some(hindrance) = self.of_datastore(datastore, line)
        {
            return Some(Outside::Met(hindrance));
        }
        let line = line.filter(|_| {
            component != Some(Containerd)
                || !symptom
                    .last_words
                    .as_ref()
                    .is_some_and(FatalLine::is_about_the_runtime)
        })?;
        // The API server also says that of its own parts, which an edit can keep from starting.
        let waited_for_another = component.is_some_and(|it| it != ApiServer)
            || self.snapshot.state(ApiServer) == DaemonState::Running;
        let of_a_server =
            (line.is_about_a_server() && waited_for_another).then_some(Hindrance::Server);
        Hindrance::said_by(line).or(of_a_server).map(Outside::Met)
    }

    fn of_datastore(&self, component: Component, line: Option<&FatalLine>) -> Option<Hindrance> {
        let reasons = match self.snapshot.answers.of(component) {
            Liveness::Failing(reasons) => reasons.concat(),
            _ => String::new(),
        };
        let said = format!("{reasons} {}", line.map_or("", |it| &it.text)).to_lowercase();
        if DAMAGED_DATA.iter().any(|words| said.contains(words)) {
            return Some(Hindrance::DamagedData);
        }
        let lacks_quorum = (!reasons.is_empty() && !reasons.contains("ALARM"))
            || said.contains("no available dqlite leader");
        lacks_quorum.then_some(Hindrance::NoQuorum)
    }

    fn unmet_need(&self, symptom: &Symptom, component: Option<Component>) -> Option<Need> {
        let Diagnosis { node, snapshot, .. } = self;
        let service = &symptom.service;
        let sharers = node.components_of(service);
        if matches!(
            symptom.silent,
            Some(HealthCheck::KubeletCredentials | HealthCheck::KubeletRunsPods)
        ) {
            return self.unmet_need_of_working_kubelet(symptom);
        }
        let lacks_its_pod = snapshot.missing_pods().any(|it| it.service == *service);
        let may_be =
            |suspect| sharers.contains(&suspect) && component.is_none_or(|it| it == suspect);
        // All that shares the API server's process dies with it.
        let hangs_on_datastore =
            may_be(ApiServer) || (sharers.contains(&ApiServer) && symptom.silent.is_none());
        if hangs_on_datastore && self.is_out(Dependency::Datastore) {
            return Some(Need::Dependency(Dependency::Datastore));
        }
        if (may_be(Kubelet) || lacks_its_pod) && self.is_out(Dependency::Runtime) {
            return Some(Need::Dependency(Dependency::Runtime));
        }
        if lacks_its_pod && (snapshot.state(Kubelet).is_dead() || snapshot.overlooks_manifests) {
            return Some(Need::Daemon(Kubelet));
        }
        let gave_up = symptom
            .last_words
            .as_ref()
            .is_some_and(FatalLine::is_about_a_server);
        let starts_apiserver = sharers.contains(&Kubelet) && node.is_static_pod(ApiServer);
        let never_ran = lacks_its_pod && symptom.last_words.is_none();
        let is_a_client = sharers.iter().any(|it| it.is_kubernetes())
            && !sharers.contains(&ApiServer)
            && !starts_apiserver
            && !never_ran;
        let is_out =
            self.own_apiserver_is_out() || (gave_up && snapshot.answers.kubelet_access.is_down());
        (is_a_client && is_out).then_some(Need::Daemon(ApiServer))
    }

    /// It answers, but is cut off or has not started a pod. What it has failed to start itself is no excuse.
    fn unmet_need_of_working_kubelet(&self, symptom: &Symptom) -> Option<Need> {
        let Diagnosis { node, snapshot, .. } = self;
        if snapshot.overlooks_manifests {
            return None;
        }
        if self.is_out(Dependency::Runtime) {
            return Some(Need::Dependency(Dependency::Runtime));
        }
        let fails_by_itself = |pod: &&DaemonSnapshot| match &pod.supervised.fatal_line {
            Some(line) => !line.is_about_the_kubelets_part(),
            None => pod.supervised.presence == Presence::Retried,
        };
        if let Some(pod) = snapshot.missing_pods().find(fails_by_itself) {
            return Some(Need::of(pod.component));
        }
        let is_its_doing = snapshot.missing_pods().next().is_some();
        // It shares its process with an API server that runs, and may have been told to refuse it.
        let is_turned_away = node.components_of(&symptom.service).contains(&ApiServer)
            && !self.own_apiserver_is_out();
        (!is_its_doing && !is_turned_away).then_some(Need::Daemon(ApiServer))
    }

    fn own_apiserver_is_out(&self) -> bool {
        let state = self.snapshot.state(ApiServer);
        state == DaemonState::Stopped || (state.should_run() && state != DaemonState::Running)
    }

    /// A datastore without a quorum still reacts, so only the API server can tell.
    pub fn is_out(&self, dependency: Dependency) -> bool {
        let is_not_ready = matches!(
            self.snapshot.answers.of(ApiServer),
            Liveness::Failing(checks) if checks.iter().any(|check| check.starts_with("etcd"))
        );
        let outage = self.snapshot.outage(dependency);
        outage.is_some_and(|it| !it.is_outranked)
            || (dependency == Dependency::Datastore && is_not_ready)
    }
}
