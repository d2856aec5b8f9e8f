//! The distribution's services whose settings we do not read.

use super::state::state_of;
use super::{DaemonState, Presence, ServiceSnapshot, System};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{Activity, ServiceStatus};
use crate::kube::Role;
use crate::node::Node;
use crate::probe::Liveness;

pub struct OtherService {
    pub service: Service,
    pub state: DaemonState,
    pub supervised: ServiceSnapshot,
}

pub(super) fn of(node: &Node) -> Vec<Service> {
    let of_proxy = node
        .profile
        .worker_proxy
        .iter()
        .filter(|_| node.role == Role::Worker)
        .flat_map(|it| &it.services);
    node.profile
        .other_services
        .iter()
        .chain(of_proxy)
        .map(|name| node.profile.service(name))
        .collect()
}

/// Only those that have a unit here.
pub(super) fn look(
    system: &dyn System,
    services: Vec<Service>,
    statuses: &[ServiceStatus],
) -> Vec<OtherService> {
    let mut found = Vec::new();
    for (service, status) in services
        .into_iter()
        .zip(statuses)
        .filter(|(_, status)| status.unit.exists)
    {
        // A wrapper that is switched off exits with no error.
        let is_off =
            status.activity == Activity::Stopped || (status.is_down() && status.has_left_cleanly);
        let supervised = if is_off {
            ServiceSnapshot::new(Presence::SwitchedOff)
        } else {
            ServiceSnapshot::of_unit(system, &service, status, Uptime::default())
        };
        let state = state_of(supervised.presence, supervised.failures, &Liveness::Unknown);
        found.push(OtherService {
            service,
            state,
            supervised,
        });
    }
    found
}
