//! What every dialect's reader gives: the daemon's arguments, each with its place in the file.

use std::collections::BTreeMap;
use std::ops::Range;

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

/// The variables whose values are known. Any other makes the word that holds it unknown.
pub type Vars = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub span: Range<usize>,
    /// Parts that cannot be known stay as they were written.
    pub text: String,
    pub known: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Lexed {
    pub words: Vec<Word>,
    /// Where the daemon's reader gives up, and why.
    pub error: Option<(usize, &'static str)>,
    /// Each `<` that the shell would take for a redirection. The words read it as text.
    pub redirections: Vec<usize>,
    /// In an environment file, where the variable's value ends, if it is assigned at all.
    pub value_end: Option<usize>,
    /// In an environment file, the variable's value before it is cut into words.
    pub value: Vec<u8>,
    /// Each line that the reader may take otherwise than its writer meant.
    pub doubts: Vec<(usize, Doubt)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Doubt {
    /// Before systemd 254, a backslash continues a comment into the assignment after it.
    ContinuedComment,
    /// systemd keeps any space but ASCII's as part of a variable's name, and then drops the assignment.
    SpaceInName,
    /// systemd is no shell, and takes `export` for part of the name.
    Export,
    /// On an `Environment=` line, flags stand outside any assignment that systemd can read.
    NoAssignment,
}

/// A word while it is being read.
pub struct Partial {
    pub start: usize,
    pub text: Vec<u8>,
    pub known: bool,
}

impl Partial {
    pub fn at(start: usize) -> Self {
        Self {
            start,
            text: Vec::new(),
            known: true,
        }
    }

    pub fn push_unknown(&mut self, written: &[u8]) {
        self.text.extend(written);
        self.known = false;
    }

    pub fn push_variable(&mut self, name: &[u8], vars: &Vars) {
        match str::from_utf8(name).ok().and_then(|name| vars.get(name)) {
            Some(value) => self.text.extend(value.as_bytes()),
            None => self.push_unknown(&[b"${", name, b"}"].concat()),
        }
    }

    pub fn finish(self, end: usize) -> Word {
        let text = String::from_utf8_lossy(&self.text).into_owned();
        Word {
            span: self.start..end,
            text,
            known: self.known,
        }
    }
}

/// The length of the variable name at the start of `bytes`.
pub fn name_len(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .take_while(|b| b.is_ascii_alphanumeric() || **b == b'_')
        .count()
}

/// Each line with its offset, without its line feed.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut lines = Vec::new();
    let mut start = 0;
    for end in find_all(bytes, b"\n") {
        lines.push((start, &bytes[start..end]));
        start = end + 1;
    }
    lines.push((start, &bytes[start..]));
    lines.into_iter()
}

/// Finds the line of an offset without reading the file again.
pub struct LineIndex<'a>(Vec<(usize, &'a [u8])>);

impl<'a> LineIndex<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(lines(bytes).collect())
    }

    /// Counted from 1.
    pub fn number(&self, offset: usize) -> usize {
        self.0.partition_point(|&(start, _)| start <= offset)
    }

    pub fn line(&self, number: usize) -> &'a [u8] {
        self.0[number - 1].1
    }
}

/// Each offset of `needle`, overlapping ones too. The standard library searches only text, and a file need not be UTF-8.
pub fn find_all(haystack: &[u8], needle: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(needle[0], haystack).filter(move |&at| haystack[at..].starts_with(needle))
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

/// Whether a quote is open at the end of `bytes`.
pub fn ends_in_quotes(bytes: &[u8]) -> bool {
    let mut open = None;
    for &byte in bytes {
        if open == Some(byte) {
            open = None;
        } else if open.is_none() && is_quote(byte) {
            open = Some(byte);
        }
    }
    open.is_some()
}
