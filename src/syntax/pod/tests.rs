use std::path::Path;
use std::rc::Rc;

use proptest::prelude::*;

use super::{Manifest, Mount};
use crate::kube::Component;
use crate::seeded;
use crate::syntax::args::{Args, ArgsFile, Dialect, Op, Syntax, Value};

const HEAD: &str = "spec:\n  containers:\n  - name: kube-apiserver\n";
const BLOCK: &str = "    command:\n    - kube-apiserver\n";

fn try_read(text: &str) -> anyhow::Result<Args> {
    let syntax = Syntax {
        component: Some(Component::ApiServer),
        ..Syntax::plain(Dialect::Pod)
    };
    let file = ArgsFile::of_pod("pod.yaml".into(), Rc::new(syntax), text.as_bytes().into())?;
    Ok(Args { files: vec![file] })
}

fn read(text: &str) -> Args {
    try_read(text).unwrap()
}

fn text_of(args: &Args) -> String {
    String::from_utf8(args.files[0].bytes().to_vec()).unwrap()
}

fn edited(text: &str, op: Op) -> anyhow::Result<String> {
    Ok(text_of(&read(text).edited_by_all(&[op])?))
}

#[test]
fn an_item_is_one_argument_on_its_own_line() {
    let args = read(&format!(
        "{HEAD}{BLOCK}    # Why\n    - --oidc-username-prefix=a 'b'#c --v=2\n    args:\n    - --v\n    - '3'\n"
    ));
    let prefix = args.value("oidc-username-prefix");
    assert_eq!(prefix.as_deref(), Some("a 'b'#c --v=2"));
    assert_eq!(args.place("oidc-username-prefix").line, Some(7));
    assert_eq!(args.value("v").as_deref(), Some("3"));
    assert!(args.files[0].ambiguities().is_empty() && args.corrected().fixes.is_empty());

    let shorter = args.edited(&Op::remove("oidc-username-prefix")).unwrap();
    assert_eq!(shorter.place("v").line, Some(9));
}

#[test]
fn only_a_defined_variable_is_unknown() {
    let args = read(&format!(
        "{HEAD}{BLOCK}    - --a=$(IP)\n    - --b=$(NO)\n    - --c=$$(IP)\n    env:\n    - name: IP\n"
    ));
    assert_eq!(args.get("a"), Value::Unknown("$(IP)".into()));
    assert_eq!(args.get("b"), Value::Known("$(NO)".into()));
    assert_eq!(args.get("c"), Value::Known("$(IP)".into()));
}

#[test]
fn a_shell_is_unknown_and_not_faulty() {
    let text = format!("{HEAD}    command: [sh, -c, 'kube-apiserver --v=2']\n");
    let args = read(&text);
    assert!(matches!(args.get("v"), Value::Unknown(_)));
    assert!(args.files[0].ambiguities().is_empty());
    let refusal = edited(&text, Op::set("v", "3")).unwrap_err().to_string();
    assert!(refusal.starts_with("pod.yaml:4: the container runs a shell"));
}

#[test]
fn what_the_kubelet_refuses_is_an_error_with_its_line() {
    for item in ["2", "yes", "--a=b: c"] {
        let error = try_read(&format!("{HEAD}{BLOCK}    - {item}\n")).unwrap_err();
        assert!(error.to_string().starts_with("pod.yaml:6: "), "{error}");
    }
}

#[test]
fn an_edit_keeps_the_spelling_that_it_can() {
    let set = |value| Op::set("v", value);
    let gate = Op::SetItem("feature-gates".into(), "B=true".into());
    for (before, op, after) in [
        ("- --v=1 # c", set("2"), "- --v=2 # c"),
        ("- '--v=1'", set("it's"), "- '--v=it''s'"),
        ("- \"--v=1\"", set("\"a\""), r#"- "--v=\"a\"""#),
        ("- --v=1", set("a #b"), "- \"--v=a #b\""),
        ("- --v\n    - a", set("2"), "- --v\n    - \"2\""),
        ("- --v\n    - a", set("no"), "- --v\n    - \"no\""),
        ("- --a=1 # c", set("2"), "- --a=1 # c\n    - --v=2"),
        ("- --v\n    - a\n    - --b=1", Op::remove("v"), "- --b=1"),
        (
            "- --profiling",
            Op::set("profiling", "false"),
            "- --profiling=false",
        ),
        (
            "- '--feature-gates=A=true'",
            gate,
            "- '--feature-gates=A=true,B=true'",
        ),
    ] {
        for line_end in ["\n", "\r\n"] {
            let whole =
                |items| format!("{HEAD}{BLOCK}    {items}\n    image: a\n").replace('\n', line_end);
            assert_eq!(edited(&whole(before), op.clone()).unwrap(), whole(after));
        }
    }
}

#[test]
fn a_block_scalar_is_read_and_its_edit_refused() {
    let text = format!("{HEAD}{BLOCK}    - >-\n      --v=1\n    - --a=1\n");
    assert_eq!(read(&text).value("v").as_deref(), Some("1"));
    let refusal = edited(&text, Op::set("v", "2")).unwrap_err().to_string();
    assert!(refusal.contains("cannot be edited in place"), "{refusal}");
    let other = edited(&text, Op::set("a", "2")).unwrap();
    assert_eq!(other, text.replace("--a=1", "--a=2"));
}

#[test]
fn a_probe_that_cannot_follow_refuses_the_move() {
    for (probe, op) in [
        ("{exec: {command: [curl]}}", Op::set("secure-port", "1")),
        ("{httpGet: {port: 6443}}", Op::set("secure-port", "0")),
        ("{httpGet: {port: 6443}}", Op::set("bind-address", "::1")),
    ] {
        let text = format!("{HEAD}{BLOCK}    livenessProbe: {probe}\n");
        let refusal = edited(&text, op).unwrap_err().to_string();
        assert!(refusal.starts_with("pod.yaml:6: the p"), "{refusal}");
    }
}

#[test]
fn mounts_lead_to_the_host() {
    let text = format!(
        "{HEAD}    volumeMounts: [{{name: a, mountPath: /a, subPath: b}}, {{name: e, mountPath: /e}}]\n  \
         volumes: [{{name: e, emptyDir: {{}}}}, {{name: a, hostPath: {{path: /host}}}}]\n"
    );
    let manifest =
        Manifest::parse(Path::new("p"), text.as_bytes().into(), "kube-apiserver").unwrap();
    let mount = |in_container: &str, on_host: Option<&str>| Mount {
        in_container: in_container.into(),
        on_host: on_host.map(Into::into),
        is_read_only: false,
    };
    assert_eq!(
        manifest.mounts(),
        [mount("/a", Some("/host/b")), mount("/e", None)]
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ListLayout {
    Block,
    OneLine,
    Json,
}

#[derive(Clone, Copy, Debug)]
enum Quotes {
    Single,
    Double,
    NoneIfSimple,
}

fn quoted(text: &str, quotes: Quotes) -> String {
    let is_simple = text.starts_with("--")
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-=".contains(c));
    match quotes {
        Quotes::NoneIfSimple if is_simple => text.into(),
        Quotes::Single => format!("'{}'", text.replace('\'', "''")),
        _ => serde_json::to_string(text).unwrap(),
    }
}

fn manifest_of(items: &[String], layout: ListLayout) -> String {
    match layout {
        ListLayout::Block => {
            let lines: Vec<String> = items
                .iter()
                .map(|item| format!("    - {item} # c\n"))
                .collect();
            format!("{HEAD}{BLOCK}{}    image: a\n", lines.concat())
        }
        ListLayout::OneLine => format!(
            "{HEAD}    command: [kube-apiserver]\n    args: [{}]\n",
            items.join(", ")
        ),
        ListLayout::Json => format!(
            "{{\"spec\": {{\"containers\": [{{\"command\": [\n  \"kube-apiserver\",\n  {}\n]}}]}}}}\n",
            items.join(",\n  ")
        ),
    }
}

const VALUE: &str = "([a-z0-9 #:,'\"\\\\\\[\\]{}&*!|>%@é=~]{0,6}|true|null|1e3)";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_edit_changes_only_its_own_items(
        flags in prop::collection::vec((
            VALUE,
            any::<bool>(),
            prop::sample::select(vec![Quotes::Single, Quotes::Double, Quotes::NoneIfSimple]),
        ), 1..5),
        layout in prop::sample::select(vec![ListLayout::Block, ListLayout::OneLine, ListLayout::Json]),
        line_end in "\r?\n",
        target in 0..6usize,
        value in prop::option::of(VALUE),
    ) {
        let mut items = Vec::new();
        for (index, (value, is_pair, quotes)) in flags.iter().enumerate() {
            if *is_pair {
                items.extend([quoted(&format!("--f{index}"), *quotes), quoted(value, *quotes)]);
            } else {
                items.push(quoted(&format!("--f{index}={value}"), *quotes));
            }
        }
        let before = manifest_of(&items, layout).replace('\n', &line_end);
        let name = format!("f{target}");
        let op = match &value {
            Some(value) => Op::set(&name, value),
            None => Op::remove(&name),
        };
        let after = edited(&before, op).unwrap();

        let args = read(&after);
        prop_assert_eq!(args.get(&name), value.map_or(Value::Unset, Value::Known));
        for (index, (value, ..)) in flags.iter().enumerate().filter(|(index, _)| *index != target) {
            prop_assert_eq!(args.get(&format!("f{index}")), Value::Known(value.clone()));
        }
        prop_assert_eq!(after.matches(&line_end).count(), after.matches('\n').count());
        if layout == ListLayout::Block {
            let others = |text: &str| -> Vec<String> {
                let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
                let flag = format!("--{name}");
                if let Some(at) = lines.iter().position(|line| line.contains(&flag)) {
                    let is_pair = !lines[at].contains(&format!("{flag}="));
                    lines.drain(at..=at + usize::from(is_pair));
                }
                lines
            };
            prop_assert_eq!(others(&after), others(&before));
        }

        let (back, conflicts) = args.without_edit(&read(&before), &args);
        prop_assert!(conflicts.is_empty(), "{conflicts:?}");
        prop_assert_eq!(back.meaning(), read(&before).meaning());
    }
}
