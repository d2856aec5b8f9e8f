//! Which bytes to cut or add for each kind of edit.

use std::ops::Range;

use super::file::{ArgsFile, Flag, Splice};
use super::syntax::Dialect;
use super::word::{self, is_quote};

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

impl ArgsFile {
    pub(super) fn line_end(&self) -> &'static str {
        let last = self.bytes.iter().rposition(|&b| b == b'\n');
        let windows = last.is_some_and(|at| self.bytes[..at].ends_with(b"\r"));
        // The shell would pass a carriage return on to the daemon.
        if windows && self.syntax.dialect != Dialect::Bash {
            "\r\n"
        } else {
            "\n"
        }
    }

    pub(super) fn remove_flags<'a>(&self, flags: impl Iterator<Item = &'a Flag>) -> Vec<Splice> {
        self.remove_words(flags.flat_map(|flag| flag.word..=flag.word + usize::from(flag.detached)))
    }

    /// Takes a line along if nothing else is on it, and otherwise one separator.
    pub(super) fn remove_words(&self, words: impl IntoIterator<Item = usize>) -> Vec<Splice> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for span in words.into_iter().map(|word| self.span(word)) {
            match runs.last_mut() {
                Some(run) if self.bytes[run.end..span.start].iter().all(is_blank) => {
                    run.end = span.end
                }
                _ => runs.push(span),
            }
        }
        runs.into_iter()
            .map(|run| (self.with_separator(run), Vec::new()))
            .collect()
    }

    fn with_separator(&self, run: Range<usize>) -> Range<usize> {
        let bytes = &self.bytes[..];
        let before = run.start
            - bytes[..run.start]
                .iter()
                .rev()
                .take_while(|b| is_blank(b))
                .count();
        let after = run.end + bytes[run.end..].iter().take_while(|b| is_blank(b)).count();
        let rest = &bytes[after..];
        let line_end = [&b"\n"[..], b"\r\n"]
            .into_iter()
            .find(|end| rest.starts_with(end));
        let line_end = line_end
            .map(<[u8]>::len)
            .or(matches!(rest, [] | [b'\r']).then_some(rest.len()));
        let continued = self.syntax.dialect != Dialect::Kubelite && rest.starts_with(b"\\\n");
        let starts_line = before == 0 || bytes[before - 1] == b'\n';
        let follows_continuation =
            self.syntax.dialect != Dialect::Kubelite && bytes[..before].ends_with(b"\\\n");
        match line_end {
            // The line before must not be left to continue into the line after.
            Some(_) if follows_continuation => {
                let backslash = before - 2;
                backslash
                    - bytes[..backslash]
                        .iter()
                        .rev()
                        .take_while(|b| is_blank(b))
                        .count()..after
            }
            Some(length) if starts_line => before..after + length,
            None if starts_line && continued => before..after + 2,
            None if after > run.end => run.start..after,
            _ => before..run.end,
        }
    }

    /// Adds a flag after all the others.
    pub(super) fn append(&self, name: &str, value: &str) -> Splice {
        let flag = self.syntax.spell(name, value);
        let (end, line_end) = (self.bytes.len(), self.line_end());
        let lead = if self.bytes.last().is_none_or(|&b| b == b'\n') {
            ""
        } else {
            line_end
        };
        let in_lines = matches!(self.syntax.dialect, Dialect::Kubelite | Dialect::Bash);
        let (at, text) = match (self.terminator, self.lexed.value_end) {
            (Some(word), _) => (
                self.span(word).start,
                flag + if in_lines { line_end } else { " " },
            ),
            (None, Some(at)) if self.lexed.words.is_empty() => (at, flag),
            (None, Some(at)) => (at, format!(" {flag}")),
            (None, None) if in_lines => (end, format!("{lead}{flag}{line_end}")),
            (None, None) => (
                end,
                format!("{lead}{}=\"{flag}\"{line_end}", self.syntax.variable),
            ),
        };
        (at..at, text.into())
    }

    /// The bytes of a flag's value, inside any quotes around it, and whether there are such quotes.
    pub(super) fn value_span(&self, flag: &Flag) -> Option<(Range<usize>, bool)> {
        let word = self.span(flag.word + usize::from(flag.detached));
        let raw = &self.bytes[word.clone()];
        let start = if flag.detached {
            0
        } else {
            raw.iter().position(|&b| b == b'=')? + 1
        };
        Some(match &raw[start..] {
            [open, .., close] if is_quote(*open) && open == close => {
                (word.start + start + 1..word.end - 1, true)
            }
            [.., close] if start > 0 && is_quote(*close) && raw[0] == *close => {
                (word.start + start..word.end - 1, true)
            }
            _ => (word.start + start..word.end, false),
        })
    }

    /// Gives a flag another value, and keeps its spelling and quotes.
    pub(super) fn replace_value(&self, flag: &Flag, value: &str) -> Vec<Splice> {
        match self.value_span(flag) {
            Some((span, true)) => vec![(span, value.into())],
            Some((span, false)) if !(flag.detached && value.is_empty()) => {
                vec![(span, self.syntax.protect(value).into())]
            }
            _ => self.respell(flag, value),
        }
    }

    /// Writes a flag anew where it stands.
    pub(super) fn respell(&self, flag: &Flag, value: &str) -> Vec<Splice> {
        let mut splices = self.remove_words(flag.detached.then_some(flag.word + 1));
        splices.push((
            self.span(flag.word),
            self.syntax.spell(&flag.name, value).into(),
        ));
        splices
    }

    /// Gives a flag another name.
    pub(super) fn rename(&self, flag: &Flag, name: &str) -> Option<Splice> {
        let word = self.span(flag.word);
        let start = word.start + word::find_all(&self.bytes[word.clone()], b"--").next()? + 2;
        Some((start..word.end.min(start + flag.name.len()), name.into()))
    }
}
