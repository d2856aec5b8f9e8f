//! Plans a rollback: our edits come out of the files as they are now, and everyone else's stay.

use anyhow::Result;

use crate::checks;
use crate::diagnosis::EditedSetting;
use crate::finding::{Finding, edited};
use crate::host::services::Service;
use crate::judge::{Found, fatal_faults, judge};
use crate::node::{FileChange, Node};
use crate::plan::EditRecord;
use crate::store::Store;
use crate::store::history::{self, Entry, Kind};

pub enum Rollback {
    Possible(Box<RollbackPlan>),
    /// With the reason.
    Impossible(String),
}

pub struct RollbackPlan {
    pub before: Node,
    pub after: Node,
    pub entry: Entry,
    /// The edits that stay, because the files from before them are known to stop a daemon.
    pub kept: Vec<EditRecord>,
    pub kept_changes: Vec<FileChange>,
    /// The names of the settings that stay, because they are protections and have been in force.
    pub protected: Vec<String>,
}

/// The node without some changes, and the entry that would say so.
pub struct TakenBack {
    pub without: Node,
    pub entry: Entry,
}

/// `node` is as it is on disk.
pub fn take_back(store: &Store, node: &Node, suspects: &[u32]) -> Result<TakenBack> {
    let mut entry = Entry::new(node, "rollback", Kind::Rollback);
    let mut without = node.clone();
    let rolled_back = history::rolled_back(store)?;
    for (old, changes) in history::newest_first(store, node, suspects)? {
        if old.kind == Kind::Rollback || rolled_back.contains(&old.id) {
            continue;
        }
        for change in &changes {
            // A setting that someone has changed since is theirs, and stays.
            without.take_back(change)?;
        }
        entry.reverts.push(old.id);
        if old.kind == Kind::Change {
            entry.edits.extend(old.edits);
        }
    }
    Ok(TakenBack { without, entry })
}

/// `failed` is the service that is worse on the changes.
pub fn plan(
    node: &Node,
    taken_back: TakenBack,
    failed: &Service,
    protected: &[&EditedSetting],
) -> Result<Rollback> {
    let TakenBack {
        without: restored,
        mut entry,
    } = taken_back;
    let (mut after, kept) = keep_fatal_fixes(&restored, &entry.edits)?;
    for EditedSetting {
        component,
        difference,
    } in protected
    {
        after.copy_setting(*component, &difference.setting, node)?;
    }
    let protected: Vec<String> = protected
        .iter()
        .map(|it| it.difference.name.clone())
        .collect();
    entry.edits.retain(|record| !record.is_among(&kept));
    if let Some(fault) = fatal_fault(node, &after, failed) {
        return Ok(known_to_be_fatal(&fault));
    }
    entry.restarts = node.affected_services(&after);
    if !entry.restarts.contains(failed) {
        return Ok(match fatal_fault(node, &restored, failed) {
            Some(fault) => known_to_be_fatal(&fault),
            None if !protected.is_empty() => Rollback::Impossible(format!(
                "{} has been in force as a protection, and only a person takes that back",
                protected.join(" and ")
            )),
            None => Rollback::Impossible("no edit of ours is left to take back".into()),
        });
    }
    let kept_changes = differences(&restored, &after)?;
    Ok(Rollback::Possible(Box::new(RollbackPlan {
        before: node.clone(),
        after,
        entry,
        kept,
        kept_changes,
        protected,
    })))
}

fn known_to_be_fatal(fault: &Finding) -> Rollback {
    Rollback::Impossible(format!(
        "the settings from before are known to be fatal ({})",
        fault.located()
    ))
}

/// Makes again those of the `taken_back` edits that fix a fatal fault.
fn keep_fatal_fixes(restored: &Node, taken_back: &[EditRecord]) -> Result<(Node, Vec<EditRecord>)> {
    let mut node = restored.clone();
    let mut kept: Vec<EditRecord> = Vec::new();
    // One fix can bring the next fault into view, as when a file's syntax is corrected.
    loop {
        let kept_so_far = kept.len();
        for (fix, fault) in fatal_faults(&node) {
            let records: Vec<EditRecord> = fault
                .edits
                .iter()
                .map(|edit| EditRecord::new(fix, edit))
                .collect();
            if records
                .iter()
                .any(|record| record.is_among(taken_back) && !record.is_among(&kept))
            {
                node = edited(&node, &fault.edits)?;
                kept.extend(records);
            }
        }
        if kept.len() == kept_so_far {
            return Ok((node, kept));
        }
    }
}

/// A fault of `after` that stops the failed service, or that going there from `now` would bring to any other.
fn fatal_fault(now: &Node, after: &Node, failed: &Service) -> Option<Finding> {
    let components = now.components_of(failed);
    let verdict = judge(now, after);
    // What only our tables object to, and the node has either way, may well be what the old process ran on.
    let stops_it = |(id, fault): &&Found| {
        !checks::rests_on_tables(id) && components.iter().any(|it| fault.stops(*it))
    };
    let standing = verdict.standing.iter().find(stops_it).cloned();
    let (_, fault) = standing.or_else(|| verdict.fatal().next())?;
    Some(fault)
}

/// Both nodes come from the same one on disk.
fn differences(one: &Node, other: &Node) -> Result<Vec<FileChange>> {
    let mut differences: Vec<FileChange> = Vec::new();
    for FileChange { path, .. } in one.files.changes().into_iter().chain(other.files.changes()) {
        let before = one.files.read(&path)?;
        let after = other.files.read(&path)?;
        if before != after && !differences.iter().any(|known| known.path == path) {
            differences.push(FileChange {
                path,
                before,
                after,
                ownership: None,
            });
        }
    }
    Ok(differences)
}
