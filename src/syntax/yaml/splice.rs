//! Edits to one field. Each is read back, and refused if another field would differ.

use std::ops::Range;

use anyhow::{Result, anyhow};
use serde_json::Value as Json;

use super::{Document, Leaves, MapEntry, MapStyle, Replacement, Shape, Yaml, spliced};
use crate::syntax::Place;

#[derive(Clone, Copy)]
enum ScalarQuoting {
    Plain,
    /// Plain keys, and a value in quotes.
    ValueAlone,
    Json,
}

impl ScalarQuoting {
    fn key(self, key: &str) -> String {
        match self {
            Self::Plain | Self::ValueAlone => key.into(),
            Self::Json => self.spell(&key.into()),
        }
    }

    fn spell(self, value: &Json) -> String {
        match (self, value) {
            (Self::Plain, Json::String(text)) => text.clone(),
            _ => value.to_string(),
        }
    }
}

impl Document {
    /// Without this field. A map that it leaves empty goes too.
    pub fn without(&self, keys: &[&str]) -> Result<Self> {
        let mut edited = self.clone();
        // Taking out the last of two equal keys lays the first bare.
        while let Some(entry) = edited.entry(keys) {
            let next = edited.spliced(edited.cuts(entry));
            let shorter = next.filter(|next| next.bytes.len() < edited.bytes.len());
            edited = shorter.ok_or_else(|| self.refusal(keys))?;
        }
        if edited.bytes == self.bytes {
            return Ok(edited);
        }
        if edited.others(keys) != self.others(keys) {
            return Err(self.refusal(keys));
        }
        let parent = &keys[..keys.len() - 1];
        if let Some(entry) = edited.entry(parent)
            && entry.value.written_entries().is_empty()
            && let Some(tidied) = edited.spliced(edited.cuts(entry))
            && tidied.entry(parent).is_none()
            && tidied.others(keys) == self.others(keys)
        {
            return Ok(tidied);
        }
        Ok(edited)
    }

    /// With this value in the field, which is added if it is not there.
    pub fn with(&self, keys: &[&str], value: &Json) -> Result<Self> {
        if self.holds(keys, value) {
            return Ok(self.clone());
        }
        let depth = self.depth_present(keys);
        let deepest = self.entry(&keys[..depth]);
        let tree = deepest.map_or(&*self.root, |entry| &entry.value);
        let is_quoted = |at: usize| matches!(self.bytes.get(at), Some(b'"' | b'\''));
        let is_json = self.bytes.trim_ascii_start().starts_with(b"{");
        let quotings: &[ScalarQuoting] =
            if is_json || (depth == keys.len() && is_quoted(tree.span.start)) {
                &[ScalarQuoting::Json]
            } else {
                &[
                    ScalarQuoting::Plain,
                    ScalarQuoting::ValueAlone,
                    ScalarQuoting::Json,
                ]
            };
        for &quoting in quotings {
            let replacement = match deepest {
                Some(entry) if depth == keys.len() || tree.written_entries().is_empty() => {
                    self.new_value(entry, &quoting.spell(&nested(&keys[depth..], value)))
                }
                _ => self.new_entry(tree, &keys[depth..], value, quoting),
            };
            if let Some(edited) = self.checked(replacement, keys, value) {
                return Ok(edited);
            }
        }
        Err(self.refusal(keys))
    }

    /// As `with`, but where it can, it puts back the very lines that `earlier` had for the field.
    pub fn with_as_in(&self, earlier: &Self, keys: &[&str], value: &Json) -> Result<Self> {
        let lines = self.earlier_lines(earlier, keys);
        match lines.and_then(|lines| self.checked(lines, keys, value)) {
            Some(edited) => Ok(edited),
            None => self.with(keys, value),
        }
    }

    fn earlier_lines(&self, earlier: &Self, keys: &[&str]) -> Option<Replacement> {
        let depth = self.depth_present(keys);
        let entry = earlier.entry(keys.get(..=depth)?)?;
        let [map, earlier_map] = [self, earlier].map(|document| {
            let parent = document.entry(&keys[..depth]);
            parent.map_or(&*document.root, |parent| &parent.value)
        });
        let last = map.written_entries().last()?;
        if entry.style == MapStyle::Flow || last.style == MapStyle::Flow {
            return None;
        }
        let next = earlier_map
            .written_entries()
            .iter()
            .filter(|sibling| sibling.key_span.start > entry.key_span.start)
            .find_map(|sibling| map.entry([sibling.key.as_str()]));
        let at = match next {
            Some(next) => self.lines_of(next).start,
            None => self.lines_of(last).end,
        };
        Some(Replacement::new(
            at..at,
            earlier.bytes.get(earlier.lines_of(entry))?,
        ))
    }

    /// How many of the keys lead to something.
    fn depth_present(&self, keys: &[&str]) -> usize {
        (1..=keys.len())
            .take_while(|&depth| self.entry(&keys[..depth]).is_some())
            .count()
    }

    fn new_value(&self, entry: &MapEntry, text: &str) -> Replacement {
        let span = entry.value.span.clone();
        let is_on_one_line = !span.is_empty() && span.start < self.line_end(entry.key_span.end);
        if is_on_one_line {
            return Replacement::new(span, text);
        }
        let start = entry.key_span.end;
        let end = entry.end().max(self.after_blanks(start) + 1);
        Replacement::new(start..end, format!(": {text}"))
    }

    fn new_entry(
        &self,
        map: &Yaml,
        keys: &[&str],
        value: &Json,
        quoting: ScalarQuoting,
    ) -> Replacement {
        let last = map.written_entries().last();
        let is_flow = match last {
            Some(last) => last.style == MapStyle::Flow,
            None => matches!(map.shape, Shape::Map(_)),
        };
        if is_flow {
            let key = quoting.key(keys[0]);
            let value = quoting.spell(&nested(&keys[1..], value));
            let (at, comma) = last.map_or((map.span.start + 1, ""), |last| (last.end(), ", "));
            return Replacement::new(at..at, format!("{comma}{key}: {value}"));
        }
        let at = last.map_or(self.bytes.len(), |last| self.lines_of(last).end);
        let indent = last.map_or(0, |last| last.key_span.start - self.lines_of(last).start);
        let is_crlf = self.bytes.windows(2).any(|pair| pair == b"\r\n");
        let line_end = if is_crlf { "\r\n" } else { "\n" };
        let mut lines = Vec::new();
        for (depth, &key) in keys.iter().enumerate() {
            lines.push(format!(
                "{}{}:",
                " ".repeat(indent + 2 * depth),
                quoting.key(key)
            ));
        }
        let entry = format!("{} {}", lines.join(line_end), quoting.spell(value));
        let text = if at == 0 || self.bytes[at - 1] == b'\n' {
            entry + line_end
        } else {
            format!("{line_end}{entry}")
        };
        Replacement::new(at..at, text)
    }

    fn cuts(&self, entry: &MapEntry) -> Vec<Replacement> {
        let lines = self.lines_of(entry);
        if entry.style == MapStyle::Block {
            return vec![Replacement::cut(lines)];
        }
        let start = entry.key_span.start;
        let mut end = entry.end();
        if entry.value.span.is_empty() && self.bytes.get(self.after_blanks(end)) == Some(&b':') {
            end = self.after_blanks(end) + 1;
        }
        let mut cuts = Vec::new();
        let mut range = start..end;
        // One comma goes with it: its own or, as JSON allows none after the last entry, the one before.
        if let Some(comma) = self.comma_after(end) {
            if comma == self.after_blanks(end) {
                range.end = self.after_blanks(comma + 1);
            } else {
                cuts.push(Replacement::cut(comma..comma + 1));
            }
        } else if let Some(comma) = entry.previous_end.and_then(|end| self.comma_after(end)) {
            if self.after_blanks(comma + 1) == start {
                range.start = comma;
            } else {
                cuts.push(Replacement::cut(comma..comma + 1));
            }
        }
        let starts_line = self.after_blanks(lines.start) == start;
        let ends_line = matches!(
            self.bytes.get(self.after_blanks(range.end)),
            Some(b'\r' | b'\n' | b'#')
        );
        if starts_line && ends_line {
            range = lines;
        }
        cuts.push(Replacement::cut(range));
        cuts
    }

    /// The comma that comes next, but for white space and comments.
    fn comma_after(&self, mut at: usize) -> Option<usize> {
        loop {
            match self.bytes.get(at)? {
                b',' => return Some(at),
                b'#' => at = self.line_end(at),
                b' ' | b'\t' | b'\r' | b'\n' | b':' => at += 1,
                _ => return None,
            }
        }
    }

    fn after_blanks(&self, at: usize) -> usize {
        let rest = self.bytes.iter().skip(at);
        at + rest.take_while(|byte| matches!(byte, b' ' | b'\t')).count()
    }

    /// Past the line feed.
    fn line_end(&self, at: usize) -> usize {
        let line_feed = self
            .bytes
            .get(at..)
            .and_then(|rest| memchr::memchr(b'\n', rest));
        line_feed.map_or(self.bytes.len(), |offset| at + offset + 1)
    }

    fn lines_of(&self, entry: &MapEntry) -> Range<usize> {
        const MARK: &[u8] = "\u{feff}".as_bytes();
        let before = &self.bytes[..entry.key_span.start];
        let start = match memchr::memrchr(b'\n', before) {
            Some(line_feed) => line_feed + 1,
            None if before.starts_with(MARK) => MARK.len(),
            None => 0,
        };
        // A block scalar ends in the next line's indentation.
        let written = self.bytes[..entry.end().min(self.bytes.len())].trim_ascii_end();
        start..self.line_end(written.len())
    }

    /// Nothing, if the result cannot be read.
    fn spliced(&self, replacements: Vec<Replacement>) -> Option<Self> {
        Self::parse(&self.path, spliced(&self.bytes, replacements)?.into()).ok()
    }

    fn checked(&self, replacement: Replacement, keys: &[&str], value: &Json) -> Option<Self> {
        let edited = self.spliced(vec![replacement])?;
        (edited.holds(keys, value) && edited.others(keys) == self.others(keys)).then_some(edited)
    }

    fn holds(&self, keys: &[&str], value: &Json) -> bool {
        self.entry(keys)
            .is_some_and(|entry| entry.value.to_json() == *value)
    }

    /// What is neither inside this field nor on the way to it.
    fn others(&self, keys: &[&str]) -> Leaves {
        let mut leaves = self.leaves();
        leaves.retain(|path, _| path.iter().zip(keys).any(|(one, other)| one != other));
        leaves
    }

    fn refusal(&self, keys: &[&str]) -> anyhow::Error {
        let place = match self.entry(&keys[..self.depth_present(keys)]) {
            Some(entry) => self.place(entry),
            None => Place::file(&self.path),
        };
        anyhow!(
            "{place}: {} cannot be edited without disturbing another field, such as one that shares it by an alias; \
             edit it by hand",
            keys.join(".")
        )
    }
}

/// The value inside one map for each key.
fn nested(keys: &[&str], value: &Json) -> Json {
    let wrap = |inner: Json, key: &&str| serde_json::json!({*key: inner});
    keys.iter().rev().fold(value.clone(), wrap)
}
