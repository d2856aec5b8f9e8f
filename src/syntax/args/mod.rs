//! Lossless readers and editors for args files. Nothing here does I/O.

mod ambiguity;
mod bash;
mod batch;
mod corrections;
mod edit;
mod faults;
mod file;
mod index;
mod items;
mod kubelite;
mod op;
mod plain_lines;
mod pod;
mod splice;
mod syntax;
mod systemd;
mod take_back;
#[cfg(test)]
mod tests;
mod unit_command;
mod value;
mod word;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Place;
use crate::kube::FlagKind;

pub use ambiguity::{Ambiguity, DroppedLine};
pub use faults::{SyntaxFault, SyntaxFix};
pub use file::{ArgsFile, Flag, is_flag_name};
pub use op::Op;
pub use syntax::{Dialect, Syntax};
pub use systemd::variables;
pub use unit_command::{EnvironmentFile, UnitEnvironment};
pub use value::{Value, item_key, items};

/// All of one daemon's arguments: one file on a snap, several in a row on kubeadm.
#[derive(Clone, Debug)]
pub struct Args {
    pub files: Vec<ArgsFile>,
}

/// What a daemon makes of its arguments. Two files that differ only in spelling have the same meaning.
#[derive(Debug, PartialEq, Eq)]
pub struct Meaning {
    pub flags: BTreeMap<String, Value>,
    /// What would stop the daemon: each stray word, and an empty text for each file that it rejects whole.
    faults: Vec<String>,
}

impl Meaning {
    pub fn stray_words(&self) -> usize {
        self.faults.iter().filter(|word| !word.is_empty()).count()
    }
}

impl Args {
    pub fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.files.iter().flat_map(|file| &file.flags)
    }

    /// How this daemon reads the flag, if the tables know it.
    pub fn flag_kind(&self, name: &str) -> Option<FlagKind> {
        self.files.first()?.syntax.flag_kind(name)
    }

    /// Each flag's name once, in the order of the files.
    pub fn names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        self.flags()
            .map(|flag| flag.name.as_str())
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// The flag's value, going by its occurrences alone.
    pub fn written(&self, name: &str) -> Value {
        Value::of(
            self.files
                .iter()
                .flat_map(|file| file.named(name))
                .collect(),
        )
    }

    /// The flag's value, unless something later, such as `$(cat more-flags)`, could be this flag too.
    pub fn get(&self, name: &str) -> Value {
        for file in self.files.iter().rev() {
            if file.lexed.error.is_some() {
                return Value::Unknown(String::new());
            }
            let last = file.named(name).next_back();
            let first_later_word = last.map_or(0, |flag| flag.word + 1);
            if file.last_unknown_stray() >= Some(first_later_word) {
                return Value::Unknown(String::new());
            }
            if last.is_some() {
                break;
            }
        }
        self.written(name)
    }

    /// The flag's value, if it is known and not empty.
    pub fn value(&self, name: &str) -> Option<String> {
        self.written(name)
            .known()
            .filter(|value| !value.is_empty())
            .map(str::to_owned)
    }

    pub fn place(&self, name: &str) -> Place {
        self.place_of_last(|file| file.named(name).next_back())
    }

    /// The line of each of `flags`.
    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        for file in &self.files {
            let starts = file.flags.iter().map(|flag| file.span(flag.word).start);
            places.extend(starts.map(|start| file.place(start)));
        }
        places
    }

    /// The line of the last matching flag, or just the file where a new flag would go.
    pub fn place_where(&self, matches: impl Fn(&Flag) -> bool) -> Place {
        self.place_of_last(|file| file.flags.iter().rfind(|flag| matches(flag)))
    }

    fn place_of_last(&self, last_in: impl Fn(&ArgsFile) -> Option<&Flag>) -> Place {
        for file in self.files.iter().rev() {
            if let Some(flag) = last_in(file) {
                return file.place(file.span(flag.word).start);
            }
        }
        let receiver = self.receiver().map(|index| self.files[index].path.clone());
        Place::file(receiver.unwrap_or_default())
    }

    /// The index of the file that a new flag goes to.
    fn receiver(&self) -> Option<usize> {
        let chosen = self
            .files
            .iter()
            .rposition(|file| file.syntax.takes_new_flags);
        chosen.or(self.files.len().checked_sub(1))
    }

    /// Puts an edited file in its place, and gives its bytes to the other variables that stand in it.
    fn put(&mut self, index: usize, edited: ArgsFile) {
        for (other, file) in self.files.iter_mut().enumerate() {
            if other != index && file.shares_bytes_with(&edited) {
                *file = file.with_bytes_of(&edited);
            }
        }
        self.files[index] = edited;
    }

    pub fn is_empty(&self) -> bool {
        self.files.iter().all(|file| {
            file.words()
                .all(|word| word.is_empty() || word == "\u{feff}")
        })
    }

    /// Whether these files hold arguments, however faulty, and are not some other kind of file.
    pub fn look_like_arguments(&self) -> bool {
        let corrected = self.corrected();
        corrected.args.files.iter().all(|file| {
            let starts_with_flag = file.flags.first().is_some_and(|flag| flag.word == 0);
            starts_with_flag || file.assigns()
        })
    }

    pub fn meaning(&self) -> Meaning {
        let mut occurrences: BTreeMap<&str, Vec<&Flag>> = BTreeMap::new();
        for flag in self.flags() {
            occurrences.entry(&flag.name).or_default().push(flag);
        }
        let mut flags = BTreeMap::new();
        for (name, all) in occurrences {
            let value = Value::of(all).normalised(self.flag_kind(name));
            flags.insert(name.to_owned(), value);
        }
        let mut faults = Vec::new();
        for file in &self.files {
            faults.extend(file.fatal_strays().map(|word| word.text.clone()));
            let is_rejected = file.lexed.error.is_some()
                || !file.lexed.redirections.is_empty()
                || !file.corrections(SyntaxFault::Underscore).is_empty();
            if is_rejected {
                faults.push(String::new());
            }
        }
        Meaning { flags, faults }
    }

    /// The arguments after `op`. It is refused if the dialect cannot hold it, or if it would disturb another flag.
    pub fn edited(&self, op: &Op) -> Result<Self> {
        edit::apply(self, op)
    }

    /// The arguments after each of `ops` in turn. Edits of one kind that follow each other cost about as much as one.
    pub fn edited_by_all(&self, ops: &[Op]) -> Result<Self> {
        batch::apply(self, ops)?.with_probes_moved(self)
    }

    /// Whether `op` is possible and would change nothing. This costs a look-up, and no edit.
    pub fn already_has(&self, op: &Op) -> bool {
        edit::is_done(self, op)
    }
}
