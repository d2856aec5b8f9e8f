//! Look-ups in the tables of flags and gates. They are searched in place, so a run pays nothing to load them.

use super::{Component, Minor};

/// Where a row starts, where its first cell ends, and where it ends.
type Row = (u16, u16, u16);

/// A table's text and its rows. The compiler builds that index.
#[derive(Clone, Copy)]
struct Table {
    text: &'static str,
    rows: &'static [Row],
}

macro_rules! table {
    ($file:literal) => {{
        const TEXT: &str = include_str!($file);
        Table {
            text: TEXT,
            rows: &index::<{ index::<0>(TEXT).1 }>(TEXT).0,
        }
    }};
}

const FLAGS: Table = table!("flags.tsv");
const REMOVED_FLAGS: Table = table!("removed-flags.tsv");
const GATES: Table = table!("feature-gates.tsv");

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
        let same_bool = |harmless| {
            super::parse_bool(value).is_some_and(|v| super::parse_bool(harmless) == Some(v))
        };
        let harmless = value.is_empty()
            || self
                .harmless_value
                .is_some_and(|h| h == value || same_bool(h));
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

/// How this component reads the flag.
pub fn flag_kind(component: Component, flag: &str) -> Option<FlagKind> {
    let mut kind = None;
    for row in rows(FLAGS, flag) {
        match cell(row, 2) {
            None => kind = kind_in(row),
            Some(owner) if owner == component.name() => return kind_in(row),
            Some(_) => {}
        }
    }
    kind
}

/// How the flag is read by each component that has no row of its own.
pub fn usual_flag_kind(flag: &str) -> Option<FlagKind> {
    kind_in(rows(FLAGS, flag).find(|row| cell(row, 2).is_none())?)
}

fn kind_in(row: &str) -> Option<FlagKind> {
    match cell(row, 1)? {
        "switch" => Some(FlagKind::Switch),
        "value" => Some(FlagKind::Value),
        "list" => Some(FlagKind::List),
        "map" => Some(FlagKind::Map),
        _ => None,
    }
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

/// The first `N` rows, and how many there are.
const fn index<const N: usize>(text: &str) -> ([Row; N], usize) {
    let bytes = text.as_bytes();
    assert!(
        bytes.len() <= u16::MAX as usize,
        "the table has outgrown its index"
    );
    let (mut rows, mut count, mut start, mut tab, mut at) = ([(0, 0, 0); N], 0, 0, 0, 0);
    while at < bytes.len() {
        if bytes[at] == b'\t' && tab <= start {
            tab = at;
        } else if bytes[at] == b'\n' {
            if bytes[start] != b'#' && count < N {
                rows[count] = (start as u16, tab as u16, at as u16);
            }
            (count, start) = (count + (bytes[start] != b'#') as usize, at + 1);
        }
        at += 1;
    }
    (rows, count)
}

/// The rows whose first cell is `key`.
fn rows(table: Table, key: &str) -> impl Iterator<Item = &'static str> {
    let key_of = move |&(start, end, _): &Row| &table.text.as_bytes()[start.into()..end.into()];
    let initial = key.bytes().next().unwrap_or_default();
    // Most steps of the search are decided by the first byte.
    let is_before = |row: &Row| match table.text.as_bytes()[usize::from(row.0)] {
        first if first != initial => first < initial,
        _ => key_of(row) < key.as_bytes(),
    };
    let found = table.rows[table.rows.partition_point(is_before)..]
        .iter()
        .take_while(move |row| key_of(row) == key.as_bytes());
    found.map(move |&(start, _, end)| &table.text[start.into()..end.into()])
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn data(table: Table) -> impl Iterator<Item = &'static str> {
        table.text.lines().filter(|row| !row.starts_with('#'))
    }

    #[test]
    fn every_row_is_found_and_well_formed() {
        for table in [FLAGS, REMOVED_FLAGS, GATES] {
            for row in data(table) {
                assert!(
                    rows(table, cell(row, 0).unwrap()).any(|found| found == row),
                    "out of order: {row}"
                );
            }
            assert_eq!(
                rows(table, "")
                    .chain(rows(table, "zzz"))
                    .chain(rows(table, "no-such"))
                    .count(),
                0
            );
        }
        for row in data(REMOVED_FLAGS) {
            let (flag, component) = (
                cell(row, 0).unwrap(),
                Component::from_str(cell(row, 1).unwrap(), false).unwrap(),
            );
            let removal = removal(component, flag).unwrap();
            assert!(
                flag_kind(component, flag).is_some()
                    && removal
                        .replacement
                        .is_none_or(|new| flag_kind(component, new).is_some()),
                "{row}"
            );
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
    fn a_flags_kind_depends_on_its_component() {
        let kind = |component| flag_kind(component, "authorization-mode");
        assert_eq!(kind(Component::ApiServer), Some(FlagKind::List));
        assert_eq!(kind(Component::Kubelet), Some(FlagKind::Value));
    }

    #[test]
    fn harm_depends_on_the_value() {
        let removal = removal(Component::Kubelet, "register-schedulable").unwrap();
        assert!(removal.effect("false").is_some());
        assert!(removal.effect("True").is_none());
    }
}
