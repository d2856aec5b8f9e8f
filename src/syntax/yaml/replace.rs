//! Replaces parts of a file, and no other byte.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Scalar, Yaml};
use crate::syntax::Place;

pub struct Replacement {
    pub range: Range<usize>,
    pub text: Vec<u8>,
}

impl Replacement {
    pub fn new(range: Range<usize>, text: impl Into<Vec<u8>>) -> Self {
        let text = text.into();
        Self { range, text }
    }

    pub fn cut(range: Range<usize>) -> Self {
        Self::new(range, "")
    }
}

/// Nothing, if two of them overlap.
pub fn spliced(bytes: &[u8], mut replacements: Vec<Replacement>) -> Option<Vec<u8>> {
    replacements.sort_by_cached_key(|it| (it.range.start, it.range.end));
    let mut edited = Vec::new();
    let mut done = 0;
    for Replacement { range, text } in replacements {
        edited.extend(bytes.get(done..range.start)?);
        edited.extend(text);
        done = range.end;
    }
    edited.extend(bytes.get(done..)?);
    Some(edited)
}

enum Spelling {
    AsBefore,
    DoubleQuoted,
}

/// The document with new text in some scalars. It is read back, and refused if anything else would differ.
pub fn replace(path: &Path, bytes: &[u8], changes: &[(&Scalar, String)]) -> Result<Vec<u8>> {
    let with_start = changes
        .iter()
        .map(|(old, new)| (old.span.start, (*old, new)));
    let by_start: HashMap<_, _> = with_start.collect();
    let before = Yaml::parse(path, bytes)?;
    let mut wanted = Vec::new();
    for scalar in before.scalars() {
        match by_start.get(&scalar.span.start) {
            Some(&(_, new)) => wanted.push(new),
            None => wanted.push(&scalar.text),
        }
    }
    // A plain scalar cannot hold everything: an IPv6 URL between braces needs quotes.
    for spelling in [Spelling::AsBefore, Spelling::DoubleQuoted] {
        let mut replacements = Vec::new();
        for (old, new) in by_start.values() {
            let written = String::from_utf8_lossy(&bytes[old.span.clone()]);
            let text = match spelling {
                Spelling::AsBefore => written.replacen(&old.text, new, 1),
                Spelling::DoubleQuoted => serde_json::to_string(new)?,
            };
            replacements.push(Replacement::new(old.span.clone(), text));
        }
        if let Some(edited) = spliced(bytes, replacements)
            && let Ok(after) = Yaml::parse(path, &edited)
        {
            let got: Vec<&String> = after.scalars().iter().map(|scalar| &scalar.text).collect();
            if got == wanted {
                return Ok(edited);
            }
        }
    }
    let first = by_start.keys().next().copied().unwrap_or_default();
    bail!(
        "{}: the value cannot be replaced in place; write it on one line",
        Place::at(path, bytes, first)
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn with_server(text: &str, new: &str) -> Result<String> {
        let path = Path::new("k.conf");
        let yaml = Yaml::parse(path, text.as_bytes())?;
        let old = yaml.at(&["c", "server"]).scalar().unwrap();
        Ok(String::from_utf8(replace(
            path,
            text.as_bytes(),
            &[(old, new.into())],
        )?)?)
    }

    #[test]
    fn only_the_scalar_changes() {
        for text in [
            "c:\n  server: OLD # é OLD\n",
            "\u{feff}# café\r\nc:\r\n  server: \"OLD\"\r\n",
            "c: {server: 'OLD', x: OLD}",
            "{\"c\": {\"server\": \"OLD\"}}",
            "---\nc:\n  server: >-\n    OLD\n  next: 1\n",
        ] {
            assert_eq!(
                with_server(text, "https://a:1").unwrap(),
                text.replacen("OLD", "https://a:1", 1)
            );
        }
    }

    #[test]
    fn a_value_that_needs_quotes_gets_them() {
        assert_eq!(
            with_server("c: {server: a}", "https://[::1]:1").unwrap(),
            "c: {server: \"https://[::1]:1\"}"
        );
    }

    #[test]
    fn doubtful_documents_are_refused_by_line() {
        for (text, message) in [
            (
                "a: &x {server: b}\nc: *x\n",
                "k.conf:2: the value cannot be replaced",
            ),
            (
                "c: {server: &x b}\nd: *x\n",
                "k.conf:1: the value cannot be replaced",
            ),
            (
                "a: 1\nb:\u{a0}hunter2\nc: 1\n",
                "k.conf:2: this is not valid YAML; replace the no-break space",
            ),
            ("a: 1\nb: hunter2: x\n", "k.conf:2: this is not valid YAML"),
            (&"[".repeat(40), "k.conf:1: "),
        ] {
            let error = with_server(text, "new").unwrap_err().to_string();
            assert!(
                error.starts_with(message) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_splice_touches_nothing_outside_its_scalar(
            text in "(\u{feff})?(a: |b: |- |\n|\r\n| |  |é|x|\"y\"|'z'|\\{|\\}|\\[|\\]|,|#|\\|\n|>-\n|&a |!t |\\? |\\\\|---\n){0,14}",
            new in "[a-z:/\\[\\]#'\", ]{1,8}",
            pick: prop::sample::Index,
        ) {
            let path = Path::new("f");
            let Ok(before) = Yaml::parse(path, text.as_bytes()) else { return Ok(()) };
            let scalars = before.scalars();
            if scalars.is_empty() {
                return Ok(());
            }
            let index = pick.index(scalars.len());
            let old = scalars[index];
            let Ok(edited) = replace(path, text.as_bytes(), &[(old, new.clone())]) else { return Ok(()) };
            prop_assert!(edited.starts_with(&text.as_bytes()[..old.span.start]));
            prop_assert!(edited.ends_with(&text.as_bytes()[old.span.end..]));
            let after = Yaml::parse(path, &edited).unwrap();
            prop_assert_eq!(&after.scalars()[index].text, &new);
        }
    }
}
