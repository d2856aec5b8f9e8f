//! MicroK8s' kubelite: trims each line, deletes quotes, cuts at every space, then expands variables as Go does.

use std::ops::Range;

use super::word::{self, Lexed, Partial, Vars, Word};

const LONGEST_LINE: usize = 65_535;

pub fn lex(bytes: &[u8], vars: &Vars) -> Lexed {
    let mut lexed = Lexed::default();
    for (offset, line) in word::lines(bytes) {
        if line.len() > LONGEST_LINE {
            let why = "the line is longer than the 65,535 bytes that kubelite reads";
            lexed.error.get_or_insert((offset, why));
        }
        let content = trimmed(line);
        let mut start = offset + content.start;
        let text = &line[content];
        if text.is_empty() || text.starts_with(b"#") {
            continue;
        }
        for piece in text.split(|&byte| byte == b' ') {
            lexed.words.push(expand(piece, start, vars));
            start += piece.len() + 1;
        }
    }
    lexed
}

/// The line without Unicode white space at either end. It need not be UTF-8 in between.
pub fn trimmed(line: &[u8]) -> Range<usize> {
    let mut content = 0..line.len();
    if let Some(first) = line.utf8_chunks().next() {
        content.start = first.valid().len() - first.valid().trim_start().len();
    }
    if let Some(last) = line[content.start..].utf8_chunks().last()
        && last.invalid().is_empty()
    {
        content.end -= last.valid().len() - last.valid().trim_end().len();
    }
    content
}

fn expand(piece: &[u8], start: usize, vars: &Vars) -> Word {
    let mut unquoted = piece.to_vec();
    unquoted.retain(|&byte| !word::is_quote(byte));
    let last_brace = unquoted.iter().rposition(|&byte| byte == b'}');
    let mut partial = Partial::at(start);
    let mut at = 0;
    while let Some(plain) = unquoted[at..].iter().position(|&byte| byte == b'$') {
        partial.text.extend(&unquoted[at..at + plain]);
        at += plain + 1;
        let rest = &unquoted[at..];
        match rest.first() {
            Some(b'{') if last_brace.is_some_and(|brace| brace > at) => {
                let name = rest[1..].split(|&b| b == b'}').next().unwrap_or_default();
                // No variable can have a name such as `V:-default`, so Go finds it empty.
                if is_variable_name(name) {
                    partial.push_variable(name, vars);
                }
                at += name.len() + 2;
            }
            Some(next) if b"{*#$@!?-0123456789".contains(next) => at += 1,
            _ if word::name_len(rest) > 0 => {
                let name = &rest[..word::name_len(rest)];
                partial.push_variable(name, vars);
                at += name.len();
            }
            _ => partial.text.push(b'$'),
        }
    }
    partial.text.extend(&unquoted[at..]);
    partial.finish(start + piece.len())
}

fn is_variable_name(name: &[u8]) -> bool {
    word::name_len(name) == name.len() && name.first().is_some_and(|b| !b.is_ascii_digit())
}
