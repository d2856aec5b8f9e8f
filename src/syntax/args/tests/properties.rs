//! What holds for every file and every edit.

use proptest::prelude::*;

use super::*;
use crate::seeded;

const NAMES: [&str; 5] = [
    "max-pods",
    "node-ip",
    "node-labels",
    "cluster-dns",
    "profiling",
];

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
            if terminated {
                file.push(b'\n');
            }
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
