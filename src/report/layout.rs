//! Breaks a finding's sentences into lines that are quick to read.

/// Without the indent.
const WIDTH: usize = 92;
/// A clause is broken only if it is longer than this.
const LONGEST_CLAUSE: usize = 120;
/// Where a message goes on from what is wrong to what follows from it.
const CLAUSE_ENDS: [&str; 7] = [
    ", so ",
    ", which ",
    ", because ",
    ", as ",
    ", but ",
    "; ",
    ". ",
];

/// Each line is as many whole clauses as fit.
pub fn lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut rest = text;
    while rest.len() > WIDTH {
        let Some(at) = break_in(rest) else { break };
        lines.push(&rest[..at]);
        rest = &rest[at + 1..];
    }
    lines.push(rest);
    lines
}

/// The space to break at. A command in backticks stays whole, so that it can be copied.
fn break_in(text: &str) -> Option<usize> {
    let mut spaces = Vec::new();
    let mut is_in_command = false;
    for (at, byte) in text.bytes().enumerate() {
        is_in_command ^= byte == b'`';
        if byte == b' ' && at > 0 && text.as_bytes()[at - 1] != b' ' && !is_in_command {
            spaces.push(at);
            if at > LONGEST_CLAUSE {
                break;
            }
        }
    }
    let ends_clause = |at: &usize| {
        let from_mark = &text.as_bytes()[at - 1..];
        CLAUSE_ENDS
            .iter()
            .any(|end| from_mark.starts_with(end.as_bytes()))
    };
    let (fitting, beyond) = spaces.split_at(spaces.partition_point(|&at| at <= WIDTH));
    if let Some(at) = fitting.iter().copied().rfind(ends_clause) {
        return Some(at);
    }
    if let Some(at) = beyond.iter().copied().find(ends_clause) {
        return Some(at);
    }
    if text.len() <= LONGEST_CLAUSE {
        return None;
    }
    fitting.last().or(beyond.first()).copied()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_sentence_breaks_between_clauses_and_never_in_a_command() {
        let words = "word ".repeat(13) + "end";
        let command = format!("`hook {words} {words}`");
        assert_eq!(lines("short, so it stays"), ["short, so it stays"]);
        assert_eq!(
            lines(&format!("{words}, so {words}; run {command} now")),
            [
                &format!("{words},"),
                &format!("so {words};"),
                "run",
                &command,
                "now"
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_text_is_lost(text in "([aé`;.]{1,30}(, so)? ){0,30}") {
            prop_assert_eq!(lines(&text).join(" "), &*text);
        }
    }
}
