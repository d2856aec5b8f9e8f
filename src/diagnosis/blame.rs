//! Finds the setting that a daemon's fatal line is about.

use crate::kube::{Component, Field, letters_of};
use crate::node::Daemon;
use crate::secrets;
use crate::syntax::args::items;
use crate::syntax::{Place, hidden};

/// Words of a fatal line that names no setting, each with the settings that lead to it, the likeliest first.
const HINTS: &str = include_str!("hints.tsv");

#[derive(Clone, Debug, PartialEq)]
pub struct Blamed {
    pub component: Component,
    /// A flag's name, or else a field's path.
    pub setting: String,
    /// As it is written, with secrets hidden.
    pub shown: String,
    pub place: Place,
    pub weight: Weight,
}

/// How clearly a line points to a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub clue: Clue,
    /// Of the longest part of its value that the line has.
    pub quoted_length: usize,
    /// What decides between two that are otherwise equal.
    rank: usize,
}

/// The weakest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// The line has its name in some spelling.
    Words,
    Hint,
    Value,
    Field,
    Flag,
}

struct Candidate {
    /// Its flag's name, or else its field's path.
    setting: String,
    /// The flag's name, if it has one.
    flag: String,
    /// The last key, if a config file gives it.
    key: Option<String>,
    value: String,
    shown: String,
    place: Place,
}

/// Only among the settings that are `wanted`.
pub fn setting(
    daemon: &Daemon,
    line: &str,
    wanted: &dyn Fn(Component, &str) -> bool,
) -> Option<Blamed> {
    let component = daemon.component;
    let blamed = |candidate: Candidate| {
        Some(Blamed {
            component,
            weight: candidate.weight_in(line)?,
            setting: candidate.setting,
            shown: candidate.shown,
            place: candidate.place,
        })
    };
    let all = candidates(daemon).into_iter().filter_map(blamed);
    // Of two equal ones this gives the later, which is in force.
    all.filter(|it| wanted(component, &it.setting))
        .max_by_key(|it| it.weight)
}

/// The config files' fields, and then the flags.
fn candidates(daemon: &Daemon) -> Vec<Candidate> {
    let mut all = Vec::new();
    for document in &daemon.config().documents {
        for (keys, value) in document.leaves() {
            let keys: Vec<&str> = keys.iter().map(|key| &**key).collect();
            let (Some(entry), Some(&key)) = (document.entry(&keys), keys.last()) else {
                continue;
            };
            let field = Field::all(daemon.component).find(|field| keys.starts_with(&field.keys()));
            let value = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            all.push(Candidate {
                setting: field.map_or(keys.join("."), |field| field.flag.into()),
                flag: field.map_or("", |field| field.flag).into(),
                key: Some(key.into()),
                shown: format!("{}: {}", keys.join("."), hidden::field(&keys, &value)),
                value,
                place: document.place(entry),
            });
        }
    }
    for (flag, place) in daemon.flags().zip(daemon.origins()) {
        let is_overridden = |field: &Candidate| field.key.is_some() && field.flag == flag.name;
        if flag.name != "feature-gates" && !daemon.ignores_flag(flag.name) {
            all.retain(|field| !is_overridden(field));
        }
        all.push(Candidate {
            setting: flag.name.into(),
            flag: flag.name.into(),
            key: None,
            value: flag.value.into(),
            shown: format!("--{}={}", flag.name, secrets::value(flag.name, flag.value)),
            place,
        });
    }
    all
}

impl Candidate {
    fn weight_in(&self, line: &str) -> Option<Weight> {
        let quoted_length = self.value_in(line);
        let hint = self.hint_in(line);
        let name = letters_of(&self.flag);
        let key = self.key.as_deref().filter(|key| {
            let is_there = (key.contains(|it: char| it.is_uppercase() || it == '_')
                && has_word(line, key))
                || has_word(line, &format!(".{key}"));
            is_there && *key != "apiVersion"
        });
        let (clue, rank) = match key {
            _ if !self.flag.is_empty()
                && ["--", "-"]
                    .iter()
                    .any(|dashes| has_word(line, &format!("{dashes}{}", self.flag))) =>
            {
                (Clue::Flag, 0)
            }
            Some(key) => (Clue::Field, key.len()),
            // A hint tells apart the settings that name one file.
            None if quoted_length > 0 => (Clue::Value, hint),
            None if hint > 0 => (Clue::Hint, hint),
            None if name.len() > 10 && letters_of(line).contains(&name) => {
                (Clue::Words, name.len())
            }
            None => return None,
        };
        Some(Weight {
            clue,
            quoted_length,
            rank,
        })
    }

    /// The length of the longest part of its value that the line has. Plain words and small numbers prove nothing.
    fn value_in(&self, line: &str) -> usize {
        let is_telling = |part: &&str| {
            let is_plain_word = part.chars().all(|letter| letter.is_ascii_lowercase());
            let is_quoted = line.contains(&format!("\"{part}\""));
            let is_common = matches!(*part, "127.0.0.1" | "0.0.0.0" | "true" | "false");
            !is_common && (is_quoted || (part.len() > 3 && !is_plain_word)) && has_word(line, part)
        };
        let pairs = items(&self.value).flat_map(|item| item.split(['=', '<']));
        let parts = pairs.map(|part| part.rsplit("://").next().unwrap_or(part));
        parts.filter(is_telling).map(str::len).max().unwrap_or(0)
    }

    /// Higher for an earlier row and an earlier setting in it, and 0 for none.
    fn hint_in(&self, line: &str) -> usize {
        let line = line.to_lowercase();
        let rows = HINTS.lines().count();
        for (index, row) in HINTS.lines().enumerate() {
            if let Some((words, settings)) = row.split_once('\t')
                && line.contains(words)
                && let Some(rank) = settings.split(',').position(|name| name == self.flag)
            {
                return (rows - index) * 10 - rank;
            }
        }
        0
    }
}

/// Whether the text has it, and not as part of a longer name or path.
fn has_word(text: &str, word: &str) -> bool {
    let joins = |letter: char| letter.is_alphanumeric() || matches!(letter, '-' | '_');
    let stands_alone = |(start, _): (usize, &str)| {
        let after = &text[start + word.len()..];
        let goes_on = after.starts_with(joins) || after.starts_with('/');
        !goes_on && (word.starts_with('.') || !text[..start].ends_with(joins))
    };
    !word.is_empty() && text.match_indices(word).any(stands_alone)
}
