//! What a run has to say, as one value that the text, the JSON, the log and the exit status all come from.

pub mod diff;
mod layout;
mod metrics;
mod restarts;
pub mod summary;
mod text;

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};

use crate::finding::{Fault, Finding, FindingKind, NextStep};
use crate::host::with_own_name;
use crate::kube::{Component, Minor, Role};
use crate::node::{FileChange, Node};
use crate::observe::DaemonState;
use crate::probe::NodeCondition;
use crate::secrets;
use crate::standalone::JudgedFile;

pub use metrics::Coverage;
pub use text::Style;

pub const SCHEMA: u32 = 1;
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Default, Serialize)]
pub struct Report {
    schema: u32,
    nodehooks: &'static str,
    pub node: Option<Identity>,
    /// The one that `--track` names.
    pub track: Option<Minor>,
    /// Those that were judged on their own.
    pub files: Vec<JudgedFile>,
    pub dry_run: bool,
    /// Only `hook check` on a live node looks at them.
    pub daemons: Vec<ReportedDaemon>,
    /// The distribution's other ones.
    pub services: Vec<ReportedService>,
    /// Whether the Node is Ready. Nothing, if it was not read.
    pub ready: Option<bool>,
    pub conditions: Vec<NodeCondition>,
    pub findings: Vec<ReportedFinding>,
    pub changed: Vec<PathBuf>,
    pub restarts: Vec<Restart>,
    /// With secrets hidden.
    pub diff: String,
    /// The checks that could not be made. Each is among the findings too.
    unchecked: Vec<String>,
    pub holds: Vec<ReportedHold>,
    pub owed: Vec<String>,
    pub wiring: Option<Wiring>,
    pub wiring_changed: Vec<PathBuf>,
    pub rolled_back: bool,
    /// Whether the rollback covers this run's own change, and not only earlier ones.
    #[serde(skip)]
    pub taken_back: bool,
    pub still_down: bool,
    /// The end of the log of a service that came back worse.
    pub log: Vec<String>,
    #[serde(serialize_with = "without_secrets")]
    pub error: Option<String>,
    /// Why a setting cannot be followed.
    #[serde(skip)]
    pub refusal: Option<String>,
    /// Whether `mode = "audit"` kept this run from applying anything.
    #[serde(skip)]
    pub audited: bool,
    #[serde(skip)]
    pub coverage: Coverage,
    /// Each is among the findings too.
    #[serde(skip)]
    pub reverts: Vec<ReportedRevert>,
}

/// A recent rollback or restore that no person asked for.
pub struct ReportedRevert {
    pub change: u32,
    pub is_a_rollback: bool,
    pub time: SystemTime,
    /// Each by its name.
    pub settings: Vec<(Component, String)>,
}

/// With secrets hidden, and commands under the name that we were run by.
fn shown(message: &str) -> String {
    with_own_name(&secrets::sentence(message))
}

fn detail_lines(finding: &Finding) -> Vec<String> {
    let mut lines = finding.details.clone();
    if !finding.effects.is_empty() {
        lines.push(format!("effects: {}", finding.effects.join(", ")));
    }
    lines.extend(finding.next.iter().map(|step| format!("next: {step}")));
    lines
}

fn without_secrets<S: Serializer>(error: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
    error.as_deref().map(shown).serialize(to)
}

#[derive(Serialize)]
pub struct Identity {
    name: Option<String>,
    distribution: String,
    role: Role,
    version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingStatus {
    Fixed,
    Fixable,
    Manual,
    Note,
}

#[derive(Serialize)]
pub struct ReportedDaemon {
    pub component: Component,
    pub service: String,
    pub state: DaemonState,
}

#[derive(Serialize)]
pub struct ReportedService {
    pub service: String,
    pub state: DaemonState,
}

#[derive(Serialize)]
pub struct ReportedFinding {
    fix: String,
    pub status: FindingStatus,
    kind: &'static str,
    setting: Option<String>,
    /// The problem, the place and the remedy in one.
    message: String,
    headline: String,
    remedy: String,
    /// What the text puts before the remedy.
    #[serde(skip)]
    lead: String,
    details: Vec<String>,
    file: Option<PathBuf>,
    line: Option<usize>,
    component: Option<Component>,
    /// Whether the component is sure not to start while this stands.
    fatal: bool,
    /// Whether it is still wrong when the run, or the run that a dry run stands for, has ended.
    #[serde(skip)]
    remains: bool,
    #[serde(skip)]
    unchecked: bool,
    /// It says no more than that a check needs a live node.
    #[serde(skip)]
    skipped: bool,
}

/// What became of a change that a fix proposed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    /// A dry run would have applied it.
    Planned,
    /// This run only reports, or may not make it.
    Left,
    /// It is needed only on the version that `--track` names.
    Foreseen,
    RolledBack,
}

#[derive(Serialize)]
pub struct Restart {
    pub service: String,
    pub status: RestartStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RestartStatus {
    Done,
    Planned,
    Skipped,
    Owed,
    Withheld,
    Queued,
    Failed,
}

#[derive(Serialize)]
pub struct ReportedHold {
    pub fix: String,
    pub edit: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Wiring {
    Wired,
    Partial,
    None,
}

impl Report {
    pub fn new(dry_run: bool) -> Self {
        Self {
            schema: SCHEMA,
            nodehooks: VERSION,
            dry_run,
            ..Self::default()
        }
    }

    pub fn failed(error: &anyhow::Error) -> Self {
        Self {
            error: Some(format!("{error:#}")),
            ..Self::new(false)
        }
    }

    pub fn identify(&mut self, node: &Node) {
        self.node = Some(Identity {
            name: node.name(Component::Kubelet).ok().map(|name| name.text),
            distribution: node.profile.name.clone(),
            role: node.role,
            version: node.version.clone(),
        });
    }

    pub fn add(&mut self, fix: &str, finding: &Finding, outcome: Outcome) {
        let track = self
            .track
            .map(|track| track.to_string())
            .unwrap_or_default();
        let foreseen = format!("To do: run `hook repair --track {track}` to");
        let (status, lead) = match (finding.kind, outcome) {
            (FindingKind::Fixable, Outcome::Applied) => (FindingStatus::Fixed, "Done:"),
            (FindingKind::Fixable, Outcome::Planned) => (FindingStatus::Fixable, "Would do:"),
            (FindingKind::Fixable, Outcome::Left) => {
                (FindingStatus::Fixable, "To do: run `hook repair` to")
            }
            (FindingKind::Fixable, Outcome::Foreseen) => {
                (FindingStatus::Fixable, foreseen.as_str())
            }
            (FindingKind::Fixable, Outcome::RolledBack) => {
                (FindingStatus::Manual, "Tried, and rolled back:")
            }
            (FindingKind::Manual, _) => (FindingStatus::Manual, "To do:"),
            (FindingKind::Note | FindingKind::Unchecked, _) => (FindingStatus::Note, "Advice:"),
        };
        let mut message = format!("{}.", finding.located().trim_end_matches('.'));
        if !finding.remedy.is_empty() {
            message += &format!(" {lead} {}.", finding.remedy);
        }
        let message = shown(&message.replace("?.", "?"));
        let unchecked = finding.kind == FindingKind::Unchecked;
        if unchecked {
            self.unchecked.push(format!("{fix}: {message}"));
        }
        self.findings.push(ReportedFinding {
            fix: fix.into(),
            status,
            kind: (&finding.fault).into(),
            setting: finding.fault.subject().as_deref().map(secrets::sentence),
            message,
            headline: shown(finding.problem.trim_end_matches('.')),
            remedy: shown(&finding.remedy),
            lead: match finding.next {
                Some(NextStep::Restore(_)) => "Or:".into(),
                _ => lead.into(),
            },
            details: detail_lines(finding)
                .iter()
                .map(|line| shown(line))
                .collect(),
            file: finding.place.as_ref().map(|place| place.file.clone()),
            line: finding.place.as_ref().and_then(|place| place.line),
            component: finding.component(),
            fatal: finding.fatal_to.is_some(),
            remains: status == FindingStatus::Manual
                || status == FindingStatus::Fixable && outcome != Outcome::Planned,
            unchecked,
            skipped: finding.fault == Fault::NeedsLiveNode,
        });
    }

    /// With those of its findings that are wanted.
    pub fn add_file(&mut self, file: JudgedFile, wants: impl Fn(&str) -> bool) {
        for (id, finding) in file.findings.iter().filter(|(id, _)| wants(id)) {
            self.say(id, finding);
        }
        self.files.push(file);
    }

    /// Adds a finding that is not about a change.
    pub fn say(&mut self, fix: &str, finding: &Finding) {
        self.add(fix, finding, Outcome::Left);
    }

    pub fn show_changes(&mut self, node: &Node, changes: &[FileChange]) {
        for change in changes {
            self.diff += &diff::of(change, node.kubeconfig_paths().contains(&change.path));
            if !self.changed.contains(&change.path) {
                self.changed.push(change.path.clone());
            }
        }
    }

    /// How many findings still need a person.
    pub fn open_findings(&self) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.remains)
            .count()
    }

    pub fn exit_status(&self) -> u8 {
        if self.still_down {
            3
        } else if (self.rolled_back || self.error.is_some())
            && (self.changed.is_empty() || self.dry_run)
        {
            2
        } else {
            // A failure that leaves files written is not a 2, which promises that they are as they were.
            u8::from(self.open_findings() > 0 || self.error.is_some())
        }
    }
}
