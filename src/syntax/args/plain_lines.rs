//! For files that a tool compares with the running command line without a shell. It can match only one flag on each
//! line, as `--name`, `--name=value` or `--name="value"`.

use super::corrections::Correction;
use super::file::{ArgsFile, Flag, Splice};
use super::word::LineIndex;
use crate::syntax::Place;

impl ArgsFile {
    pub(super) fn plain_line_corrections(&self) -> Vec<Correction> {
        let mut found = Vec::new();
        if !self.must_have_plain_lines() {
            return found;
        }
        for flag in &self.flags {
            let mut splices = self.cleared_line_end(flag);
            if !self.is_plain(flag) {
                splices.extend(self.plain_spelling(flag));
            }
            if !splices.is_empty() {
                let at = self.span(flag.word).start;
                found.push(Correction { at, splices });
            }
        }
        found
    }

    /// The first lines with a word that the tool cannot match. After the corrections, these need a person.
    pub fn lines_that_are_not_plain(&self) -> Vec<Place> {
        if !self.must_have_plain_lines() {
            return Vec::new();
        }
        let flags = self.flags.iter().filter(|flag| !self.is_plain(flag));
        let mut starts: Vec<usize> = flags.map(|flag| self.span(flag.word).start).collect();
        let unknown = self.stray_words().filter(|word| !word.known);
        starts.extend(unknown.map(|word| word.span.start));
        starts.sort_unstable();
        let lines = LineIndex::new(&self.bytes);
        starts.dedup_by_key(|start| lines.number(*start));
        starts.truncate(super::ambiguity::MOST_REPORTED);
        starts.into_iter().map(|start| self.place(start)).collect()
    }

    /// A daemon that cannot start is not compared.
    fn must_have_plain_lines(&self) -> bool {
        self.syntax.plain_lines && self.lexed.error.is_none() && self.lexed.redirections.is_empty()
    }

    fn is_plain(&self, flag: &Flag) -> bool {
        let word = &self.lexed.words[flag.word];
        let written = &self.bytes[word.span.clone()];
        let is_quoted = |(name, value)| written == format!("{name}=\"{value}\"").as_bytes();
        let reads_as_written =
            written == word.text.as_bytes() || word.text.split_once('=').is_some_and(is_quoted);
        flag.known && !flag.detached && reads_as_written
    }

    fn plain_spelling(&self, flag: &Flag) -> Option<Splice> {
        let value = flag.value.as_deref()?;
        let first = self.span(flag.word);
        let last = self.span(flag.last_word());
        if flag.detached {
            // A flag that the tables lack may be a boolean, which takes no separate value.
            flag.kind?;
            if self.bytes[first.end..last.start].contains(&b'#') {
                return None;
            }
        }
        if !flag.known || self.syntax.meaning_of(value).ok()? != value {
            return None;
        }
        let spelt = format!("--{}=\"{value}\"", flag.name);
        Some((first.start..last.end, spelt.into()))
    }

    /// Moves what follows the flag on its line: another flag to the next line, and a comment to the line above.
    fn cleared_line_end(&self, flag: &Flag) -> Vec<Splice> {
        let end = self.span(flag.last_word()).end;
        let next = self.lexed.words.get(flag.last_word() + 1);
        let gap = &self.bytes[end..next.map_or(self.bytes.len(), |next| next.span.start)];
        let rest = gap.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let range = end..end + rest.len();
        let ends_line = rest.len() < gap.len();
        match rest.trim_ascii() {
            [] if !ends_line && next.is_some_and(|next| next.text.starts_with('-')) => {
                vec![(range, b"\n".into())]
            }
            b"\\" if ends_line => vec![(range, Vec::new())],
            comment @ [b'#', ..] => {
                let start = self.span(flag.word).start;
                vec![
                    (start..start, [comment, b"\n"].concat()),
                    (range, Vec::new()),
                ]
            }
            _ => Vec::new(),
        }
    }
}
