//! Reading and editing, by example.

mod batches;
mod properties;
mod syntax_faults;

use std::rc::Rc;

use super::Dialect::{Bash, EnvironmentFile, Kubelite, Unit};
use super::*;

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
        parse(Unit, "[Service]\nEnvironment=ARGS=--a=1")
            .edited(&Op::remove("a"))
            .is_err()
    );
}
