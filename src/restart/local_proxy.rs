//! The supervisor of our own units: the node-local address and HAProxy. Unlike a daemon's, their restart also
//! starts and removes them, as their files say.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::host::Disk;
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{
    Activity, EndedProcess, IfDown, ServiceStatus, Supervisor, Systemd, systemctl,
};
use crate::node::local_proxy::{ADDRESS_UNIT, HAPROXY_UNIT, address_service, haproxy_service};

pub struct OwnUnits {
    disk: Disk,
    /// A reload keeps HAProxy's process, so only this run knows when a unit took up its files.
    updates: RefCell<BTreeMap<Service, Update>>,
}

#[derive(Clone, Copy)]
struct Update {
    at: Uptime,
    failed: bool,
}

impl OwnUnits {
    pub fn new(disk: Disk) -> Self {
        Self {
            disk,
            updates: RefCell::default(),
        }
    }

    fn is_wanted(&self, service: &Service) -> bool {
        let unit = if *service == address_service() {
            ADDRESS_UNIT
        } else {
            HAPROXY_UNIT
        };
        self.disk.exists(Path::new(unit))
    }

    fn update(&self, changed: &[Service]) -> Result<()> {
        let address = address_service();
        let haproxy = haproxy_service();
        if changed.contains(&haproxy) && !self.is_wanted(&haproxy) {
            stop(&haproxy)?;
        }
        // Before the reload, while systemd still knows which address the old unit must take away.
        if changed.contains(&address) {
            stop(&address)?;
        }
        systemctl(&["daemon-reload"])?;
        if self.is_wanted(&address) {
            systemctl(&["start", &address.unit])?;
        }
        if changed.contains(&haproxy) && self.is_wanted(&haproxy) {
            systemctl(&["reload-or-restart", &haproxy.unit])?;
        }
        Ok(())
    }
}

fn stop(service: &Service) -> Result<()> {
    if Systemd.status(service)?.activity != Activity::Stopped {
        systemctl(&["stop", &service.unit])?;
    }
    Ok(())
}

impl Supervisor for OwnUnits {
    fn status(&self, service: &Service) -> Result<ServiceStatus> {
        let Some(update) = self.updates.borrow().get(service).copied() else {
            return Ok(ServiceStatus::new(Activity::Running, None));
        };
        let activity = if update.failed {
            Activity::Failed
        } else {
            Systemd.status(service)?.activity
        };
        Ok(ServiceStatus::new(activity, Some(update.at)))
    }

    fn ended_processes(&self, service: &Service, since: Uptime) -> Vec<EndedProcess> {
        let status = self.status(service).ok();
        Vec::from_iter(status.and_then(|status| status.failure_after(since)))
    }

    fn restart(&self, services: &[Service], _: IfDown) -> Result<()> {
        let at = Uptime::now();
        let result = self.update(services);
        for service in services {
            let failed = result.is_err() && self.is_wanted(service);
            self.updates
                .borrow_mut()
                .insert(service.clone(), Update { at, failed });
        }
        result
    }

    fn log(&self, service: &Service, start_id: Option<&str>) -> Vec<String> {
        Systemd.log(service, start_id)
    }
}
