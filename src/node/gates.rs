//! What the settings say of a feature gate.

use super::{Daemon, Node};
use crate::syntax::args::{Value, items};

impl Node {
    /// The daemons of one process have one set of gates, in which this one's word counts first.
    pub fn gate(&self, daemon: &Daemon, gate: &str) -> Value {
        let service = daemon.supervisor.service_to_restart();
        let shares_its_process = |other: &&Daemon| {
            service.is_some()
                && other.supervisor.service_to_restart() == service
                && other.component.runs_on(self.role)
        };
        let all = [daemon]
            .into_iter()
            .chain(self.daemons().filter(shares_its_process));
        let mut values = all.map(|it| gate_of(it, gate));
        values
            .find(|value| *value != Value::Unset)
            .unwrap_or(Value::Unset)
    }
}

fn gate_of(daemon: &Daemon, gate: &str) -> Value {
    let gates = match daemon.setting("feature-gates").value {
        Value::Known(gates) => gates,
        // A file that is missing now may be about to give it.
        Value::Unset if !daemon.config().faults.is_empty() => return Value::Unknown(String::new()),
        other => return other,
    };
    let pairs = items(&gates).filter_map(|item| item.split_once('='));
    match pairs
        .filter(|(name, _)| name.trim().trim_start_matches("kube:") == gate)
        .last()
    {
        Some((_, on)) => Value::Known(on.trim().into()),
        None if gates.contains("AllAlpha") || gates.contains("AllBeta") => {
            Value::Unknown(String::new())
        }
        None => Value::Unset,
    }
}
