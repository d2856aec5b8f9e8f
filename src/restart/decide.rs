//! Decides what to do about each service that a change affects, or that is still owed a restart.

use std::time::Duration;

use anyhow::Result;

use super::{gate, rollback};
use crate::fixes;
use crate::host::services::{Activity, Manager, Service, ServiceStatus};
use crate::kube::Component::{self, ApiServer, Kubelet, Proxy};
use crate::node::Node;
use crate::node::local_proxy::is_ours;
use crate::node::settings::Settings;
use crate::probe::Probe;
use crate::store::state::{Baseline, Owed};
use crate::store::{State, Store};

/// A process that has lasted this long has proven its change, though the run that was watching it died.
const PROVEN: Duration = Duration::from_secs(3600);

pub struct Policy {
    pub manager: Manager,
    /// Restart nothing, and leave it all owed.
    pub defer: bool,
    pub spare_apiserver: bool,
    pub force: bool,
    /// A join gives the kubelet its own name back.
    pub may_rename: bool,
    /// Whether snapd only queues the restart, so that it cannot be watched.
    pub queued: bool,
    pub patience: Duration,
}

pub enum Action {
    Restart(Baseline),
    /// It has been restarted, but the run that was watching it died.
    Verify(Baseline),
    /// It stays owed, for this reason.
    Defer(&'static str),
    /// It stays owed, because restarting would do this harm.
    Withhold(String),
    /// It is down, and reads the new files when it next starts.
    Idle(Activity),
    /// It has started since the change, or never read one that is now undone.
    Settled,
}

pub struct Due {
    pub service: Service,
    pub action: Action,
    /// Whether an earlier restart of ours may have left it down.
    pub(super) revive: bool,
    /// The earlier changes that its process has read and works with, so that a failed restart is not their fault.
    pub(super) proven: Vec<u32>,
    components: Vec<Component>,
    /// Whether its kubeconfigs will dial another server.
    redirected: bool,
}

pub struct Survey<'a> {
    pub store: &'a Store,
    pub before: &'a Node,
    pub after: &'a Node,
    pub policy: &'a Policy,
}

impl Survey<'_> {
    /// For before any write, while the files still describe what is running.
    pub fn dues(&self, affected: &[Service]) -> Result<Vec<Due>> {
        let state = State::load(self.store)?;
        let owed = state
            .owed
            .iter()
            .map(|owed| &owed.service)
            .filter(|service| !affected.contains(service));
        let due = |service| self.due(service, affected.contains(service), &state);
        let mut dues: Vec<Due> = affected
            .iter()
            .chain(owed)
            .map(due)
            .collect::<Result<_>>()?;
        let waits = |due: &Due| matches!(due.action, Action::Defer(_) | Action::Withhold(_));
        if dues
            .iter()
            .any(|due| due.components.contains(&ApiServer) && waits(due))
        {
            for due in dues
                .iter_mut()
                .filter(|due| due.redirected && matches!(due.action, Action::Restart(_)))
            {
                due.action =
                    Action::Defer("it would dial the API server where that does not listen yet");
            }
        }
        Ok(dues)
    }

    /// For after the write: a service that was down may have started in between, with the old files.
    pub fn look_again(&self, dues: &mut [Due]) -> Result<()> {
        let state = State::load(self.store)?;
        for due in dues
            .iter_mut()
            .filter(|due| matches!(due.action, Action::Idle(_)))
        {
            *due = self.due(&due.service, false, &state)?;
        }
        Ok(())
    }

    fn due(&self, service: &Service, changed: bool, state: &State) -> Result<Due> {
        let (policy, ours) = (self.policy, is_ours(service));
        let owed = state
            .owed
            .iter()
            .find(|owed| owed.service == *service && owed.since.is_this_boot());
        let components = self.after.components_of(service);
        let (action, proven) = (Action::Settled, Vec::new());
        let mut due = Due {
            service: service.clone(),
            action,
            revive: false,
            proven,
            components,
            redirected: false,
        };
        if !changed && owed.is_none() || due.components.is_empty() && !ours {
            return Ok(due);
        }
        let status = if ours {
            Manager::Systemctl
        } else {
            policy.manager
        }
        .status(service)?;
        let has_started = !ours && owed.is_some_and(|owed| owed.since.precedes_start(&status));
        let outlasted =
            has_started && status.activity == Activity::Running && status.age() > Some(PROVEN);
        let begun = owed
            .and_then(|owed| owed.baseline.clone())
            .filter(|_| !outlasted);
        due.revive = begun.is_some();
        let (proven, unread) = split_changes(owed, status.started.filter(|_| !ours && !due.revive));
        due.proven = proven;

        let knows_start = status.started.is_some() && !ours && !due.revive && !unread.is_empty();
        let running = rollback::without(self.store, self.before, unread)?.0;
        let undone = knows_start
            && due
                .components
                .iter()
                .all(|&it| running.reads_the_same(self.after, it));
        let current = has_started && !changed;
        let spared = policy.spare_apiserver && due.components.contains(&ApiServer);
        due.action = match (status.activity, begun) {
            (Activity::Stopped | Activity::Starting, _) if !ours => Action::Idle(status.activity),
            (Activity::Crashed | Activity::Failed, None) if !ours => Action::Idle(status.activity),
            (_, None) if current || undone => Action::Settled,
            _ if policy.defer => Action::Defer("restarts were turned off for this run"),
            (Activity::Running, _) if spared => Action::Defer(
                "snaps refresh on many nodes at once, so a refresh never restarts an API server",
            ),
            (_, Some(baseline)) if current => Action::Verify(baseline),
            (_, begun) => {
                let server = |node: &Node, component| {
                    Some(
                        node.kubeconfig(&node.kubeconfig_path(component)?)
                            .ok()??
                            .server,
                    )
                };
                due.redirected = due
                    .components
                    .iter()
                    .any(|&it| server(&running, it) != server(self.after, it));
                match self.objection(&running, &due.components)? {
                    Some(harm) => Action::Withhold(harm),
                    None => Action::Restart(
                        begun.unwrap_or_else(|| gate::baseline(&running, service, &status)),
                    ),
                }
            }
        };
        Ok(due)
    }

    /// A restart also activates whatever other people have edited since the last one.
    fn objection(&self, running: &Node, components: &[Component]) -> Result<Option<String>> {
        let after = self.after;
        if self.policy.force {
            return Ok(None);
        }
        let mut faults = fixes::faults(after, &Settings::default())
            .into_iter()
            .map(|(_, fault)| fault);
        if let Some(fault) =
            faults.find(|fault| fault.fatal_to.is_some_and(|hit| components.contains(&hit)))
        {
            return Ok(Some(format!(
                "it would meet a fatal fault ({})",
                fault.located()
            )));
        }
        let name = |component| after.name(component).ok().map(|name| name.text);
        let next =
            name(Kubelet).filter(|_| !self.policy.may_rename && after.naming_provider().is_none());
        let Some(next) = next else { return Ok(None) };
        let harm = if components.contains(&Kubelet) {
            "rename the running kubelet"
        } else if components.contains(&Proxy) && name(Proxy).as_ref() == Some(&next) {
            "move kube-proxy alone, ahead of the kubelet,"
        } else {
            return Ok(None);
        };
        let now = self.kubelet_name(running)?.filter(|now| *now != next);
        Ok(now.map(|now| format!("it would {harm} from {now:?} to {next:?}")))
    }

    /// kubelite may tell nothing, but an edit of our own still shows in the files that it started with.
    fn kubelet_name(&self, running: &Node) -> Result<Option<String>> {
        let service = running
            .services()
            .find(|(_, components)| components.contains(&Kubelet));
        let status: Option<ServiceStatus> = service
            .map(|(service, _)| self.policy.manager.status(&service))
            .transpose()?;
        let Some(status) = status.filter(|status| status.activity != Activity::Stopped) else {
            return Ok(None);
        };
        Ok(Probe(running)
            .running_kubelet_name(status.pid)
            .or_else(|| Some(running.name(Kubelet).ok()?.text)))
    }
}

/// The owed changes that were written before a start, and those that were not.
fn split_changes(owed: Option<&Owed>, started: Option<u64>) -> (Vec<u32>, Vec<u32>) {
    let changes = || owed.into_iter().flat_map(|owed| &owed.changes);
    let ids = |read| {
        changes()
            .filter(|change| (started > Some(change.at)) == read)
            .map(|change| change.id)
            .collect()
    };
    (ids(true), ids(false))
}
