//! What outlives a run besides the history: holds, and pending restarts.

use anyhow::Result;

use super::folder::{Lock, Store};
use super::history::{self, Entry, Kind};
use super::pending::{PendingRestart, Stage, UnprovenChange};
use super::state_file::StateFile;
use crate::host::clock::Moment;
use crate::host::services::Service;
use crate::kube::Minor;
use crate::plan::Hold;

const FILE: &str = "state.json";
const MOST_HOLDS: usize = 200;

#[derive(Clone, Default)]
pub struct State {
    pub(super) holds: Vec<Hold>,
    pub pending: Vec<PendingRestart>,
}

impl State {
    pub fn load(store: &Store) -> Result<Self> {
        let file: Option<StateFile> = store.read_json(FILE)?;
        Ok(file.unwrap_or_default().into())
    }

    /// For when the state file is damaged: the holds that the history shows.
    pub fn from_history(store: &Store) -> Self {
        let mut state = Self::default();
        for id in history::ids(store).unwrap_or_default() {
            if let Ok(entry) = history::entry(store, id)
                && !entry.abandoned
            {
                state.record_holds(&entry);
            }
        }
        state
    }

    pub fn save(&self, lock: &Lock) -> Result<()> {
        lock.write_json(FILE, &StateFile::from(self))
    }

    pub fn holds(&self, track: Option<Minor>) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| hold.counts_on(track))
    }

    /// Lifts the holds of these fixes, and tells whether there were any.
    pub fn lift(&mut self, fixes: &[String]) -> bool {
        let before = self.holds.len();
        self.holds.retain(|hold| !fixes.contains(&hold.record.fix));
        self.holds.len() != before
    }

    /// Whether a failure of some service could count against a change, in the eyes of an unattended run.
    pub fn has_trial(&self) -> bool {
        self.trials().next().is_some()
    }

    pub fn trial_of(&self, service: &Service) -> Option<PendingRestart> {
        self.trials().find(|pending| pending.service == *service)
    }

    fn trials(&self) -> impl Iterator<Item = PendingRestart> {
        let is_on_trial =
            |it: &&PendingRestart| it.stage != Stage::Unread && !it.service.is_static_pod();
        let trials = self.pending.iter().filter(is_on_trial);
        trials.filter_map(|pending| pending.in_boot(&Moment::now()))
    }

    /// The service's pending restart, which is added if it has none in this boot.
    pub fn pending_of(&mut self, service: &Service, now: &Moment) -> &mut PendingRestart {
        let earlier = self.pending.iter().find(|it| it.service == *service);
        match earlier.and_then(|it| it.in_boot(now)) {
            Some(pending) => self.update(pending),
            None => self.settle(service),
        }
        let found = self
            .pending
            .iter()
            .position(|pending| pending.service == *service);
        let index = found.unwrap_or_else(|| {
            self.pending.push(PendingRestart::new(service, now));
            self.pending.len() - 1
        });
        &mut self.pending[index]
    }

    pub fn update(&mut self, updated: PendingRestart) {
        if let Some(pending) = self
            .pending
            .iter_mut()
            .find(|pending| pending.service == updated.service)
        {
            *pending = updated;
        }
    }

    pub fn settle(&mut self, service: &Service) {
        self.pending.retain(|pending| pending.service != *service);
    }

    pub(super) fn mentions(&self, id: u32) -> bool {
        let mut changes = self.pending.iter().flat_map(|pending| &pending.changes);
        self.holds.iter().any(|hold| hold.by == id) || changes.any(|change| change.id == id)
    }

    /// Takes in an entry whose files have just been written. Doing so twice does no harm.
    pub(super) fn record(&mut self, entry: &Entry, now: &Moment) {
        self.record_holds(entry);
        for service in &entry.restarts {
            let pending = self.pending_of(service, now);
            pending.changes.retain(|change| change.id != entry.id);
            match entry.kind {
                Kind::Rollback => pending.note_rollback(now, &entry.reverts),
                Kind::Change | Kind::Undo => pending.note_write(now),
            }
            let before = entry.baselines.iter().find(|(seen, _)| seen == service);
            if let Some((_, baseline)) = before
                && pending.stage.baseline().is_none()
            {
                pending.stage = Stage::OnTrial(baseline.clone());
            }
            // A rollback is the last word, and is not itself on trial.
            if !matches!(pending.stage, Stage::Restoring(_)) {
                pending.changes.push(UnprovenChange {
                    id: entry.id,
                    at: now.uptime,
                    answered: false,
                });
            }
        }
    }

    fn record_holds(&mut self, entry: &Entry) {
        self.holds
            .retain(|hold| hold.by != entry.id && !entry.reverts.contains(&hold.by));
        let mut taken_back = &entry.edits;
        if entry.kind == Kind::Change {
            taken_back = &entry.holds;
            // An edit that has been made is no longer held.
            self.holds.retain(|hold| {
                !(hold.counts_on(entry.track) && hold.record.is_among(&entry.edits))
            });
        }
        for record in taken_back.iter().filter(|record| !record.was_asked_for()) {
            self.holds.push(Hold {
                record: record.clone(),
                track: entry.track,
                by: entry.id,
            });
        }
        self.holds
            .drain(..self.holds.len().saturating_sub(MOST_HOLDS));
    }
}
