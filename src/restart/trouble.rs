//! Asks the diagnosis whether a change is to blame for a service that is worse.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::assess::Assessor;
use super::decide::{Process, WayBack};
use super::proof::{self, Processes};
use super::rollback::{self, Rollback, TakenBack};
use crate::diagnosis::{Diagnosis, EditedSetting, Evidence, Need, Outside, Suspect, Symptom};
use crate::host::clock::Uptime;
use crate::host::deadline;
use crate::host::services::Service;
use crate::host::supervisor::{EndedProcess, Exit};
use crate::kube::Component;
use crate::observe::{self, System};
use crate::probe::Depth;
use crate::store::history::UnattendedRevert;
use crate::store::last_good::Records;
use crate::store::pending::{AnsweredSettings, PendingRestart, UnprovenChange};

pub struct Trouble {
    pub what: String,
    pub at: Uptime,
    pub start_id: Option<String>,
    pub rollback: Rollback,
}

pub enum Blame {
    Change(Rollback),
    /// With the other cause.
    Elsewhere(String),
}

impl Trouble {
    pub fn new(what: &str, at: Uptime, start_id: Option<String>, rollback: Rollback) -> Self {
        Self {
            what: what.into(),
            at,
            start_id,
            rollback,
        }
    }

    pub fn log(&self, system: &dyn System, service: &Service) -> Vec<String> {
        system
            .supervisor(service)
            .log(service, self.start_id.as_deref())
    }

    pub fn way_back(&self) -> WayBack {
        match self.rollback {
            Rollback::Possible(_) => WayBack::Open,
            Rollback::Impossible(_) => WayBack::Closed,
        }
    }

    pub fn into_failure(self) -> (Process, Option<Self>) {
        (Process::Failed(self.way_back()), Some(self))
    }
}

impl Assessor<'_> {
    pub(super) fn symptom_of(
        &self,
        service: &Service,
        failed: &EndedProcess,
        processes: &Processes,
    ) -> Symptom {
        let mut symptom = Symptom {
            service: service.clone(),
            last_words: observe::last_words_of(self.observer.system, service, failed),
            was_killed: failed.exit == Exit::Killed,
            silent: None,
        };
        // No exit status of a container is to be had. A daemon does not end without a word, unless it is killed, and
        // its own probes or limits would kill it again.
        let has_last_words = symptom
            .last_words
            .as_ref()
            .is_some_and(|line| line.is_certain);
        if service.is_static_pod() && !has_last_words && processes.status.automatic_restarts <= 1 {
            symptom.was_killed = processes.record.ended.len() == 1;
        }
        symptom
    }

    /// For the process that started then.
    pub(super) fn blame(
        &self,
        pending: &PendingRestart,
        symptom: Symptom,
        started: Uptime,
    ) -> Result<Blame> {
        let (node, store) = (self.on_disk.read_again()?, self.observer.store);
        let snapshot = self.look(&node, Depth::Thorough)?;
        let has_time = !deadline::time_for_child(Duration::MAX).is_zero();
        ensure!(
            has_time,
            "no time was left to learn why {} has failed",
            pending.service.name
        );
        let diagnosis = Diagnosis {
            node: &node,
            snapshot: &snapshot,
            records: &Records::read(store, &node),
        };
        let changes = proof::suspects(pending, started);
        let ids: Vec<u32> = changes.iter().map(|change| change.id).collect();
        let TakenBack { without, mut entry } = rollback::take_back(store, &node, &ids)?;
        let components: Vec<Component> = node.daemons().map(|daemon| daemon.component).collect();
        let suspect = Suspect::between(&without, &node, &components);
        let cause = diagnosis.cause_of(symptom);
        let evidence = diagnosis.weigh(&cause, &suspect);

        let has_answered = !changes.is_empty()
            && changes
                .iter()
                .all(|change: &UnprovenChange| change.answered);
        let digest = node.digest_of(&node.components_of(&pending.service));
        let has_read_another =
            |it: &AnsweredSettings| it.digest != digest && started.just_before() > it.at;
        let is_edited_since =
            has_answered && pending.answered_on.as_ref().is_some_and(has_read_another);
        if has_answered && let Some(outside @ Outside::Lacks(Need::Dependency(_))) = cause.outside {
            return Ok(Blame::Elsewhere(outside.to_string()));
        }
        match &evidence {
            Evidence::Against(why) => return Ok(Blame::Elsewhere(why.clone())),
            Evidence::NothingElse if is_edited_since => {
                return Ok(Blame::Elsewhere(
                    "it has worked on the change, and has been edited since".into(),
                ));
            }
            Evidence::NothingElse if started <= pending.excused => {
                return Ok(Blame::Elsewhere(
                    "something else was wrong when it failed".into(),
                ));
            }
            Evidence::NothingElse | Evidence::Names(_) => {}
        }

        // An edit that fails the gate of the run that made it always goes back.
        let fails_its_gate = !has_answered && self.has_begun_the_trial(&pending.service);
        let stays = |edited: &&EditedSetting| {
            let has_passed = has_answered && edited.protection().is_some();
            let is_in_force = has_passed || diagnosis.protection_in_force(edited).is_some();
            is_in_force && !fails_its_gate && !evidence.lifts_protection_of(edited)
        };
        let (protected, taken): (Vec<_>, Vec<_>) = suspect.settings.iter().partition(stays);
        if !self.rules.is_attended
            && suspect
                .settings
                .iter()
                .any(|it| it.component.is_datastore())
        {
            let why = "the change is also to the datastore, which only a person takes back";
            return Ok(Blame::Change(Rollback::Impossible(why.into())));
        }
        if !self.rules.is_attended {
            entry.unattended = Some(UnattendedRevert {
                service: pending.service.clone(),
                settings: taken.iter().map(|it| it.by_name()).collect(),
                at: self.observer.system.now(),
                failure: (!fails_its_gate).then(|| cause.symptom.digest()),
            });
        }
        let taken_back = TakenBack {
            without: without.clone(),
            entry,
        };
        rollback::plan(&node, taken_back, &pending.service, &protected).map(Blame::Change)
    }

    /// A static pod's restart is the write itself, which only a person's command makes.
    fn has_begun_the_trial(&self, service: &Service) -> bool {
        self.asked.contains_key(service) || service.is_static_pod()
    }
}
