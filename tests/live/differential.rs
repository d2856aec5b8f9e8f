//! `hook check` against the real daemons, on seeded edits.

use crate::lab::{BUILT, REPO};
use crate::support::Ran;

#[test]
fn most_fatal_edits_are_named_and_no_good_one_is() {
    let script = format!("{REPO}/tests/differential");
    // So few edits make a coarse sample, so the floor is below the goal of a long run.
    let options = ["1.22.4", "1.34.3", "--count=35", "--floor=85"];
    let hook = BUILT.join("hook");
    let words = [hook.to_str().unwrap()].into_iter().chain(options);
    Ran::of(&duct::cmd(script, words))
        .exits(0)
        .says("; 0 false alarms")
        .never_says("0 of 0 fatal");
}
