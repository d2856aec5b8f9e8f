//! Cuts a file into its documents, with those inside a ConfigMap, and takes out what a template fills in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::finding::{Fault, Finding};
use crate::judge::Found;
use crate::syntax::Place;
use crate::syntax::yaml::{Malformed, NOTHING, Yaml};

/// Stands for whatever a template puts there. It is valid in YAML, and in a TOML key.
pub const UNKNOWN: &str = "templated0value";
const MARKS: [(&str, &str); 4] = [("{{", "}}"), ("{%", "%}"), ("{#", "#}"), ("${", "}")];
const OF_CONTAINERD: [&str; 5] = [
    "[plugins",
    "[grpc]",
    "disabled_plugins",
    "imports=",
    "oom_score=",
];

pub struct SourceText {
    file: PathBuf,
    pub text: String,
    templated_lines: BTreeSet<usize>,
    /// Whether a template adds or leaves out whole lines.
    has_gaps: bool,
}

/// One document.
#[derive(Clone)]
pub struct Part {
    pub file: PathBuf,
    pub text: String,
    /// Null for TOML.
    pub root: Yaml,
    first_line: usize,
    /// As in a ConfigMap that has it in quotes.
    is_on_one_line: bool,
}

impl SourceText {
    pub fn read(file: &Path, bytes: &[u8]) -> Result<Self> {
        let text = str::from_utf8(bytes).map_err(|error| {
            anyhow!(
                "{}: this is not UTF-8; save the file as UTF-8",
                Place::at(file, bytes, error.valid_up_to())
            )
        })?;
        let mut source = Self {
            file: file.into(),
            text: String::new(),
            templated_lines: BTreeSet::new(),
            has_gaps: false,
        };
        // In YAML a carriage return alone ends a line too.
        let text = text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        for (line, number) in text.lines().zip(1..) {
            let filled = filled_in(line);
            if filled != line {
                source.templated_lines.insert(number);
            }
            if filled != line && filled.replace(UNKNOWN, "").trim().is_empty() {
                source.has_gaps = true;
            } else {
                source.text += &filled;
            }
            source.text.push('\n');
        }
        Ok(source)
    }

    pub fn parts(&self) -> Vec<Result<Part>> {
        let whole = Part {
            file: self.file.clone(),
            text: self.text.clone(),
            root: NOTHING.clone(),
            first_line: 1,
            is_on_one_line: false,
        };
        let mut parts = Vec::new();
        for part in whole.documents() {
            let inner = part
                .as_ref()
                .map(|it| it.in_config_maps(&it.root))
                .unwrap_or_default();
            parts.push(part);
            parts.extend(inner);
        }
        parts
    }

    /// Without the findings that rest on what a template fills in. A name beside such a value is still known.
    pub fn sure_of(&self, mut found: Vec<Found>) -> Vec<Found> {
        found.retain(|(id, finding)| {
            let is_templated = finding
                .place
                .as_ref()
                .and_then(|it| it.line)
                .is_some_and(|it| self.templated_lines.contains(&it));
            let is_about_a_name = matches!(*id, "unknown-names" | "removed-flags");
            (!is_templated || is_about_a_name) && !finding.problem.contains(UNKNOWN)
        });
        let rests_on_other_lines =
            |id| self.has_gaps && matches!(id, "conflicting-settings" | "named-files");
        let soften = |(id, finding): Found| {
            (
                id,
                if rests_on_other_lines(id) {
                    finding.unless("the template mends that")
                } else {
                    finding
                },
            )
        };
        found.into_iter().map(soften).collect()
    }
}

fn filled_in(line: &str) -> String {
    let mut line = line.to_owned();
    for (open, close) in MARKS {
        while let Some(start) = line.find(open)
            && let Some(length) = line[start..].find(close)
        {
            // TOML has no bare text.
            let quote = if line[..start].ends_with(" = ") {
                "\""
            } else {
                ""
            };
            line.replace_range(
                start..start + length + close.len(),
                &format!("{quote}{UNKNOWN}{quote}"),
            );
        }
    }
    line
}

pub fn syntax_finding(malformed: Malformed) -> Found {
    (
        "config-files",
        Finding::manual(malformed.problem, malformed.remedy)
            .about(Fault::UnreadableFile(malformed.place.file.clone()))
            .at(malformed.place),
    )
}

impl Part {
    pub fn place_of_line(&self, line: usize) -> Place {
        let below = if self.is_on_one_line {
            0
        } else {
            line.saturating_sub(1)
        };
        Place {
            file: self.file.clone(),
            line: Some(self.first_line + below),
        }
    }

    pub fn place_at(&self, offset: usize) -> Place {
        self.place_of_line(
            Place::at(&self.file, self.text.as_bytes(), offset)
                .line
                .unwrap_or(1),
        )
    }

    pub fn place_of(&self, value: &Yaml) -> Place {
        self.place_at(value.span.start)
    }

    pub fn is_containerds(&self) -> bool {
        let is_sign = |line: &str| {
            let line = line.replace(' ', "");
            OF_CONTAINERD.iter().any(|it| line.starts_with(it))
                || matches!(&*line, "version=2" | "version=3" | "version=4")
        };
        !self.root.is_map() && self.text.lines().any(is_sign)
    }

    fn documents(&self) -> Vec<Result<Self>> {
        let mut texts = vec![(1, String::new())];
        for (line, number) in self.text.lines().zip(1..) {
            if line.split(" #").next().unwrap_or_default().trim_end() == "---" {
                texts.push((number + 1, String::new()));
            } else if let Some((_, text)) = texts.last_mut() {
                text.extend([line, "\n"]);
            }
        }
        let parse = |(line, text)| {
            let first_line = self.place_of_line(line).line.unwrap_or(1);
            Self {
                file: self.file.clone(),
                text,
                root: NOTHING.clone(),
                first_line,
                is_on_one_line: self.is_on_one_line,
            }
            .parsed()
        };
        texts.into_iter().map(parse).collect()
    }

    fn parsed(mut self) -> Result<Self> {
        // It is valid YAML, but no field.
        let has_no_break_space = |line: &str| {
            line.split_once(':')
                .is_some_and(|(key, rest)| !key.contains('#') && rest.starts_with('\u{a0}'))
        };
        if let Some(index) = self.text.lines().position(has_no_break_space) {
            let problem = "this key is followed by a no-break space".into();
            return Err(Malformed {
                place: self.place_of_line(index + 1),
                problem,
                remedy: "replace that by a plain space",
            }
            .into());
        }
        match Yaml::parse(&self.file, self.text.as_bytes())
            .map_err(anyhow::Error::downcast::<Malformed>)
        {
            Ok(root) => self.root = root,
            Err(_) if self.is_containerds() && !self.text.contains("apiVersion:") => {}
            Err(Ok(malformed)) => {
                return Err(Malformed {
                    place: self.place_of_line(malformed.place.line.unwrap_or(1)),
                    ..malformed
                }
                .into());
            }
            Err(Err(error)) => {
                return Err(error.context(format!(
                    "in the document that begins at {}",
                    self.place_of_line(1)
                )));
            }
        }
        Ok(self)
    }

    fn in_config_maps(&self, object: &Yaml) -> Vec<Result<Self>> {
        if object.at(&["kind"]).text() != Some("ConfigMap") {
            return object
                .at(&["items"])
                .items()
                .iter()
                .flat_map(|it| self.in_config_maps(it))
                .collect();
        }
        let mut parts = Vec::new();
        for entry in object.at(&["data"]).written_entries() {
            let key_line = self.text[entry.key_span.end..]
                .lines()
                .next()
                .unwrap_or_default();
            let is_block = key_line.trim_start_matches([':', ' ']).starts_with('|');
            let inner = Self {
                file: self.file.clone(),
                text: entry.value.string().unwrap_or_default().into(),
                root: NOTHING.clone(),
                first_line: self.place_at(entry.key_span.start).line.unwrap_or(1)
                    + usize::from(is_block),
                is_on_one_line: !is_block,
            };
            // Its other values may be anything.
            let is_meant_as_yaml = inner.text.contains("apiVersion");
            parts.extend(
                inner
                    .documents()
                    .into_iter()
                    .filter(|it| it.is_ok() || is_meant_as_yaml),
            );
        }
        parts
    }
}
