//! The daemons that a document would lead to, as files in memory in which each line knows where it comes from.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value as Json, json};

use super::documents::{Part, UNKNOWN};
use crate::checks::CHECKS;
use crate::finding::{Fault, Finding, FindingKind};
use crate::fixes::{Context, FIXES};
use crate::host::Disk;
use crate::judge::Found;
use crate::kube::{Component, Minor};
use crate::node::settings::Settings;
use crate::node::{Arguments, Node, Profile};
use crate::syntax::Place;

/// Those that need no more than a daemon's settings, and the files that these name.
const RULES: [&str; 10] = [
    "args-syntax",
    "removed-flags",
    "unknown-names",
    "bad-values",
    "conflicting-settings",
    "config-files",
    "named-files",
    "container-runtime",
    "pod-manifests",
    "pod-probes",
];
/// The rules of a config file that a flag or another file can meet.
const MET_ELSEWHERE: [&str; 2] = ["gate", "parallel"];
const MET_BY_AN_IMPORT: [&str; 4] = ["no such runtime", "no such snapshotter", "no pool", "lone"];

/// One word of a command line.
#[derive(Clone)]
pub struct Argument {
    pub word: String,
    /// Nothing for one that the installer adds by itself.
    pub place: Option<Place>,
}

impl Argument {
    pub fn flag(name: &str, value: &str, place: Option<Place>) -> Self {
        Self {
            word: format!("--{name}={value}"),
            place,
        }
    }

    pub fn name(&self) -> &str {
        self.word
            .trim_start_matches("--")
            .split('=')
            .next()
            .unwrap_or_default()
    }

    /// Nothing, if it depends on the node or on a template.
    pub fn value(&self) -> Option<&str> {
        Some(self.word.split_once('=')?.1).filter(|it| !it.contains(UNKNOWN))
    }
}

struct DraftFile {
    path: PathBuf,
    lines: Vec<(String, Option<Place>)>,
    /// For a finding at a line that has no place of its own.
    place: Place,
}

#[derive(Default)]
pub struct Draft {
    pub is_microk8s: bool,
    /// What the installer itself refuses or ignores.
    pub findings: Vec<Finding>,
    /// Whether something that we do not read may change the pods' mounts and probes.
    pub may_be_patched: bool,
    has_imports: bool,
    files: Vec<DraftFile>,
    daemons: Vec<(Component, Arguments)>,
}

impl Draft {
    pub fn of_config(component: Component, part: &Part) -> Self {
        let mut draft = Self {
            has_imports: part.text.contains("imports"),
            ..Self::default()
        };
        let path = draft.add_part(part);
        draft.add_flags(
            component,
            vec![Argument::flag("config", &path.to_string_lossy(), None)],
            part.place_of_line(1),
        );
        draft
    }

    pub fn of_pod(component: Component, part: &Part) -> Self {
        let mut draft = Self::default();
        let path = draft.add_part(part);
        draft.daemons.push((component, Arguments::InPod(path)));
        draft
    }

    fn add_part(&mut self, part: &Part) -> PathBuf {
        let lines = part
            .text
            .lines()
            .zip(1..)
            .map(|(text, line)| (text.to_owned(), Some(part.place_of_line(line))));
        self.add_file(lines.collect(), part.place_of_line(1))
    }

    fn add_file(&mut self, lines: Vec<(String, Option<Place>)>, place: Place) -> PathBuf {
        let path = PathBuf::from(format!("/nodehooks-draft/{}.file", self.files.len()));
        self.files.push(DraftFile {
            path: path.clone(),
            lines,
            place,
        });
        path
    }

    /// `place` is that of the daemon's section.
    pub fn add_flags(&mut self, component: Component, flags: Vec<Argument>, place: Place) {
        let line = |Argument { word, place }| {
            let text = match (self.is_microk8s, &place) {
                // It writes the line as it is.
                (true, Some(_)) => word.replace(UNKNOWN, "${UNKNOWN}"),
                (true, None) => word.replacen('=', "=\"", 1).replace(UNKNOWN, "${UNKNOWN}") + "\"",
                (false, _) => format!(
                    "'{}'",
                    word.replace('\'', "'\\''").replace(UNKNOWN, "'${UNKNOWN}'")
                ),
            };
            (text.trim_end().replace('\n', " "), place)
        };
        let lines = flags.into_iter().map(line).collect();
        let path = self.add_file(lines, place);
        self.daemons.push((component, Arguments::InArgsFile(path)));
    }

    /// `container` and `volumes` are as in a manifest.
    pub fn add_pod(
        &mut self,
        component: Component,
        flags: Vec<Argument>,
        container: &Json,
        volumes: &Json,
        place: Place,
    ) {
        let head = [
            "apiVersion: v1\nkind: Pod\nmetadata: {name: draft}\nspec:".to_owned(),
            format!(
                "  volumes: {volumes}\n  containers:\n  - name: {component}\n    env: [{{name: UNKNOWN}}]"
            ),
        ];
        let fields = container
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("    {key}: {value}"));
        let mut texts: Vec<String> = head
            .iter()
            .flat_map(|it| it.lines().map(String::from))
            .chain(fields)
            .collect();
        texts.extend(["    command:".into(), format!("    - {component}")]);
        let mut lines: Vec<_> = texts.into_iter().map(|it| (it, None)).collect();
        lines.extend(flags.into_iter().map(|it| {
            (
                format!("    - {}", json!(it.word.replace(UNKNOWN, "$(UNKNOWN)"))),
                it.place,
            )
        }));
        let path = self.add_file(lines, place);
        self.daemons.push((component, Arguments::InPod(path)));
    }

    /// With a disk, the files that the settings name are looked at too.
    pub fn judge(mut self, track: Minor, disk: Option<&Disk>) -> Result<Vec<Found>> {
        let mut found: Vec<Found> = std::mem::take(&mut self.findings)
            .into_iter()
            .map(|it| ("config-files", it))
            .collect();
        if self.daemons.is_empty() {
            return Ok(found);
        }
        let profile = if self.is_microk8s {
            Profile::microk8s()?
        } else {
            Profile::stock()?
        };
        let content = |file: &DraftFile| {
            let text: String = file
                .lines
                .iter()
                .flat_map(|(text, _)| [text, "\n"])
                .collect();
            (file.path.clone(), text.as_bytes().into())
        };
        let node = Node::assemble(
            profile,
            track,
            disk,
            self.files.iter().map(content).collect(),
            std::mem::take(&mut self.daemons),
        );
        let settings = Settings::default();
        let fixes = FIXES
            .iter()
            .filter(|it| RULES.contains(&it.id))
            .map(|it| (it.id, (it.find)(&node, &Context::offline(&settings))));
        let checks = CHECKS
            .iter()
            .filter(|it| RULES.contains(&it.id))
            .map(|it| (it.id, it.report(&node)));
        for (id, findings) in fixes.chain(checks) {
            let is_looked_for = |it: &Finding| {
                !(node.has_no_disk() && matches!(it.fault, Fault::UnreadableFile(_)))
            };
            found.extend(
                findings
                    .into_iter()
                    .filter(is_looked_for)
                    .map(|it| (id, self.in_users_terms(self.as_far_as_known(id, it)))),
            );
        }
        found.sort_by_cached_key(|(_, finding)| {
            finding.place.as_ref().and_then(|it| it.line).unwrap_or(0)
        });
        Ok(found)
    }

    fn as_far_as_known(&self, id: &str, finding: Finding) -> Finding {
        let Fault::BadSetting { rule, .. } = finding.fault else {
            return finding;
        };
        if self.may_be_patched && matches!(rule, "not mounted" | "read-only" | "probe") {
            return finding.unless("a kubeadm patch mends that");
        }
        if (id == "config-files" && MET_ELSEWHERE.contains(&rule))
            || (self.has_imports && MET_BY_AN_IMPORT.contains(&rule))
        {
            return finding.unless("the rest is set elsewhere");
        }
        finding
    }

    fn in_users_terms(&self, mut finding: Finding) -> Finding {
        // No repair edits such a file.
        if finding.kind == FindingKind::Fixable {
            finding.kind = FindingKind::Manual;
        }
        for file in &self.files {
            let origin = |line: Option<usize>| {
                line.and_then(|it| file.lines.get(it.checked_sub(1)?)?.1.clone())
                    .unwrap_or(file.place.clone())
            };
            if let Some(place) = finding.place.as_mut().filter(|it| it.file == file.path) {
                // A probe that the installer writes is at odds with a flag that the user has.
                let is_its_flag = |(text, _): &&(String, Option<Place>)| {
                    finding
                        .fault
                        .setting()
                        .is_some_and(|it| text.contains(&format!("--{it}=")))
                };
                let of_flag = file
                    .lines
                    .iter()
                    .rfind(is_its_flag)
                    .and_then(|(_, place)| place.clone());
                *place = Some(origin(place.line))
                    .filter(|it| *it != file.place)
                    .or(of_flag)
                    .unwrap_or(file.place.clone());
            }
            let path = file.path.to_string_lossy();
            if let Fault::BadSetting { setting, .. } = &mut finding.fault
                && *setting == path
            {
                *setting = file.place.file.display().to_string();
            }
            for text in [&mut finding.problem, &mut finding.remedy]
                .into_iter()
                .chain(&mut finding.details)
            {
                while let Some((before, after)) = text.split_once(&*path) {
                    let rest = after
                        .strip_prefix(':')
                        .filter(|it| it.starts_with(|first: char| first.is_ascii_digit()))
                        .unwrap_or(after);
                    let tail = rest.trim_start_matches(|it: char| it.is_ascii_digit());
                    *text = format!(
                        "{before}{}{tail}",
                        origin(rest[..rest.len() - tail.len()].parse().ok())
                    );
                }
            }
        }
        finding
    }
}
