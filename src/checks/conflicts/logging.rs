//! Daemons that share a process set up its logging one after the other, and it exits unless they agree.

use crate::checks::in_force::InForce;
use crate::checks::values::types;
use crate::finding::Finding;
use crate::kube::Minor;
use crate::node::Node;

const FIRST_TO_COMPARE: Minor = Minor(28);
/// Each with its default, which counts where it is not given.
const SETTINGS: [(&str, &str); 4] = [
    ("v", "0"),
    ("vmodule", ""),
    ("logging-format", "text"),
    ("log-text-split-stream", "false"),
];

pub fn disagreements(node: &Node, daemons: &[InForce]) -> Vec<Finding> {
    let mut found = Vec::new();
    for (service, components) in node.services() {
        let shares_it = |it: &&InForce| {
            components.contains(&it.component()) && it.minor >= Some(FIRST_TO_COMPARE)
        };
        let sharers: Vec<&InForce> = daemons.iter().filter(shares_it).collect();
        for (name, default) in SETTINGS {
            found.extend(disagreement(&service.name, &sharers, name, default));
        }
    }
    found
}

fn disagreement(process: &str, sharers: &[&InForce], name: &str, default: &str) -> Option<Finding> {
    let values: Vec<(&InForce, String)> = sharers
        .iter()
        .filter_map(|it| Some((*it, readable_value(it, name, default)?)))
        .collect();
    let (one, value) = values.iter().find(|(_, value)| value != default)?;
    let (other, _) = values.iter().find(|(_, other)| other != value)?;
    let problem = format!(
        "{} has {} and {} has not, so {process} exits: its components must log alike",
        one.component(),
        one.with_value(name, value),
        other.component()
    );
    let is_one_word = value.chars().all(char::is_alphanumeric);
    let value = if is_one_word { value } else { "VALUE" };
    let remedy = format!("give it to all of them, with `hook args set all -- --{name}={value}`");
    Some(one.fatal(Finding::manual(problem, remedy), name, "logging", ""))
}

/// Another finding tells of one that its daemon cannot read.
fn readable_value(settings: &InForce, name: &str, default: &str) -> Option<String> {
    let value = settings.known_or(name, default)?;
    let misfit = types::wanted(settings.flag_type(name)?, name, &value, settings.minor);
    misfit.is_none().then_some(value)
}
