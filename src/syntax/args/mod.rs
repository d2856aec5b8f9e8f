//! Lossless readers and editors for args files. Nothing here does I/O.

mod ambiguity;
mod bash;
mod corrections;
mod edit;
mod faults;
mod file;
mod kubelite;
mod op;
mod splice;
mod syntax;
mod systemd;
#[cfg(test)]
mod tests;
mod value;
mod word;

use std::collections::BTreeMap;

use anyhow::Result;

use crate::kube::FlagKind;

use faults::SyntaxFault;
pub use file::{ArgsFile, Flag, Place, is_flag_name};
pub use op::Op;
pub use syntax::{Dialect, Syntax};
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
    /// What would stop the daemon.
    faults: Vec<String>,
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
        let mut seen = std::collections::BTreeSet::new();
        self.flags()
            .map(|flag| flag.name.as_str())
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// The flag's value, going by its occurrences alone.
    pub fn written(&self, name: &str) -> Value {
        let mut occurrences = Vec::new();
        for file in &self.files {
            occurrences.extend(file.flags.iter().filter(|flag| flag.name == name));
        }
        Value::of(occurrences)
    }

    /// The flag's value, unless something later, such as `$(cat more-flags)`, could be this flag too.
    pub fn get(&self, name: &str) -> Value {
        for file in self.files.iter().rev() {
            let last = file
                .flags
                .iter()
                .rfind(|flag| flag.name == name)
                .map(|flag| flag.word);
            let opaque = file
                .strays
                .iter()
                .rfind(|&&stray| !file.lexed.words[stray].known)
                .copied();
            if file.lexed.error.is_some() || opaque > last {
                return Value::Unknown(String::new());
            } else if last.is_some() {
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
        self.place_where(|flag| flag.name == name)
    }

    /// The line of the last matching flag, or just the file where a new flag would go.
    pub fn place_where(&self, matches: impl Fn(&Flag) -> bool) -> Place {
        let found = self.files.iter().rev().find_map(|file| {
            file.flags
                .iter()
                .rfind(|flag| matches(flag))
                .map(|flag| file.place(file.span(flag.word).start))
        });
        found.unwrap_or_else(|| {
            Place::file(
                self.files
                    .last()
                    .map(|file| file.path.clone())
                    .unwrap_or_default(),
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.iter().all(|file| {
            file.words()
                .all(|word| word.is_empty() || word == "\u{feff}")
        })
    }

    pub fn meaning(&self) -> Meaning {
        let mut occurrences: BTreeMap<&str, Vec<&Flag>> = BTreeMap::new();
        self.flags()
            .for_each(|flag| occurrences.entry(&flag.name).or_default().push(flag));
        // Collecting would link in a sort, and the hook binaries have no room to spare.
        let mut flags = BTreeMap::new();
        flags.extend(occurrences.into_iter().map(|(name, all)| {
            (
                name.to_owned(),
                Value::of(all).normalised(self.flag_kind(name)),
            )
        }));
        let faults = self.files.iter().flat_map(|file| {
            let unreadable = file.lexed.error.is_some() || !file.lexed.redirections.is_empty();
            let rejected = unreadable || !file.corrections(SyntaxFault::Underscore).is_empty();
            file.fatal_strays()
                .map(|word| word.text.clone())
                .chain(rejected.then(String::new))
        });
        Meaning {
            flags,
            faults: faults.collect(),
        }
    }

    /// The arguments after `op`. It is refused if the dialect cannot hold it, or if it would disturb another flag.
    pub fn edited(&self, op: &Op) -> Result<Self> {
        edit::apply(self, op)
    }
}
