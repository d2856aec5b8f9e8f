use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::Document;
use crate::seeded;

fn parse(text: &str) -> anyhow::Result<Document> {
    Document::parse(Path::new("c.yaml"), text.as_bytes().into())
}

fn text(document: &Document) -> &str {
    str::from_utf8(&document.bytes).unwrap()
}

#[test]
fn it_reads_what_kubernetes_accepts() {
    for (written, meant) in [
        ("a: 1\na: 2\n", json!({"a": 2})),
        (
            "a: 0-3\nb: 0x+1\nc: -0x10\nd: .5_0\ne: 08\nf: -010",
            json!({"a": "0-3", "b": "0x+1", "c": -16, "d": ".5_0", "e": 8.0, "f": -8}),
        ),
        (
            "a: no\nb: 'no'\nc: 010\nd: 1_000\ne: 10.0.0.1",
            json!({"a": false, "b": "no", "c": 8, "d": 1000, "e": "10.0.0.1"}),
        ),
        (
            "a: &x {k: 1}\nb:\n  <<: *x\n  l: 2\n",
            json!({"a": {"k": 1}, "b": {"k": 1, "l": 2}}),
        ),
        ("a: 1\n---\n{{{\n", json!({"a": 1})),
        ("{\n\t\"a\":\t[1,\n\t\t2]\n}", json!({"a": [1, 2]})),
        (
            "a: !!str 1\nb: !!bool 'true'\n",
            json!({"a": "1", "b": true}),
        ),
    ] {
        assert_eq!(parse(written).unwrap().root.to_json(), meant, "{written}");
    }
}

#[test]
fn errors_name_the_line_and_not_its_text() {
    let mut bomb = "k0: &a0 [hunter2]\n".to_owned();
    for level in 1..20 {
        bomb += &format!(
            "k{level}: &a{level} [*a{0}, *a{0}, *a{0}, *a{0}]\n",
            level - 1
        );
    }
    for (written, start) in [
        ("a: 1\nb: hunter2: x\n", "c.yaml:2: "),
        ("\nhunter2\n", "c.yaml:2: "),
        (&bomb, "c.yaml:"),
    ] {
        let error = parse(written).unwrap_err().to_string();
        assert!(
            error.starts_with(start) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_removal_takes_only_its_entry() {
    for (before, after) in [
        (
            "g:\n  A: true # a\n  # b\n  B: no\n",
            "g:\n  # b\n  B: no\n",
        ),
        (
            "k: 1\r\ng:\r\n  # why\r\n  A:\r\nl: 2\r\n",
            "k: 1\r\n  # why\r\nl: 2\r\n",
        ),
        ("\u{feff}g:\n  A: true\nk: é", "\u{feff}k: é"),
        ("g: {A: true, B: true} # c\n", "g: {B: true} # c\n"),
        ("g: {B: true, A: true}\n", "g: {B: true}\n"),
        ("g: {A: true, B: true, A: false}\n", "g: {B: true}\n"),
        ("{\"k\":1,\"g\":{\"A\":true}}", "{\"k\":1}"),
        (
            "{\"g\": {\n  \"B\": true,\n  \"A\": true\n}}\n",
            "{\"g\": {\n  \"B\": true\n}}\n",
        ),
        ("g: {B: true}\ng:\n  A: true\n", "g: {B: true}\ng:\n"),
        (
            "g:\n  A: |\n    x\n  B: 1\n---\ng: {A: 1}\n",
            "g:\n  B: 1\n---\ng: {A: 1}\n",
        ),
    ] {
        assert_eq!(
            text(&parse(before).unwrap().without(&["g", "A"]).unwrap()),
            after
        );
    }
}

#[test]
fn a_value_that_an_alias_shares_is_not_edited() {
    let shared = parse("x: &x\n  A: true\n  B: true\ng: *x\n").unwrap();
    let error = shared.without(&["g", "A"]).unwrap_err().to_string();
    assert!(
        error.starts_with("c.yaml:2: g.A cannot be edited"),
        "{error}"
    );
    assert!(shared.with(&["g", "A"], &false.into()).is_err());
}

#[test]
fn a_new_value_follows_the_files_style() {
    for (before, value, after) in [
        ("g:\n  A: old # c\n", json!("new"), "g:\n  A: new # c\n"),
        ("g:\n  A: \"\"\n", json!("new"), "g:\n  A: \"new\"\n"),
        ("g:\n  A:\nk: 1\n", json!("no"), "g:\n  A: \"no\"\nk: 1\n"),
        ("k: 1\r\n", json!(2), "k: 1\r\ng:\r\n  A: 2\r\n"),
        (
            "g:\n  A:\n  - x\nk: 1",
            json!(["p"]),
            "g:\n  A: [\"p\"]\nk: 1",
        ),
        ("{\"k\": 1}", json!("v"), "{\"k\": 1, \"g\": {\"A\":\"v\"}}"),
    ] {
        assert_eq!(
            text(&parse(before).unwrap().with(&["g", "A"], &value).unwrap()),
            after
        );
    }
}

#[derive(Clone, Copy, Debug)]
enum SampleLayout {
    Block,
    Flow,
    FlowOverLines,
    Json,
    PrettyJson,
}

fn written(gates: &[bool], layout: SampleLayout) -> String {
    let named = gates
        .iter()
        .enumerate()
        .map(|(index, on)| (format!("G{index}"), *on));
    let items: Vec<String> = named
        .clone()
        .map(|(name, on)| format!("{name}: {on}"))
        .collect();
    let whole = json!({"a": "é", "g": Json::from_iter(named), "z": [1]});
    match layout {
        SampleLayout::Block => format!(
            "a: é\ng:\n  # kept\n  {}\nz: [1]\n",
            items.join(" # own\n  ")
        ),
        SampleLayout::Flow => format!("a: é\ng: {{{}}}\nz: [1] # kept\n", items.join(", ")),
        SampleLayout::FlowOverLines => format!(
            "a: é # kept\ng: {{\n  {}\n  }}\nz: [1]",
            items.join(", # own\n  ")
        ),
        SampleLayout::Json => whole.to_string(),
        SampleLayout::PrettyJson => format!("{whole:#}\n"),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_gate_comes_out_of_any_layout_and_goes_back(
        gates in prop::collection::vec(any::<bool>(), 1..5),
        layout in prop::sample::select(
            &[SampleLayout::Block, SampleLayout::Flow, SampleLayout::FlowOverLines, SampleLayout::Json, SampleLayout::PrettyJson][..]
        ),
        line_end in "\r?\n",
        pick: prop::sample::Index,
    ) {
        let source = written(&gates, layout).replace('\n', &line_end);
        let before = parse(&source).unwrap();
        let index = pick.index(gates.len());
        let name = format!("G{index}");
        let after = before.without(&["g", &name]).unwrap();

        let mut wanted = before.root.to_json();
        wanted["g"].as_object_mut().unwrap().remove(&name);
        if gates.len() == 1 {
            wanted.as_object_mut().unwrap().remove("g");
        }
        prop_assert_eq!(&after.root.to_json(), &wanted);
        let mut old_bytes = source.bytes();
        prop_assert!(after.bytes.iter().all(|&kept| old_bytes.any(|old| old == kept)), "it only deletes");
        prop_assert_eq!(text(&after).contains("# kept"), source.contains("# kept"));

        let back = after.with_as_in(&before, &["g", &name], &gates[index].into()).unwrap();
        prop_assert_eq!(back.leaves(), before.leaves());
        if matches!(layout, SampleLayout::Json | SampleLayout::PrettyJson) {
            prop_assert_eq!(serde_json::from_str::<Json>(text(&after)).unwrap(), wanted);
            prop_assert_eq!(serde_json::from_str::<Json>(text(&back)).unwrap(), before.root.to_json());
        }
    }

    #[test]
    fn odd_text_is_edited_rightly_or_refused(
        source in "(\u{feff})?(g:\n  |g: |A: |B: |\n|\r\n|\n  | |é|1|\"s\"|\\{|\\}|\\[|\\]|, |#|- |\\|\n|&x |\\*x|<<: |\\? |---\n){0,14}",
    ) {
        let Ok(before) = parse(&source) else { return Ok(()) };
        if let Ok(after) = before.without(&["g", "A"]) {
            prop_assert!(after.entry(&["g", "A"]).is_none());
            prop_assert_eq!(&after.root.to_json()["B"], &before.root.to_json()["B"]);
        }
        if let Ok(after) = before.with(&["g", "A"], &7.into()) {
            prop_assert_eq!(&after.root.to_json()["g"]["A"], 7);
            prop_assert_eq!(&after.root.to_json()["B"], &before.root.to_json()["B"]);
        }
    }
}
