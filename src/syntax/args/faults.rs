//! The syntax faults that have only one reading, and the edits that fix them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use strum::VariantArray;

use super::Args;
use super::corrections::Correction;
use super::file::ArgsFile;
use super::word::{BOM, LineIndex};
use crate::syntax::Place;

/// How many lines of a file get an edit of their own for one kind of fault. One more edit takes all the rest, because
/// the file is read again after each edit.
pub(super) const SEPARATE_EDITS: usize = 24;

/// Each is looked for in the file as the earlier ones leave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum SyntaxFault {
    ByteOrderMark,
    CarriageReturn,
    Comment,
    DoubleSpace,
    Glued,
    Redirection,
    Underscore,
    Boolean,
    /// The only one that stops no daemon.
    NotPlain,
}

impl SyntaxFault {
    /// Part of an edit's identity, which is stored, so it must not change.
    pub fn key(self) -> &'static str {
        self.into()
    }

    fn is_of_whole_file(self) -> bool {
        matches!(self, Self::ByteOrderMark | Self::CarriageReturn)
    }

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
            Self::NotPlain => "the line is not one plain --name=\"value\"",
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
            Self::NotPlain => "write each flag as --name=\"value\" on a line of its own",
        }
    }
}

/// An edit that corrects one kind of fault, as a rule on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxFix {
    pub fault: SyntaxFault,
    /// Where the fault first stands.
    pub place: Place,
    /// The faulty lines, by their content, as other edits may move them. Empty for a fault of the whole file.
    lines: BTreeSet<Vec<u8>>,
}

impl SyntaxFix {
    /// What tells this fix from others of its kind. It may hold a secret.
    pub fn content(&self) -> Vec<u8> {
        let lines: Vec<&[u8]> = self.lines.iter().map(Vec::as_slice).collect();
        lines.join(&b'\n')
    }
}

/// The fixes that some arguments need, in the order in which they apply, and the arguments after them.
pub struct Corrected<'a> {
    pub fixes: Vec<SyntaxFix>,
    pub args: Cow<'a, Args>,
}

/// All occurrences of one kind of fault on one line.
struct FaultyLine<'a> {
    content: &'a [u8],
    corrections: Vec<Correction>,
}

impl Args {
    pub fn corrected(&self) -> Corrected<'_> {
        let mut fixes = Vec::new();
        let mut args = Cow::Borrowed(self);
        for fault in SyntaxFault::VARIANTS.iter().copied() {
            for index in 0..self.files.len() {
                if args.files[index].corrections(fault).is_empty() {
                    continue;
                }
                if let Some((separate, fixed)) = args.files[index].fixes_in_one_pass(fault) {
                    args.to_mut().put(index, fixed);
                    fixes.extend(separate);
                    continue;
                }
                for earlier_edits in 0..=SEPARATE_EDITS {
                    let file = &args.files[index];
                    let most_lines = if earlier_edits < SEPARATE_EDITS {
                        1
                    } else {
                        usize::MAX
                    };
                    let Some(fix) = file.next_fix(fault, most_lines) else {
                        break;
                    };
                    let Ok(fixed) = file.fixed(&fix) else {
                        break;
                    };
                    args.to_mut().put(index, fixed);
                    fixes.push(fix);
                }
            }
        }
        Corrected { fixes, args }
    }

    /// Fixes of one kind to one file. This fails where they have to be done one by one.
    pub(super) fn fixed_together(&self, fixes: &[&SyntaxFix]) -> Result<Self> {
        let mut all = fixes[0].clone();
        for fix in &fixes[1..] {
            all.lines.extend(fix.lines.iter().cloned());
        }
        let mut faulty = BTreeSet::new();
        for file in self.files.iter().filter(|file| file.path == all.place.file) {
            let lines = file.faulty_lines(all.fault);
            ensure!(
                file.are_independent(&lines),
                "one fix changes another's line"
            );
            faulty.extend(lines.iter().map(|line| line.content));
        }
        let is_found = |line: &Vec<u8>| faulty.contains(line.as_slice());
        ensure!(all.lines.iter().all(is_found), "a line has changed");
        self.fixed(&all)
    }

    pub(super) fn fixed(&self, fix: &SyntaxFix) -> Result<Self> {
        let mut fixed = self.clone();
        for (index, file) in self.files.iter().enumerate() {
            if file.path == fix.place.file && !file.corrections(fix.fault).is_empty() {
                fixed.put(index, file.fixed(fix)?);
                break;
            }
        }
        Ok(fixed)
    }
}

impl ArgsFile {
    /// What `next_fix` would give one by one, and the file after it all. Nothing, if one fix could affect another.
    fn fixes_in_one_pass(&self, fault: SyntaxFault) -> Option<(Vec<SyntaxFix>, Self)> {
        if self.lexed.error.is_some() || fault.is_of_whole_file() {
            return None;
        }
        let faulty = self.faulty_lines(fault);
        if !self.are_independent(&faulty) {
            return None;
        }
        let mut fixes: Vec<SyntaxFix> = Vec::new();
        let mut splices = Vec::new();
        let mut seen = BTreeSet::new();
        for line in faulty {
            if seen.insert(line.content) {
                if fixes.len() <= SEPARATE_EDITS {
                    fixes.push(SyntaxFix {
                        fault,
                        place: self.place(line.corrections[0].at),
                        lines: BTreeSet::new(),
                    });
                }
                fixes.last_mut()?.lines.insert(line.content.to_vec());
            }
            splices.extend(line.corrections.into_iter().flat_map(|one| one.splices));
        }
        let fixed = self.spliced(splices);
        if fixed.lexed.error.is_some() || !fixed.corrections(fault).is_empty() {
            return None;
        }
        Some((fixes, fixed))
    }

    /// Whether no correction reaches into another line that has the fault.
    fn are_independent(&self, faulty: &[FaultyLine]) -> bool {
        let number = |line: &FaultyLine| self.line_number(line.corrections[0].at);
        let numbers = BTreeSet::from_iter(faulty.iter().map(number));
        faulty.iter().all(|line| {
            let mut splices = line.corrections.iter().flat_map(|one| &one.splices);
            splices.all(|(range, _)| {
                let touched = self.line_number(range.start);
                touched == number(line) || !numbers.contains(&touched)
            })
        })
    }

    /// The fix for the first lines that have this fault.
    fn next_fix(&self, fault: SyntaxFault, most_lines: usize) -> Option<SyntaxFix> {
        // A file that its reader gives up on may not be text at all.
        if self.lexed.error.is_some() {
            return None;
        }
        let faulty = self.faulty_lines(fault);
        let place = self.place(faulty.first()?.corrections[0].at);
        let mut lines = BTreeSet::new();
        if !fault.is_of_whole_file() {
            lines.extend(
                faulty
                    .iter()
                    .take(most_lines)
                    .map(|line| line.content.to_vec()),
            );
        }
        Some(SyntaxFix {
            fault,
            place,
            lines,
        })
    }

    fn fixed(&self, fix: &SyntaxFix) -> Result<Self> {
        let mut splices = Vec::new();
        for line in self.faulty_lines(fix.fault) {
            if fix.fault.is_of_whole_file() || fix.lines.contains(line.content) {
                splices.extend(line.corrections.into_iter().flat_map(|one| one.splices));
            }
        }
        ensure!(
            !splices.is_empty(),
            "{}: the line has another fault, which must be corrected first",
            fix.place
        );
        Ok(self.spliced(splices))
    }

    fn faulty_lines(&self, fault: SyntaxFault) -> Vec<FaultyLine<'_>> {
        let corrections = self.corrections(fault);
        if corrections.is_empty() {
            return Vec::new();
        }
        let index = LineIndex::new(&self.bytes);
        let mut lines: BTreeMap<usize, FaultyLine> = BTreeMap::new();
        for correction in corrections {
            let number = index.number(correction.at);
            let line = lines.entry(number).or_insert_with(|| FaultyLine {
                content: content_of(index.line(number)),
                corrections: Vec::new(),
            });
            line.corrections.push(correction);
        }
        lines.into_values().collect()
    }
}

/// A line stays the same line when its indent changes, or when a fault of the whole file is fixed.
fn content_of(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line).trim_ascii()
}
