//! The syntax faults that have no single fix, and so need a person.

use std::collections::BTreeSet;

use super::file::ArgsFile;
use super::syntax::Dialect;
use super::word::{Doubt, LineIndex, Word};
use crate::kube::{self, FlagKind, parse_bool};
use crate::syntax::Place;

/// How many of a file's fatal faults are reported, and how many of its doubtful ones. Garbage has thousands.
pub(super) const MOST_REPORTED: usize = 20;

/// A fault with more than one reading. Its text never quotes a word, which could be a secret.
pub struct Ambiguity {
    pub place: Place,
    pub problem: String,
    /// Whether the daemon is sure to refuse the file.
    pub fatal: bool,
}

/// A line of an environment file that systemd may drop. The daemon then starts without those flags.
pub struct DroppedLine {
    pub place: Place,
    pub problem: String,
    pub remedy: &'static str,
}

/// An ambiguity whose line has not been worked out yet.
struct Occurrence {
    at: usize,
    problem: String,
    fatal: bool,
}

impl Occurrence {
    fn fatal(at: usize, problem: impl Into<String>) -> Self {
        Self {
            at,
            problem: problem.into(),
            fatal: true,
        }
    }

    fn doubtful(at: usize, problem: String) -> Self {
        Self {
            at,
            problem,
            fatal: false,
        }
    }
}

impl ArgsFile {
    /// The faults that no fix covers, in the order of the file. A line is reported once for each problem.
    pub fn ambiguities(&self) -> Vec<Ambiguity> {
        let mut occurrences = self.occurrences();
        if occurrences.is_empty() {
            return Vec::new();
        }
        occurrences.sort_by_cached_key(|occurrence| occurrence.at);

        let lines = LineIndex::new(&self.bytes);
        let mut seen = BTreeSet::new();
        let mut reported: Vec<Ambiguity> = Vec::new();
        for Occurrence { at, problem, fatal } in occurrences {
            // Counted apart, so that no number of doubts can hide a fatal fault.
            let as_grave = reported.iter().filter(|other| other.fatal == fatal).count();
            if as_grave < MOST_REPORTED && seen.insert((lines.number(at), problem.clone(), fatal)) {
                reported.push(Ambiguity {
                    place: self.place(at),
                    problem,
                    fatal,
                });
            }
        }
        reported
    }

    /// Neither kind is corrected: either way, the daemon could get flags that it has been running without.
    pub fn dropped_lines(&self) -> Vec<DroppedLine> {
        let variable = &self.syntax.variable;
        let describe = |&(at, doubt): &(usize, Doubt)| {
            match doubt {
            Doubt::ContinuedComment => DroppedLine {
                place: self.place(at),
                problem: format!(
                    "the comment ends in a backslash, so systemd before 254 takes {variable} on the next line for \
                     part of it, and later ones do not"
                ),
                remedy: "delete the backslash, and put # before the next line if it is meant to be off",
            },
            Doubt::SpaceInName => DroppedLine {
                place: self.place(at),
                problem: format!(
                    "a no-break space or a like character stands beside {variable}, so systemd ignores the line"
                ),
                remedy: "delete that character, or the line",
            },
            Doubt::Export => DroppedLine {
                place: self.place(at),
                problem: format!("systemd drops a line that begins with export, so this one does not set {variable}"),
                remedy: "delete the word export, or the line",
            },
            Doubt::NoAssignment => DroppedLine {
                place: self.place(at),
                problem: "systemd ignores flags on this Environment= line, as a quote or a backslash is amiss".into(),
                remedy: "write Environment=\"NAME=--a=1 --b=2\", and run `systemctl daemon-reload`",
            },
        }
        };
        self.lexed.doubts.iter().map(describe).collect()
    }

    fn occurrences(&self) -> Vec<Occurrence> {
        // The words of a file that its reader gives up on mean nothing.
        if let Some((at, why)) = self.lexed.error {
            return vec![Occurrence::fatal(at, why)];
        }
        let mut found = Vec::new();
        for &at in &self.lexed.redirections {
            let problem = "an unquoted < is a syntax error in the shell";
            found.push(Occurrence::fatal(at, problem));
        }
        for stray in self.fatal_strays().filter(|word| word.known) {
            let problem = match self.misspelt_flag(stray) {
                Some((written, meant)) => {
                    format!("{written} stands for --{meant}, but is not a flag")
                }
                None => self.stray_problem(stray).into(),
            };
            found.push(Occurrence::fatal(stray.span.start, problem));
        }
        for flag in &self.flags {
            let at = self.span(flag.word).start;
            // --version also takes `raw`, and a version.
            let is_boolean = flag.kind == Some(FlagKind::Switch) && flag.name != "version";
            if flag.lacks_value() {
                let problem = format!("--{} has no value", flag.name);
                // Before another flag, the daemon takes that flag for the value and may well start.
                let fatal = flag.word + 1 == self.lexed.words.len();
                found.push(Occurrence { at, problem, fatal });
            } else if is_boolean && flag.known && parse_bool(flag.value()).is_none() {
                let problem = format!("--{} is not true or false", flag.name);
                found.push(Occurrence::fatal(at, problem));
            }
        }
        for glued in self.glued_flags() {
            let problem = format!(
                "--{} stands inside another flag, where it is not read as a flag",
                glued.name
            );
            found.push(Occurrence::doubtful(glued.at, problem));
        }
        found
    }

    /// A word may be a secret, so it is shown only if it is a flag's name but for its punctuation and its case.
    fn misspelt_flag<'a>(&self, stray: &'a Word) -> Option<(&'a str, &'static str)> {
        let (written, _) = stray.text.split_once('=')?;
        let wanted = kube::letters_of(written);
        let mut names = kube::flag_names(self.syntax.component?, kube::NEWEST);
        Some((
            written,
            names.find(|name| kube::letters_of(name) == wanted)?,
        ))
    }

    fn stray_problem(&self, stray: &Word) -> &'static str {
        if stray.text.is_empty() {
            "an empty word is neither a flag nor a flag's value"
        } else if stray.text.starts_with(['-', '–', '—']) {
            "a word starts like a flag but is not a valid --name"
        } else if self.syntax.dialect == Dialect::Kubelite {
            "a word is neither a flag nor a value (kubelite cuts at spaces even in quotes)"
        } else {
            "a word is neither a flag nor a flag's value"
        }
    }
}
