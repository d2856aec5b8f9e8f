//! Look-ups in the tables of flags and gates. They are searched as sorted text, so a run pays nothing to load them.

use super::{Component, Minor};

const FLAGS: &str = include_str!("flags.tsv");
const REMOVED_FLAGS: &str = include_str!("removed-flags.tsv");
const GATES: &str = include_str!("feature-gates.tsv");

/// The newest version that the tables cover in full.
pub const NEWEST: Minor = Minor(36);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagKind {
    Switch,
    Value,
    List,
    Map,
}

pub struct Removal {
    pub rejected_from: Minor,
    pub replacement: Option<&'static str>,
    effect: Option<&'static str>,
    harmless_value: Option<&'static str>,
}

impl Removal {
    /// What changes when the flag goes with this value, or nothing if that is harmless.
    pub fn effect(&self, value: &str) -> Option<&'static str> {
        let same_bool = |harmless| super::parse_bool(value).is_some_and(|v| super::parse_bool(harmless) == Some(v));
        let harmless = value.is_empty() || self.harmless_value.is_some_and(|h| h == value || same_bool(h));
        self.effect.filter(|_| !harmless)
    }
}

pub struct Gate {
    pub first_seen: Minor,
    /// The value it was locked to, or its last default before removal.
    pub final_value: Option<bool>,
    pub locked_from: Option<Minor>,
    pub removed_from: Option<Minor>,
}

pub fn flag_kind(flag: &str) -> Option<FlagKind> {
    rows(FLAGS, flag).next().map(|row| match cell(row, 1) {
        Some("switch") => FlagKind::Switch,
        Some("list") => FlagKind::List,
        Some("map") => FlagKind::Map,
        _ => FlagKind::Value,
    })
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

pub fn gate(name: &str) -> Option<Gate> {
    let row = rows(GATES, name).next()?;
    Some(Gate {
        first_seen: minor(row, 1)?,
        final_value: cell(row, 2).and_then(super::parse_bool),
        locked_from: minor(row, 3),
        removed_from: minor(row, 4),
    })
}

fn cell(row: &str, column: usize) -> Option<&str> {
    row.split('\t').nth(column).filter(|cell| !cell.is_empty())
}

fn minor(row: &str, column: usize) -> Option<Minor> {
    cell(row, column)?.parse().ok()
}

/// The rows whose first cell is `key`, by binary search. Comment lines sort before every key.
fn rows(table: &'static str, key: &str) -> impl Iterator<Item = &'static str> {
    let bytes = table.as_bytes();
    let key_at = move |start: usize| bytes[start..].split(|b| matches!(b, b'\t' | b'\n')).next().unwrap_or_default();
    let (mut low, mut high) = (0, table.len());
    while low < high {
        let middle = low.midpoint(high);
        let start = bytes[..middle].iter().rposition(|&b| b == b'\n').map_or(0, |at| at + 1);
        if key_at(start) < key.as_bytes() {
            low = bytes[middle..].iter().position(|&b| b == b'\n').map_or(table.len(), |at| middle + at + 1);
        } else {
            high = start;
        }
    }
    table[low..].lines().take_while(move |row| !row.starts_with('#') && cell(row, 0) == Some(key))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn data(table: &str) -> impl Iterator<Item = &str> {
        table.lines().filter(|row| !row.starts_with('#'))
    }

    #[test]
    fn every_row_is_found_and_well_formed() {
        for table in [FLAGS, REMOVED_FLAGS, GATES] {
            for row in data(table) {
                assert!(rows(table, cell(row, 0).unwrap()).any(|found| found == row), "out of order: {row}");
            }
            assert_eq!(rows(table, "").chain(rows(table, "zzz")).chain(rows(table, "no-such")).count(), 0);
        }
        for row in data(REMOVED_FLAGS) {
            let (flag, component) = (cell(row, 0).unwrap(), Component::from_str(cell(row, 1).unwrap(), false).unwrap());
            let removal = removal(component, flag).unwrap();
            assert!(
                flag_kind(flag).is_some() && removal.replacement.is_none_or(|new| flag_kind(new).is_some()),
                "{row}"
            );
        }
        for row in data(GATES) {
            let gate = gate(cell(row, 0).unwrap()).unwrap();
            assert!(gate.locked_from.is_none() || gate.final_value.is_some(), "{row}");
        }
    }

    #[test]
    fn harm_depends_on_the_value() {
        let removal = removal(Component::Kubelet, "register-schedulable").unwrap();
        assert!(removal.effect("false").is_some());
        assert!(removal.effect("True").is_none());
    }
}
