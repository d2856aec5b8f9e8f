//! What stops a daemon from reading its file, and the mend where there is only one reading.

use super::file::{ArgsFile, Place, Splice};
use super::kubelite;
use super::syntax::Dialect;
use super::word::{self, BOM, Word};
use crate::kube::{FlagKind, flag_kind, parse_bool};

/// The flags that MicroK8s' own scripts append without checking for a final newline.
const APPENDED: [&str; 2] = ["feature-gates", "service-account-"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyntaxFault {
    ByteOrderMark,
    CarriageReturn,
    Comment,
    DoubleSpace,
    Glued,
    Redirection,
    Underscore,
    Boolean,
}

impl SyntaxFault {
    /// Each is looked for in the file as the earlier ones leave it.
    pub const IN_ORDER: [Self; 8] = [
        Self::ByteOrderMark,
        Self::CarriageReturn,
        Self::Comment,
        Self::DoubleSpace,
        Self::Glued,
        Self::Redirection,
        Self::Underscore,
        Self::Boolean,
    ];

    pub fn problem(self) -> &'static str {
        match self {
            Self::ByteOrderMark => "a byte order mark sticks to the first word",
            Self::CarriageReturn => "the shell keeps the carriage return of each Windows line end",
            Self::Comment => "kubelite takes a comment after a flag for arguments",
            Self::DoubleSpace => "kubelite takes two spaces for an empty argument",
            Self::Glued => "a flag was appended to a line that had no line end",
            Self::Redirection => "an unquoted < is a syntax error in the shell",
            Self::Underscore => "this version does not accept _ for - in a flag's name",
            Self::Boolean => "a boolean flag takes no separate value",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::ByteOrderMark => "remove the byte order mark",
            Self::CarriageReturn => "use Unix line ends",
            Self::Comment => "move the comment to its own line",
            Self::DoubleSpace => "use one space",
            Self::Glued => "give the flag its own line",
            Self::Redirection => "quote the value",
            Self::Underscore => "spell the name with -",
            Self::Boolean => "join the flag and its value with =",
        }
    }
}

/// A fault with more than one reading. Its text never quotes a word, which could be a secret.
pub struct Ambiguity {
    pub place: Place,
    pub problem: String,
    /// Whether the daemon is sure to refuse the file.
    pub fatal: bool,
}

impl ArgsFile {
    /// Where the file first needs this mend.
    pub fn fault(&self, mend: SyntaxFault) -> Option<Place> {
        self.mends(mend)
            .iter()
            .map(|(range, _)| range.start)
            .min()
            .map(|at| self.place(at))
    }

    pub(super) fn mended(&self, mend: SyntaxFault) -> Self {
        let splices = self.mends(mend);
        if splices.is_empty() {
            self.clone()
        } else {
            self.spliced(splices)
        }
    }

    /// The first fault that no mend covers.
    pub fn ambiguity(&self) -> Option<Ambiguity> {
        let fault = |at, problem: &str, fatal| Ambiguity {
            place: self.place(at),
            problem: problem.into(),
            fatal,
        };
        if let Some((at, why)) = self.lexed.error {
            return Some(fault(at, why, true));
        }
        if let Some(&at) = self.lexed.redirections.first() {
            return Some(fault(
                at,
                "an unquoted < is a syntax error in the shell",
                true,
            ));
        }
        if let Some(stray) = self.fatal_strays().find(|word| word.known) {
            let problem = match (stray.text.as_str(), self.syntax.dialect) {
                ("", _) => "an empty word is neither a flag nor a flag's value",
                (text, _) if text.starts_with(['-', '–', '—']) => {
                    "a word starts like a flag but is not a valid --name"
                }
                (_, Dialect::Kubelite) => {
                    "a word is neither a flag nor a value (kubelite cuts at spaces even in quotes)"
                }
                _ => "a word is neither a flag nor a flag's value",
            };
            return Some(fault(stray.span.start, problem, true));
        }
        if let Some(flag) = self.flags.iter().find(|flag| flag.lacks_value()) {
            // Before another flag, the daemon takes that flag for the value and may well start.
            let fatal = flag.word + 1 == self.lexed.words.len();
            return Some(fault(
                self.span(flag.word).start,
                &format!("--{} has no value", flag.name),
                fatal,
            ));
        }
        let switches = self
            .flags
            .iter()
            .filter(|flag| flag.kind == Some(FlagKind::Switch) && flag.name != "version");
        if let Some(flag) = switches
            .into_iter()
            .find(|flag| flag.known && parse_bool(flag.value()).is_none())
        {
            return Some(fault(
                self.span(flag.word).start,
                &format!("--{} takes true or false", flag.name),
                true,
            ));
        }
        let (at, name) = self.all_glued().next()?;
        Some(fault(
            at,
            &format!("--{name} stands inside another flag, where it is not read as a flag"),
            false,
        ))
    }

    fn mends(&self, mend: SyntaxFault) -> Vec<Splice> {
        use Dialect::{Bash, Kubelite};
        match (mend, self.syntax.dialect) {
            (_, Dialect::Unit) => Vec::new(),
            (SyntaxFault::ByteOrderMark, _) if self.bytes.starts_with(BOM) => {
                let marks = self
                    .bytes
                    .chunks(BOM.len())
                    .take_while(|chunk| *chunk == BOM)
                    .count()
                    * BOM.len();
                let clean = self.reparsed(self.bytes[marks..].into());
                Vec::from_iter((!clean.words().eq(self.words())).then(|| (0..marks, Vec::new())))
            }
            (SyntaxFault::CarriageReturn, Bash)
                if self.words().any(|word| word.ends_with('\r')) =>
            {
                let ends = word::lines(&self.bytes).filter(|(_, line)| line.ends_with(b"\r"));
                ends.map(|(at, line)| (at + line.len() - 1..at + line.len(), Vec::new()))
                    .collect()
            }
            (SyntaxFault::Comment, Kubelite) if self.bytes.contains(&b'#') => {
                self.trailing_comments()
            }
            (SyntaxFault::DoubleSpace, Kubelite) => self.double_spaces(),
            (SyntaxFault::Glued, Kubelite | Bash) => {
                let appended = self
                    .all_glued()
                    .filter(|(_, name)| APPENDED.iter().any(|start| name.starts_with(start)));
                let clear = appended.filter(|(at, _)| !b"=\t".contains(&self.bytes[at - 1]));
                clear
                    .map(|(at, _)| (at..at, self.line_end().into()))
                    .collect()
            }
            (SyntaxFault::Redirection, Bash) if self.lexed.error.is_none() => {
                self.unquoted_values()
            }
            (SyntaxFault::Underscore, _) if self.syntax.underscore_is_fatal => {
                let renames = self
                    .flags
                    .iter()
                    .filter_map(|flag| self.rename(flag, &flag.name));
                renames
                    .filter(|(range, _)| self.bytes[range.clone()].contains(&b'_'))
                    .collect()
            }
            (SyntaxFault::Boolean, _) if self.lexed.error.is_none() => self.detached_booleans(),
            _ => Vec::new(),
        }
    }

    fn trailing_comments(&self) -> Vec<Splice> {
        let mut splices = Vec::new();
        for (offset, line) in word::lines(&self.bytes) {
            let content = kubelite::trimmed(line);
            let text = &line[content.clone()];
            let hash = word::find_all(text, b"#")
                .find(|&at| at > 0 && matches!(text[at - 1], b' ' | b'\t'));
            let Some(hash) =
                hash.filter(|&at| text[0] != b'#' && !word::ends_in_quotes(&text[..at]))
            else {
                continue;
            };
            let start = offset + content.start;
            let moved = [
                &line[..content.start],
                &text[hash..],
                self.line_end().as_bytes(),
            ]
            .concat();
            splices.push((offset..offset, moved));
            splices.push((
                start + text[..hash].trim_ascii_end().len()..offset + content.end,
                Vec::new(),
            ));
        }
        splices
    }

    fn double_spaces(&self) -> Vec<Splice> {
        let words = &self.lexed.words;
        let gap = |index: &usize| words.get(*index).is_some_and(|word| word.span.is_empty());
        let mut gaps: Vec<usize> = self
            .strays
            .iter()
            .copied()
            .filter(|i| self.syntax.empty_is_fatal && gap(i))
            .collect();
        for flag in self.flags.iter().filter(|flag| flag.detached) {
            let run: Vec<usize> = (flag.word + 1..).take_while(gap).collect();
            // Before another flag, the empty word is this one's value, and the daemon starts.
            if words
                .get(flag.word + 1 + run.len())
                .is_some_and(|next| !next.text.starts_with("--"))
            {
                gaps.extend(run);
            }
        }
        gaps.into_iter()
            .map(|index| {
                (
                    words[index].span.start..words[index].span.start + 1,
                    Vec::new(),
                )
            })
            .collect()
    }

    fn all_glued(&self) -> impl Iterator<Item = (usize, &str)> {
        // In nearly every file each pair of dashes starts a line, and no word needs a closer look.
        let any = memchr::memmem::find_iter(&self.bytes, b"--")
            .any(|at| at > 0 && self.bytes[at - 1] != b'\n');
        self.lexed
            .words
            .iter()
            .take_while(move |_| any)
            .flat_map(|word| self.glued(word))
    }

    /// Each `--known-flag=` that stands, outside quotes, in the middle of a flag or its value.
    fn glued<'a>(&'a self, word: &Word) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
        let (start, raw) = (word.span.start, &self.bytes[word.span.clone()]);
        let (mut scanned, mut quoted) = (0, false);
        word::find_all(raw, b"--")
            .filter(|&at| at > BOM.len() || at > 0 && raw[0].is_ascii())
            .filter_map(move |at| {
                let rest = &raw[at + 2..];
                let length = rest.iter().take(64).position(|&b| b == b'=')?;
                let name = str::from_utf8(&rest[..length])
                    .ok()
                    .filter(|name| flag_kind(name).is_some())?;
                quoted ^= word::ends_in_quotes(&raw[std::mem::replace(&mut scanned, at)..at]);
                (!quoted).then_some((start + at, name))
            })
    }

    fn unquoted_values(&self) -> Vec<Splice> {
        let redirections = &self.lexed.redirections;
        let spans = self
            .flags
            .iter()
            .filter_map(|flag| self.value_span(flag))
            .map(|(span, _)| span);
        let unquoted = spans.filter(|span| {
            redirections
                .get(redirections.partition_point(|&at| at < span.start))
                .is_some_and(|at| span.contains(at))
        });
        // With quotes, escapes or patterns in it, adding quotes could change what it means.
        let plain = unquoted.filter(|span| {
            let raw = &self.bytes[span.clone()];
            raw[0] != b'<' && !raw.iter().any(|b| b"\"'\\`*?({~".contains(b))
        });
        plain
            .flat_map(|span| {
                [
                    (span.start..span.start, b"\"".into()),
                    (span.end..span.end, b"\"".into()),
                ]
            })
            .collect()
    }

    fn detached_booleans(&self) -> Vec<Splice> {
        let words = &self.lexed.words;
        let (mut splices, mut values) = (Vec::new(), Vec::new());
        for flag in self
            .flags
            .iter()
            .filter(|flag| flag.kind == Some(FlagKind::Switch) && flag.value.is_none())
        {
            let next = (flag.word + 1..words.len()).find(|&index| !words[index].span.is_empty());
            if let Some(next) = next.filter(|&index| parse_bool(&words[index].text).is_some()) {
                let end = words[flag.word].span.end;
                splices.push((end..end, format!("={}", words[next].text).into()));
                values.push(next);
            }
        }
        splices.extend(self.remove_words(values.into_iter()));
        splices
    }
}
