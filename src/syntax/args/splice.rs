//! Which bytes to cut or add for each kind of edit.

use std::ops::Range;

use super::file::{ArgsFile, Flag, Splice};
use super::syntax::Dialect;
use super::systemd;
use super::word::{self, is_quote};

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn leading_blanks(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| is_blank(byte)).count()
}

fn trailing_blanks(bytes: &[u8]) -> usize {
    bytes.iter().rev().take_while(|byte| is_blank(byte)).count()
}

/// The length of the line end that `rest` starts with. The end of the file counts as one.
fn line_end_length(rest: &[u8]) -> Option<usize> {
    match rest {
        [] => Some(0),
        [b'\r'] | [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => None,
    }
}

/// The bytes of a flag's value, inside any quotes around it.
pub(super) struct ValueSpan {
    pub range: Range<usize>,
    quoted: bool,
}

impl ArgsFile {
    pub(super) fn line_end(&self) -> &'static str {
        let last = self.bytes.iter().rposition(|&b| b == b'\n');
        let windows = last.is_some_and(|at| self.bytes[..at].ends_with(b"\r"));
        // The shell would pass a carriage return on to the daemon.
        if windows && !matches!(self.syntax.dialect, Dialect::Bash | Dialect::Pod) {
            "\r\n"
        } else {
            "\n"
        }
    }

    pub(super) fn remove_flags<'a>(
        &self,
        flags: impl IntoIterator<Item = &'a Flag>,
    ) -> Vec<Splice> {
        self.remove_words(
            flags
                .into_iter()
                .flat_map(|flag| flag.word..=flag.last_word()),
        )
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
        let before = run.start - trailing_blanks(&bytes[..run.start]);
        let after = run.end + leading_blanks(&bytes[run.end..]);
        let rest = &bytes[after..];
        let starts_line = before == 0 || bytes[before - 1] == b'\n';
        let joins_lines = !matches!(self.syntax.dialect, Dialect::Kubelite | Dialect::Pod);
        let continued = joins_lines && rest.starts_with(b"\\\n");
        let follows_continuation = joins_lines && bytes[..before].ends_with(b"\\\n");
        match line_end_length(rest) {
            // The line before must not be left to continue into the line after.
            Some(_) if follows_continuation => {
                let backslash = before - 2;
                backslash - trailing_blanks(&bytes[..backslash])..after
            }
            Some(length) if starts_line => before..after + length,
            None if starts_line && continued => before..after + 2,
            None if after > run.end => run.start..after,
            _ => before..run.end,
        }
    }

    /// Adds flags after all the others.
    pub(super) fn append(&self, values: &[(&str, &str)]) -> Splice {
        let spell = |(name, value): &(&str, &str)| self.syntax.spell(name, value);
        let spelt: Vec<String> = values.iter().map(spell).collect();
        self.append_spelt(spelt.join(self.flag_separator()))
    }

    fn flag_separator(&self) -> &'static str {
        match self.syntax.dialect {
            Dialect::EnvironmentFile | Dialect::Unit => " ",
            _ => self.line_end(),
        }
    }

    pub(super) fn append_spelt(&self, flags: String) -> Splice {
        let insert = |at: usize, text: String| (at..at, text.into_bytes());
        let line_end = self.line_end();
        let one_per_line = self.flag_separator() == line_end;

        if let Some(terminator) = self.terminator {
            return insert(self.span(terminator).start, flags + self.flag_separator());
        }
        if let Some(value_end) = self.lexed.value_end {
            let separator = if self.lexed.words.is_empty() { "" } else { " " };
            return insert(value_end, format!("{separator}{flags}"));
        }
        let line = if one_per_line {
            flags
        } else {
            format!("{}=\"{flags}\"", self.syntax.variable)
        };
        let is_terminated = self.bytes.is_empty() || self.bytes.ends_with(b"\n");
        let mut lead = String::from(if is_terminated { "" } else { line_end });
        if !one_per_line && systemd::ends_in_continued_comment(&self.bytes) {
            lead += line_end;
        }
        insert(self.bytes.len(), format!("{lead}{line}{line_end}"))
    }

    pub(super) fn value_span(&self, flag: &Flag) -> Option<ValueSpan> {
        let word = self.span(flag.last_word());
        let raw = &self.bytes[word.clone()];
        let name_length = if flag.detached {
            0
        } else {
            raw.iter().position(|&b| b == b'=')? + 1
        };
        let start = word.start + name_length;
        Some(match &raw[name_length..] {
            // YAML's quotes are gone, so any that are left belong to the value.
            _ if self.syntax.dialect == Dialect::Pod => ValueSpan {
                range: start..word.end,
                quoted: false,
            },
            // --name="value"
            [open, .., close] if is_quote(*open) && open == close => ValueSpan {
                range: start + 1..word.end - 1,
                quoted: true,
            },
            // "--name=value"
            [.., close] if !flag.detached && is_quote(*close) && raw[0] == *close => ValueSpan {
                range: start..word.end - 1,
                quoted: true,
            },
            _ => ValueSpan {
                range: start..word.end,
                quoted: false,
            },
        })
    }

    /// Gives a flag another value, and keeps its spelling and quotes.
    pub(super) fn replace_value(&self, flag: &Flag, value: &str) -> Vec<Splice> {
        let Some(span) = self.value_span(flag) else {
            return self.respell(flag, value);
        };
        if span.quoted {
            vec![(span.range, value.into())]
        } else if flag.detached && value.is_empty() {
            self.respell(flag, value)
        } else {
            vec![(span.range, self.syntax.protect(value).into())]
        }
    }

    /// Writes a flag anew where it stands.
    pub(super) fn respell(&self, flag: &Flag, value: &str) -> Vec<Splice> {
        let mut splices = Vec::new();
        if flag.detached {
            splices = self.remove_words([flag.last_word()]);
        }
        let spelt = self.syntax.spell(&flag.name, value);
        splices.push((self.span(flag.word), spelt.into()));
        splices
    }

    /// Gives a flag another name.
    pub(super) fn rename(&self, flag: &Flag, name: &str) -> Option<Splice> {
        let word = self.span(flag.word);
        let start = word.start + word::find_all(&self.bytes[word.clone()], b"--").next()? + 2;
        Some((start..word.end.min(start + flag.name.len()), name.into()))
    }
}
