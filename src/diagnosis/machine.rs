//! What the kubelet demands of the machine: no swap, and room for its reservations.

use super::Examination;
use super::state::DaemonState;
use crate::fixes::{Finding, FindingKind};
use crate::kube::Component::Kubelet;
use crate::kube::{go, parse_bool};
use crate::node::Daemon;
use crate::syntax::args::{Value, items};

const RESERVATIONS: [&str; 3] = ["kube-reserved", "system-reserved", "eviction-hard"];

struct Resource {
    name: &'static str,
    /// Its name in `--eviction-hard`.
    signal: &'static str,
    capacity: f64,
}

impl Examination<'_> {
    /// The kubelet, if it is meant to run and its settings can be read.
    fn wanted_kubelet(&self) -> Option<&Daemon> {
        if !self.seen.state(Kubelet).should_run() {
            return None;
        }
        self.node.daemon(Kubelet).ok()
    }

    /// A kubelet that runs on these very settings outranks what we make of the machine.
    fn judged(&self, finding: Finding) -> Finding {
        let is_outranked = self.seen.daemon(Kubelet).is_some_and(|kubelet| {
            kubelet.state == DaemonState::Running && !kubelet.has_newer_sources(self.node)
        });
        if !is_outranked {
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

pub fn swap(examination: &Examination) -> Vec<Finding> {
    let Some(kubelet) = examination.wanted_kubelet() else {
        return Vec::new();
    };
    let setting = kubelet.setting("fail-swap-on");
    let refuses_swap = match &setting.value {
        Value::Unset => kubelet.config().faults.is_empty(),
        Value::Known(text) => parse_bool(text) == Some(true),
        Value::Unknown(_) => false,
    };
    let table = fs_err::read_to_string("/proc/swaps").unwrap_or_default();
    let devices = swap_devices(&table);
    if !refuses_swap || devices.is_empty() {
        return Vec::new();
    }
    let problem = format!(
        "swap is on ({}) and failSwapOn is not false, so the kubelet exits",
        devices.join(", ")
    );
    let remedy = "run `swapoff -a` and take the swap out of /etc/fstab, or run \
        `hook args set kubelet -- --fail-swap-on=false`";
    let finding = examination.judged(Finding::manual(problem, remedy).at(setting.origin));
    // Unlike the machine's size, swap can come after the start, so a running kubelet proves nothing.
    vec![Finding {
        kind: FindingKind::Manual,
        ..finding
    }]
}

fn swap_devices(table: &str) -> Vec<&str> {
    let rows = table.lines().skip(1);
    rows.filter_map(|row| row.split_whitespace().next())
        .collect()
}

pub fn reservations(examination: &Examination) -> Vec<Finding> {
    let Some(kubelet) = examination.wanted_kubelet() else {
        return Vec::new();
    };
    let values = RESERVATIONS.map(|name| kubelet.value(name).unwrap_or_default());
    let mut found = Vec::new();
    for resource in resources(examination) {
        let Some((index, item)) = resource.excess(&values) else {
            continue;
        };
        let setting = RESERVATIONS[index];
        let problem = format!(
            "with {item} in {setting}, more {} is reserved than the machine's {}, so the kubelet exits",
            resource.name,
            resource.shown_capacity()
        );
        let finding = Finding::manual(problem, "reserve less").at(kubelet.origin(setting));
        found.push(examination.judged(finding));
    }
    found
}

fn resources(examination: &Examination) -> Vec<Resource> {
    let read = |path| fs_err::read_to_string(path).unwrap_or_default();
    let mut resources = Vec::new();
    let memory = read("/proc/meminfo");
    if let Some(Ok(kibibytes)) = memory.split_whitespace().nth(1).map(str::parse::<u64>) {
        resources.push(Resource {
            name: "memory",
            signal: "memory.available",
            capacity: kibibytes as f64 * 1024.0,
        });
    }
    let statistics = read("/proc/stat");
    let rows = statistics.lines().filter(|row| row.starts_with("cpu"));
    // The first row is their sum.
    if let cores @ 1.. = rows.skip(1).count() {
        resources.push(Resource {
            name: "cpu",
            signal: "",
            capacity: cores as f64,
        });
    }
    let folder = examination.node.path_flag(Kubelet, "root-dir");
    if let Ok(disk) = rustix::fs::statvfs(folder.unwrap_or_else(|| "/var/lib/kubelet".into()))
        && disk.f_blocks > 0
    {
        resources.push(Resource {
            name: "ephemeral-storage",
            signal: "nodefs.available",
            capacity: disk.f_blocks as f64 * disk.f_frsize as f64,
        });
    }
    resources
}

impl Resource {
    /// If the values of `RESERVATIONS` take more than there is: the largest item, with the index of its setting.
    fn excess<'v>(&self, values: &'v [String; 3]) -> Option<(usize, &'v str)> {
        let mut total = 0.0;
        let mut most = 0.0;
        let mut largest = None;
        for (index, value) in values.iter().enumerate() {
            for item in items(value) {
                let amount = self.amount_in(item).unwrap_or(0.0);
                total += amount;
                if amount > most {
                    most = amount;
                    largest = Some((index, item));
                }
            }
        }
        if total > self.capacity { largest } else { None }
    }

    fn amount_in(&self, item: &str) -> Option<f64> {
        let (name, amount) = item.split_once(['=', '<'])?;
        if name.trim() != self.name && name.trim() != self.signal {
            return None;
        }
        match amount.trim().strip_suffix('%') {
            // The kubelet takes 100% for "off".
            Some("100") => None,
            Some(percent) => Some(go::float(percent)? / 100.0 * self.capacity),
            None => go::quantity(amount.trim()),
        }
    }

    fn shown_capacity(&self) -> String {
        if self.name == "cpu" {
            return format!("{} cores", self.capacity as u64);
        }
        format!("{}Mi", self.capacity as u64 >> 20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservations_count_together() {
        let memory = Resource {
            name: "memory",
            signal: "memory.available",
            capacity: f64::from(4 << 20) * 1024.0,
        };
        let excess = |values: [&str; 3]| {
            let values = values.map(String::from);
            memory
                .excess(&values)
                .map(|(index, item)| format!("{index} {item}"))
        };
        assert_eq!(excess(["cpu=9000,memory=2Gi", "memory=2Gi", ""]), None);
        assert_eq!(excess(["", "", "memory.available<100%"]), None);
        let too_much = ["memory=1Gi", "memory=3Gi", "memory.available<5%"];
        assert_eq!(excess(too_much).unwrap(), "1 memory=3Gi");
    }

    #[test]
    fn the_heading_is_no_swap() {
        let heading = "Filename\tType\tSize\tUsed\tPriority\n";
        assert!(swap_devices(heading).is_empty());
        let table = format!("{heading}/swap.img  file\t1024\t0\t-2\n");
        assert_eq!(swap_devices(&table), ["/swap.img"]);
    }
}
