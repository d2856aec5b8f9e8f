//! From bytes to a tree. Errors give the line and never the text, which may be a secret.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use serde_json::Value as Json;

use super::malformed::{Malformed, go_refuses_too};
use super::{Document, MapEntry, MapStyle, NOTHING, Scalar, Shape, Yaml};
use crate::kube::go;
use crate::syntax::Place;

const DEEPEST: usize = 32;
/// A few lines of aliases to aliases can stand for more values than there is memory for.
const MOST_COPIED: usize = 100_000;

impl Document {
    pub fn parse(path: &Path, bytes: Rc<[u8]>) -> Result<Self> {
        let root = Yaml::parse(path, &bytes)?;
        if !root.is_null() && !root.is_map() {
            bail!(Malformed {
                place: Place::at(path, &bytes, root.span.start),
                problem: "this is not a map of fields".into(),
                remedy: "write each as `name: value`",
            });
        }
        Ok(Self {
            path: path.into(),
            bytes,
            root: Rc::new(root),
        })
    }
}

/// A list or a map whose end has not been read yet.
struct Unfinished {
    start: usize,
    anchor: usize,
    style: MapStyle,
    /// For a map, keys and values in turn.
    children: Vec<Yaml>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Unfinished>,
    anchors: BTreeMap<usize, Yaml>,
    copied: usize,
}

impl Yaml {
    /// The first document.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let place = |offset| Place::at(path, bytes, offset);
        let source = str::from_utf8(bytes).map_err(|error| {
            let malformed = Malformed {
                place: place(error.valid_up_to()),
                problem: "this is not UTF-8".into(),
                remedy: "save the file as UTF-8",
            };
            // Go also reads UTF-16.
            if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
                anyhow!("{malformed}")
            } else {
                malformed.into()
            }
        })?;
        let mut builder = Builder::default();
        for event in Parser::new_from_str(source) {
            let (event, span) = event.map_err(|error| {
                let malformed = Malformed {
                    place: Place {
                        file: path.into(),
                        line: Some(error.marker().line()),
                    },
                    problem: "this is not valid YAML".into(),
                    remedy: remedy(source, error.marker().line()),
                };
                if go_refuses_too(error.kind(), source) {
                    malformed.into()
                } else {
                    anyhow!("{malformed}")
                }
            })?;
            let span = span.byte_range().unwrap_or_default();
            let start = span.start;
            let finished = builder
                .take(event, span)
                .map_err(|why| anyhow!("{}: {why}", place(start)))?;
            match (finished, builder.open.last_mut()) {
                (Some(tree), Some(parent)) => parent.children.push(tree),
                (Some(tree), None) => return Ok(tree),
                (None, _) => {}
            }
        }
        Ok(NOTHING.clone())
    }

    /// Those inside a list or a map get no room there, so that no edit of one replaces the whole.
    fn move_scalars_to(&mut self, alias: &Range<usize>) {
        let inside = alias.start..alias.start;
        match &mut self.shape {
            Shape::Scalar(scalar) => scalar.span = alias.clone(),
            Shape::List(items) => items
                .iter_mut()
                .for_each(|item| item.move_scalars_to(&inside)),
            Shape::Map(entries) => entries
                .iter_mut()
                .for_each(|entry| entry.value.move_scalars_to(&inside)),
        }
    }
}

/// It names the cause that an editor does not show. The parser may notice that only on the next line.
fn remedy(source: &str, line: usize) -> &'static str {
    let mut near = source.lines().skip(line.saturating_sub(2)).take(2);
    if near.any(|line| line.contains('\u{a0}')) {
        return "replace the no-break space in this line or the one before by a plain space";
    }
    "correct the line"
}

impl Builder {
    /// The value that this event completes, if any.
    fn take(&mut self, event: Event, span: Range<usize>) -> Result<Option<Yaml>> {
        let (tree, anchor) = match event {
            Event::MappingStart {
                style, anchor_id, ..
            }
            | Event::SequenceStart {
                style, anchor_id, ..
            } => {
                ensure!(
                    self.open.len() < DEEPEST,
                    "nested deeper than the limit of {DEEPEST}"
                );
                let style = match style {
                    StructureStyle::Flow => MapStyle::Flow,
                    _ => MapStyle::Block,
                };
                self.open.push(Unfinished {
                    start: span.start,
                    anchor: anchor_id,
                    style,
                    children: Vec::new(),
                });
                return Ok(None);
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let Some(open) = self.open.pop() else {
                    return Ok(None);
                };
                let last_written = open.children.iter().rfind(|child| !child.span.is_empty());
                let end = match (open.style, last_written) {
                    (MapStyle::Block, Some(last)) => last.span.end,
                    (MapStyle::Block, None) => open.start + 1,
                    (MapStyle::Flow, _) => span.start + 1,
                };
                let shape = match event {
                    Event::MappingEnd { .. } => Shape::Map(entries(open.children, open.style)),
                    _ => Shape::List(open.children),
                };
                (
                    Yaml {
                        span: open.start..end,
                        shape,
                    },
                    open.anchor,
                )
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_text = match tag {
                    Some(tag) => ["str", "binary"]
                        .iter()
                        .any(|name| tag.to_string().ends_with(name)),
                    None => !matches!(style, ScalarStyle::Plain { .. }),
                };
                let is_left_out = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let span = if is_left_out {
                    span.start..span.start
                } else {
                    span
                };
                let text = value.into_owned();
                let value = if is_text {
                    text.as_str().into()
                } else {
                    plain(&text)
                };
                let shape = Shape::Scalar(Scalar {
                    text,
                    value,
                    span: span.clone(),
                });
                (Yaml { span, shape }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => return self.copy(anchor_id, span).map(Some),
            Event::UnresolvedAlias { .. } => bail!("this alias has no anchor; write the value out"),
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.count(&tree, 0)?;
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(Some(tree))
    }

    fn copy(&mut self, anchor: usize, span: Range<usize>) -> Result<Yaml> {
        let Some(anchored) = self.anchors.get(&anchor) else {
            bail!("this alias is inside its own anchor; write the value out");
        };
        let mut copy = anchored.clone();
        copy.move_scalars_to(&span);
        copy.span = span;
        self.count(&copy, self.open.len())?;
        Ok(copy)
    }

    fn count(&mut self, tree: &Yaml, depth: usize) -> Result<()> {
        self.copied += 1;
        ensure!(
            self.copied <= MOST_COPIED && depth <= DEEPEST,
            "the aliases stand for too much; write the values out"
        );
        match &tree.shape {
            Shape::Scalar(scalar) => self.copied += scalar.text.len() / 64,
            Shape::List(items) => {
                for item in items {
                    self.count(item, depth + 1)?;
                }
            }
            Shape::Map(entries) => {
                for entry in entries {
                    self.copied += entry.key.len() / 64;
                    self.count(&entry.value, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}

fn entries(children: Vec<Yaml>, style: MapStyle) -> Vec<MapEntry> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut previous_end = None;
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let name = match key.string() {
            Some(name) => name.to_owned(),
            None => key.to_json().to_string(),
        };
        let entry = MapEntry {
            key: name,
            key_span: key.span,
            value,
            style,
            previous_end,
        };
        previous_end = Some(entry.end());
        match (entry.key.as_str(), &entry.value.shape) {
            ("<<", Shape::Map(merged)) => entries.extend_from_slice(merged),
            // Of several merged maps, the first wins.
            ("<<", Shape::List(maps)) => {
                for map in maps.iter().rev() {
                    entries.extend_from_slice(map.written_entries());
                }
            }
            _ => entries.push(entry),
        }
    }
    entries
}

/// Kubernetes follows YAML 1.1, where `no` is a boolean and `010` is eight.
pub fn plain(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            true.into()
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

/// As Go reads one. Only a number that begins with a digit or a sign may have underscores anywhere.
fn number(text: &str) -> Option<Json> {
    let digits = match text.as_bytes().first()? {
        b'0'..=b'9' | b'+' | b'-' => text.replace('_', ""),
        b'.' => text.to_owned(),
        _ => return None,
    };
    match go::int(&digits, 64) {
        Some(whole) => Some(whole.into()),
        None => serde_json::Number::from_f64(digits.parse().ok()?).map(Json::Number),
    }
}
