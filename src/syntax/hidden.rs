//! What is secret in a YAML file follows from where a value stands, and not from its own line.

use std::path::Path;

use super::yaml::Document;
use crate::secrets::{HIDDEN, is_boolean, is_secret_name, text, value};
use crate::syntax::yaml::{Replacement, Scalar, Yaml, spliced};

/// Whether all that stands under these keys is secret. An item of a list has its number for a key.
fn is_secret_place(keys: &[&str]) -> bool {
    // The kubelet's `authorization` holds its mode.
    let hides_all_below = |key: &&str| {
        (is_secret_name(key) && *key != "authorization") || matches!(*key, "header" | "headers")
    };
    // The name of a variable or of a header stands in another field than its value.
    keys.last() == Some(&"value") || keys.iter().any(hides_all_below)
}

/// A field's value, fit to show.
pub fn field(keys: &[&str], given: &str) -> String {
    if is_secret_place(keys) && !is_boolean(given) {
        return HIDDEN.into();
    }
    text(&value(keys.last().unwrap_or(&""), given))
}

/// The scalars that stand in a secret place.
pub fn scalars_of(tree: &Yaml) -> Vec<&Scalar> {
    let mut found = Vec::new();
    collect(tree, &mut Vec::new(), &mut found);
    found
}

fn collect<'a>(tree: &'a Yaml, keys: &mut Vec<&'a str>, found: &mut Vec<&'a Scalar>) {
    found.extend(
        tree.scalar()
            .filter(|it| !it.value.is_boolean() && is_secret_place(keys)),
    );
    for item in tree.items() {
        collect(item, keys, found);
    }
    for entry in tree.written_entries() {
        keys.push(&entry.key);
        collect(&entry.value, keys, found);
        keys.pop();
    }
}

/// The same number of lines, fit to show.
pub fn file(path: &Path, content: &str) -> String {
    let has_yaml_name = path
        .extension()
        .is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end == *it));
    let is_toml = path.extension().is_some_and(|end| end == "toml");
    let has_fields = has_yaml_name || is_toml || content.contains("apiVersion");
    let parse = if is_toml {
        Document::parse_toml
    } else {
        Document::parse
    };
    match parse(path, content.as_bytes().into()) {
        Ok(document) if document.root.is_map() => text(&without_secrets(&document.root, content)),
        _ if has_fields => Vec::from_iter(content.split('\n').map(key_alone)).join("\n"),
        _ => text(content),
    }
}

fn without_secrets(tree: &Yaml, content: &str) -> String {
    // An alias may bring a secret from any place, so each scalar that reads the same goes too.
    let secrets = scalars_of(tree);
    let texts: std::collections::HashSet<&str> =
        secrets.iter().map(|it| it.text.as_str()).collect();
    let has_alias = secrets
        .iter()
        .any(|it| content[it.span.start..].starts_with('*'));
    let copies = tree
        .scalars()
        .into_iter()
        .filter(|it| has_alias && texts.contains(it.text.as_str()));
    let mut spans: Vec<_> = copies.chain(secrets).map(|it| it.span.clone()).collect();
    spans.sort_by_cached_key(|span| span.start);
    spans.dedup();
    let hidden = |span: std::ops::Range<usize>| {
        let line_feeds = content[span.clone()].matches('\n').count();
        Replacement::new(span, HIDDEN.to_owned() + &"\n".repeat(line_feeds))
    };
    match spliced(content.as_bytes(), spans.into_iter().map(hidden).collect()) {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        None => Vec::from_iter(content.split('\n').map(key_alone)).join("\n"),
    }
}

/// In a file that does not parse no value has a known place, so none is shown.
fn key_alone(line: &str) -> String {
    let content = line.trim_start_matches([' ', '\t', '-']);
    let lead = &line[..line.len() - content.len()];
    if let Some((key, _)) = content.split_once(" = ")
        && key.chars().all(|it| it.is_ascii_alphabetic() || it == '_')
    {
        return format!("{lead}{key} = {HIDDEN}");
    }
    match content.split_once(':') {
        _ if content.trim().is_empty() => line.into(),
        Some((key, rest)) if key.chars().all(char::is_alphabetic) && rest.trim().is_empty() => {
            line.into()
        }
        Some((key, rest)) if key.chars().all(char::is_alphabetic) && rest.starts_with(' ') => {
            format!("{lead}{key}: {HIDDEN}")
        }
        _ => format!("{lead}{HIDDEN}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_secret_by_its_place_and_the_lines_stay() {
        for content in [
            "env:\n- name: A\n  value: hunter2\n",
            "env:\n- name: A\n  value: |\n    a\n    hunter2\nnext: 1\n",
            "env: [{name: A, value: 'hunter2'}]\n",
            "x: &a hunter2\nenv: [{name: A, value: *a}]\n",
            "staticPodURLHeader:\n  A: [b,\n    hunter2]\n",
            // These do not parse.
            "env:\n- name: A\n   other: hunter2\n",
            "a: [\nhunter2\n",
        ] {
            let shown = super::file("a.yaml".as_ref(), content);
            assert!(!shown.contains("hunter2"), "{shown}");
            assert_eq!(shown.lines().count(), content.lines().count());
        }
        let ordinary = "maxPods: 5\nimage: a.test/b:v1@sha256:00\n";
        assert_eq!(super::file("a.yaml".as_ref(), ordinary), ordinary);
    }
}
