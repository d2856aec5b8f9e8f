//! systemd, through systemctl and journalctl.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{
    Activity, EndedProcess, Exit, IfDown, ProcessRecord, ServiceStatus, Supervisor, UnitState,
    journal,
};
use crate::host::clock::Uptime;
use crate::host::command;
use crate::host::services::Service;

pub(super) const QUERY_SECONDS: u64 = 10;
/// snapd's units get 30 s to stop.
pub(super) const RESTART_SECONDS: u64 = 40;
const QUERY_TRIES: u32 = 3;
const PROPERTIES: &str = "--property=ActiveState,SubState,Result,Job,MainPID,NRestarts,InvocationID,\
    LoadState,UnitFileState,NeedDaemonReload,ExecMainStatus,MemoryMax,KillMode,\
    ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic,ActiveExitTimestampMonotonic";

pub struct Systemd;

pub fn systemctl(arguments: &[&str]) -> Result<()> {
    command::read("systemctl", arguments, RESTART_SECONDS)?;
    Ok(())
}

impl Systemd {
    /// One query for all of them.
    pub fn statuses(services: &[Service]) -> Result<Vec<ServiceStatus>> {
        let units: Vec<&str> = services.iter().map(|it| it.unit.as_str()).collect();
        let mut statuses = Vec::new();
        for shown in show(&units)?.split("\n\n") {
            statuses.push(with_stops_recognised(UnitProperties::parse(shown))?.status()?);
        }
        anyhow::ensure!(
            statuses.len() == units.len(),
            "`systemctl show` left out a unit"
        );
        Ok(statuses)
    }

    pub fn status(service: &Service) -> Result<ServiceStatus> {
        look_at(service)?.status()
    }
}

impl Supervisor for Systemd {
    fn record(&self, service: &Service, since: Uptime) -> ProcessRecord {
        let unit = look_at(service).unwrap_or_default();
        let mut record =
            journal::record(service, since, unit.has_memory_limit()).unwrap_or_else(|| {
                ProcessRecord {
                    ended: Vec::from_iter(unit.last_automatic_restart()),
                    is_complete: false,
                }
            });
        // The journal may be a moment behind.
        if let Some(failed) = unit.failed_process()
            && !record
                .ended
                .iter()
                .any(|it| it.start_id.is_some() && it.start_id == failed.start_id)
        {
            record.ended.push(failed);
        }
        record.ended.retain(|process| process.started > since);
        record
    }

    fn restart(&self, services: &[Service], if_down: IfDown) -> Result<()> {
        let units: Vec<&str> = services
            .iter()
            .map(|service| service.unit.as_str())
            .collect();
        // Clears the count towards systemd's start limit, past which a restart leaves the service down.
        command::run(
            "systemctl",
            &[&["reset-failed"], &units[..]].concat(),
            QUERY_SECONDS,
        )?;
        let verb = match if_down {
            IfDown::Leave => "try-restart",
            IfDown::Start => "restart",
        };
        systemctl(&[&[verb], &units[..]].concat())
    }

    fn output(&self, service: &Service, start_id: Option<&str>) -> String {
        journal::output(service, start_id)
    }
}

fn look_at(service: &Service) -> Result<UnitProperties> {
    with_stops_recognised(UnitProperties::parse(&show(&[&service.unit])?))
}

/// A daemon that exits with an error when it is told to stop leaves its unit "failed". It is stopped all the same.
fn with_stops_recognised(mut unit: UnitProperties) -> Result<UnitProperties> {
    if unit.activity()? == Activity::Failed
        && unit
            .text("InvocationID")
            .is_some_and(journal::was_told_to_stop)
    {
        unit.0.insert("ActiveState".into(), "inactive".into());
    }
    Ok(unit)
}

/// A query fails now and then, as while systemd reloads, so it is asked again. One that hangs is not.
fn show(units: &[&str]) -> Result<String> {
    let mut tries = 1;
    loop {
        let output = command::run(
            "systemctl",
            &[&["show", PROPERTIES], units].concat(),
            QUERY_SECONDS,
        )?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        anyhow::ensure!(
            tries < QUERY_TRIES,
            "`systemctl show {}` failed: {}",
            units.join(" "),
            output.last_error()
        );
        tries += 1;
        std::thread::sleep(Duration::from_millis(300));
    }
}

#[derive(Default)]
struct UnitProperties(BTreeMap<String, String>);

impl UnitProperties {
    fn parse(shown: &str) -> Self {
        let mut properties = BTreeMap::new();
        for (name, value) in shown.lines().filter_map(|line| line.split_once('=')) {
            properties.insert(name.into(), value.into());
        }
        Self(properties)
    }

    /// systemd writes what it does not have as nothing, or as 0.
    fn text(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !matches!(*value, "" | "0"))
    }

    fn time(&self, name: &str) -> Option<Uptime> {
        self.text(name)?.parse().ok().map(Uptime)
    }

    fn activity(&self) -> Result<Activity> {
        let state = self
            .text("ActiveState")
            .context("systemctl show gave no state")?;
        let has_job = self.text("Job").is_some();
        Ok(match (state, self.text("SubState")) {
            ("active" | "reloading" | "refreshing", _) => Activity::Running,
            ("activating", Some("start" | "start-post")) => Activity::Running,
            ("activating", Some("start-pre" | "condition")) | ("deactivating", _) => {
                Activity::Between
            }
            ("activating", _) => Activity::Crashed,
            // A restart passes through these states.
            _ if has_job => Activity::Between,
            ("failed", _) => Activity::Failed,
            _ => Activity::Stopped,
        })
    }

    fn has_memory_limit(&self) -> bool {
        self.text("MemoryMax")
            .is_some_and(|limit| limit != "infinity")
    }

    fn status(&self) -> Result<ServiceStatus> {
        let activity = self.activity()?;
        let result = self.text("Result").unwrap_or("success");
        let signal = match self.text("ExecMainStatus") {
            Some(signal) if matches!(result, "signal" | "oom-kill") => signal.parse().ok(),
            _ => None,
        };
        // A time-out is that of a stop, which someone asked for.
        let has_failed = matches!(activity, Activity::Crashed | Activity::Failed)
            && !matches!(result, "success" | "timeout");
        Ok(ServiceStatus {
            activity,
            ended: self.time("ExecMainExitTimestampMonotonic"),
            exit: has_failed.then(|| Exit::of_failure(result, signal, self.has_memory_limit())),
            signal: signal.filter(|signal| Exit::is_from_outside(*signal)),
            has_left_cleanly: self.text("ExecMainStatus").is_none(),
            unit: UnitState {
                exists: self.text("LoadState") != Some("not-found"),
                is_enabled: self.text("UnitFileState") == Some("enabled"),
                needs_reload: self.text("NeedDaemonReload") == Some("yes"),
                stop_ends_children: matches!(
                    self.text("KillMode"),
                    Some("control-group" | "mixed")
                ),
            },
            started: self.time("ExecMainStartTimestampMonotonic"),
            start_id: self.text("InvocationID").map(str::to_owned),
            pid: self.text("MainPID").and_then(|pid| pid.parse().ok()),
            automatic_restarts: self
                .text("NRestarts")
                .and_then(|count| count.parse().ok())
                .unwrap_or(0),
        })
    }

    /// The last process, while the service is down because of it. The next start wipes this.
    fn failed_process(&self) -> Option<EndedProcess> {
        let status = self.status().ok()?;
        Some(EndedProcess {
            started: status.started?,
            ended: status.ended?,
            exit: status.exit?,
            start_id: status.start_id,
        })
    }

    /// All that is known without a journal: that a process ended by itself, and when.
    fn last_automatic_restart(&self) -> Option<EndedProcess> {
        self.text("NRestarts")?;
        let ended = self.time("ActiveExitTimestampMonotonic")?;
        Some(EndedProcess {
            started: ended,
            ended,
            exit: Exit::Failed,
            start_id: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(properties: &str) -> UnitProperties {
        UnitProperties::parse(&properties.replace(' ', "\n"))
    }

    #[test]
    fn a_restart_under_way_is_neither_a_stop_nor_a_failure() {
        for (properties, activity) in [
            ("ActiveState=active SubState=running", Activity::Running),
            (
                "ActiveState=deactivating SubState=stop-sigterm Job=7",
                Activity::Between,
            ),
            (
                "ActiveState=inactive SubState=dead Job=7",
                Activity::Between,
            ),
            (
                "ActiveState=failed SubState=failed Job=7",
                Activity::Between,
            ),
            (
                "ActiveState=activating SubState=start-pre Job=7",
                Activity::Between,
            ),
            (
                "ActiveState=activating SubState=auto-restart Job=",
                Activity::Crashed,
            ),
            ("ActiveState=failed SubState=failed Job=0", Activity::Failed),
            ("ActiveState=inactive SubState=dead Job=", Activity::Stopped),
        ] {
            assert_eq!(
                unit(properties).activity().unwrap(),
                activity,
                "{properties}"
            );
        }
    }

    #[test]
    fn only_its_own_error_or_limit_is_a_failure() {
        let ended =
            "ActiveState=failed ExecMainStartTimestampMonotonic=5 ExecMainExitTimestampMonotonic=9";
        for (result, exit) in [
            ("exit-code ExecMainStatus=9", Some(Exit::Failed)),
            ("signal ExecMainStatus=9", Some(Exit::Killed)),
            ("signal ExecMainStatus=6", Some(Exit::Failed)),
            ("oom-kill MemoryMax=infinity", Some(Exit::Killed)),
            ("oom-kill MemoryMax=1048576", Some(Exit::Failed)),
            ("success", None),
            ("timeout", None),
        ] {
            let process = unit(&format!("{ended} Result={result}")).failed_process();
            assert_eq!(process.map(|it| it.exit), exit, "{result}");
        }
    }
}
