//! What outlives a run besides the history: holds, and restarts that are owed.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder::{Lock, Store};
use super::history::{Entry, Kind};
use crate::host::services::{Moment, Service};
use crate::kube::Minor;
use crate::plan::is_request;

const FILE: &str = "state.json";
const MOST_HOLDS: usize = 200;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct State {
    holds: Vec<Hold>,
    pub owed: Vec<Owed>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Hold {
    pub fix: String,
    pub edit: String,
    pub track: Option<Minor>,
    /// The history entry that undid the edit or rolled it back.
    pub by: u32,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Owed {
    pub service: Service,
    /// When its files were last written. A start after this settles the debt.
    pub since: Moment,
    /// The history entries to take back if the restart makes it worse.
    pub changes: Vec<Written>,
    /// Present once a restart has begun, so that the next run can finish an interrupted health check.
    pub baseline: Option<Baseline>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Written {
    pub id: u32,
    /// On the clock of `Moment`.
    pub at: u64,
}

/// How a service was before its restart.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Baseline {
    /// The names of the checks that passed.
    pub healthy: Vec<String>,
    /// False if it was crashing already.
    pub stable: bool,
}

impl State {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(store.read_json(FILE)?.unwrap_or_default())
    }

    pub fn save(&self, lock: &Lock) -> Result<()> {
        lock.write_json(FILE, self)
    }

    /// Where either version is unknown, a hold counts.
    pub fn holds(&self, track: Option<Minor>) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| {
            hold.track
                .zip(track)
                .is_none_or(|(held, track)| held == track)
        })
    }

    /// Lifts the holds of these fixes, and tells whether there were any.
    pub fn lift(&mut self, fixes: &[String]) -> bool {
        let before = self.holds.len();
        self.holds.retain(|hold| !fixes.contains(&hold.fix));
        self.holds.len() != before
    }

    pub(super) fn mentions(&self, id: u32) -> bool {
        self.holds.iter().any(|hold| hold.by == id)
            || self
                .owed
                .iter()
                .flat_map(|owed| &owed.changes)
                .any(|change| change.id == id)
    }

    /// Takes in an entry whose files have just been written. Doing so twice gives the same state.
    pub(super) fn record(&mut self, entry: &Entry) {
        self.holds
            .retain(|hold| hold.by != entry.id && !entry.reverts.contains(&hold.by));
        if entry.kind == Kind::Change {
            self.holds.retain(|hold| {
                hold.track != entry.track || !entry.edits.iter().any(|made| made.edit == hold.edit)
            });
        } else {
            let held = entry.edits.iter().filter(|made| !is_request(&made.fix));
            let hold = |made: &crate::plan::EditRecord| Hold {
                fix: made.fix.clone(),
                edit: made.edit.clone(),
                track: entry.track,
                by: entry.id,
            };
            self.holds.extend(held.map(hold));
            self.holds
                .drain(..self.holds.len().saturating_sub(MOST_HOLDS));
        }
        self.owed.retain(|owed| owed.since.is_this_boot());
        // A change that was undone stays listed with its undo, because the process may have read neither.
        let rolled_back = if entry.kind == Kind::Rollback {
            &entry.reverts[..]
        } else {
            &[]
        };
        for owed in &mut self.owed {
            owed.changes
                .retain(|change| change.id != entry.id && !rolled_back.contains(&change.id));
        }
        let now = Moment::now();
        for service in &entry.restarts {
            let earlier = self
                .owed
                .iter()
                .position(|owed| owed.service == *service)
                .map(|at| self.owed.remove(at));
            let (mut changes, baseline) = earlier
                .map(|owed| (owed.changes, owed.baseline))
                .unwrap_or_default();
            // A rollback is the last word: it is not itself taken back.
            changes.extend((entry.kind != Kind::Rollback).then_some(Written {
                id: entry.id,
                at: now.microseconds,
            }));
            self.owed.push(Owed {
                service: service.clone(),
                since: now.clone(),
                changes,
                baseline,
            });
        }
    }
}
