//! The checks' part in a plan.

use std::collections::BTreeMap;

use super::{Plan, Scope};
use crate::checks::{self, CHECKS, Check};
use crate::finding::{Attention, Fault, Finding, FindingKind, edited};
use crate::fixes::{Context, patches};
use crate::judge::judge_under;
use crate::kube::Component;

impl Plan {
    /// Adds what the checks see on the node as the plan leaves it.
    pub fn check(&mut self, scope: &Scope, is_wanted: impl Fn(&Check) -> bool) {
        for check in CHECKS
            .iter()
            .filter(|check| scope.includes(check.id) && is_wanted(check))
        {
            self.add(
                check.id,
                Attention::Person,
                check.report(&self.after),
                scope,
            );
        }
    }

    /// Makes notes of the findings that rest on our tables, where the daemon shows them to be wrong.
    pub fn outrank_tables(&mut self, is_running_on_its_files: impl Fn(Component) -> bool) {
        let mut running = BTreeMap::new();
        for found in self
            .findings
            .iter_mut()
            .filter(|found| checks::rests_on_tables(&found.fix))
        {
            let finding = &mut found.finding;
            let Some(component) = finding.fatal_to else {
                continue;
            };
            if *running
                .entry(component)
                .or_insert_with(|| is_running_on_its_files(component))
            {
                finding.kind = FindingKind::Note;
                finding.fatal_to = None;
                finding.problem = format!(
                    "{component} is running on these settings, though by our tables {}",
                    finding.problem
                );
                finding.remedy.clear();
            }
        }
    }

    /// Refuses a patch or a setting whose edits would stop a daemon, and a patch that a fix would take back.
    pub(super) fn vetted(&self, finding: Finding, context: &Context) -> Finding {
        if finding.kind != FindingKind::Fixable {
            return finding;
        }
        // Edits that cannot be made at all are reported when they are tried.
        let Ok(after) = edited(&self.after, &finding.edits) else {
            return finding;
        };
        let verdict = judge_under(context.settings, &self.after, &after);
        if let Fault::PatchNotApplied(id) = &finding.fault
            && let Some(why) = verdict.contradiction()
        {
            return Finding {
                place: finding.place,
                ..patches::not_applicable(id, why)
            };
        }
        if context.force {
            return finding;
        }
        let harm = if self.after.has_encryption() && after.lacks_encryption() {
            Some((
                "takes encryption off the API server".into(),
                "decrypt the stored Secrets first, then go ahead",
            ))
        } else {
            let changed = self.after.datastore_identity_changed_by(&after);
            changed.map(|what| (format!("changes {what}"), "if that is meant, go ahead"))
        };
        if let Some((harm, remedy)) = harm {
            let problem = format!("{}, but the edit is refused: it {harm}", finding.problem);
            let refusal = Finding::refusal(problem, format!("{remedy} with `hook repair --force`"));
            return Finding {
                place: finding.place,
                ..refusal.about(finding.fault)
            };
        }
        let Some((_, fault)) = verdict
            .fatal()
            .find(|(id, _)| checks::basis_of(id).is_some())
        else {
            return finding;
        };
        let problem = format!(
            "{}, but the edit is refused: {}",
            finding.problem, fault.problem
        );
        let remedy = format!("{}, or go ahead with `hook repair --force`", fault.remedy);
        Finding {
            place: finding.place,
            component: fault.component,
            ..Finding::refusal(problem, remedy).about(fault.fault)
        }
    }
}
