//! Runs the fixes over a node and gathers what this run may do into one plan.

mod checked;
mod holds;
mod notes;
mod rules;
mod scope;
mod static_pods;
mod upgrade;

use anyhow::{Result, bail};

use self::notes::{config_notes, owner_notes};
use self::scope::PlanDecision;
use crate::checks::CHECKS;
use crate::checks::live::LIVE_CHECKS;
use crate::finding::{Attention, Edit, Finding, FindingKind, edited};
use crate::fixes::patches::{Loaded, Peers};
use crate::fixes::{Context, FIXES, Fix};
use crate::node::{Endpoint, Node};

pub use self::holds::{EditRecord, Hold};
pub use self::rules::{IfDamaged, MayRestart, Rules, RunsIn, Trigger};
pub use self::scope::Scope;

/// Edits that were asked for, and not found by a fix. They are never held.
pub struct Request<'a> {
    pub id: &'static str,
    pub find: &'a dyn Fn(&Node) -> Result<Vec<Finding>>,
}

impl Request<'_> {
    pub const JOIN: &'static str = "join";
    pub const ARGS: &'static str = "args";
    pub const RESTORE: &'static str = "restore";
}

/// No patch can have one of these names. A restore goes through no plan, and a patch may be called that.
fn is_request(fix: &str) -> bool {
    [Request::JOIN, Request::ARGS].contains(&fix)
}

pub struct PlannedFinding {
    pub fix: String,
    pub finding: Finding,
    decision: PlanDecision,
}

impl PlannedFinding {
    /// Whether its edits are in the plan.
    pub fn is_planned(&self) -> bool {
        matches!(
            self.decision,
            PlanDecision::Apply | PlanDecision::ApplyWithoutRestart
        )
    }

    pub fn patches_service(&self) -> bool {
        matches!(self.finding.edits[..], [Edit::Service(_)])
    }

    pub fn records(&self) -> Vec<EditRecord> {
        records_of(&self.fix, &self.finding)
    }

    /// Leaves the change to a person.
    pub fn give_up(&mut self, why: &anyhow::Error) {
        self.decision = PlanDecision::Report;
        self.finding.kind = FindingKind::Manual;
        self.finding.remedy += &format!(", by hand. nodehooks cannot: {why:#}");
    }
}

fn records_of(fix: &str, finding: &Finding) -> Vec<EditRecord> {
    finding
        .edits
        .iter()
        .map(|edit| EditRecord::new(fix, edit))
        .collect()
}

pub struct Plan {
    pub after: Node,
    pub findings: Vec<PlannedFinding>,
}

pub fn known_ids(patches: &[Loaded]) -> Vec<&str> {
    let mut known: Vec<&str> = FIXES.iter().map(|fix| fix.id).collect();
    known.extend(CHECKS.iter().map(|check| check.id));
    known.extend(LIVE_CHECKS.iter().map(|check| check.id));
    known.extend(patches.iter().map(|patch| patch.id.as_str()));
    known
}

/// Refuses a name that is no fix or patch. A misspelt `skip` would otherwise run the very fix that was meant to be off.
pub fn check_ids<'a>(
    ids: impl IntoIterator<Item = &'a String>,
    source: &str,
    patches: &[Loaded],
) -> Result<()> {
    let known = known_ids(patches);
    if let Some(id) = ids.into_iter().find(|id| !known.contains(&id.as_str())) {
        bail!(
            "{source} names {id:?}, which is no fix or patch; choose from {}",
            known.join(", ")
        );
    }
    Ok(())
}

impl Plan {
    pub fn make(
        node: &Node,
        context: &Context,
        scope: &Scope,
        patches: &[Loaded],
        requests: &[&Request],
    ) -> Self {
        let mut plan = Self {
            after: node.clone(),
            findings: Vec::new(),
        };
        let [syntax, other_fixes @ ..] = &FIXES;
        plan.run_fix(syntax, context, scope);
        // After the syntax is corrected, so that they edit readable files. Before the rest, which must see their edits.
        for request in requests {
            let found =
                (request.find)(&plan.after).unwrap_or_else(|why| vec![Finding::refusal(why, "")]);
            plan.add(request.id, Attention::Unattended, found, scope);
        }
        for fix in other_fixes {
            plan.run_fix(fix, context, scope);
        }
        // --only narrows what runs, but a patch must still agree with the ones that other runs apply.
        let active: Vec<&Loaded> = patches
            .iter()
            .filter(|patch| !scope.skip.contains(&&*patch.id))
            .collect();
        let mut peers = Peers::among(&active, &plan.after);
        for patch in active.iter().filter(|patch| scope.includes(&patch.id)) {
            if let Some(finding) = patch.find(&plan.after, &peers) {
                let finding = plan.vetted(finding, context);
                plan.add(&patch.id, patch.needs, vec![finding], scope);
                peers.node_has_changed();
            }
        }
        plan
    }

    fn run_fix(&mut self, fix: &Fix, context: &Context, scope: &Scope) {
        let is_of_use = context.reports || fix.needs <= scope.attention;
        if scope.includes(fix.id) && is_of_use {
            let mut found = (fix.find)(&self.after, context);
            if fix.needs > Attention::Unattended {
                found = found
                    .into_iter()
                    .map(|finding| self.vetted(finding, context))
                    .collect();
            }
            self.add(fix.id, fix.needs, found, scope);
        }
    }

    fn add(&mut self, fix: &str, needs: Attention, found: Vec<Finding>, scope: &Scope) {
        let decide = |finding| Self::decide(fix, needs, finding, scope);
        let mut decided = Vec::new();
        for finding in found {
            decided.push(decide(static_pods::for_a_person(&self.after, finding)));
        }
        if !decided.iter().any(PlannedFinding::is_planned) {
            for reported in decided {
                let notes = static_pods::where_to_keep(&self.after, &reported.finding);
                self.findings.push(reported);
                self.findings.extend(notes.into_iter().map(decide));
            }
            return;
        }
        let before = self.after.clone();
        self.edit_for(&mut decided);
        for planned in decided {
            let mut notes = Vec::new();
            if planned.is_planned() {
                notes = owner_notes(fix, &planned.finding.edits, &before, &self.after);
                notes.extend(static_pods::clients_left(
                    &before,
                    &self.after,
                    &planned.finding,
                ));
                notes.extend(config_notes(&planned.finding, &before, &self.after));
            }
            notes.extend(static_pods::where_to_keep(&before, &planned.finding));
            self.findings.push(planned);
            self.findings.extend(notes.into_iter().map(decide));
        }
    }

    /// Edits cost least when they are done together. If that fails, halving finds the findings at fault.
    fn edit_for(&mut self, findings: &mut [PlannedFinding]) {
        let planned = findings.iter().filter(|found| found.is_planned());
        let edits: Vec<Edit> = planned
            .flat_map(|found| found.finding.edits.clone())
            .collect();
        if edits.is_empty() {
            return;
        }
        match (edited(&self.after, &edits), findings) {
            (Ok(after), _) => self.after = after,
            (Err(why), [found]) => found.give_up(&why),
            (Err(_), findings) => {
                let (first, second) = findings.split_at_mut(findings.len() / 2);
                self.edit_for(first);
                self.edit_for(second);
            }
        }
    }

    fn decide(fix: &str, needs: Attention, mut finding: Finding, scope: &Scope) -> PlannedFinding {
        const CONFLICT: &str = "; something has reverted this fix twice within a day, such as Ansible or the \
            distribution's own tools, so unattended runs restart nothing for it";
        let decision = match finding.kind {
            FindingKind::Fixable => scope.decision(fix, needs, &finding),
            _ => PlanDecision::Report,
        };
        match decision {
            PlanDecision::Held => {
                finding.kind = FindingKind::Manual;
                finding.problem += "; the fix is held, because it was undone or rolled back";
                finding.remedy = format!("run `hook repair --only {fix}` to {}", finding.remedy);
            }
            PlanDecision::Contested => {
                finding.kind = FindingKind::Manual;
                finding.problem += CONFLICT;
                finding.remedy = "end the conflict with that writer, then run `hook repair`".into();
            }
            PlanDecision::ApplyWithoutRestart => finding.problem += CONFLICT,
            PlanDecision::Apply | PlanDecision::Report => {}
        }
        PlannedFinding {
            fix: fix.into(),
            finding,
            decision,
        }
    }

    /// The planned edits to the node's files.
    pub fn file_edits(&self) -> Vec<EditRecord> {
        let planned = self
            .findings
            .iter()
            .filter(|found| found.is_planned() && !found.patches_service());
        planned.flat_map(PlannedFinding::records).collect()
    }

    /// The planned edits that call for no restart.
    pub fn edits_without_restart(&self) -> Vec<Edit> {
        let contested = self
            .findings
            .iter()
            .filter(|found| found.decision == PlanDecision::ApplyWithoutRestart);
        contested
            .flat_map(|found| found.finding.edits.clone())
            .collect()
    }

    pub fn expected_endpoint(&self) -> Option<&Endpoint> {
        let mut planned = self.findings.iter().filter(|found| found.is_planned());
        planned.find_map(|found| found.finding.expect_endpoint.as_ref())
    }

    /// Why a request cannot be followed.
    pub fn refused_request(&self) -> Option<&Finding> {
        let refused = self
            .findings
            .iter()
            .find(|found| found.finding.refuses && is_request(&found.fix))?;
        Some(&refused.finding)
    }

    /// Why a setting cannot be followed.
    pub fn refused_setting(&self) -> Option<&Finding> {
        let refused = self
            .findings
            .iter()
            .find(|found| found.finding.refuses && !is_request(&found.fix))?;
        Some(&refused.finding)
    }
}
