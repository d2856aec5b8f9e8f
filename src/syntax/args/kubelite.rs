//! MicroK8s' kubelite: trims each line, deletes quotes, cuts at every space, then expands variables as Go does.

use std::borrow::Cow;
use std::ops::Range;

use super::word::{self, Lexed, Partial, Vars, Word};

const LONGEST_LINE: usize = 65_535;

pub fn lex(bytes: &[u8], vars: &Vars) -> Lexed {
    let mut lexed = Lexed::default();
    for (offset, line) in word::lines(bytes) {
        if line.len() > LONGEST_LINE {
            lexed.error.get_or_insert((
                offset,
                "the line is longer than the 65,535 bytes that kubelite reads",
            ));
        }
        let content = trimmed(line);
        let mut start = offset + content.start;
        if line[content.clone()].first().is_none_or(|&b| b == b'#') {
            continue;
        }
        let end = offset + content.end;
        while start <= end {
            let length = memchr::memchr(b' ', &bytes[start..end]).unwrap_or(end - start);
            lexed
                .words
                .push(expand(&bytes[start..start + length], start, vars));
            start += length + 1;
        }
    }
    lexed
}

/// The line without Unicode white space at either end.
pub fn trimmed(line: &[u8]) -> Range<usize> {
    if line.first().is_some_and(u8::is_ascii_graphic)
        && line.last().is_some_and(u8::is_ascii_graphic)
    {
        return 0..line.len();
    }
    let space = |valid: &str, rest: &str| valid.len() - rest.len();
    let start = line
        .utf8_chunks()
        .next()
        .map_or(0, |chunk| space(chunk.valid(), chunk.valid().trim_start()));
    let last = line[start..]
        .utf8_chunks()
        .last()
        .filter(|chunk| chunk.invalid().is_empty());
    start..line.len() - last.map_or(0, |chunk| space(chunk.valid(), chunk.valid().trim_end()))
}

fn expand(piece: &[u8], start: usize, vars: &Vars) -> Word {
    let unquoted: Cow<[u8]> = match memchr::memchr2(b'"', b'\'', piece) {
        Some(_) => piece
            .iter()
            .copied()
            .filter(|&b| !word::is_quote(b))
            .collect(),
        None => piece.into(),
    };
    let last_brace = memchr::memrchr(b'}', &unquoted);
    let mut partial = Partial {
        text: Vec::with_capacity(piece.len() + 24),
        ..Partial::at(start)
    };
    let mut at = 0;
    while let Some(plain) = memchr::memchr(b'$', &unquoted[at..]) {
        partial.text.extend(&unquoted[at..at + plain]);
        at += plain + 1;
        let rest = &unquoted[at..];
        match rest.first() {
            Some(b'{') if last_brace.is_some_and(|brace| brace > at) => {
                let name = rest[1..].split(|&b| b == b'}').next().unwrap_or_default();
                // No variable can have a name such as `V:-default`, so Go finds it empty.
                if word::name_len(name) == name.len()
                    && name.first().is_some_and(|b| !b.is_ascii_digit())
                {
                    partial.push_variable(name, vars);
                }
                at += name.len() + 2;
            }
            Some(next) if b"{*#$@!?-0123456789".contains(next) => at += 1,
            _ if word::name_len(rest) > 0 => {
                partial.push_variable(&rest[..word::name_len(rest)], vars);
                at += word::name_len(rest);
            }
            _ => partial.text.push(b'$'),
        }
    }
    partial.text.extend(&unquoted[at..]);
    partial.finish(start + piece.len())
}
