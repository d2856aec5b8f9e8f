//! Which lines differ between two texts.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

/// Lines of the old text, and the lines of the new one that take their place. Counted from 0.
#[derive(Debug, PartialEq)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn between(before: &str, after: &str) -> Vec<Hunk> {
    let widened = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    let diff = Diff::compute(Algorithm::Myers, &InternedInput::new(before, after));
    let hunks = diff.hunks().map(|hunk| Hunk {
        old: widened(hunk.before),
        new: widened(hunk.after),
    });
    hunks.collect()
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
