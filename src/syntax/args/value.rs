//! Kubernetes' rules for a flag that is given more than once.

use std::collections::BTreeMap;

use super::file::Flag;
use crate::kube::{FlagKind, parse_bool};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unset,
    Known(String),
    /// It depends on a command or a variable. The text is the value as written, where there is one.
    Unknown(String),
}

impl Value {
    pub(super) fn of(all: Vec<&Flag>) -> Self {
        let Some(last) = all.last() else {
            return Self::Unset;
        };
        let parts = || all.iter().flat_map(|flag| items(flag.value()));
        let text = match last.kind {
            Some(FlagKind::List) => parts().collect::<Vec<_>>().join(","),
            Some(FlagKind::Map) => merged(parts()),
            _ => last.value().to_owned(),
        };
        let counted = if last.kind.is_some_and(FlagKind::accumulates) {
            &all[..]
        } else {
            std::slice::from_ref(last)
        };
        if counted.iter().any(|flag| flag.lacks_value()) {
            Self::Unknown(String::new())
        } else if counted.iter().all(|flag| flag.known) {
            Self::Known(text)
        } else {
            Self::Unknown(text)
        }
    }

    pub fn known(&self) -> Option<&str> {
        match self {
            Self::Known(value) => Some(value),
            _ => None,
        }
    }

    /// One spelling for values that mean the same to a flag of this kind.
    pub fn normalised(self, kind: Option<FlagKind>) -> Self {
        match (&self, kind) {
            (Self::Known(text), Some(FlagKind::Switch)) => {
                parse_bool(text).map_or(self, |on| Self::Known(on.to_string()))
            }
            (Self::Known(text), Some(FlagKind::List)) => {
                Self::Known(items(text).collect::<Vec<_>>().join(","))
            }
            (Self::Known(text), Some(FlagKind::Map)) => {
                let merged = merged(items(text));
                let mut sorted: Vec<&str> = items(&merged).collect();
                sorted.sort_unstable();
                Self::Known(sorted.join(","))
            }
            _ => self,
        }
    }
}

/// The items of a comma-separated value.
pub fn items(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// The key of `key=value`, or of an eviction threshold such as `key<value`.
pub fn item_key(item: &str) -> &str {
    item.split(['=', '<']).next().unwrap_or_default().trim()
}

/// The last item of each key, in the order in which the keys first appear.
fn merged<'a>(items: impl Iterator<Item = &'a str>) -> String {
    let mut positions = BTreeMap::new();
    let mut merged = Vec::new();
    for item in items {
        if let Some(&position) = positions.get(item_key(item)) {
            merged[position] = item;
        } else {
            positions.insert(item_key(item), merged.len());
            merged.push(item);
        }
    }
    merged.join(",")
}
