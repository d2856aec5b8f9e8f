//! One variable of a systemd environment file or unit, split into words as `$VARIABLE` in `ExecStart=` is.

use std::ops::Range;

use super::word::{self, Lexed, Partial, Word};

/// A byte of a value, with the source that it came from.
type Sourced = (u8, Range<usize>);

/// Reads an `EnvironmentFile=`. The last assignment replaces the others.
pub fn lex_environment(bytes: &[u8], variable: &str) -> Lexed {
    let mut lexed = Lexed::default();
    let mut at = 0;
    while at < bytes.len() {
        let line = bytes[at..]
            .split(|b| matches!(b, b'\n' | b'\r'))
            .next()
            .unwrap_or_default();
        let comment = matches!(line.trim_ascii_start().first(), Some(b'#' | b';'));
        let Some(equals) = line.iter().position(|&b| b == b'=').filter(|_| !comment) else {
            at += line.len() + 1;
            continue;
        };
        let value = Value::read(bytes, at + equals + 1);
        if line[..equals].trim_ascii() == variable.as_bytes() {
            let error = value
                .unclosed
                .map(|quote| (quote, "a quote is never closed"));
            lexed = Lexed {
                words: words(&value.bytes),
                value_end: Some(value.end),
                error,
                ..Lexed::default()
            };
        }
        at = value.next;
    }
    lexed
}

/// Reads the `Environment=` lines of a unit or drop-in. The variable `ExecStart` is the flags on that line itself.
pub fn lex_unit(bytes: &[u8], variable: &str) -> Lexed {
    let mut lexed = Lexed::default();
    let assignment = format!("{variable}=");
    let mut joined: Vec<Sourced> = Vec::new();
    for (offset, line) in word::lines(bytes) {
        let content = line.trim_ascii_end();
        if matches!(content.trim_ascii_start().first(), Some(b'#' | b';')) {
            continue;
        }
        joined.extend(
            content
                .iter()
                .zip(offset..)
                .map(|(&byte, at)| (byte, at..at + 1)),
        );
        if let Some((last @ b'\\', _)) = joined.last_mut() {
            *last = b' ';
            continue;
        }
        let line = std::mem::take(&mut joined);
        let Some(equals) = line.iter().position(|(byte, _)| *byte == b'=') else {
            continue;
        };
        let (key, value) = (plain(&line[..equals]), &line[equals + 1..]);
        if key.trim_ascii() == b"ExecStart" && variable == "ExecStart" {
            lexed.words = words(value)
                .into_iter()
                .skip_while(|word| !word.text.starts_with("--"))
                .collect();
            lexed
                .words
                .retain(|word| !word.text.starts_with('$') || word.text.starts_with("${"));
            lexed.value_end = Some(offset + content.len());
        }
        for (item, span) in split(value)
            .into_iter()
            .filter(|_| key.trim_ascii() == b"Environment")
        {
            if plain(&item).starts_with(assignment.as_bytes()) {
                lexed.words = words(&item[assignment.len()..]);
                lexed.value_end = Some(span.end);
            }
        }
    }
    // systemd fills in specifiers, such as %H, and on the command line variables.
    lexed
        .words
        .iter_mut()
        .for_each(|word| word.known = !word.text.contains('%') && !word.text.contains("${"));
    lexed
}

struct Value {
    bytes: Vec<Sourced>,
    /// Where more text could be added: before the closing quote, if there is one.
    end: usize,
    next: usize,
    unclosed: Option<usize>,
}

impl Value {
    fn read(source: &[u8], start: usize) -> Self {
        let mut value = Self {
            bytes: Vec::new(),
            end: start,
            next: source.len(),
            unclosed: None,
        };
        // Quotes count only until the first unquoted character.
        let (mut at, mut unquoted) = (start, false);
        while let Some(&byte) = source.get(at) {
            let quote = value.unclosed.map(|open| source[open]);
            let from = at;
            at += 1;
            match (quote, byte) {
                (Some(quote), _) if byte == quote => (value.unclosed, value.end) = (None, from),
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

fn plain(value: &[Sourced]) -> Vec<u8> {
    value.iter().map(|(byte, _)| *byte).collect()
}

fn words(value: &[Sourced]) -> Vec<Word> {
    let word = |(bytes, span): (Vec<Sourced>, Range<usize>)| {
        Partial {
            text: plain(&bytes),
            ..Partial::at(span.start)
        }
        .finish(span.end)
    };
    split(value).into_iter().map(word).collect()
}

/// Cuts at white space, honouring quotes and backslashes.
fn split(value: &[Sourced]) -> Vec<(Vec<Sourced>, Range<usize>)> {
    let mut words: Vec<(Vec<Sourced>, Range<usize>)> = Vec::new();
    let (mut between, mut quote, mut escaped) = (true, None, false);
    for (byte, source) in value {
        if quote.is_none() && !escaped && b" \t\n\r".contains(byte) {
            between = true;
            continue;
        }
        if std::mem::take(&mut between) {
            words.push((Vec::new(), source.clone()));
        }
        let Some((text, span)) = words.last_mut() else {
            continue;
        };
        span.end = source.end;
        match *byte {
            _ if std::mem::take(&mut escaped) => text.push((*byte, source.clone())),
            b'\\' => escaped = true,
            _ if quote == Some(*byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(*byte),
            _ => text.push((*byte, source.clone())),
        }
    }
    words
}
