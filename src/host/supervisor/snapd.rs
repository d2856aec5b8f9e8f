//! snapd, through snapctl. It knows only whether a service is active, and only for the snap that we run in.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;

use super::systemd::{QUERY_SECONDS, RESTART_SECONDS};
use super::{Activity, IfDown, ProcessRecord, ServiceStatus, Supervisor, journal};
use crate::host::clock::Uptime;
use crate::host::services::Service;
use crate::host::{Host, command};

#[derive(Default)]
pub struct Snapd {
    /// The only starts whose time is known are those that this run has asked for.
    restarted: RefCell<BTreeMap<Service, Uptime>>,
}

impl Snapd {
    /// systemctl acts at once and tells a new process from an old one, so snapctl is the last resort.
    pub fn is_needed(host: &Host, distribution_snap: Option<&str>) -> bool {
        let Some(snap) = &host.snap else { return false };
        let is_inside = Some(snap.name.as_str()) == distribution_snap;
        is_inside && (snap.strict || command::on_path("systemctl").is_none())
    }

    pub fn status(&self, service: &Service) -> Result<ServiceStatus> {
        let table = match command::read("snapctl", &["services", &service.name], QUERY_SECONDS) {
            // Not every track of a snap has each service.
            Err(error) if error.to_string().contains("unknown service") => {
                let mut absent = ServiceStatus::new(Activity::Stopped, None);
                absent.unit.exists = false;
                return Ok(absent);
            }
            other => other?,
        };
        let is_active = table
            .lines()
            .skip(1)
            .any(|row| row.split_whitespace().nth(2) == Some("active"));
        let started = self.restarted.borrow().get(service).copied();
        let activity = match (is_active, started) {
            (true, _) => Activity::Running,
            // snapctl shows a failure as it does a stop. Straight after our own restart it is a failure.
            (false, Some(_)) => Activity::Failed,
            (false, None) => Activity::Stopped,
        };
        Ok(ServiceStatus::new(activity, started))
    }
}

impl Supervisor for Snapd {
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord {
        let status = self.status(service);
        status
            .map(|status| status.as_record(since))
            .unwrap_or_default()
    }

    /// snapctl starts a stopped service too, so it relies on the status that the caller has just seen.
    fn restart(&self, services: &[Service], _: IfDown) -> Result<()> {
        let mut arguments = vec!["restart"];
        arguments.extend(services.iter().map(|service| service.name.as_str()));
        let asked = Uptime::now();
        let result = command::read("snapctl", &arguments, RESTART_SECONDS);
        for service in services {
            // After an error, a service that is active may well have its old process.
            let may_be_old = result.is_err() && self.status(service)?.activity == Activity::Running;
            if !may_be_old {
                self.restarted.borrow_mut().insert(service.clone(), asked);
            }
        }
        result.map(drop)
    }

    fn output(&self, service: &Service, _: Option<&str>) -> String {
        journal::output(service, None)
    }
}
