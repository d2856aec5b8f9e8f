use std::rc::Rc;

use proptest::prelude::*;

use super::Dialect::{Bash, EnvironmentFile, Kubelite, Unit};
use super::*;
use crate::seeded;

fn parse(dialect: Dialect, text: impl AsRef<[u8]>) -> Args {
    let vars = [("SNAP_DATA".to_owned(), "/data".to_owned())].into();
    let syntax = Syntax {
        variable: "ARGS".into(),
        vars,
        empty_is_fatal: true,
        ..Syntax::plain(dialect)
    };
    Args {
        files: vec![ArgsFile::parse(
            "f".into(),
            Rc::new(syntax),
            text.as_ref().into(),
        )],
    }
}

fn words(dialect: Dialect, text: &str) -> Vec<String> {
    parse(dialect, text).files[0]
        .words()
        .map(str::to_owned)
        .collect()
}

fn text(args: &Args) -> String {
    String::from_utf8_lossy(args.files[0].bytes()).into_owned()
}

fn corrected(args: Args) -> Args {
    args.corrected().args.into_owned()
}

#[test]
fn each_dialect_gives_its_daemons_words() {
    let cases: &[(Dialect, &str, &[&str])] = &[
        (
            Kubelite,
            "\u{a0} --a=\"x y\"\r\n#c\n--b  --c\t1",
            &["--a=x", "y", "--b", "", "--c\t1"],
        ),
        (
            Kubelite,
            "'$SNAP_DATA'/a ${V:-d}b $$$1c$ a${Vb \\${SNAP_DATA} $(x)",
            &["/data/a", "b", "c$", "aVb", "\\/data", "$(x)"],
        ),
        (
            Bash,
            "--a=\"x y\"  --b=1#x # c\n'$SNAP_DATA' ${SNAP_DATA}/\\\nz\r\n",
            &["--a=x y", "--b=1#x", "$SNAP_DATA", "/data/z\r"],
        ),
        (
            EnvironmentFile,
            "ARGS=--old\n; c\n ARGS = \"--a=\\\"x y\\\" \\\n --b=$V\"\r\nOTHER=--c",
            &["--a=x y", "--b=$V"],
        ),
        (
            EnvironmentFile,
            "ARGS=--a='1 2' --b # c\n#ARGS=--c",
            &["--a=1 2", "--b", "#", "c"],
        ),
        (EnvironmentFile, "export ARGS=--a", &[]),
        (
            Unit,
            "[Service]\nEnvironment=X=1 \"ARGS=--a=1 \\\n --b\"\n#Environment=ARGS=--c\n",
            &["--a=1", "--b"],
        ),
    ];
    for (dialect, text, expected) in cases {
        assert_eq!(words(*dialect, text), *expected, "{text:?}");
    }
}

#[test]
fn flags_follow_kubernetes_rules() {
    let args = parse(
        Kubelite,
        "--node_ip a\n--node-ip\nb\n--feature-gates=A=true,B=true,\n--feature-gates A=false\n--cluster-dns=1\n\
         --cluster-dns=2\n--register-with-taints=x\n--register-with-taints=y\n--rotate-certificates -v2\n\
         --provider-id=p --provider-id=\n--root-dir=$NOBODY\n-- --max-pods=1",
    );
    let expected = [
        ("node-ip", "b"),
        ("feature-gates", "A=false,B=true"),
        ("cluster-dns", "1,2"),
        ("register-with-taints", "y"),
        ("rotate-certificates", "true"),
        ("v", "2"),
        ("provider-id", ""),
    ];
    for (name, value) in expected {
        assert_eq!(args.get(name), Value::Known(value.into()), "{name}");
    }
    assert_eq!(args.get("root-dir"), Value::Unknown("${NOBODY}".into()));
    assert_eq!(args.get("max-pods"), Value::Unset);
}

#[test]
fn what_only_running_could_tell_is_unknown() {
    for text in [
        "--a=$(echo ')' x)",
        "--a=`b c`",
        "--a=${V:-x y}",
        "--a={1,2}",
        "--a=1\n$(cat more)",
        "--a='1",
    ] {
        assert!(
            matches!(parse(Bash, text).get("a"), Value::Unknown(_)),
            "{text}"
        );
    }
    assert_eq!(
        parse(Bash, "$MORE\n--a=1").get("a"),
        Value::Known("1".into())
    );
}

#[test]
fn edits_change_the_fewest_bytes() {
    let item = |item: &str| Op::SetItem("node-labels".into(), item.into());
    let no_item = |key: &str| Op::RemoveItem("node-labels".into(), key.into());
    let cases = [
        (
            Kubelite,
            "--x=1\r\n  --a 1\r\n--y=1",
            Op::remove("a"),
            "--x=1\r\n--y=1",
        ),
        (
            Kubelite,
            "--x=1 --a=1 --a=2\n--a=3 --y=1\n",
            Op::remove("a"),
            "--x=1\n--y=1\n",
        ),
        (
            Kubelite,
            "--a\n# why\n1\n--y=1\n",
            Op::remove("a"),
            "# why\n--y=1\n",
        ),
        (
            Kubelite,
            "--x=1\r\n--y=1",
            Op::set("a", "1"),
            "--x=1\r\n--y=1\r\n--a=1\r\n",
        ),
        (
            Kubelite,
            "--a=0\n--a='1'\n",
            Op::set("a", "2"),
            "--a=0\n--a='2'\n",
        ),
        (Kubelite, "--a 1\n", Op::set("a", ""), "--a=\n"),
        (
            Kubelite,
            "--x=1\n--\n",
            Op::set("a", "${SNAP_DATA}/a"),
            "--x=1\n--a=${SNAP_DATA}/a\n--\n",
        ),
        (
            Kubelite,
            "--cluster-dns=1\n--cluster-dns=2\n",
            Op::set("cluster-dns", "3"),
            "--cluster-dns=3\n",
        ),
        (
            Kubelite,
            "--old_name \"v\"\n",
            Op::Rename("old-name".into(), "new".into()),
            "--new \"v\"\n",
        ),
        (
            Kubelite,
            "--old=1\n--new=2\n",
            Op::Rename("old".into(), "new".into()),
            "--new=2\n",
        ),
        (
            Kubelite,
            "--node-labels=\"a=1,b=2\"\n",
            item("a=3"),
            "--node-labels=\"a=3,b=2\"\n",
        ),
        (
            Kubelite,
            "--node-labels=\"a=1\"\n",
            item("c=3"),
            "--node-labels=\"a=1,c=3\"\n",
        ),
        (
            Kubelite,
            "--node-labels=a=1\n--node-labels b=2,a=2\n",
            no_item("a"),
            "--node-labels b=2\n",
        ),
        (
            Bash,
            "--a=1 # note\n",
            Op::set("a", "x <y;"),
            "--a=\"x <y;\" # note\n",
        ),
        (Bash, "--a='1'\n", Op::set("a", "it's"), "--a=\"it's\"\n"),
        (
            Bash,
            "--x=1 \\\n  --a=1 \\\n  --y=1\n",
            Op::remove("a"),
            "--x=1 \\\n  --y=1\n",
        ),
        (
            EnvironmentFile,
            "ARGS=\"--a=1 --x=1\"\n",
            Op::remove("a"),
            "ARGS=\"--x=1\"\n",
        ),
        (
            EnvironmentFile,
            "ARGS=\"--x=1 --a=1\"\n",
            Op::remove("a"),
            "ARGS=\"--x=1\"\n",
        ),
        (
            EnvironmentFile,
            "ARGS=--x=1 \\\n  --a=1\nB=2\n",
            Op::remove("a"),
            "ARGS=--x=1\nB=2\n",
        ),
        (
            EnvironmentFile,
            "ARGS='--x=1'\n",
            Op::set("a", "1"),
            "ARGS='--x=1 --a=1'\n",
        ),
        (
            EnvironmentFile,
            "ARGS=\n",
            Op::set("a", "1"),
            "ARGS=--a=1\n",
        ),
        (
            EnvironmentFile,
            "# c",
            Op::set("a", "1"),
            "# c\nARGS=\"--a=1\"\n",
        ),
    ];
    for (dialect, before, op, after) in cases {
        assert_eq!(
            text(&parse(dialect, before).edited(&op).unwrap()),
            after,
            "{op} in {before:?}"
        );
    }
}

#[test]
fn a_value_that_the_dialect_cannot_hold_is_refused() {
    for dialect in [Kubelite, Bash, EnvironmentFile] {
        for value in ["a\n--b", "$(id)", "`id`", "a\"b", "$HOME"] {
            assert!(
                parse(dialect, "").edited(&Op::set("a", value)).is_err(),
                "{dialect:?} {value}"
            );
        }
    }
    assert!(parse(Kubelite, "").edited(&Op::set("a", "x y")).is_err());
    assert!(
        parse(Kubelite, "")
            .edited(&Op::set("a", &"x".repeat(70_000)))
            .is_err()
    );
    assert!(
        parse(Unit, "Environment=ARGS=--a=1")
            .edited(&Op::remove("a"))
            .is_err()
    );
}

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

const NAMES: [&str; 5] = [
    "max-pods",
    "node-ip",
    "node-labels",
    "cluster-dns",
    "profiling",
];

#[test]
fn a_file_that_was_given_a_byte_order_mark_twice_loses_both() {
    assert_eq!(
        text(&corrected(parse(Bash, "\u{feff}\u{feff}--v=2\n"))),
        "--v=2\n"
    );
}

fn dialect() -> impl Strategy<Value = Dialect> {
    prop::sample::select(&[Kubelite, Bash, EnvironmentFile][..])
}

/// A file that its daemon accepts, in mixed spellings.
fn valid_file() -> impl Strategy<Value = (Dialect, Vec<u8>)> {
    let flag = (
        prop::sample::select(&NAMES[..]),
        "[a-c]=[0-9é]",
        0..5,
        any::<bool>(),
        0..5,
    );
    (dialect(), prop::collection::vec(flag, 0..7), any::<bool>()).prop_map(
        |(dialect, flags, terminated)| {
            let mut file = Vec::new();
            for (index, (name, value, spelling, underscores, separator)) in
                flags.into_iter().enumerate()
            {
                file.extend(match (dialect, separator) {
                    _ if index == 0 => &b""[..],
                    (_, 0) => b" ",
                    (EnvironmentFile, _) => b" \\\n  ",
                    (Kubelite, 1) => b"\r\n",
                    (Bash, 1) => b"\t # note\n",
                    (_, 2) => b"\n\n# caf\xe9 --max-pods=1\n  ",
                    _ => b"\n",
                });
                let spelt = if underscores {
                    name.replace('-', "_")
                } else {
                    name.into()
                };
                file.extend(
                    match spelling {
                        _ if name == "profiling" => {
                            format!("--{name}{}", ["", "=false"][spelling as usize % 2])
                        }
                        0 => format!("--{spelt} {value}"),
                        1 => format!("--{spelt}='{value}'"),
                        2 => format!("'--{spelt}={value}'"),
                        _ => format!("--{spelt}={value}"),
                    }
                    .bytes(),
                );
            }
            if dialect == EnvironmentFile {
                file = [&b"# \xff\nARGS=\""[..], &file, b"\"\nOTHER=1"].concat();
            }
            file.extend(terminated.then_some(b'\n'));
            (dialect, file)
        },
    )
}

fn op() -> impl Strategy<Value = (&'static str, Op)> {
    (
        prop::sample::select(&NAMES[..]),
        "[a-c]=[0-9<;&#*]{1,3}",
        0..4,
    )
        .prop_map(|(name, value, kind)| match kind {
            0 => (name, Op::remove(name)),
            1 => ("node-labels", Op::SetItem("node-labels".into(), value)),
            2 => (
                "node-labels",
                Op::RemoveItem("node-labels".into(), item_key(&value).into()),
            ),
            _ => (
                name,
                Op::set(name, if name == "profiling" { "false" } else { &value }),
            ),
        })
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    let pieces = "ARGS=|Environment=|--max-pods|--node-labels|--profiling|--feature-gates=|--|false|a=1|=|,| |  |\t|\n|\r\n|#|\"|'|\\|\
                  \\\n|$|${|}|$SNAP_DATA|$(|)|`|<|;|\u{feff}|\u{a0}|é|-v|_";
    let piece = prop::sample::select(
        pieces
            .split('|')
            .map(str::as_bytes)
            .chain([&b"\xff"[..]])
            .collect::<Vec<_>>(),
    );
    prop::collection::vec(piece, 0..16).prop_map(|pieces| pieces.concat())
}

fn other_flags(args: &Args, name: &str) -> BTreeMap<String, Value> {
    let mut flags = args.meaning().flags;
    flags.remove(name);
    flags
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_edit_gives_identical_bytes((dialect, file) in valid_file()) {
        let args = parse(dialect, &file);
        prop_assert!(args.files[0].ambiguities().is_empty());
        prop_assert!(args.corrected().fixes.is_empty());
        let same_values = args.names().into_iter().map(|name| Op::set(name, args.get(name).known().unwrap()));
        for op in same_values.chain([Op::remove("absent")]) {
            let after = args.edited(&op).unwrap();
            prop_assert_eq!(&after.files[0].bytes()[..], &file[..]);
        }
    }

    #[test]
    fn an_edit_changes_that_flag_and_no_other((dialect, file) in valid_file(), (name, op) in op()) {
        let before = parse(dialect, &file);
        let after = parse(dialect, before.edited(&op).unwrap().files[0].bytes());
        prop_assert_eq!(other_flags(&before, name), other_flags(&after, name));
        prop_assert!(after.files[0].ambiguities().is_empty());
        let value = after.value(name).unwrap_or_default();
        match &op {
            Op::Set(_, wanted) => prop_assert_eq!(&value, wanted),
            Op::SetItem(_, item) => prop_assert!(items(&value).any(|found| found == item)),
            Op::RemoveItem(_, key) => prop_assert!(items(&value).all(|found| item_key(found) != key)),
            _ => prop_assert_eq!(after.get(name), Value::Unset),
        }
        let comments = |args: &Args| text(args).matches("# note").count() + text(args).matches('\u{fffd}').count();
        prop_assert_eq!(comments(&after), comments(&before));
        prop_assert_eq!(text(&after.edited(&op).unwrap()), text(&after));
    }

    #[test]
    fn any_bytes_are_read_corrected_and_edited_or_refused(dialect in dialect(), file in noise(), (name, op) in op()) {
        parse(Unit, &file).meaning();
        let args = parse(dialect, &file);
        args.files[0].ambiguities();
        if let Ok(after) = args.edited(&op) {
            prop_assert_eq!(other_flags(&args, name), other_flags(&after, name));
        }
        let once = corrected(args);
        if once.files[0].ambiguities().is_empty() {
            prop_assert_eq!(text(&corrected(once.clone())), text(&once));
        }
    }

    /// The alphabet has no way to spell a command, so bash runs nothing.
    #[test]
    fn the_bash_reader_agrees_with_bash(
        file in r#"(--a|--b=|x|é| |  |\t|\n|\r\n|#|"|"|'|'|\\|\\\n|\$SNAP_DATA|\$\{SNAP_DATA\}|\$/|=|,|\{|\}|\*|~|!|;|<){0,12}"#,
    ) {
        let args = parse(Bash, &file);
        let lexed = &args.files[0].lexed;
        if lexed.words.iter().any(|word| !word.known) {
            return Ok(());
        }
        let script = r#"declare -a args="($(cat))" || exit 1; for word in "${args[@]}"; do printf '%s\0' "$word"; done"#;
        let bash = duct::cmd!("bash", "-c", script).env("SNAP_DATA", "/data").stdin_bytes(file.clone());
        let output = bash.stdout_capture().stderr_null().unchecked().run().unwrap();
        prop_assert_eq!(output.status.success(), lexed.error.is_none() && lexed.redirections.is_empty());
        if output.status.success() {
            let printed = String::from_utf8(output.stdout).unwrap();
            prop_assert_eq!(words(Bash, &file), printed.split_terminator('\0').collect::<Vec<_>>());
        }
    }
}
