//! The edits that can be asked of a daemon's arguments.

use std::fmt;

use super::faults::SyntaxFix;
use super::value::items;
use crate::secrets;

/// The first field is always a flag's name, without dashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// Makes this the flag's whole value.
    Set(String, String),
    /// Gives a list or a map one more occurrence. Some lists, such as --service-account-key-file, are not cut at commas.
    Repeat(String, String),
    Remove(String),
    /// Removes the flag, and also the field that it stands for in the config files.
    Unset(String),
    /// Gives the flag a new name, or removes it if the new flag is already set.
    Rename(String, String),
    /// Adds `key=value` to a map, or changes that key.
    SetItem(String, String),
    /// Takes one key out of a map, or one item out of a list.
    RemoveItem(String, String),
    /// Replaces the first text by the second in the flag's values.
    Substitute(String, String, String),
    FixSyntax(SyntaxFix),
}

impl Op {
    pub fn set(name: &str, value: &str) -> Self {
        Self::Set(name.into(), value.into())
    }

    pub fn remove(name: &str) -> Self {
        Self::Remove(name.into())
    }

    /// What a person means by setting a flag. Gates, labels and API groups are independent switches, so the ones
    /// that they do not name stay.
    pub fn assign(name: &str, value: &str) -> Vec<Self> {
        if matches!(name, "feature-gates" | "node-labels" | "runtime-config") && !value.is_empty() {
            items(value)
                .map(|item| Self::SetItem(name.into(), item.into()))
                .collect()
        } else {
            vec![Self::set(name, value)]
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Set(name, value) => write!(f, "set --{name}={}", secrets::value(name, value)),
            Self::Repeat(name, value) => write!(f, "add --{name}={}", secrets::value(name, value)),
            Self::Remove(name) => write!(f, "remove --{name}"),
            Self::Unset(name) => write!(f, "remove --{name} and its field in the config files"),
            Self::Rename(name, new) => write!(f, "rename --{name} to --{new}"),
            Self::SetItem(name, item) => {
                write!(f, "set {} in --{name}", secrets::value(name, item))
            }
            Self::RemoveItem(name, key) => {
                write!(f, "remove {} from --{name}", secrets::value(name, key))
            }
            Self::Substitute(name, old, new) => {
                let [old, new] = [old, new].map(|text| secrets::value(name, text));
                write!(f, "replace {old} by {new} in --{name}")
            }
            Self::FixSyntax(fix) => f.write_str(fix.fault.remedy()),
        }
    }
}
