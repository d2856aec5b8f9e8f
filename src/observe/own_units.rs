//! The supervisor of our own units: the node-local address, HAProxy and the stock port. Unlike a daemon's, their
//! restart also starts and removes them, as their files say.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::supervisor::{
    Activity, IfDown, ProcessRecord, ServiceStatus, Supervisor, Systemd, systemctl,
};
use crate::host::{Disk, command};
use crate::node::local_proxy::{ADDRESS_UNIT, address_service, haproxy_service};
use crate::node::stock_port;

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

    pub fn status(&self, service: &Service) -> Result<ServiceStatus> {
        let Some(update) = self.updates.borrow().get(service).copied() else {
            return Ok(ServiceStatus::new(Activity::Running, None));
        };
        let activity = if update.failed {
            Activity::Failed
        } else if !self.is_wanted(service) {
            Activity::Stopped
        } else {
            Systemd::status(service)?.activity
        };
        Ok(ServiceStatus::new(activity, Some(update.at)))
    }

    fn is_wanted(&self, service: &Service) -> bool {
        self.disk.exists(&stock_port::unit_file(&service.unit))
    }

    /// Whether the unit that systemd has loaded is for the same address as the file. A stop would then only
    /// interrupt it.
    fn keeps_its_address(&self) -> Result<bool> {
        let Some(file) = self.disk.read(Path::new(ADDRESS_UNIT))? else {
            return Ok(false);
        };
        let unit = address_service().unit;
        let loaded = command::read("systemctl", &["show", "--property=ExecStart", &unit], 10)?;
        Ok(address_in(&loaded) == address_in(&String::from_utf8_lossy(&file)))
    }

    fn update(&self, changed: &[Service]) -> Result<()> {
        let address = address_service();
        let haproxy = haproxy_service();
        let stock_port = stock_port::service();
        // First, because HAProxy may want the port. The waiter goes before the socket that it would start.
        if changed.contains(&stock_port) {
            for unit in [stock_port::WAITER, stock_port::SOCKET, stock_port::PROXY] {
                stop(&Service {
                    name: unit.into(),
                    unit: unit.into(),
                })?;
            }
        }
        if changed.contains(&haproxy) && !self.is_wanted(&haproxy) {
            stop(&haproxy)?;
        }
        // Before the reload, while systemd still knows which address the old unit must take away.
        if changed.contains(&address) && !self.keeps_its_address()? {
            stop(&address)?;
        }
        systemctl(&["daemon-reload"])?;
        if self.is_wanted(&address) {
            systemctl(&["start", &address.unit])?;
        }
        if changed.contains(&haproxy) && self.is_wanted(&haproxy) {
            systemctl(&["reload-or-restart", &haproxy.unit])?;
        }
        if changed.contains(&stock_port) && self.is_wanted(&stock_port) {
            systemctl(&["start", &stock_port.unit])?;
        }
        Ok(())
    }
}

/// Without this, someone else's restart of the API server would move it and leave the stock port silent. It starts and
/// stops nothing.
pub fn load_stock_port_units(affected: &[Service]) {
    if affected.contains(&stock_port::service())
        && let Err(error) = systemctl(&["daemon-reload"])
    {
        // The restart stays pending, and reloads again.
        log::debug!("{error:#}");
    }
}

fn address_in(command: &str) -> Option<&str> {
    let (_, rest) = command.split_once("ip address replace ")?;
    rest.split(' ').next()
}

fn stop(service: &Service) -> Result<()> {
    if Systemd::status(service)?.activity != Activity::Stopped {
        systemctl(&["stop", &service.unit])?;
    }
    // A stop leaves a failure on record, where it would count against the unit's next files, or their removal.
    if Systemd::status(service)?.activity == Activity::Failed {
        systemctl(&["reset-failed", &service.unit])?;
    }
    Ok(())
}

impl Supervisor for OwnUnits {
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord {
        let status = self.status(service);
        status
            .map(|status| status.as_record(since))
            .unwrap_or_default()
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

    fn output(&self, service: &Service, start_id: Option<&str>) -> String {
        Systemd.output(service, start_id)
    }
}
