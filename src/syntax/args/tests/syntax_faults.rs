//! What is corrected, what is reported, and what is left alone.

use super::*;

#[test]
fn what_has_one_reading_is_corrected() {
    let cases = [
        (Kubelite, "\u{feff}# c\n--a=1\n", "# c\n--a=1\n"),
        (
            Kubelite,
            " --a=1   # it's  so\r\n",
            " # it's  so\r\n --a=1\r\n",
        ),
        (Kubelite, "--a=1  --b   2\n", "--a=1 --b 2\n"),
        (
            Kubelite,
            "--profiling false --rotate-certificates\ntrue\n",
            "--profiling=false --rotate-certificates=true\n",
        ),
        (
            Kubelite,
            "--a=\"1\"--service-account-issuer=x--feature-gates=A=true",
            "--a=\"1\"\n--service-account-issuer=x\n--feature-gates=A=true",
        ),
        (Bash, "# c\r\n--a=1\r\n\r\n", "# c\n--a=1\n\n"),
        (
            Bash,
            "--eviction-hard a<1,b<2 # c\n",
            "--eviction-hard \"a<1,b<2\" # c\n",
        ),
        (
            EnvironmentFile,
            "\u{feff}ARGS=\"--profiling false\"\n",
            "ARGS=\"--profiling=false\"\n",
        ),
    ];
    for (dialect, before, after) in cases {
        let args = corrected(parse(dialect, before));
        assert_eq!(text(&args), after);
        assert!(args.files[0].ambiguities().is_empty(), "{after:?}");
    }
}

#[test]
fn what_is_valid_stays_and_what_is_ambiguous_is_reported() {
    let valid = [
        (
            Kubelite,
            "--a=1#x\r\n--b=x<y\r\n--c=\"unclosed\n--provider-id  --d=1\n--e=a--b=c",
        ),
        (Bash, "--a=1  # note\r\n--b=\"x--feature-gates=y\"\n"),
        (EnvironmentFile, "\u{feff}# c\r\nARGS=--a=x<y\r\n"),
    ];
    let ambiguous = [
        (Kubelite, "--a=\"x # y\""),
        (Kubelite, "--profiling no"),
        (Kubelite, "--profiling=no"),
        (Kubelite, "-max-pods=1"),
        (Kubelite, "--max-pods"),
        (Kubelite, "--a=1--max-pods=2"),
        (Kubelite, "--a=1\t--feature-gates=A=true"),
        (Kubelite, "-\0-\0a\0"),
        (Bash, "--a=1;b"),
        (Bash, "--a < b"),
        (Bash, "--a=\"1"),
    ];
    for (cases, reported) in [(&valid[..], false), (&ambiguous[..], true)] {
        for (dialect, before) in cases {
            let args = corrected(parse(*dialect, before));
            assert_eq!(text(&args), *before);
            assert_eq!(
                !args.files[0].ambiguities().is_empty(),
                reported,
                "{before:?}"
            );
        }
    }
}

/// The line of each ambiguity, and whether it is fatal.
fn ambiguities(text: &str) -> Vec<(usize, bool)> {
    let found = parse(Kubelite, text).files[0].ambiguities();
    found
        .iter()
        .map(|fault| (fault.place.line.unwrap(), fault.fatal))
        .collect()
}

#[test]
fn every_ambiguity_is_reported_in_order() {
    let file = "--node-ip\n--v=2\n--fail-swap-on=maybe\n--a=1--max-pods=2\nsome stray words\n";
    assert_eq!(
        ambiguities(file),
        [(1, false), (3, true), (4, false), (5, true)]
    );
}

#[test]
fn ambiguities_are_bounded_and_doubts_never_hide_a_fatal_one() {
    let found = ambiguities(&("--node-ip\n".repeat(1000) + "--profiling=maybe\n"));
    assert_eq!(found.len(), ambiguity::MOST_REPORTED + 1);
    assert_eq!(found.last(), Some(&(1001, true)));
    assert_eq!(
        ambiguities(&"garbage\n".repeat(1000)).len(),
        ambiguity::MOST_REPORTED
    );
}

#[test]
fn each_faulty_line_has_a_fix_that_applies_alone() {
    let args = parse(Kubelite, "--a=1 # one\n--b=2 # two\n");
    let fixes = args.corrected().fixes;
    assert_eq!(fixes.len(), 2);
    assert_eq!(fixes[1].place.line, Some(2));
    let second_only = args.edited(&Op::FixSyntax(fixes[1].clone())).unwrap();
    assert_eq!(text(&second_only), "--a=1 # one\n# two\n--b=2\n");

    let moved = parse(Kubelite, "--c=3\n\n  --b=2 # two\r\n")
        .corrected()
        .fixes;
    assert_eq!(moved[0].content(), fixes[1].content());
    assert_ne!(moved[0].content(), fixes[0].content());
}

#[test]
fn windows_line_ends_are_one_fix() {
    assert_eq!(parse(Bash, "--a=1\r\n--b=2\r\n").corrected().fixes.len(), 1);
}

#[test]
fn the_last_fix_takes_all_remaining_lines_and_no_earlier_one() {
    let file: String = (0..200).map(|n| format!("--v={n} # c\n")).collect();
    let args = parse(Kubelite, file);
    let fixes = args.corrected().fixes;
    assert_eq!(fixes.len(), faults::SEPARATE_EDITS + 1);
    let last = Op::FixSyntax(fixes[faults::SEPARATE_EDITS].clone());
    let after = text(&args.edited(&last).unwrap());
    assert_eq!(after.matches(" # c").count(), faults::SEPARATE_EDITS);
}

#[test]
fn places_are_those_on_disk_even_after_an_edit() {
    let args = parse(Kubelite, "--a=1\n--b=1 # c\n--c=1\n")
        .edited(&Op::remove("a"))
        .unwrap();
    assert_eq!(corrected(args).place("c").line, Some(3));
}

#[test]
fn a_file_that_was_given_a_byte_order_mark_twice_loses_both() {
    assert_eq!(
        text(&corrected(parse(Bash, "\u{feff}\u{feff}--v=2\n"))),
        "--v=2\n"
    );
}
