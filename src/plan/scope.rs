//! What one run does about each finding.

use super::{EditRecord, is_request, records_of};
use crate::finding::{Attention, Finding};

/// Which fixes run, and which of their edits are made.
pub struct Scope<'a> {
    pub attention: Attention,
    /// Nothing means every fix and patch.
    pub only: Option<&'a [String]>,
    pub skip: Vec<&'a str>,
    pub held: Vec<&'a EditRecord>,
    /// The fixes that a person has named, and for which no hold counts.
    pub named: &'a [String],
    /// The edits that another writer keeps reverting, so that they are not worth a restart.
    pub contested: Vec<EditRecord>,
    /// Fix only what is sure to stop a daemon.
    pub only_fatal: bool,
}

impl Scope<'_> {
    /// Every fix that is safe with nobody watching.
    pub fn unattended() -> Self {
        Self {
            attention: Attention::Unattended,
            only: None,
            skip: Vec::new(),
            held: Vec::new(),
            named: &[],
            contested: Vec::new(),
            only_fatal: false,
        }
    }

    pub(super) fn includes(&self, id: &str) -> bool {
        let is_selected = self
            .only
            .is_none_or(|only| only.iter().any(|only| only == id));
        is_selected && !self.skip.contains(&id)
    }

    pub(super) fn decision(&self, fix: &str, needs: Attention, finding: &Finding) -> PlanDecision {
        let may_apply = needs.max(finding.needs) <= self.attention;
        let is_fatal = finding.fatal_to.is_some();
        if is_request(fix) {
            return if may_apply {
                PlanDecision::Apply
            } else {
                PlanDecision::Report
            };
        }
        let records = records_of(fix, finding);
        let is_held = records
            .iter()
            .any(|record| record.is_among(self.held.iter().copied()));
        if is_held && !self.named.iter().any(|named| named == fix) {
            return PlanDecision::Held;
        }
        if !may_apply || (self.only_fatal && !is_fatal) {
            return PlanDecision::Report;
        }
        let is_contested = records
            .iter()
            .any(|record| record.is_among(&self.contested));
        if !is_contested {
            return PlanDecision::Apply;
        }
        // No process can be running with a fatal fault, so its fix can do without the restart.
        if is_fatal {
            PlanDecision::ApplyWithoutRestart
        } else {
            PlanDecision::Contested
        }
    }
}

/// What the plan does about a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlanDecision {
    Apply,
    ApplyWithoutRestart,
    Report,
    Held,
    Contested,
}
