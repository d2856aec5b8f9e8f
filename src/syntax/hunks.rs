//! Which lines differ between two texts. The search for the shortest answer takes time by the square of the lines that
//! changed, so this takes the nearest match instead. For edits in place the two answers are the same.

use std::collections::HashMap;
use std::ops::Range;

/// Lines of the old text, and the lines of the new one that take their place. Counted from 0.
#[derive(Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Where each line stands.
struct Positions<'a>(HashMap<&'a str, Vec<usize>>);

impl<'a> Positions<'a> {
    fn of(lines: &[&'a str]) -> Self {
        let mut positions: HashMap<&str, Vec<usize>> = HashMap::new();
        for (position, line) in lines.iter().enumerate() {
            positions.entry(line).or_default().push(position);
        }
        Self(positions)
    }

    /// How far after `from` the line comes next.
    fn distance(&self, line: &str, from: usize) -> Option<usize> {
        let positions = self.0.get(line)?;
        let next = positions.get(positions.partition_point(|&position| position < from))?;
        Some(next - from)
    }
}

pub fn between(before: &str, after: &str) -> Vec<Hunk> {
    let old: Vec<&str> = before.split_inclusive('\n').collect();
    let new: Vec<&str> = after.split_inclusive('\n').collect();
    let (in_old, in_new) = (Positions::of(&old), Positions::of(&new));
    let mut hunks: Vec<Hunk> = Vec::new();
    let (mut at_old, mut at_new) = (0, 0);
    while at_old < old.len() || at_new < new.len() {
        let (removed, added) = match (old.get(at_old), new.get(at_new)) {
            (Some(old_line), Some(new_line)) if old_line == new_line => {
                at_old += 1;
                at_new += 1;
                continue;
            }
            (Some(old_line), Some(new_line)) => {
                let to_add = in_new.distance(old_line, at_new);
                let to_remove = in_old.distance(new_line, at_old);
                let next_lines_match = old.get(at_old + 1) == new.get(at_new + 1);
                let old_is_longer = old.len() - at_old > new.len() - at_new;
                match (to_add, to_remove) {
                    (_, Some(1)) if old_is_longer => (1, 0),
                    (Some(1), _) => (0, 1),
                    (_, Some(1)) => (1, 0),
                    _ if next_lines_match => (1, 1),
                    (None, _) => (1, 0),
                    (Some(to_add), Some(to_remove)) if to_remove <= to_add => (1, 0),
                    (Some(_), _) => (0, 1),
                }
            }
            (Some(_), None) => (1, 0),
            (None, _) => (0, 1),
        };
        let step = Hunk {
            old: at_old..at_old + removed,
            new: at_new..at_new + added,
        };
        at_old = step.old.end;
        at_new = step.new.end;
        match hunks.last_mut() {
            Some(last) if last.old.end == step.old.start => {
                last.old.end = at_old;
                last.new.end = at_new;
            }
            _ => hunks.push(step),
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_edit_among_equal_lines_is_one_line() {
        let hunk = |old, new| [Hunk { old, new }];
        assert_eq!(
            between("a\nx\nb\nx\ny\n", "a\ny\nb\nx\ny\n"),
            hunk(1..2, 1..2)
        );
        assert_eq!(between("a\n\nb\n\n", "a\nb\n\n"), hunk(1..2, 1..1));
        assert_eq!(between("a\n", "a\na\n"), hunk(1..1, 1..2));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_hunks_turn_one_text_into_the_other(before in "[ab\n]{0,30}", after in "[ab\n]{0,30}") {
            let mut lines: Vec<&str> = before.split_inclusive('\n').collect();
            let new: Vec<&str> = after.split_inclusive('\n').collect();
            for hunk in between(&before, &after).into_iter().rev() {
                lines.splice(hunk.old, new[hunk.new].iter().copied());
            }
            prop_assert_eq!(lines, new);
        }
    }
}
