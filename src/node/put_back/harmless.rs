//! Finds the edited lines that a restore may leave. Each trial reads the whole file, so lines are tried in halves.

use std::ops::Range;

use crate::syntax::hunks::{self, Hunk};

/// After this many trials, which takes several hundred harmful lines, the remaining edits go back untried.
const MOST_TRIALS: usize = 5_000;

/// `copy`, with as much of the edit from there to `now` as leaves it harmless.
pub fn with_harmless_edits(copy: &str, now: &str, is_harmless: &dyn Fn(&str) -> bool) -> String {
    let mut draft = Draft {
        lines: copy.split_inclusive('\n').collect(),
        edited: now.split_inclusive('\n').collect(),
        is_harmless,
        trials: 0,
    };
    draft.keep_hunks(&edits_between(copy, now));
    draft.lines.concat()
}

/// A line whose comment alone has changed is an edit of its own, whatever has changed beside it.
fn edits_between(copy: &str, now: &str) -> Vec<Hunk> {
    let [old, new] = [copy, now].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let without_comments = |lines: &[&str]| -> String {
        let bare = lines
            .iter()
            .map(|line| line.split(" #").next().unwrap_or_default().trim_end());
        bare.flat_map(|line| [line, "\n"]).collect()
    };
    let mut coarse = hunks::between(&without_comments(&old), &without_comments(&new));
    coarse.push(Hunk {
        old: old.len()..old.len(),
        new: new.len()..new.len(),
    });
    let mut edits = Vec::new();
    let (mut at_old, mut at_new) = (0, 0);
    for hunk in coarse {
        for (was, is) in (at_old..hunk.old.start)
            .zip(at_new..)
            .filter(|&(was, is)| old[was] != new[is])
        {
            edits.push(Hunk {
                old: was..was + 1,
                new: is..is + 1,
            });
        }
        (at_old, at_new) = (hunk.old.end, hunk.new.end);
        edits.push(hunk);
    }
    edits.pop();
    edits
}

struct Draft<'a> {
    lines: Vec<&'a str>,
    edited: Vec<&'a str>,
    is_harmless: &'a dyn Fn(&str) -> bool,
    trials: usize,
}

impl Draft<'_> {
    fn allows(&mut self, old: Range<usize>, new: Range<usize>) -> bool {
        self.trials += 1;
        let parts = [
            &self.lines[..old.start],
            &self.edited[new],
            &self.lines[old.end..],
        ];
        self.trials <= MOST_TRIALS && (self.is_harmless)(&parts.concat().concat())
    }

    /// Puts the `new` edited lines in place of the `old` ones, if that is harmless.
    fn keeps(&mut self, old: Range<usize>, new: Range<usize>) -> bool {
        let is_allowed = self.allows(old.clone(), new.clone());
        if is_allowed {
            self.lines.splice(old, self.edited[new].iter().copied());
        }
        is_allowed
    }

    /// From the end, so that the earlier lines keep their numbers.
    fn keep_hunks(&mut self, hunks: &[Hunk]) {
        let (Some(first), Some(last)) = (hunks.first(), hunks.last()) else {
            return;
        };
        if self.keeps(first.old.start..last.old.end, first.new.start..last.new.end) {
            return;
        }
        if let [Hunk { old, new }] = hunks {
            let mut restored = old.start..old.end - self.keep_removals(old.clone());
            return self.keep_additions(new.clone(), &mut restored);
        }
        let (earlier, later) = hunks.split_at(hunks.len() / 2);
        self.keep_hunks(later);
        self.keep_hunks(earlier);
    }

    /// Tells how many lines it has taken out.
    fn keep_removals(&mut self, old: Range<usize>) -> usize {
        if old.is_empty() || self.keeps(old.clone(), 0..0) {
            return old.len();
        }
        if old.len() == 1 {
            return 0;
        }
        let middle = old.start.midpoint(old.end);
        self.keep_removals(middle..old.end) + self.keep_removals(old.start..middle)
    }

    /// An added line goes before the `restored` ones if it stood before those that took their place. It must be
    /// harmless after them too, or it is merely overridden.
    fn keep_additions(&mut self, new: Range<usize>, restored: &mut Range<usize>) {
        let Range { start, end } = *restored;
        if new.is_empty() {
            return;
        }
        if self.allows(end..end, new.clone()) && self.keeps(start..start, new.clone()) {
            *restored = start + new.len()..end + new.len();
        } else if new.len() == 1 {
            restored.start = end;
        } else {
            let middle = new.start.midpoint(new.end);
            self.keep_additions(new.start..middle, restored);
            self.keep_additions(middle..new.end, restored);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn settings(text: &str) -> Vec<&str> {
        text.lines().filter(|line| !line.starts_with('#')).collect()
    }

    #[test]
    fn a_long_edit_loses_only_its_settings() {
        let notes: String = (0..5000).map(|number| format!("# {number}\n")).collect();
        let now = format!("b\n{notes}c\n# last\n");
        let kept = with_harmless_edits("a\n", &now, &|text| settings(text) == ["a"]);
        assert_eq!(kept, format!("a\n{notes}# last\n"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_settings_are_the_old_ones_and_every_comment_stays(copy in "([abc]\n){0,8}", now in "(([abcd]|#[xy])\n){0,12}") {
            let kept = with_harmless_edits(&copy, &now, &|text| settings(text) == settings(&copy));
            prop_assert_eq!(settings(&kept), settings(&copy));
            prop_assert_eq!(kept.matches('#').count(), now.matches('#').count());
        }
    }
}
