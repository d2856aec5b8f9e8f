//! The config files of the kubelet, kube-proxy and the scheduler, judged as each daemon decodes and validates them.

mod fields;
mod header;
mod list_items;
mod rules;
pub(super) mod types;

use std::path::{Path, PathBuf};

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::{CONFIG_SCHEMA_REACH, Component, Minor};
use crate::node::{ConfigFaultKind, Daemon, Node};
use crate::syntax::Place;
use crate::syntax::yaml::{Document, Malformed};

pub const CHECK: Check = Check {
    id: "config-files",
    summary: "Find what a daemon would refuse in its config file",
    explanation: "The kubelet, kube-proxy and the scheduler exit on a config file that is not YAML, that has the \
        wrong kind or an apiVersion that their version lacks, or that gives a field the wrong type or a value out of \
        bounds. The scheduler also exits on a field that it does not know. The other two ignore such a field, so \
        there it is a note. The arguments of scheduler plugins are not checked.",
    basis: Basis::Tables,
    find,
};

/// Collects the findings about one daemon's files.
struct ConfigJudge<'a> {
    node: &'a Node,
    daemon: &'a Daemon,
    /// The daemon's version, or the nearest that the schema covers.
    track: Minor,
    is_covered: bool,
    found: Vec<Finding>,
}

/// Something that a daemon exits on.
struct Rejection {
    place: Place,
    /// The field's path, or the file's.
    setting: String,
    rule: &'static str,
    problem: String,
    remedy: String,
}

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for daemon in node
        .daemons()
        .filter(|daemon| daemon.read_failure().is_none())
    {
        let component = daemon.component;
        let (oldest, newest) = CONFIG_SCHEMA_REACH.into_inner();
        let minor = node.minor_of(component);
        let track = minor.unwrap_or(newest).clamp(oldest, newest);
        let mut judge = ConfigJudge {
            node,
            daemon,
            track,
            is_covered: minor == Some(track),
            found: Vec::new(),
        };
        judge.files();
        found.append(&mut judge.found);
    }
    found
}

impl ConfigJudge<'_> {
    fn files(&mut self) {
        if self.daemon.component == Component::Scheduler {
            let document = self.scheduler_file().and_then(|path| self.read(&path));
            return self.documents(document.as_slice());
        }
        // `args-syntax` reports the other faults.
        let config = self.daemon.config();
        for fault in config
            .faults
            .iter()
            .filter(|it| it.kind == ConfigFaultKind::Malformed)
        {
            match fault.malformed.clone() {
                Some(malformed) => self.reject_syntax(malformed),
                None => self.reject_file(&fault.path, "is a folder"),
            }
        }
        if self.daemon.component.is_kubernetes() {
            self.documents(&config.documents);
        }
    }

    fn documents(&mut self, documents: &[Document]) {
        let mut is_decoded = self.daemon.config().faults.is_empty();
        for (index, document) in documents.iter().enumerate() {
            match self.api_version(document) {
                Some(version) => self.fields(document, version, &documents[index + 1..]),
                None => is_decoded = false,
            }
        }
        if is_decoded && !documents.is_empty() {
            self.validate(documents);
            self.validate_lists(documents);
        }
    }

    /// Nothing for a static pod's file that is not the host's.
    fn scheduler_file(&mut self) -> Option<PathBuf> {
        let written = self.daemon.value("config")?;
        let in_pod = Path::new("/").join(&written);
        let mounts = self.daemon.pod_mounts();
        let holders = mounts
            .iter()
            .filter(|mount| in_pod.starts_with(&mount.in_container));
        let innermost = holders.max_by_key(|mount| mount.in_container.as_os_str().len());
        match innermost {
            Some(mount) if mount.on_host.is_none() => return None,
            None if self.daemon.is_static_pod() => {
                self.reject_on_any_track(Rejection {
                    place: self.daemon.origin("config"),
                    problem: format!("the config file {written} is outside the pod's mounts"),
                    remedy: "add a hostPath volume and a volumeMount for it".into(),
                    setting: written,
                    rule: "not mounted",
                });
                return None;
            }
            _ => {}
        }
        self.node.path_flag(Component::Scheduler, "config")
    }

    fn read(&mut self, path: &Path) -> Option<Document> {
        let files = &self.node.files;
        let parsed = match files.read(path) {
            Ok(Some(bytes)) => Document::parse(path, bytes),
            Ok(None) if self.node.awaits_setup() || self.node.has_no_disk() => return None,
            Ok(None) => {
                self.reject_file(path, "is missing");
                return None;
            }
            Err(_) if files.disk.is_folder(path) => {
                self.reject_file(path, "is a folder");
                return None;
            }
            Err(why) => Err(why),
        };
        match parsed.map_err(anyhow::Error::downcast::<Malformed>) {
            Ok(document) => return Some(document),
            Err(Ok(malformed)) => self.reject_syntax(malformed),
            Err(Err(why)) => {
                let what = format!("{}'s config file", self.daemon.component);
                self.found.push(Finding::unchecked(&what, why));
            }
        }
        None
    }

    fn reject_syntax(&mut self, malformed: Malformed) {
        self.reject_on_any_track(Rejection {
            setting: malformed.place.file.display().to_string(),
            place: malformed.place,
            rule: "syntax",
            problem: malformed.problem,
            remedy: malformed.remedy.into(),
        });
    }

    fn reject_file(&mut self, path: &Path, state: &'static str) {
        self.reject_on_any_track(Rejection {
            place: self.daemon.origin("config"),
            setting: path.display().to_string(),
            rule: state,
            problem: format!("the config file {} {state}", path.display()),
            remedy: "restore the file, or correct the flag that names it".into(),
        });
    }

    fn is_drop_in(&self, document: &Document) -> bool {
        self.daemon.component == Component::Kubelet
            && self.daemon.config().main.as_ref() != Some(&document.path)
    }

    fn reject(&mut self, rejection: Rejection) {
        if self.is_covered {
            return self.reject_on_any_track(rejection);
        }
        let problem = format!(
            "{}, which may stop {}, though our tables do not cover its version",
            rejection.problem, self.daemon.component
        );
        self.note(rejection.place, problem, rejection.remedy);
    }

    fn reject_on_any_track(&mut self, rejection: Rejection) {
        let component = self.daemon.component;
        let problem = format!("{}, so {component} does not start", rejection.problem);
        let fault = Fault::of_setting(component, rejection.setting, rejection.rule);
        let finding = Finding::manual(problem, rejection.remedy).about(fault);
        self.found
            .push(finding.at(rejection.place).fatal(self.node, component));
    }

    fn note(&mut self, place: Place, problem: String, remedy: String) {
        let note = Finding::note(problem, remedy).at(place);
        self.found
            .push(note.if_read(self.node, self.daemon.component));
    }
}
