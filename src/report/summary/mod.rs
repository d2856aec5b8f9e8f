//! Many nodes' documents as one list of faults.

mod document;
mod table;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use self::document::DocumentedFinding;
pub use self::document::NodeDocument;
use super::{FindingStatus, SCHEMA, VERSION};
use crate::secrets;

/// From worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(into = "&'static str")]
#[strum(serialize_all = "kebab-case")]
enum Severity {
    Down,
    Failed,
    Fatal,
    Manual,
    Fixable,
    Fixed,
    Note,
    Unchecked,
}

impl Severity {
    fn of(finding: &DocumentedFinding, document: &NodeDocument) -> Self {
        match finding.status {
            FindingStatus::Note if finding.is_unchecked() => Self::Unchecked,
            FindingStatus::Note => Self::Note,
            FindingStatus::Fixed => Self::Fixed,
            _ if finding.is_about_an_outage() && document.has_dead_daemon() => Self::Down,
            _ if finding.is_fatal() && document.is_dead(finding.component.as_deref()) => Self::Down,
            _ if finding.is_fatal() => Self::Fatal,
            FindingStatus::Manual => Self::Manual,
            FindingStatus::Fixable => Self::Fixable,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    schema: u32,
    nodehooks: &'static str,
    nodes: Vec<SummarisedNode>,
    faults: Vec<SharedFault>,
    unreadable: Vec<UnreadableFile>,
    /// The position in `faults` of each fault's key.
    #[serde(skip)]
    positions: BTreeMap<String, usize>,
    #[serde(skip)]
    names: BTreeSet<String>,
}

#[derive(Serialize)]
struct SummarisedNode {
    name: String,
    /// The one in its messages.
    #[serde(skip)]
    own_name: String,
    file: String,
    track: Option<String>,
    exit_status: u8,
}

/// In the words of the first of its nodes.
#[derive(Serialize)]
struct SharedFault {
    status: Severity,
    fix: String,
    headline: String,
    place: Option<String>,
    remedy: String,
    nodes: Vec<String>,
    /// A node counts once, however many of its lines have the fault.
    #[serde(skip)]
    last_node: Option<usize>,
}

#[derive(Serialize)]
struct UnreadableFile {
    file: String,
    error: String,
}

/// In place of a fix, for what a run says of itself.
const RUN: &str = "run";

impl SharedFault {
    fn of_run(status: Severity, headline: &str) -> Self {
        Self {
            status,
            fix: RUN.into(),
            headline: headline.into(),
            place: None,
            remedy: String::new(),
            nodes: Vec::new(),
            last_node: None,
        }
    }

    fn of_finding(finding: &DocumentedFinding, document: &NodeDocument) -> Self {
        Self {
            fix: finding.fix.clone(),
            place: finding.place(),
            remedy: finding.remedy().into(),
            ..Self::of_run(Severity::of(finding, document), &finding.problem())
        }
    }
}

impl Summary {
    pub fn new() -> Self {
        Self {
            schema: SCHEMA,
            nodehooks: VERSION,
            ..Self::default()
        }
    }

    /// `fallback_name` is for a document that does not name its node, as when the check failed.
    pub fn add(&mut self, file: &str, fallback_name: &str, document: &NodeDocument) {
        let name = document.host.as_deref().or(document.node_name());
        let mut shown_name = name.unwrap_or(fallback_name).to_owned();
        // Two clusters may each have a node of this name.
        if !self.names.insert(shown_name.clone()) {
            shown_name += &format!(" ({file})");
        }
        let node = SummarisedNode {
            name: shown_name,
            own_name: document.node_name().or(name).unwrap_or_default().into(),
            file: file.into(),
            track: document.track.clone(),
            exit_status: document.exit_status(),
        };
        if document.still_down {
            let fault = SharedFault::of_run(Severity::Down, "a service is still down");
            self.count(&node, fault, None);
        } else if document.rolled_back {
            let fault = SharedFault::of_run(Severity::Failed, "a change was rolled back");
            self.count(&node, fault, None);
        }
        if let Some(error) = &document.error {
            self.count(&node, SharedFault::of_run(Severity::Failed, error), None);
        }
        for finding in document.findings() {
            let fault = SharedFault::of_finding(finding, document);
            self.count(&node, fault, Some(finding));
        }
        self.nodes.push(node);
    }

    fn count(
        &mut self,
        node: &SummarisedNode,
        mut fault: SharedFault,
        finding: Option<&DocumentedFinding>,
    ) {
        let identity = finding.and_then(DocumentedFinding::identity);
        let identity = identity.unwrap_or_else(|| common_words(&fault.headline, &node.own_name));
        let component = finding
            .and_then(|it| it.component.as_deref())
            .unwrap_or_default();
        let key = format!(
            "{} {} {component} {identity}",
            <&str>::from(fault.status),
            fault.fix
        );
        let position = *self.positions.entry(key).or_insert(self.faults.len());
        if position == self.faults.len() {
            // The release that wrote the document may have known fewer secrets.
            fault.headline = secrets::sentence(&fault.headline);
            fault.remedy = secrets::sentence(&fault.remedy);
            self.faults.push(fault);
        }
        let shared = &mut self.faults[position];
        if shared.last_node != Some(self.nodes.len()) {
            shared.last_node = Some(self.nodes.len());
            shared.nodes.push(node.name.clone());
        }
    }

    pub fn add_unreadable(&mut self, file: &str, error: &anyhow::Error) {
        self.unreadable.push(UnreadableFile {
            file: file.into(),
            error: secrets::sentence(&format!("{error:#}")),
        });
    }

    /// Puts the worst fault first, and of equally bad ones the most common.
    pub fn sorted(mut self) -> Self {
        self.positions.clear();
        self.faults.sort_unstable_by(|one, other| {
            let rank = |fault: &SharedFault| (fault.status, Reverse(fault.nodes.len()));
            let by_words = (&one.fix, &one.headline).cmp(&(&other.fix, &other.headline));
            rank(one).cmp(&rank(other)).then(by_words)
        });
        self
    }

    /// The worst node's. A file that cannot be read stands for a node whose check failed.
    pub fn exit_status(&self) -> u8 {
        let worst = self.nodes.iter().map(|node| node.exit_status).max();
        let least = if self.unreadable.is_empty() { 0 } else { 2 };
        worst.unwrap_or(0).max(least)
    }
}

/// A headline without what plainly differs from node to node: its name, and addresses, dates and other numbers.
fn common_words(headline: &str, node_name: &str) -> String {
    let words = headline.split(|it: char| !it.is_alphanumeric() && it != '-' && it != '.');
    let is_common =
        |word: &&str| *word != node_name && !word.contains(|it: char| it.is_ascii_digit());
    Vec::from_iter(words.filter(is_common)).join(" ")
}
