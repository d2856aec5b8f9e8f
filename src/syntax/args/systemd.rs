//! One variable of a systemd environment file or unit, split into words as `$VARIABLE` in `ExecStart=` is.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use super::is_flag_name;
use super::word::{self, Doubt, Lexed, Word};
use crate::kube;
use crate::syntax::unit::{
    ExecStart, ServiceSection, Sourced, UnitFile, UnitVariable, is_variable_name, plain,
};

/// One `NAME=value` of an environment file.
struct FileAssignment<'a> {
    start: usize,
    name: &'a [u8],
    value: AssignedValue,
    /// The comment before it, if that ends in a backslash.
    continued_comment: Option<usize>,
}

fn assignments(bytes: &[u8]) -> Vec<FileAssignment<'_>> {
    let mut found = Vec::new();
    let mut at = 0;
    let mut continued_comment = None;
    while at < bytes.len() {
        let line = bytes[at..]
            .split(|b| matches!(b, b'\n' | b'\r'))
            .next()
            .unwrap_or_default();
        let before = continued_comment.take();
        if is_continued_comment(line) && !bytes[at + line.len()..].starts_with(b"\r\n") {
            continued_comment = Some(at);
        }
        let Some(equals) = line
            .iter()
            .position(|&b| b == b'=')
            .filter(|_| !is_comment(line))
        else {
            at += line.len() + 1;
            continue;
        };
        let value = AssignedValue::read(bytes, at + equals + 1);
        let start = std::mem::replace(&mut at, value.next);
        found.push(FileAssignment {
            start,
            name: line[..equals].trim_ascii(),
            value,
            continued_comment: before,
        });
    }
    found
}

/// Each variable that systemd takes from an environment file, with its value and the offset of its line.
pub fn variables(bytes: &[u8]) -> impl Iterator<Item = (String, String, usize)> {
    let as_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let all = assignments(bytes)
        .into_iter()
        .map(move |it| (as_text(it.name), as_text(&it.value.plain()), it.start));
    all.filter(|(name, ..)| is_variable_name(name))
}

/// Reads an `EnvironmentFile=`. The last assignment replaces the others.
pub fn lex_environment(bytes: &[u8], variable: &str) -> Lexed {
    let mut lexed = Lexed::default();
    let mut misspelt = None;
    for FileAssignment {
        start,
        name,
        value,
        continued_comment,
    } in assignments(bytes)
    {
        if name == variable.as_bytes() {
            lexed = Lexed {
                value: value.plain(),
                words: words(&value.bytes),
                value_end: Some(value.end),
                error: value.error(),
                ..Lexed::default()
            };
            misspelt = None;
            if let Some(comment) = continued_comment {
                lexed.doubts.push((comment, Doubt::ContinuedComment));
                for word in &mut lexed.words {
                    word.known = false;
                }
            }
        } else if looks_like(name, variable) {
            misspelt = Some((start, Doubt::SpaceInName));
        } else if let Some(name) = name.strip_prefix(b"export ")
            && looks_like(name, variable)
            && !value.bytes.is_empty()
        {
            misspelt = Some((start, Doubt::Export));
        }
    }
    lexed.doubts.extend(misspelt);
    lexed
}

/// Reads each variable with this prefix as the flag that it stands for. An empty one stands for none.
pub fn lex_flag_variables(bytes: &[u8], prefix: &str) -> Lexed {
    let mut lexed = Lexed::default();
    for FileAssignment {
        start, name, value, ..
    } in assignments(bytes)
    {
        lexed.error = lexed.error.or(value.error());
        let [name, text] =
            [name, &value.plain()].map(|part| String::from_utf8_lossy(part).into_owned());
        let span = start
            ..start
                + bytes[start..value.next.min(bytes.len())]
                    .trim_ascii_end()
                    .len();
        lexed.words.extend(flag_word(prefix, &name, &text, span));
    }
    lexed
}

pub fn flag_word(prefix: &str, variable: &str, value: &str, span: Range<usize>) -> Option<Word> {
    let flag = kube::flag_of_variable(prefix, variable)
        .filter(|flag| is_flag_name(flag) && !value.is_empty())?;
    Some(Word {
        span,
        text: format!("--{flag}={value}"),
        known: true,
    })
}

/// Reads a drop-in on its own. The variable `ExecStart` is the flags on that line itself.
pub fn lex_unit(bytes: &[u8], variable: &str) -> Lexed {
    let file = UnitFile {
        path: PathBuf::new(),
        bytes: bytes.into(),
    };
    let section = ServiceSection::read(&[Rc::new(file)], &|_| None);
    let words = if variable == "ExecStart" {
        section.commands.last().map(command_line_flags)
    } else {
        section
            .variables
            .iter()
            .rfind(|it| it.name == variable)
            .map(words_of)
    };
    Lexed {
        value_end: words.is_some().then_some(bytes.len()),
        words: words.unwrap_or_default(),
        ..Lexed::default()
    }
}

pub fn words_of(variable: &UnitVariable) -> Vec<Word> {
    let mut words = words(&variable.value.bytes);
    for word in &mut words {
        word.known = !variable
            .value
            .unknown
            .iter()
            .any(|at| word.span.contains(at));
    }
    words
}

fn is_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().first(), Some(b'#' | b';'))
}

fn is_continued_comment(line: &[u8]) -> bool {
    let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\');
    is_comment(line) && backslashes.count() % 2 == 1
}

/// Whether a line added to this environment file would be part of its last comment, before systemd 254.
pub fn ends_in_continued_comment(bytes: &[u8]) -> bool {
    let text = bytes.strip_suffix(b"\n").unwrap_or(bytes);
    text.rsplit(|&byte| byte == b'\n')
        .next()
        .is_some_and(is_continued_comment)
}

/// Whether the key is the variable's name but for characters that an editor does not show.
fn looks_like(key: &[u8], variable: &str) -> bool {
    // The last one is what a Latin-1 no-break space decodes to.
    let is_unseen =
        |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | '\u{fffd}');
    String::from_utf8_lossy(key).trim_matches(is_unseen) == variable
}

/// The words from the first flag on, less each `$VARIABLE`, which is read as a source of its own.
fn command_line_flags(command: &ExecStart) -> Vec<Word> {
    let words = command.arguments.iter().map(|word| Word {
        span: word.span.clone(),
        text: word.lossy(),
        known: word.is_known() && !word.lossy().contains("${"),
    });
    let is_variable = |word: &Word| word.text.starts_with('$') && !word.text.starts_with("${");
    words
        .skip_while(|word| !word.text.starts_with("--"))
        .filter(|word| !is_variable(word))
        .collect()
}

/// What stands after the `=` of an assignment in an environment file.
struct AssignedValue {
    bytes: Vec<Sourced>,
    /// Where more text could be added: before the closing quote, if there is one.
    end: usize,
    /// Where the next line starts.
    next: usize,
    unclosed: Option<usize>,
}

impl AssignedValue {
    fn plain(&self) -> Vec<u8> {
        plain(
            &self.bytes[..self
                .bytes
                .partition_point(|(_, source)| source.start < self.end)],
        )
    }

    fn error(&self) -> Option<(usize, &'static str)> {
        self.unclosed
            .map(|quote| (quote, "a quote is never closed"))
    }
    fn read(source: &[u8], start: usize) -> Self {
        let mut value = Self {
            bytes: Vec::new(),
            end: start,
            next: source.len(),
            unclosed: None,
        };
        // Quotes count only until the first unquoted character.
        let mut unquoted = false;
        let mut at = start;
        while let Some(&byte) = source.get(at) {
            let quote = value.unclosed.map(|open| source[open]);
            let from = at;
            at += 1;
            match (quote, byte) {
                (Some(quote), _) if byte == quote => {
                    value.unclosed = None;
                    value.end = from;
                }
                (None, b'\n' | b'\r') => {
                    value.next = at;
                    break;
                }
                (None, b' ' | b'\t') if !unquoted => {}
                (None, b'"' | b'\'') if !unquoted => value.unclosed = Some(from),
                (None | Some(b'"'), b'\\') => {
                    unquoted |= quote.is_none();
                    match source.get(at) {
                        None | Some(b'\n') => at += 1,
                        Some(b'\r') if quote.is_none() => at += 1,
                        Some(&next) if quote.is_none() || b"\"\\`$".contains(&next) => {
                            at += 1;
                            value.bytes.push((next, from..at));
                            value.end = at;
                        }
                        Some(_) => value.bytes.push((byte, from..at)),
                    }
                }
                _ => {
                    unquoted |= quote.is_none();
                    value.bytes.push((byte, from..at));
                    if !byte.is_ascii_whitespace() {
                        value.end = at;
                    }
                }
            }
        }
        value
    }
}

pub fn words(value: &[Sourced]) -> Vec<Word> {
    let word = |piece: Piece| Word {
        text: String::from_utf8_lossy(&plain(&piece.bytes)).into_owned(),
        span: piece.span,
        known: true,
    };
    split(value).into_iter().map(word).collect()
}

/// A word whose bytes still know their source, so that it can be cut again.
struct Piece {
    bytes: Vec<Sourced>,
    span: Range<usize>,
}

/// Cuts at white space, honouring quotes and backslashes.
fn split(value: &[Sourced]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut current: Option<Piece> = None;
    let mut quote = None;
    let mut escaped = false;
    for (byte, source) in value {
        if quote.is_none() && !escaped && b" \t\n\r".contains(byte) {
            pieces.extend(current.take());
            continue;
        }
        let piece = current.get_or_insert_with(|| Piece {
            bytes: Vec::new(),
            span: source.clone(),
        });
        piece.span.end = source.end;
        if escaped {
            escaped = false;
            piece.bytes.push((*byte, source.clone()));
        } else if *byte == b'\\' {
            escaped = true;
        } else if quote == Some(*byte) {
            quote = None;
        } else if quote.is_none() && word::is_quote(*byte) {
            quote = Some(*byte);
        } else {
            piece.bytes.push((*byte, source.clone()));
        }
    }
    pieces.extend(current);
    pieces
}
