//! A daemon is about to start, and the ordinary run has failed: the state is damaged, or its disk is full. What is
//! sure to stop the daemon is fixed all the same, with no record in the history.

use anyhow::Result;

use super::inputs::{self, Inputs};
use super::{Job, Trigger};
use crate::finding::Finding;
use crate::fixes::Context;
use crate::host::Host;
use crate::node::Node;
use crate::plan::{Plan, Scope};
use crate::report::{Outcome, Report};
use crate::store::{State, Store, transaction};

pub fn run(host: &Host, job: &Job, report: &mut Report) {
    if let Err(error) = fix_fatal_faults(host, job, report) {
        log::debug!("fatal faults are not fixed either: {error:#}");
    }
}

fn fix_fatal_faults(host: &Host, job: &Job, report: &mut Report) -> Result<()> {
    // The holds and the recorded settings count even where the format file is damaged, or newer.
    let store = Store::of_any_format(host);
    let inputs = Inputs::fallback(host, job, &store);
    if inputs.is_audit() {
        return Ok(());
    }
    let rules = Trigger::PreStart.rules();
    let profile = inputs::profile(host, rules)?;
    // If the lock cannot even be made, no other run has it either.
    let lock = store.lock(rules);
    if matches!(lock, Ok(None)) {
        return Ok(());
    }
    let state = State::load(&store).unwrap_or_else(|_| State::from_history(&store));
    let node = Node::read(&host.disk, profile, None)?;
    let skip = inputs.settings.skip.iter().flatten().chain(job.skip);
    let scope = Scope {
        only: job.only,
        skip: skip.map(String::as_str).collect(),
        held: state.holds(node.minor).map(|hold| &hold.record).collect(),
        only_fatal: true,
        ..Scope::unattended()
    };
    let context = Context {
        reports: false,
        ..Context::offline(&inputs.settings)
    };
    let plan = Plan::make(&node, &context, &scope, &[], &[]);
    let changes = plan.after.files.changes();
    if changes.is_empty() {
        return Ok(());
    }
    transaction::write_unrecorded(&node, &changes)?;

    report.identify(&node);
    for found in &plan.findings {
        let outcome = if found.is_planned() {
            Outcome::Applied
        } else {
            Outcome::Left
        };
        report.add(&found.fix, &found.finding, outcome);
    }
    report.show_changes(&node, &changes);
    let problem = "the run could not go on, so only fatal faults were fixed; the other fixes, the patches and \
        any restart were skipped, and `hook undo` does not know of this change";
    report.say(
        "state",
        &Finding::manual(
            problem,
            "correct what the error names, then run `hook repair`",
        ),
    );
    Ok(())
}
