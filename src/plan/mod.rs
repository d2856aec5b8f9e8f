//! Runs the fixes over a node and gathers what this run may do into one plan.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::fixes::patches::Loaded;
use crate::fixes::{Attention, Context, Edit, EditId, FIXES, Finding, FindingKind, edited};
use crate::node::{Endpoint, Node};

/// An edit by its description, and the fix that made it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct EditRecord {
    pub fix: String,
    /// In the words of format 1.
    pub edit: String,
    /// Release 0.1.0 did not record it.
    pub id: Option<EditId>,
}

/// Edits that were asked for, and not found by a fix. They are never held.
pub struct Request<'a> {
    pub id: &'static str,
    pub find: &'a dyn Fn(&Node) -> Result<Vec<Finding>>,
}

impl Request<'_> {
    pub const JOIN: &'static str = "join";
    pub const ARGS: &'static str = "args";
}

pub struct Scope<'a> {
    pub attention: Attention,
    /// The fixes and patches to run. Nothing means all.
    pub only: Option<&'a [String]>,
    pub skip: Vec<&'a str>,
    /// The descriptions of the edits that are held.
    pub held: Vec<&'a str>,
    /// Cure only what is sure to stop a daemon.
    pub only_fatal: bool,
}

impl Scope<'_> {
    fn includes(&self, id: &str) -> bool {
        self.only
            .is_none_or(|only| only.iter().any(|only| only == id))
            && !self.skip.contains(&id)
    }
}

pub struct PlannedFinding {
    pub fix: String,
    pub proposal: Finding,
    /// Whether its edits are in the plan.
    pub planned: bool,
}

impl PlannedFinding {
    pub fn patches_service(&self) -> bool {
        matches!(self.proposal.edits[..], [Edit::Service(_)])
    }

    /// Leaves the change to a person.
    pub fn give_up(&mut self, why: &anyhow::Error) {
        self.planned = false;
        self.proposal.kind = FindingKind::Manual;
        self.proposal.remedy += &format!(", which nodehooks cannot do: {why:#}");
    }
}

pub struct Plan {
    pub after: Node,
    pub findings: Vec<PlannedFinding>,
}

/// Refuses a name that is no fix or patch. A misspelt `skip` would otherwise run the very fix that was meant to be off.
pub fn check_ids<'a>(
    ids: impl IntoIterator<Item = &'a String>,
    source: &str,
    patches: &[Loaded],
) -> Result<()> {
    let known = || {
        FIXES
            .iter()
            .map(|fix| fix.id)
            .chain(patches.iter().map(|patch| patch.id.as_str()))
    };
    if let Some(id) = ids
        .into_iter()
        .find(|id| !known().any(|known| known == *id))
    {
        bail!(
            "{source} names {id:?}, which is no fix or patch; choose from {}",
            known().collect::<Vec<_>>().join(", ")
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
        for (index, fix) in FIXES.iter().enumerate() {
            if scope.includes(fix.id) && (context.reports || fix.needs <= scope.attention) {
                let found = (fix.find)(&plan.after, context);
                found
                    .into_iter()
                    .for_each(|proposal| plan.add(fix.id, fix.needs, proposal, scope));
            }
            // After the syntax is mended, so that it edits readable files; before the rest, so that they see its edits.
            for request in requests.iter().filter(|_| index == 0) {
                let found = (request.find)(&plan.after)
                    .unwrap_or_else(|why| vec![Finding::refusal(why, "")]);
                found.into_iter().for_each(|proposal| {
                    plan.add(request.id, Attention::Unattended, proposal, scope)
                });
            }
        }
        // --only narrows what runs, but a patch must still agree with the ones that other runs apply.
        let active: Vec<&Loaded> = patches
            .iter()
            .filter(|patch| !scope.skip.contains(&&*patch.id))
            .collect();
        for patch in active.iter().filter(|patch| scope.includes(&patch.id)) {
            if let Some(proposal) = patch.find(&plan.after, &active, context.settings) {
                plan.add(&patch.id, patch.needs, proposal, scope);
            }
        }
        plan
    }

    fn add(&mut self, fix: &str, needs: Attention, proposal: Finding, scope: &Scope) {
        let mut finding = PlannedFinding {
            fix: fix.into(),
            proposal,
            planned: false,
        };
        let proposal = &mut finding.proposal;
        if proposal.kind == FindingKind::Fixable {
            if !is_request(fix)
                && proposal
                    .edits
                    .iter()
                    .any(|edit| scope.held.contains(&&*edit.describe()))
            {
                proposal.kind = FindingKind::Manual;
                proposal.problem += "; the cure is held, because it was undone or rolled back";
                proposal.remedy = format!("run `hook repair --only {fix}` to {}", proposal.remedy);
            } else if needs.max(proposal.needs) <= scope.attention
                && (!scope.only_fatal || proposal.fatal_to.is_some() || is_request(fix))
            {
                match edited(&self.after, &proposal.edits) {
                    Ok(after) => (self.after, finding.planned) = (after, true),
                    Err(why) => finding.give_up(&why),
                }
            }
        }
        self.findings.push(finding);
    }

    /// The planned edits to the node's files or, with `of_service`, to the cluster.
    pub fn made(&self, of_service: bool) -> Vec<EditRecord> {
        let planned = self
            .findings
            .iter()
            .filter(|finding| finding.planned && finding.patches_service() == of_service);
        let edits = planned.flat_map(|finding| {
            finding
                .proposal
                .edits
                .iter()
                .map(|edit| (&finding.fix, edit))
        });
        edits
            .map(|(fix, edit)| EditRecord {
                fix: fix.clone(),
                edit: edit.format_1_name(),
                id: Some(edit.id()),
            })
            .collect()
    }

    pub fn expected_endpoint(&self) -> Option<&Endpoint> {
        self.findings
            .iter()
            .filter(|finding| finding.planned)
            .find_map(|finding| finding.proposal.expect_endpoint.as_ref())
    }

    /// Why a request, or with `of_settings` a setting, cannot be followed.
    pub fn refusal(&self, of_settings: bool) -> Option<&Finding> {
        let refused = self
            .findings
            .iter()
            .filter(|finding| finding.proposal.refuses);
        refused
            .into_iter()
            .find(|finding| is_request(&finding.fix) != of_settings)
            .map(|finding| &finding.proposal)
    }
}

pub fn is_request(fix: &str) -> bool {
    [Request::JOIN, Request::ARGS].contains(&fix)
}
