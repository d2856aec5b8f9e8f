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

/// The field takes any text and nothing else, so the kubelet dies on just those scalars that it reads otherwise.
#[test]
fn a_scalar_is_text_for_us_when_it_is_for_the_kubelet() {
    let script = format!("{REPO}/tests/differential");
    let hook = BUILT.join("hook").display().to_string();
    let mut words = vec![hook, "1.34.3".into(), "--floor=100".into()];
    for start in ["0", "-0x", "1", "."] {
        for end in ["-3", "8", "_7", "1e3", ":30", "b1"] {
            let field = format!("providerID: {start}{end}");
            words.extend(["--edit".into(), "kubelet".into(), "config".into(), field]);
        }
    }
    Ran::of(&duct::cmd(script, words))
        .exits(0)
        .never_says(" 0 false alarms on 0 ")
        .never_says("0 of 0 fatal");
}

fn meets_the_goal(program: &str, count: &str) {
    let script = format!("{REPO}/tests/differential");
    let hook = BUILT.join("hook");
    let words = [
        hook.to_str().unwrap(),
        program,
        "--count",
        count,
        "--floor=90",
    ];
    Ran::of(&duct::cmd(script, words))
        .exits(0)
        .never_says(" 0 false alarms on 0 ")
        .never_says("0 of 0 fatal");
}

#[test]
fn most_fatal_flags_of_etcd_are_named_and_no_good_one_is() {
    meets_the_goal("etcd", "150");
}

#[test]
fn most_fatal_configs_of_containerd_are_named_and_no_good_one_is() {
    meets_the_goal("containerd", "80");
}
