//! Notices a node that has lost its wiring, as it does with `snap remove microk8s`, and wires it again.

use anyhow::Result;

use super::{Run, RunMode, wiring_of};
use crate::finding::Finding;
use crate::report::{Outcome, Report, Wiring};
use crate::store::wiring;

pub fn run(run: &Run, mode: RunMode, report: &mut Report) -> Result<()> {
    if run.rules.is_before_a_start() || !wiring::was_wired(run.host) {
        return Ok(());
    }
    if mode == RunMode::Apply {
        wiring::record_existing(run.host);
    }
    let is_narrowed = run.job.only.is_some() || run.job.request.is_some();
    if is_narrowed {
        return Ok(());
    }
    let node = run.read_node()?;
    // A node that an earlier release wired lacks these, which is no fault.
    let lacks_recording = run
        .profile
        .services_of_dependencies()
        .any(|it| !wiring::is_wired(run.host, &it));
    if mode != RunMode::Check && lacks_recording && wiring_of(run.host, &node) == Wiring::Wired {
        match wiring::restore(run.host, &run.profile, mode == RunMode::DryRun) {
            Ok(written) => report.wiring_changed = written,
            Err(error) => log::warn!("the runtime and the datastore are not wired: {error:#}"),
        }
    }
    if !run.rules.is_a_persons() {
        return Ok(());
    }
    let mut unwired = Vec::new();
    for service in node.services_to_wire() {
        if !wiring::is_wired(run.host, &service) {
            unwired.push(service.name);
        }
    }
    if unwired.is_empty() {
        return Ok(());
    }
    let problem = format!(
        "this node was wired, but the hooks no longer run before a start of {}; removing a snap can delete its \
         drop-ins (if you meant to unwire the node, run `hook-install --remove`)",
        unwired.join(", ")
    );
    let finding = Finding::change(&problem, "wire it again", Vec::new());
    if mode == RunMode::Check {
        report.say("wiring", &finding);
        return Ok(());
    }

    let dry_run = mode == RunMode::DryRun;
    match wiring::restore(run.host, &run.profile, dry_run) {
        Ok(written) => {
            let outcome = if dry_run {
                Outcome::Planned
            } else {
                Outcome::Applied
            };
            report.add("wiring", &finding, outcome);
            report.wiring_changed = written;
        }
        Err(error) => {
            let remedy = format!("run `hook-install`. This run cannot wire it: {error:#}");
            report.say("wiring", &Finding::manual(problem, remedy));
        }
    }
    Ok(())
}
