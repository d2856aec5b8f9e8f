//! What the daemons demand of the machine: their ports, no swap, and room for the kubelet's reservations.

use super::Diagnosis;
use crate::checks::refuses_swap;
use crate::finding::{Finding, FindingKind};
use crate::kube::Component::Kubelet;
use crate::kube::go;
use crate::node::Daemon;
use crate::observe::{Capacity, HeldPort};
use crate::syntax::args::items;

const RESERVATIONS: [&str; 3] = ["kube-reserved", "system-reserved", "eviction-hard"];

impl Diagnosis<'_> {
    /// The kubelet, if it is meant to run and its settings can be read.
    fn wanted_kubelet(&self) -> Option<&Daemon> {
        if !self.snapshot.state(Kubelet).should_run() {
            return None;
        }
        self.node.daemon(Kubelet).ok()
    }

    /// A kubelet that runs on these very settings outranks what we make of the machine.
    fn judged(&self, finding: Finding) -> Finding {
        if !self.snapshot.runs_on_its_files(Kubelet) {
            return finding.fatal(self.node, Kubelet);
        }
        let problem = format!(
            "the kubelet is running, but {} at its next start",
            finding.problem
        );
        let note = Finding {
            place: finding.place,
            ..Finding::note(problem, finding.remedy)
        };
        note.if_read(self.node, Kubelet)
    }
}

pub fn swap(diagnosis: &Diagnosis) -> Vec<Finding> {
    let Some(kubelet) = diagnosis.wanted_kubelet() else {
        return Vec::new();
    };
    let setting = kubelet.setting("fail-swap-on");

    let devices = &diagnosis.snapshot.host.swap_devices;
    if !refuses_swap(diagnosis.node) || devices.is_empty() {
        return Vec::new();
    }
    let problem = format!(
        "swap is on ({}) and failSwapOn is not false, so the kubelet exits",
        devices.join(", ")
    );
    let remedy = "run `swapoff -a` and take the swap out of /etc/fstab, or run \
        `hook args set kubelet -- --fail-swap-on=false`";
    let finding = diagnosis.judged(Finding::manual(problem, remedy).at(setting.origin));
    // Unlike the machine's size, swap can come after the start, so a running kubelet proves nothing.
    vec![Finding {
        kind: FindingKind::Manual,
        ..finding
    }]
}

pub fn held_ports(diagnosis: &Diagnosis) -> Vec<Finding> {
    let mut found = Vec::new();
    for HeldPort { claim, holder } in &diagnosis.snapshot.host.held_ports {
        let problem = format!(
            "{} (process {}) holds port {}, so {} cannot listen there",
            holder.name, holder.pid, claim.port, claim.component
        );
        let remedy = format!(
            "stop that process, which `systemctl status {}` shows, or change {}",
            holder.pid, claim.setting
        );
        let finding = Finding::manual(problem, remedy).at(claim.place.clone());
        found.push(finding.fatal(diagnosis.node, claim.component));
    }
    found
}

pub fn reservations(diagnosis: &Diagnosis) -> Vec<Finding> {
    let Some(kubelet) = diagnosis.wanted_kubelet() else {
        return Vec::new();
    };
    let values = RESERVATIONS.map(|name| kubelet.value(name).unwrap_or_default());
    let mut found = Vec::new();
    for capacity in &diagnosis.snapshot.host.capacities {
        let Some((index, item)) = excess(capacity, &values) else {
            continue;
        };
        let setting = RESERVATIONS[index];
        let problem = format!(
            "with {item} in {setting}, more {} is reserved than the machine's {}, so the kubelet exits",
            capacity.resource,
            shown(capacity)
        );
        let finding = Finding::manual(problem, "reserve less").at(kubelet.origin(setting));
        found.push(diagnosis.judged(finding));
    }
    found
}

/// If the values of `RESERVATIONS` take more than there is: the largest item, with the index of its setting.
fn excess<'v>(capacity: &Capacity, values: &'v [String; 3]) -> Option<(usize, &'v str)> {
    let mut total = 0.0;
    let mut most = 0.0;
    let mut largest = None;
    for (index, value) in values.iter().enumerate() {
        for item in items(value) {
            let amount = amount_in(item, capacity).unwrap_or(0.0);
            total += amount;
            if amount > most {
                most = amount;
                largest = Some((index, item));
            }
        }
    }
    if total > capacity.amount {
        largest
    } else {
        None
    }
}

fn amount_in(item: &str, capacity: &Capacity) -> Option<f64> {
    let (name, text) = item.split_once(['=', '<'])?;
    let resource = match name.trim() {
        "memory.available" => "memory",
        "nodefs.available" => "ephemeral-storage",
        other => other,
    };
    if resource != capacity.resource {
        return None;
    }
    amount(text, capacity.amount)
}

/// A quantity, or a percentage of the total.
pub fn amount(text: &str, total: f64) -> Option<f64> {
    match text.trim().strip_suffix('%') {
        // The kubelet takes 100% for "off".
        Some("100") => None,
        Some(percent) => Some(go::float(percent)? / 100.0 * total),
        None => go::quantity(text.trim()),
    }
}

fn shown(capacity: &Capacity) -> String {
    if capacity.resource == "cpu" {
        return format!("{} cores", capacity.amount as u64);
    }
    format!("{}Mi", capacity.amount as u64 >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_count_together() {
        let memory = Capacity {
            resource: "memory",
            amount: f64::from(4 << 20) * 1024.0,
        };
        let excess = |values: [&str; 3]| {
            let values = values.map(String::from);
            excess(&memory, &values).map(|(index, item)| format!("{index} {item}"))
        };
        assert_eq!(excess(["cpu=9000,memory=2Gi", "memory=2Gi", ""]), None);
        assert_eq!(excess(["", "", "memory.available<100%"]), None);
        let too_much = ["memory=1Gi", "memory=3Gi", "memory.available<5%"];
        assert_eq!(excess(too_much).unwrap(), "1 memory=3Gi");
    }
}
