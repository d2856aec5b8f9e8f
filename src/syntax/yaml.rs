//! Reads YAML with the place of each scalar, so that one can be replaced and no other byte changes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use granit_parser::{Event, Parser, ScalarStyle};

use crate::syntax::args::Place;

const DEEPEST: usize = 32;

#[derive(Debug)]
pub enum Yaml {
    Null,
    Scalar(Scalar),
    List(Vec<Yaml>),
    Map(BTreeMap<String, Yaml>),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub text: String,
    pub span: Range<usize>,
}

/// YAML that Kubernetes reads and we do not, so it is not known to be a fault.
#[derive(Debug)]
pub struct Unsupported {
    pub place: Place,
    pub why: &'static str,
}

impl Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.place, self.why)
    }
}

/// A list or a map whose end has not been read yet.
enum OpenCollection {
    List(Vec<Yaml>),
    Map {
        entries: BTreeMap<String, Yaml>,
        /// The key whose value comes next.
        key: Option<String>,
    },
}

impl OpenCollection {
    fn add(&mut self, child: Yaml) -> Result<(), &'static str> {
        match self {
            Self::List(items) => items.push(child),
            Self::Map { entries, key } => {
                if let Some(key) = key.take() {
                    entries.insert(key, child);
                } else {
                    let name = child.text().unwrap_or_default();
                    if entries.contains_key(name) {
                        return Err("a key is given twice; keep one");
                    }
                    *key = Some(name.to_owned());
                }
            }
        }
        Ok(())
    }
}

impl Yaml {
    /// The first document. Errors give the line and never the text, which may be a secret.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let place = |offset| Place::at(path, bytes, offset);
        let source = str::from_utf8(bytes).map_err(|error| {
            anyhow!(
                "{}: this is not UTF-8; save the file as UTF-8",
                place(error.valid_up_to())
            )
        })?;
        let mut open: Vec<OpenCollection> = Vec::new();
        for event in Parser::new_from_str(source) {
            let (event, span) = event.map_err(|error| {
                let line = error.marker().line();
                anyhow!(
                    "{}:{line}: this is not valid YAML; correct the line",
                    path.display()
                )
            })?;
            let span = span.byte_range().unwrap_or_default();
            let start = span.start;
            let unsupported = |why| {
                anyhow!(Unsupported {
                    place: place(start),
                    why
                })
            };
            let finished = match event {
                Event::Alias { .. } => {
                    return Err(unsupported(
                        "YAML aliases are not supported; write the value out",
                    ));
                }
                Event::MappingStart { .. } | Event::SequenceStart { .. }
                    if open.len() >= DEEPEST =>
                {
                    bail!(
                        "{}: nested deeper than the limit of {DEEPEST}",
                        place(start)
                    )
                }
                Event::MappingStart { .. } => {
                    open.push(OpenCollection::Map {
                        entries: BTreeMap::new(),
                        key: None,
                    });
                    continue;
                }
                Event::SequenceStart { .. } => {
                    open.push(OpenCollection::List(Vec::new()));
                    continue;
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => match open.pop() {
                    Some(OpenCollection::List(items)) => Self::List(items),
                    Some(OpenCollection::Map { entries, .. }) => Self::Map(entries),
                    None => Self::Null,
                },
                Event::Scalar { value, style, .. } => {
                    let is_plain = matches!(style, ScalarStyle::Plain { .. });
                    if is_plain && matches!(&*value, "" | "~" | "null") {
                        Self::Null
                    } else {
                        Self::Scalar(Scalar {
                            text: value.into_owned(),
                            span,
                        })
                    }
                }
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.add(finished).map_err(unsupported)?,
                None => return Ok(finished),
            }
        }
        Ok(Self::Null)
    }

    /// The value under these keys, or null.
    pub fn at(&self, keys: &[&str]) -> &Self {
        keys.iter().fold(self, |value, key| match value {
            Self::Map(entries) => entries.get(*key).unwrap_or(&Self::Null),
            _ => &Self::Null,
        })
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        match self {
            Self::Scalar(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar()
            .map(|scalar| scalar.text.as_str())
            .filter(|text| !text.is_empty())
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        let entries = if let Self::Map(entries) = self {
            Some(entries)
        } else {
            None
        };
        entries.into_iter().flatten()
    }

    /// Every scalar value, at any depth.
    pub fn scalars(&self) -> Vec<&Scalar> {
        match self {
            Self::Null => Vec::new(),
            Self::Scalar(scalar) => vec![scalar],
            Self::List(items) => items.iter().flat_map(Self::scalars).collect(),
            Self::Map(entries) => entries.values().flat_map(Self::scalars).collect(),
        }
    }
}

enum Spelling {
    AsBefore,
    DoubleQuoted,
}

/// The document with new text in some scalars. It is read back, and refused if anything else would differ.
pub fn replace(path: &Path, bytes: &[u8], changes: &[(&Scalar, String)]) -> Result<Vec<u8>> {
    let mut by_start = BTreeMap::new();
    for (old, new) in changes {
        by_start.insert(old.span.start, (*old, new));
    }
    let before = Yaml::parse(path, bytes)?;
    let mut wanted = Vec::new();
    for scalar in before.scalars() {
        match by_start.get(&scalar.span.start) {
            Some(&(_, new)) => wanted.push(new),
            None => wanted.push(&scalar.text),
        }
    }
    // A plain scalar cannot hold everything: an IPv6 URL between braces needs quotes.
    for spelling in [Spelling::AsBefore, Spelling::DoubleQuoted] {
        let mut edited = Vec::new();
        let mut done = 0;
        for (old, new) in by_start.values() {
            let written = String::from_utf8_lossy(&bytes[old.span.clone()]);
            let text = match spelling {
                Spelling::AsBefore => written.replacen(&old.text, new, 1),
                Spelling::DoubleQuoted => serde_json::to_string(new)?,
            };
            edited.extend(&bytes[done..old.span.start]);
            edited.extend(text.bytes());
            done = old.span.end;
        }
        edited.extend(&bytes[done..]);
        if let Ok(after) = Yaml::parse(path, &edited) {
            let got: Vec<&String> = after.scalars().iter().map(|scalar| &scalar.text).collect();
            if got == wanted {
                return Ok(edited);
            }
        }
    }
    let first = by_start.keys().next().copied().unwrap_or_default();
    bail!(
        "{}: the value cannot be replaced in place; write it on one line",
        Place::at(path, bytes, first)
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn with_server(text: &str, new: &str) -> Result<String> {
        let path = Path::new("k.conf");
        let yaml = Yaml::parse(path, text.as_bytes())?;
        let old = yaml.at(&["c", "server"]).scalar().unwrap();
        Ok(String::from_utf8(replace(
            path,
            text.as_bytes(),
            &[(old, new.into())],
        )?)?)
    }

    #[test]
    fn only_the_scalar_changes() {
        for text in [
            "c:\n  server: OLD # é OLD\n",
            "\u{feff}# café\r\nc:\r\n  server: \"OLD\"\r\n",
            "c: {server: 'OLD', x: OLD}",
            "{\"c\": {\"server\": \"OLD\"}}",
            "---\nc:\n  server: >-\n    OLD\n  next: 1\n",
        ] {
            assert_eq!(
                with_server(text, "https://a:1").unwrap(),
                text.replacen("OLD", "https://a:1", 1)
            );
        }
    }

    #[test]
    fn a_value_that_needs_quotes_gets_them() {
        assert_eq!(
            with_server("c: {server: a}", "https://[::1]:1").unwrap(),
            "c: {server: \"https://[::1]:1\"}"
        );
    }

    #[test]
    fn doubtful_documents_are_refused_by_line() {
        for (text, message) in [
            ("a: 1\na: hunter2\n", "k.conf:2: a key is given twice"),
            ("a: &x 1\nb: *x\n", "k.conf:2: YAML aliases"),
            ("a: 1\nb: hunter2: x\n", "k.conf:2: this is not valid YAML"),
            (&"[".repeat(40), "k.conf:1: "),
        ] {
            let error = with_server(text, "").unwrap_err().to_string();
            assert!(
                error.starts_with(message) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_splice_touches_nothing_outside_its_scalar(
            text in "(\u{feff})?(a: |b: |- |\n|\r\n| |  |é|x|\"y\"|'z'|\\{|\\}|\\[|\\]|,|#|\\|\n|>-\n|&a |!t |\\? |\\\\|---\n){0,14}",
            new in "[a-z:/\\[\\]#'\", ]{1,8}",
            pick: prop::sample::Index,
        ) {
            let path = Path::new("f");
            let Ok(before) = Yaml::parse(path, text.as_bytes()) else { return Ok(()) };
            let scalars = before.scalars();
            if scalars.is_empty() {
                return Ok(());
            }
            let index = pick.index(scalars.len());
            let old = scalars[index];
            let Ok(edited) = replace(path, text.as_bytes(), &[(old, new.clone())]) else { return Ok(()) };
            prop_assert!(edited.starts_with(&text.as_bytes()[..old.span.start]));
            prop_assert!(edited.ends_with(&text.as_bytes()[old.span.end..]));
            let after = Yaml::parse(path, &edited).unwrap();
            prop_assert_eq!(&after.scalars()[index].text, &new);
        }
    }
}
