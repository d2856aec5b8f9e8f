//! What a summary needs of one node's JSON document, from this release or from 0.1.0.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::checks::live;
use crate::finding::Fault;
use crate::observe::DaemonState;
use crate::report::{FindingStatus, SCHEMA};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "the document of `hook check --json`")]
pub struct NodeDocument {
    schema: Option<u32>,
    /// The Ansible role adds the name in its inventory.
    pub host: Option<String>,
    node: Option<DocumentedNode>,
    pub track: Option<String>,
    dry_run: bool,
    daemons: Vec<DocumentedDaemon>,
    findings: Option<Vec<DocumentedFinding>>,
    changed: Vec<String>,
    pub rolled_back: bool,
    pub still_down: bool,
    pub error: Option<String>,
}

#[derive(Deserialize)]
struct DocumentedNode {
    name: Option<String>,
}

#[derive(Deserialize)]
struct DocumentedDaemon {
    component: String,
    state: DaemonState,
}

#[derive(Deserialize)]
pub struct DocumentedFinding {
    pub fix: String,
    pub status: FindingStatus,
    kind: Option<String>,
    setting: Option<String>,
    message: String,
    headline: Option<String>,
    remedy: Option<String>,
    #[serde(default)]
    details: Vec<String>,
    file: Option<String>,
    line: Option<usize>,
    pub component: Option<String>,
    fatal: Option<bool>,
}

/// What stands between the problem and the remedy in a message of 0.1.0.
const RELEASED_LEADS: [&str; 7] = [
    ". Done: ",
    ". Would do: ",
    ". `hook repair` will: ",
    ". On that version `hook repair` will: ",
    ". Tried, and rolled back: ",
    ". To do: ",
    ". Remedy: ",
];

impl NodeDocument {
    /// Adds each document in a file, which may hold several in a row or in an array. Those before a mistake are kept.
    pub fn read_all(bytes: &[u8], documents: &mut Vec<Self>) -> Result<()> {
        let text = decoded(bytes);
        let text = text.trim_start_matches('\u{feff}');
        ensure!(
            !text.trim().is_empty(),
            "it is empty, as when the node could not be reached"
        );
        let unreadable = |why| anyhow::anyhow!("it is not what `hook check --json` prints: {why}");
        if text.trim_start().starts_with('[') {
            let list: Vec<Self> = serde_json::from_str(text).map_err(unreadable)?;
            ensure!(!list.is_empty(), "it holds an empty list");
            for document in list {
                documents.push(document.checked()?);
            }
            return Ok(());
        }
        for document in serde_json::Deserializer::from_str(text).into_iter::<Self>() {
            documents.push(document.map_err(unreadable)?.checked()?);
        }
        Ok(())
    }

    /// Any other JSON object would pass for a node with nothing wrong.
    fn checked(self) -> Result<Self> {
        let has_judged = self.node.is_some() && self.findings.is_some();
        match self.schema {
            Some(SCHEMA) if has_judged || self.error.is_some() => Ok(self),
            Some(SCHEMA) | None => {
                bail!("it is JSON, but no report on a node; save what `hook check --json` prints")
            }
            Some(other) => bail!("it has schema {other}; use the release that wrote it"),
        }
    }

    pub fn node_name(&self) -> Option<&str> {
        let name = self.node.as_ref()?.name.as_deref();
        name.filter(|name| !name.is_empty())
    }

    pub fn findings(&self) -> &[DocumentedFinding] {
        self.findings.as_deref().unwrap_or_default()
    }

    pub fn has_dead_daemon(&self) -> bool {
        self.daemons.iter().any(|daemon| daemon.state.is_dead())
    }

    pub fn is_dead(&self, component: Option<&str>) -> bool {
        let mut daemons = self.daemons.iter();
        daemons.any(|daemon| Some(&*daemon.component) == component && daemon.state.is_dead())
    }

    /// As `Report::exit_status` gave it on the node.
    pub fn exit_status(&self) -> u8 {
        let is_open = |finding: &DocumentedFinding| match finding.status {
            FindingStatus::Manual => true,
            FindingStatus::Fixable => !self.dry_run,
            FindingStatus::Fixed | FindingStatus::Note => false,
        };
        let has_failed = self.rolled_back || self.error.is_some();
        if self.still_down {
            3
        } else if has_failed && (self.changed.is_empty() || self.dry_run) {
            2
        } else {
            u8::from(self.error.is_some() || self.findings().iter().any(is_open))
        }
    }
}

/// PowerShell's `>` writes UTF-16.
fn decoded(bytes: &[u8]) -> String {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}

impl DocumentedFinding {
    /// The same for the same fault on any node. Nothing, if the document does not tell its kind.
    pub fn identity(&self) -> Option<String> {
        let kind = self
            .kind
            .as_ref()
            .filter(|kind| *kind != <&str>::from(Fault::Unclassified))?;
        Some(format!(
            "{kind} {}",
            self.setting.as_deref().unwrap_or_default()
        ))
    }

    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(match self.line {
            Some(line) => format!("{file}:{line}"),
            None => file.clone(),
        })
    }

    fn headline(&self) -> &str {
        match &self.headline {
            Some(headline) => headline,
            None => self.released_parts().0,
        }
    }

    /// The headline, with the cause where it only says that a daemon is down.
    pub fn problem(&self) -> String {
        let is_cause =
            |line: &&String| line.starts_with("last words: ") || line.starts_with("ended by: ");
        match self.details.iter().find(is_cause) {
            Some(cause) if self.fix == live::DAEMONS => format!("{}; {cause}", self.headline()),
            _ => self.headline().into(),
        }
    }

    pub fn remedy(&self) -> &str {
        match self.remedy.as_deref() {
            None => self.released_parts().1,
            Some("") => {
                let mut steps = self.details.iter().map(|line| line.strip_prefix("next: "));
                steps.find_map(|step| step).unwrap_or_default()
            }
            Some(remedy) => remedy,
        }
    }

    pub fn is_about_an_outage(&self) -> bool {
        [live::DAEMONS, live::RUNTIME, live::DATASTORE].contains(&self.fix.as_str())
    }

    /// Release 0.1.0 says so only in words.
    pub fn is_fatal(&self) -> bool {
        self.fatal
            .unwrap_or_else(|| self.headline().ends_with(" does not start"))
    }

    pub fn is_unchecked(&self) -> bool {
        self.status == FindingStatus::Note && self.headline().starts_with("could not check ")
    }

    /// The problem and the remedy. Release 0.1.0 gives only the whole message.
    fn released_parts(&self) -> (&str, &str) {
        let mut message = self.message.trim_end_matches('.');
        if let Some(place) = self.place() {
            message = message.trim_start_matches(&format!("{place}: "));
        }
        let mut parts = RELEASED_LEADS.iter().map(|lead| message.split_once(lead));
        parts.find_map(|parts| parts).unwrap_or((message, ""))
    }
}
