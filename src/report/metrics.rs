//! A check's report in Prometheus' text format. No label holds a message, a value or a path, so no series holds a
//! secret, and none comes or goes with a finding of a fix, a check or a patch.

use std::collections::BTreeSet;
use std::time::UNIX_EPOCH;

use strum::VariantArray;

use super::{FindingStatus, Report, ReportedFinding, Wiring};
use crate::observe::DaemonState;
use crate::probe::NodeCondition;
use crate::terminal;

/// What the metrics need besides the findings.
#[derive(Default)]
pub struct Coverage {
    /// The fixes, checks and patches that ran.
    pub ids: Vec<String>,
    /// In seconds since 1970.
    pub first_expiry: Option<u64>,
}

const STATUSES: [(FindingStatus, &str); 3] = [
    (FindingStatus::Fixable, "fixable"),
    (FindingStatus::Manual, "manual"),
    (FindingStatus::Note, "note"),
];

#[derive(Default)]
struct Gauges {
    text: String,
    /// The gauge that `sample` adds to.
    name: &'static str,
}

impl Gauges {
    fn begin(&mut self, name: &'static str, help: &str) {
        self.name = name;
        self.text += &format!("# HELP nodehooks_{name} {help}\n# TYPE nodehooks_{name} gauge\n");
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: u64) {
        self.text += &format!("nodehooks_{}", self.name);
        if !labels.is_empty() {
            let pair = |(name, value): &(&str, &str)| format!("{name}=\"{}\"", escaped(value));
            let pairs: Vec<String> = labels.iter().map(pair).collect();
            self.text += &format!("{{{}}}", pairs.join(","));
        }
        self.text += &format!(" {value}\n");
    }

    fn single(&mut self, name: &'static str, help: &str, value: u64) {
        self.begin(name, help);
        self.sample(&[], value);
    }
}

fn escaped(value: &str) -> String {
    terminal::text(value)
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}

impl Report {
    /// `now` is in seconds since 1970.
    pub fn metrics(&self, now: u64) -> String {
        let mut gauges = Gauges::default();
        self.add_info(&mut gauges);
        gauges.single(
            "check_success",
            "Whether the check itself ran to its end.",
            self.error.is_none().into(),
        );
        gauges.single("check_timestamp_seconds", "When the check ran.", now);
        // A zero would vouch for what was not seen.
        if self.error.is_some() {
            return gauges.text;
        }

        self.add_findings(&mut gauges);
        self.add_daemons(&mut gauges);
        self.add_conditions(&mut gauges);
        self.add_reverts(&mut gauges);
        gauges.single(
            "pending_restarts",
            "Services with a pending restart.",
            self.owed.len() as u64,
        );
        gauges.single(
            "holds",
            "Edits that are held after an undo or a rollback.",
            self.holds.len() as u64,
        );
        gauges.single(
            "wired",
            "Whether the hooks run before each start of every daemon.",
            (self.wiring == Some(Wiring::Wired)).into(),
        );
        if let Some(expiry) = self.coverage.first_expiry {
            gauges.single(
                "certificate_expiry_timestamp_seconds",
                "When the first certificate ends that the kubelet does not renew.",
                expiry,
            );
        }
        gauges.text
    }

    fn add_info(&self, gauges: &mut Gauges) {
        let role = self.node.as_ref().map(|node| node.role.to_string());
        let track = self.track.map(|track| track.to_string());
        let mut labels = vec![("version", self.nodehooks)];
        if let Some(node) = &self.node {
            // Scrapers often add `node` and `role` themselves.
            labels.push(("node_name", node.name.as_deref().unwrap_or_default()));
            labels.push(("node_role", role.as_deref().unwrap_or_default()));
            labels.push(("distribution", &node.distribution));
            labels.push(("kubernetes", node.version.as_deref().unwrap_or_default()));
        }
        if let Some(track) = &track {
            labels.push(("track", track));
        }
        gauges.begin("info", "The release of nodehooks, and the node.");
        gauges.sample(&labels, 1);
    }

    fn count_findings(&self, is_counted: &dyn Fn(&ReportedFinding) -> bool) -> u64 {
        let counted = self.findings.iter().filter(|finding| is_counted(finding));
        counted.count() as u64
    }

    fn add_findings(&self, gauges: &mut Gauges) {
        let found = self.findings.iter().map(|finding| &finding.fix);
        let mut ids: Vec<&str> = self
            .coverage
            .ids
            .iter()
            .chain(found)
            .map(String::as_str)
            .collect();
        ids.sort_unstable();
        ids.dedup();
        gauges.begin(
            "findings",
            "Findings by fix, check or patch, and by status.",
        );
        for id in ids {
            for (status, word) in STATUSES {
                let count = self.count_findings(&|finding| {
                    finding.fix == id && finding.status == status && !finding.unchecked
                });
                gauges.sample(&[("fix", id), ("status", word)], count);
            }
        }
        gauges.single(
            "fatal_findings",
            "Findings that keep a daemon from starting.",
            self.count_findings(&|finding| finding.fatal && finding.remains),
        );
        gauges.single(
            "unchecked",
            "Checks that could not be made.",
            self.count_findings(&|finding| finding.unchecked),
        );
    }

    fn add_reverts(&self, gauges: &mut Gauges) {
        gauges.begin(
            "unattended_revert_timestamp_seconds",
            "When a setting was rolled back or restored with nobody watching, within the last week.",
        );
        for revert in &self.reverts {
            let time = revert
                .time
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs();
            let kind = if revert.is_a_rollback {
                "rollback"
            } else {
                "restore"
            };
            let change = revert.change.to_string();
            let mut settings = BTreeSet::new();
            for (component, name) in &revert.settings {
                // A whole file or a mount goes by its path.
                let is_a_path = name.starts_with('/') || name.starts_with("mount ");
                settings.insert((component.name(), if is_a_path { "(file)" } else { name }));
            }
            if settings.is_empty() {
                settings.insert(("", "(file)"));
            }
            for (component, setting) in settings {
                gauges.sample(
                    &[
                        ("change", &change),
                        ("kind", kind),
                        ("component", component),
                        ("setting", setting),
                    ],
                    time,
                );
            }
        }
    }

    fn add_conditions(&self, gauges: &mut Gauges) {
        gauges.begin(
            "node_condition",
            "Whether this condition of the Node is true.",
        );
        let Some(is_ready) = self.ready else {
            return;
        };
        // A Node that is missing has none, and is not Ready.
        gauges.sample(&[("condition", NodeCondition::READY)], is_ready.into());
        for condition in self
            .conditions
            .iter()
            .filter(|it| it.name != NodeCondition::READY)
        {
            gauges.sample(&[("condition", &condition.name)], condition.holds().into());
        }
    }

    fn add_daemons(&self, gauges: &mut Gauges) {
        if self.daemons.is_empty() {
            return;
        }
        gauges.begin("daemon_up", "Whether the daemon is running.");
        for daemon in &self.daemons {
            if !matches!(
                daemon.state,
                DaemonState::Unknown | DaemonState::SwitchedOff
            ) {
                let is_up = daemon.state == DaemonState::Running;
                gauges.sample(&[("component", daemon.component.name())], is_up.into());
            }
        }
        gauges.begin("daemon_state", "Whether the daemon is in this state.");
        for daemon in &self.daemons {
            for state in DaemonState::VARIANTS.iter().copied() {
                let word = state.words().replace(' ', "-");
                let labels = [("component", daemon.component.name()), ("state", &word)];
                gauges.sample(&labels, (daemon.state == state).into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::Component;
    use crate::report::ReportedDaemon;

    #[test]
    fn a_label_cannot_end_early() {
        assert_eq!(escaped("a\"b\\c\nd\r"), r#"a\"b\\c\nd\\r"#);
    }

    #[test]
    fn a_state_has_the_name_that_json_gives_it() {
        for &state in DaemonState::VARIANTS {
            let mut report = Report::new(false);
            report.daemons.push(ReportedDaemon {
                component: Component::Kubelet,
                service: "kubelet".into(),
                state,
            });
            let name = serde_json::to_string(&state).unwrap();
            let line = format!("nodehooks_daemon_state{{component=\"kubelet\",state={name}}} 1\n");
            assert!(report.metrics(0).contains(&line), "{name}");
        }
    }
}
