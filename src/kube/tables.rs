//! Look-ups in the tables of removed flags and of gates.

use super::tsv::{cell, minor, rows};
use super::{Component, Minor, parse_bool};

const REMOVED_FLAGS: &str = include_str!("removed-flags.tsv");
const NEEDED_FLAGS: &str = include_str!("needed-flags.tsv");
const GATES: &str = include_str!("feature-gates.tsv");

/// The newest version of which every gate, lock and removal is in the tables.
pub const NEWEST: Minor = Minor(37);

pub struct Removal {
    pub rejected_from: Minor,
    pub replacement: Option<&'static str>,
    effect: Option<&'static str>,
    harmless_value: Option<&'static str>,
}

impl Removal {
    /// What changes when the flag goes with this value, or nothing if that is harmless.
    pub fn effect(&self, value: &str) -> Option<&'static str> {
        if self.is_harmless(value) {
            None
        } else {
            self.effect
        }
    }

    fn is_harmless(&self, value: &str) -> bool {
        if value.is_empty() {
            return true;
        }
        let Some(harmless) = self.harmless_value else {
            return false;
        };
        match (parse_bool(value), parse_bool(harmless)) {
            (Some(value), Some(harmless)) => value == harmless,
            _ => value == harmless,
        }
    }
}

pub struct Gate {
    pub first_seen: Minor,
    /// The value it was locked to, or its last default before removal.
    pub final_value: Option<bool>,
    pub locked_from: Option<Minor>,
    pub removed_from: Option<Minor>,
    /// The version that made the final value the default, if it was not so from the start.
    pub default_from: Option<Minor>,
}

pub fn removal(component: Component, flag: &str) -> Option<Removal> {
    let row = rows(REMOVED_FLAGS, flag).find(|row| cell(row, 1) == Some(component.name()))?;
    Some(Removal {
        rejected_from: minor(row, 2)?,
        replacement: cell(row, 3),
        effect: cell(row, 5),
        harmless_value: cell(row, 6),
    })
}

/// Why this version cannot do without a flag that a later one has removed.
pub fn still_needed(component: Component, flag: &str, version: Minor) -> Option<&'static str> {
    let row = rows(NEEDED_FLAGS, flag).find(|row| cell(row, 1) == Some(component.name()))?;
    if version <= minor(row, 2)? {
        cell(row, 3)
    } else {
        None
    }
}

pub fn gate(name: &str) -> Option<Gate> {
    let row = rows(GATES, name).next()?;
    Some(Gate {
        first_seen: minor(row, 1)?,
        final_value: cell(row, 2).and_then(parse_bool),
        locked_from: minor(row, 3),
        removed_from: minor(row, 4),
        default_from: minor(row, 5),
    })
}

/// The gates that this version knows.
pub fn gate_names(version: Minor) -> impl Iterator<Item = &'static str> {
    let is_known = move |row: &&str| {
        minor(row, 1).is_some_and(|first| first <= version)
            && minor(row, 4).is_none_or(|removed| version < removed)
    };
    GATES
        .lines()
        .filter(is_known)
        .filter_map(|row| cell(row, 0))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::kube::flag_kind;

    fn data(table: &'static str) -> impl Iterator<Item = &'static str> {
        table.lines().filter(|row| !row.starts_with('#'))
    }

    #[test]
    fn every_row_is_found_and_well_formed() {
        for table in [REMOVED_FLAGS, NEEDED_FLAGS, GATES] {
            for row in data(table) {
                assert!(
                    rows(table, cell(row, 0).unwrap()).any(|found| found == row),
                    "out of order: {row}"
                );
            }
            for absent in ["", "#", "zzz", "no-such", "é"] {
                assert_eq!(rows(table, absent).count(), 0, "{absent}");
            }
        }
        for row in data(REMOVED_FLAGS) {
            let flag = cell(row, 0).unwrap();
            let component = Component::from_str(cell(row, 1).unwrap(), false).unwrap();
            assert!(flag_kind(component, flag).is_some(), "{row}");
            if let Some(new) = removal(component, flag).unwrap().replacement {
                assert!(flag_kind(component, new).is_some(), "{row}");
            }
        }
        for row in data(GATES) {
            let gate = gate(cell(row, 0).unwrap()).unwrap();
            assert!(
                gate.locked_from.is_none() || gate.final_value.is_some(),
                "{row}"
            );
        }
    }

    #[test]
    fn harm_depends_on_the_value() {
        let removal = removal(Component::Kubelet, "register-schedulable").unwrap();
        assert!(removal.effect("false").is_some());
        assert!(removal.effect("True").is_none());
    }
}
