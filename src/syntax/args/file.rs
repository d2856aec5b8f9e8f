//! One args file: its bytes, its words, and the flags that Kubernetes makes of them.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use super::Place;
use super::index::Index;
use super::syntax::{Dialect, Syntax};
use super::word::{self, Lexed, Word};
use crate::kube::{self, Component, FlagKind};
use crate::syntax::pod::Manifest;

/// One occurrence of a flag.
#[derive(Clone, Debug)]
pub struct Flag {
    /// Without dashes, and with `-` for `_`.
    pub name: String,
    /// A bare flag has none.
    pub value: Option<String>,
    pub known: bool,
    pub kind: Option<FlagKind>,
    /// Whether a variable gives it, so that it is not on the command line.
    pub is_variable: bool,
    pub(super) word: usize,
    /// Whether the value is the next word.
    pub(super) detached: bool,
}

impl Flag {
    pub fn value(&self) -> &str {
        self.value.as_deref().unwrap_or("true")
    }

    /// The word that holds the value.
    pub(super) fn last_word(&self) -> usize {
        if self.detached {
            self.word + 1
        } else {
            self.word
        }
    }

    pub(super) fn lacks_value(&self) -> bool {
        self.value.is_none() && self.kind.is_some_and(|kind| kind != FlagKind::Switch)
    }
}

pub(super) type Splice = (Range<usize>, Vec<u8>);

#[derive(Clone, Debug)]
pub struct ArgsFile {
    pub path: PathBuf,
    pub(super) syntax: Rc<Syntax>,
    /// What the spans refer to: the file or, for a pod, the list of its arguments.
    pub(super) bytes: Rc<[u8]>,
    pub(super) manifest: Option<Rc<Manifest>>,
    pub(super) lexed: Lexed,
    pub(super) flags: Vec<Flag>,
    /// The words that are neither a flag nor its value.
    pub(super) strays: Vec<usize>,
    /// The word `--`, after which nothing is a flag.
    pub(super) terminator: Option<usize>,
    /// After an edit, the line on disk that each byte came from, so that findings can point there.
    pub(super) origin: Option<Rc<[u32]>>,
    pub(super) index: Rc<Index>,
}

impl ArgsFile {
    pub fn parse(path: PathBuf, syntax: Rc<Syntax>, bytes: Rc<[u8]>) -> Self {
        if syntax.dialect == Dialect::Pod {
            return Self::of_pod_or_error(path, syntax, bytes);
        }
        let lexed = syntax.lex(&bytes);
        Self::of_words(path, syntax, bytes, lexed)
    }

    pub(super) fn of_words(
        path: PathBuf,
        syntax: Rc<Syntax>,
        bytes: Rc<[u8]>,
        lexed: Lexed,
    ) -> Self {
        let mut flags = Vec::new();
        let mut strays = Vec::new();
        let mut terminator = None;
        let mut index = 0;
        while let Some(word) = lexed.words.get(index) {
            if terminator.is_some() {
                strays.push(index);
            } else if word.text == "--" {
                terminator = Some(index);
            } else if let Some(flag) = flag_at(&syntax, &lexed.words, index) {
                index = flag.last_word();
                flags.push(flag);
            } else {
                strays.push(index);
            }
            index += 1;
        }
        Self {
            path,
            syntax,
            bytes,
            lexed,
            flags,
            strays,
            terminator,
            manifest: None,
            origin: None,
            index: Rc::default(),
        }
    }

    pub fn reparsed(&self, bytes: Rc<[u8]>) -> Self {
        Self::parse(self.path.clone(), self.syntax.clone(), bytes)
    }

    /// Whether both are variables of one environment file.
    pub(super) fn shares_bytes_with(&self, other: &Self) -> bool {
        matches!(
            self.syntax.dialect,
            Dialect::EnvironmentFile | Dialect::FlagVariables
        ) && self.path == other.path
    }

    pub(super) fn with_bytes_of(&self, other: &Self) -> Self {
        Self {
            origin: other.origin.clone(),
            ..self.reparsed(other.bytes.clone())
        }
    }

    pub fn bytes(&self) -> &Rc<[u8]> {
        self.manifest().map_or(&self.bytes, Manifest::bytes)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.lexed.words.iter().map(|word| word.text.as_str())
    }

    /// Whether this systemd file gives its variable a value.
    pub fn assigns(&self) -> bool {
        self.lexed.value_end.is_some()
    }

    /// Where and why the daemon's reader gives up on the file.
    pub fn error(&self) -> Option<(Place, &'static str)> {
        self.lexed.error.map(|(at, why)| (self.place(at), why))
    }

    pub(super) fn place(&self, at: usize) -> Place {
        let line = match &self.origin {
            Some(origin) => origin.get(at).map(|&line| line as usize),
            None => Some(self.line_number(at)),
        };
        Place {
            file: self.path.clone(),
            line,
        }
    }

    pub(super) fn span(&self, word: usize) -> Range<usize> {
        self.lexed.words[word].span.clone()
    }

    pub(super) fn stray_words(&self) -> impl Iterator<Item = &Word> {
        self.strays.iter().map(|&index| &self.lexed.words[index])
    }

    /// The strays that the daemon does not ignore.
    pub(super) fn fatal_strays(&self) -> impl Iterator<Item = &Word> {
        self.stray_words()
            .filter(|word| self.syntax.empty_is_fatal || !word.text.is_empty())
    }

    /// The line on disk of each byte, and of the end of the file.
    fn line_of_each_byte(&self) -> Rc<[u32]> {
        if let Some(origin) = &self.origin {
            return origin.clone();
        }
        let mut numbers = Vec::new();
        for ((_, line), number) in word::lines(&self.bytes).zip(1..) {
            numbers.extend(std::iter::repeat_n(number, line.len() + 1));
        }
        numbers.into()
    }

    /// The file with each range replaced. A range that overlaps an earlier one loses the overlap.
    pub(super) fn spliced(&self, mut splices: Vec<Splice>) -> Self {
        splices.sort_by_cached_key(|(range, _)| (range.start, range.end));
        let old = self.line_of_each_byte();
        let mut bytes = Vec::new();
        let mut origin = Vec::new();
        let mut done = 0;
        for (range, text) in &splices {
            let start = range.start.max(done);
            bytes.extend(&self.bytes[done..start]);
            origin.extend(&old[done..start]);
            origin.extend(std::iter::repeat_n(old[start], text.len()));
            bytes.extend(text);
            done = range.end.max(done);
        }
        bytes.extend(&self.bytes[done..]);
        origin.extend(&old[done..]);
        if let Some(manifest) = self.manifest() {
            return self.with_list(manifest, &splices, &bytes, origin.into());
        }
        Self {
            origin: Some(origin.into()),
            ..self.reparsed(bytes.into())
        }
    }
}

pub fn is_flag_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|b| {
            b.is_ascii_lowercase() || b.is_ascii_digit() || matches!(b, b'-' | b'_' | b'.')
        })
}

/// The name and attached value of a word that is a flag.
fn split_flag(component: Option<Component>, text: &str) -> Option<(&str, Option<&str>)> {
    let (written, value) = match text.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (text, None),
    };
    let after_one_dash = || kube::flag_after_one_dash(component?, written.strip_prefix('-')?);
    if let Some(name) = written.strip_prefix("--").or_else(after_one_dash) {
        return is_flag_name(name).then_some((name, value));
    }
    match text.strip_prefix("-v")? {
        "" => Some(("v", None)),
        level if level.starts_with(|c: char| c == '=' || c.is_ascii_digit()) => {
            Some(("v", Some(level.strip_prefix('=').unwrap_or(level))))
        }
        _ => None,
    }
}

fn flag_at(syntax: &Syntax, words: &[Word], index: usize) -> Option<Flag> {
    let word = &words[index];
    let (name, attached) = split_flag(syntax.component, &word.text)?;
    let name = name.replace('_', "-");
    let mut flag = Flag {
        kind: syntax.flag_kind(&name),
        name,
        value: attached.map(str::to_owned),
        known: word.known,
        is_variable: syntax.component.and_then(kube::variable_prefix) == Some(&syntax.variable),
        word: index,
        detached: false,
    };
    let takes_next = attached.is_none() && flag.kind != Some(FlagKind::Switch);
    if takes_next
        && let Some(next) = words.get(index + 1)
        && !next.text.starts_with("--")
    {
        flag.value = Some(next.text.clone());
        flag.known &= next.known;
        flag.detached = true;
    }
    Some(flag)
}
