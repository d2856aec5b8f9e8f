//! Where each kind of syntax fault stands in a file, and which bytes correct it.

use std::ops::Range;

use super::faults::SyntaxFault;
use super::file::{ArgsFile, Splice};
use super::kubelite;
use super::syntax::Dialect::{Bash, Kubelite, Pod, Unit};
use super::word::{self, BOM, Word};
use crate::kube::{FlagKind, parse_bool, usual_flag_kind};

/// The flags that MicroK8s' own scripts append without checking for a final newline.
const APPENDED: [&str; 2] = ["feature-gates", "service-account-"];

/// No flag has a longer name.
const LONGEST_NAME: usize = 64;

/// One occurrence of a fault.
pub(super) struct Correction {
    /// An offset in the faulty line.
    pub at: usize,
    pub splices: Vec<Splice>,
}

impl Correction {
    fn replace(range: Range<usize>, text: impl Into<Vec<u8>>) -> Self {
        Self {
            at: range.start,
            splices: vec![(range, text.into())],
        }
    }

    fn delete(range: Range<usize>) -> Self {
        Self::replace(range, "")
    }
}

/// A `--known-flag=` that stands, outside quotes, in the middle of a flag or its value.
pub(super) struct GluedFlag<'a> {
    pub at: usize,
    pub name: &'a str,
}

impl ArgsFile {
    /// Each occurrence of this fault, in the order of the file.
    pub(super) fn corrections(&self, fault: SyntaxFault) -> Vec<Correction> {
        let readable = self.lexed.error.is_none();
        let mut found = match (fault, self.syntax.dialect) {
            (_, Unit) | (SyntaxFault::ByteOrderMark, Pod) => Vec::new(),
            (SyntaxFault::ByteOrderMark, _) => self.byte_order_marks(),
            (SyntaxFault::CarriageReturn, Bash) => self.carriage_returns(),
            (SyntaxFault::Comment, Kubelite) => self.trailing_comments(),
            (SyntaxFault::DoubleSpace, Kubelite) => self.double_spaces(),
            (SyntaxFault::Glued, Kubelite | Bash) => self.appended_flags(),
            (SyntaxFault::Redirection, Bash) if readable => self.unquoted_values(),
            (SyntaxFault::Underscore, _) if self.syntax.underscore_is_fatal => self.underscores(),
            (SyntaxFault::Boolean, _) if readable => self.detached_booleans(),
            (SyntaxFault::NotPlain, Bash) => self.plain_line_corrections(),
            _ => Vec::new(),
        };
        found.sort_by_cached_key(|correction| correction.at);
        found
    }

    fn byte_order_marks(&self) -> Vec<Correction> {
        let mut length = 0;
        while self.bytes[length..].starts_with(BOM) {
            length += BOM.len();
        }
        if length == 0 {
            return Vec::new();
        }
        let without_marks = self.reparsed(self.bytes[length..].into());
        if without_marks.words().eq(self.words()) {
            return Vec::new();
        }
        vec![Correction::delete(0..length)]
    }

    fn carriage_returns(&self) -> Vec<Correction> {
        if !self.words().any(|word| word.ends_with('\r')) {
            return Vec::new();
        }
        let mut found = Vec::new();
        for (offset, line) in word::lines(&self.bytes) {
            if line.ends_with(b"\r") {
                let end = offset + line.len();
                found.push(Correction::delete(end - 1..end));
            }
        }
        found
    }

    fn trailing_comments(&self) -> Vec<Correction> {
        let line_end = self.line_end().as_bytes();
        let mut found = Vec::new();
        for (offset, line) in word::lines(&self.bytes) {
            let content = kubelite::trimmed(line);
            let text = &line[content.clone()];
            let Some(hash) = trailing_comment_start(text) else {
                continue;
            };
            let indent = &line[..content.start];
            let comment_line = [indent, &text[hash..], line_end].concat();
            let flags_end = offset + content.start + text[..hash].trim_ascii_end().len();
            found.push(Correction {
                at: offset,
                splices: vec![
                    (offset..offset, comment_line),
                    (flags_end..offset + content.end, Vec::new()),
                ],
            });
        }
        found
    }

    fn double_spaces(&self) -> Vec<Correction> {
        let words = &self.lexed.words;
        let is_gap = |index: &usize| words.get(*index).is_some_and(|word| word.span.is_empty());
        let mut gaps = Vec::new();
        if self.syntax.empty_is_fatal {
            gaps.extend(self.strays.iter().copied().filter(is_gap));
        }
        for flag in self.flags.iter().filter(|flag| flag.detached) {
            let run: Vec<usize> = (flag.word + 1..).take_while(is_gap).collect();
            let next = words.get(flag.word + 1 + run.len());
            // Before another flag, the empty word is this one's value, and the daemon starts.
            if next.is_some_and(|next| !next.text.starts_with("--")) {
                gaps.extend(run);
            }
        }
        let spaces = gaps.into_iter().map(|index| words[index].span.start);
        spaces.map(|at| Correction::delete(at..at + 1)).collect()
    }

    fn appended_flags(&self) -> Vec<Correction> {
        let line_end = self.line_end();
        let mut found = Vec::new();
        for GluedFlag { at, name } in self.glued_flags() {
            let is_appended = APPENDED.iter().any(|start| name.starts_with(start));
            let may_be_a_value = matches!(self.bytes[at - 1], b'=' | b'\t');
            if is_appended && !may_be_a_value {
                found.push(Correction::replace(at..at, line_end));
            }
        }
        found
    }

    pub(super) fn glued_flags(&self) -> Vec<GluedFlag<'_>> {
        // An item is one argument, whatever it holds.
        if self.syntax.dialect == Pod {
            return Vec::new();
        }
        let words = self.lexed.words.iter();
        words.flat_map(|word| self.glued_in(word)).collect()
    }

    fn glued_in(&self, word: &Word) -> Vec<GluedFlag<'_>> {
        let raw = &self.bytes[word.span.clone()];
        let mut found = Vec::new();
        let mut scanned = 0;
        let mut quoted = false;
        for at in word::find_all(raw, b"--") {
            // A byte order mark, or a like character, may stand before the word's own dashes.
            let starts_word = at == 0 || (at <= BOM.len() && !raw[0].is_ascii());
            if starts_word {
                continue;
            }
            let Some(name) = known_flag_name(&raw[at + 2..]) else {
                continue;
            };
            quoted ^= word::ends_in_quotes(&raw[scanned..at]);
            scanned = at;
            if !quoted {
                let at = word.span.start + at;
                found.push(GluedFlag { at, name });
            }
        }
        found
    }

    fn unquoted_values(&self) -> Vec<Correction> {
        let redirections = &self.lexed.redirections;
        let mut found = Vec::new();
        for value in self.flags.iter().filter_map(|flag| self.value_span(flag)) {
            let span = value.range;
            let next = redirections.partition_point(|&at| at < span.start);
            if !redirections.get(next).is_some_and(|at| span.contains(at)) {
                continue;
            }
            // With quotes, escapes or patterns in it, adding quotes could change what it means.
            let raw = &self.bytes[span.clone()];
            if raw[0] == b'<' || raw.iter().any(|byte| b"\"'\\`*?({~".contains(byte)) {
                continue;
            }
            found.push(Correction {
                at: span.start,
                splices: vec![
                    (span.start..span.start, b"\"".into()),
                    (span.end..span.end, b"\"".into()),
                ],
            });
        }
        found
    }

    fn underscores(&self) -> Vec<Correction> {
        let mut found = Vec::new();
        for flag in &self.flags {
            if let Some((written, name)) = self.rename(flag, &flag.name)
                && self.bytes[written.clone()].contains(&b'_')
            {
                found.push(Correction::replace(written, name));
            }
        }
        found
    }

    fn detached_booleans(&self) -> Vec<Correction> {
        let words = &self.lexed.words;
        let mut found = Vec::new();
        for flag in &self.flags {
            if flag.kind != Some(FlagKind::Switch) || flag.value.is_some() {
                continue;
            }
            let next = (flag.word + 1..words.len()).find(|&index| !words[index].span.is_empty());
            if let Some(next) = next
                && parse_bool(&words[next].text).is_some()
            {
                let end = words[flag.word].span.end;
                let mut joined = Correction::replace(end..end, format!("={}", words[next].text));
                joined.splices.extend(self.remove_words([next]));
                found.push(joined);
            }
        }
        found
    }
}

/// Where a comment starts in a trimmed line that is not a comment as a whole.
fn trailing_comment_start(text: &[u8]) -> Option<usize> {
    if text.starts_with(b"#") {
        return None;
    }
    let hash = word::find_all(text, b"#").find(|&at| matches!(text[at - 1], b' ' | b'\t'))?;
    if word::ends_in_quotes(&text[..hash]) {
        return None;
    }
    Some(hash)
}

/// The name in `name=` at the start of `bytes`, if some component has such a flag.
fn known_flag_name(bytes: &[u8]) -> Option<&str> {
    let length = bytes.iter().take(LONGEST_NAME).position(|&b| b == b'=')?;
    let name = str::from_utf8(&bytes[..length]).ok()?;
    usual_flag_kind(name)?;
    Some(name)
}
