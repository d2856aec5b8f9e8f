//! `hook undo`: takes back one change.

mod later_changes;
mod target;

use anyhow::{Result, bail, ensure};

use self::target::Target;
use super::{Run, RunMode};
use crate::checks;
use crate::finding::{Finding, ServicePatch};
use crate::judge::judge;
use crate::node::{FileChange, Node};
use crate::report::{Outcome, Report};
use crate::store::history::{Entry, Kind};
use crate::store::{Lock, State};

pub fn run(run: &Run, report: &mut Report) -> Result<()> {
    let lock = match run.job.mode {
        RunMode::Apply => Some(super::lock(run.store, run.rules)?),
        _ => None,
    };
    let lock = lock.as_ref();
    let recovery = run.recover(lock, report)?;
    let before = run.read_node()?;
    report.identify(&before);
    // A dry run has not finished the interrupted change, and must go on as if it had.
    let mut node = before.clone();
    let mut interrupted = None;
    if let (None, Some(recovery)) = (lock, recovery) {
        for change in &recovery.writes {
            node.replace_file(&change.path, change.after.clone())?;
        }
        interrupted = Some(recovery);
    }

    let undo = Undo {
        run,
        lock,
        before: &before,
    };
    let target = match run.job.change {
        Some(id) => target::numbered(run.store, &node, id, interrupted)?,
        None => target::newest(run.store, interrupted)?,
    };
    match target {
        Target::Change(entry, changes) => undo.take_back(node, *entry, &changes, report)?,
        Target::InterruptedUndo(id) => undo.finish(node, id, report)?,
    }
    lock.map_or(Ok(()), Lock::end_undo)
}

struct Undo<'a> {
    run: &'a Run<'a>,
    lock: Option<&'a Lock<'a>>,
    before: &'a Node,
}

impl Undo<'_> {
    fn take_back(
        &self,
        node: Node,
        target: Entry,
        changes: &[FileChange],
        report: &mut Report,
    ) -> Result<()> {
        let id = target.id;
        let copies = self.run.store.path.join(format!("history/{id}"));
        ensure!(
            target.fits(&node),
            "change {id} was made on revision {} of the snap, and is not replayed on another; its files are in {}",
            target.revision.as_deref().unwrap_or("none"),
            copies.display()
        );
        ensure!(
            self.run.job.force
                || !target
                    .membership
                    .as_ref()
                    .is_some_and(|it| it.was_reset(&node)),
            "change {id} was made before this node was reset, and its files have been written anew since; they are in \
             {} as they were. Add --force to undo it all the same",
            copies.display()
        );
        ensure!(
            target.service_patch.is_none() || self.run.may_probe(),
            "change {id} was to the cluster; undo it without --root"
        );
        let mut after = node.clone();
        for (index, change) in changes.iter().enumerate() {
            let edited_since = after.take_back(change)?;
            ensure!(
                edited_since.is_empty(),
                "{} has been edited since change {id} ({}), and undoing would lose that; the file as it was before is \
                 {}/{index}.before",
                change.path.display(),
                edited_since.join(", "),
                copies.display()
            );
        }

        if !self.run.job.force
            && let Some((_, fault)) = judge(&node, &after)
                .fatal()
                .find(|(id, _)| *id == checks::checkpoints::CHECK.id)
        {
            bail!(
                "{}; nothing was changed (--force goes ahead)",
                fault.without_place()
            );
        }

        let edits: Vec<String> = target.edits.iter().map(|record| record.shown()).collect();
        let finding = Finding::change(
            format!("change {id} ({})", edits.join("; ")),
            "undo it",
            Vec::new(),
        );
        let entry = Entry {
            reverts: vec![id],
            edits: target.edits,
            service_patch: target.service_patch.map(|patch| ServicePatch {
                forward: patch.backward,
                backward: patch.forward,
            }),
            ..Entry::new(&node, self.run.job.command, Kind::Undo)
        };
        if let Some(lock) = self.lock {
            lock.begin_undo(id)?;
        }
        self.carry_out(&after, entry, &finding, report)?;
        if !report.taken_back {
            warn_of_fatal_faults(&node, &after, report);
        }
        Ok(())
    }

    /// Its files are right by now, but its restart may be pending.
    fn finish(&self, node: Node, id: u32, report: &mut Report) -> Result<()> {
        let problem = format!("the undo of change {id} was interrupted");
        let finding = Finding::change(problem, "finish it, and undo nothing more", Vec::new());
        self.carry_out(
            &node,
            Entry::new(&node, self.run.job.command, Kind::Undo),
            &finding,
            report,
        )
    }

    fn carry_out(
        &self,
        after: &Node,
        mut entry: Entry,
        finding: &Finding,
        report: &mut Report,
    ) -> Result<()> {
        entry.restarts = self.before.affected_services(after);
        let carried_out = self.run.carry_out(self.lock, self.before, after, entry)?;
        let outcome = match self.lock {
            None => Outcome::Planned,
            Some(_) if carried_out.kept_after_rollback().is_some() => Outcome::RolledBack,
            Some(_) => Outcome::Applied,
        };
        report.add("undo", finding, outcome);
        carried_out.report(after, report)?;
        self.run
            .describe(after, &State::load(self.run.store)?, report);
        Ok(())
    }
}

/// A person may go back to settings that stop a daemon, but should know.
fn warn_of_fatal_faults(before: &Node, after: &Node, report: &mut Report) {
    for (fix, fault) in judge(before, after).fatal() {
        let remedy = if fault.edits.is_empty() {
            fault.remedy
        } else {
            format!("run `hook repair --only {fix}` before the next start")
        };
        let problem = format!(
            "warning: the undo brings back a fatal fault: {}",
            fault.problem
        );
        let note = Finding::note(problem, remedy);
        report.say(
            "undo",
            &Finding {
                place: fault.place,
                ..note
            },
        );
    }
}
