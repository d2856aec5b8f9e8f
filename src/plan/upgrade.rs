//! `hook repair --track`: the edits that another version needs, as far as the installed one accepts them.

use anyhow::Result;

use super::{Plan, Scope};
use crate::finding::{Attention, Fault, Finding, FindingKind, edited};
use crate::fixes::Context;
use crate::judge::judge_under;
use crate::kube::{self, Minor};
use crate::node::{Content, Node};

impl Plan {
    /// Adds to a plan that is made for the installed version.
    pub fn prepare_for(&mut self, track: Minor, context: &Context, scope: &Scope) -> Result<()> {
        let installed = &self.after;
        let mut foreseen = Node::read(
            &installed.files.disk,
            installed.profile.clone(),
            Some(track),
        )?;
        for change in installed.files.changes() {
            foreseen.replace_file(&change.path, change.after)?;
        }
        for (fix, mut finding) in judge_under(context.settings, installed, &foreseen).brought_in {
            if !scope.includes(fix) {
                continue;
            }
            if finding.kind == FindingKind::Fixable {
                if let Some(why) = why_it_must_wait(&self.after, &finding, context) {
                    finding.kind = FindingKind::Manual;
                    finding.problem += &format!(". The edit must wait for {track}, because {why}");
                    finding.remedy = format!("once {track} is installed, {}", finding.remedy);
                } else if let Fault::TooNewGate { .. } = finding.fault {
                    finding.remedy +=
                        &format!(", after which it has its default until {track} is installed");
                }
            }
            self.add(fix, Attention::Unattended, vec![finding], scope);
        }
        Ok(())
    }
}

fn why_it_must_wait(installed: &Node, finding: &Finding, context: &Context) -> Option<String> {
    let version = match finding.fatal_to {
        Some(component) => installed.minor_of(component),
        None => installed.minor,
    };
    let Some(version) = version else {
        return Some("the installed version is unknown".into());
    };
    if let Some(why) = still_in_use(installed, version, &finding.fault) {
        return Some(format!("on {version} {why}"));
    }
    // An edit that cannot be made at all is reported when it is tried.
    let after = edited(installed, &finding.edits).ok()?;
    if contents(installed) == contents(&after) {
        return Some(format!("{version} reads the file in another way"));
    }
    let (_, fatal) = judge_under(context.settings, installed, &after)
        .fatal()
        .next()?;
    Some(format!("{version} would not accept it: {}", fatal.problem))
}

fn contents(node: &Node) -> Vec<Content> {
    node.files
        .changes()
        .into_iter()
        .map(|change| change.after)
        .collect()
}

/// What a setting does for the installed version, if the other one does the same without it.
fn still_in_use(installed: &Node, version: Minor, fault: &Fault) -> Option<&'static str> {
    match fault {
        Fault::RemovedFlag { component, flag } => kube::still_needed(*component, flag, version),
        Fault::RemovedGate { component, gate } => {
            let row = kube::gate(gate)?;
            let value = installed.gate(installed.find_daemon(*component)?, gate);
            let is_final = kube::parse_bool(value.known()?) == row.final_value;
            (is_final && version < row.default_from?)
                .then_some("the gate's default is still the other value")
        }
        _ => None,
    }
}
