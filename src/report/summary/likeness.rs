//! Takes out of a headline what differs from node to node, so that one fault reads the same on all of them.
//! Flags, fields, gates and files stay, because they tell the faults of one check apart.

use std::net::Ipv6Addr;

const ANY: &str = "*";
const CALENDAR: &str =
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun";
/// The fix in whose findings all that is quoted or bracketed is a node's name.
const ABOUT_NAMES: &str = "node-name";

pub fn pattern(fix: &str, headline: &str, node_name: &str) -> String {
    let mut headline = headline.replace("less than a day", "0 days");
    headline = headline.replace("`nodehooks ", "`hook ");
    if fix == ABOUT_NAMES {
        headline = without_enclosed(&without_enclosed(&headline, '"', '"'), '(', ')');
    }
    let mut pattern = String::new();
    let mut rest = headline.as_str();
    while let Some(start) = rest.find(is_in_word) {
        let (gap, from_word) = rest.split_at(start);
        let end = from_word.find(|c| !is_in_word(c));
        let (word, after) = from_word.split_at(end.unwrap_or(from_word.len()));
        pattern += gap;
        let bare = word.trim_end_matches(['.', ':']);
        if varies(bare, &pattern, node_name) {
            pattern += ANY;
        } else if pattern.ends_with("* ") {
            // 1 day, and 2 days.
            pattern += bare.trim_end_matches('s');
        } else {
            pattern += &without_own_name(bare, &pattern, node_name);
        }
        rest = after;
    }
    pattern += rest;
    // One node has more addresses than another.
    while pattern.contains("*, *") {
        pattern = pattern.replace("*, *", ANY);
    }
    pattern
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ':')
}

fn without_enclosed(text: &str, open: char, close: char) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some((before, inside)) = rest.split_once(open)
        && let Some((_, after)) = inside.split_once(close)
    {
        kept += before;
        kept += ANY;
        rest = after;
    }
    kept + rest
}

/// A file may be named after its node, and with its line after it.
fn without_own_name(word: &str, before: &str, node_name: &str) -> String {
    if !before.ends_with('/') {
        return word.into();
    }
    let file = word.split(':').next().unwrap_or_default();
    match file.strip_prefix(node_name) {
        Some(extension) if !node_name.is_empty() && extension.starts_with('.') => {
            format!("{ANY}{extension}")
        }
        _ => file.into(),
    }
}

fn varies(word: &str, before: &str, node_name: &str) -> bool {
    if word.starts_with("--") {
        return false;
    }
    // A node may be called `worker` or `node`. As a plain word, that is more likely the sentence's own.
    let is_plain_word = word.chars().all(char::is_alphabetic) && before.ends_with(' ');
    let follows_node = before.ends_with("node ") || before.ends_with("host ");
    let own_name = word.strip_prefix("system:node:").unwrap_or(word);
    if own_name.eq_ignore_ascii_case(node_name) && (!is_plain_word || follows_node) {
        return true;
    }
    if before.ends_with("//") || word.parse::<Ipv6Addr>().is_ok() {
        return true;
    }
    if !word.contains(|c: char| c.is_ascii_digit()) {
        return CALENDAR.split(' ').any(|name| name == word);
    }
    let is_number_after_letter = word.chars().skip(1).all(|c| c.is_ascii_digit());
    if before.ends_with('/') {
        // A snap's revision, a process or a prefix length; and not `v1` or a file's name.
        return is_number_after_letter && !word.starts_with('v');
    }
    // A gate or a field, such as IPv6DualStack, has both cases. A host's name, a time and an address do not.
    let has_both_cases = word.contains(char::is_uppercase) && word.contains(char::is_lowercase);
    !has_both_cases
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(fix: &str, on_alpha: &str, on_w2: &str) -> bool {
        pattern(fix, on_alpha, "alpha") == pattern(fix, on_w2, "w2")
    }

    #[test]
    fn names_addresses_dates_and_lines_make_no_other_fault() {
        for (one, other) in [
            ("the node alpha is gone", "the node w2 is gone"),
            ("for \"system:node:alpha\"", "for \"system:node:w2\""),
            ("--node-ip=10.0.0.1 is lost", "--node-ip=fd00::a is lost"),
            ("at https://lb.test:6443", "at https://10.0.0.1:16443"),
            ("host db.test:2379 is silent", "host etcd-2:12379 is silent"),
            ("has 10.0.0.1, but", "has 10.0.0.2, ::2, 10.1.0.1, but"),
            ("expired 1 day ago", "expired 30 days ago"),
            ("expired less than a day ago", "expired 2 days ago"),
            ("since 2026-01-02T03:04:05Z", "since 2025-12-30T23:59:00Z"),
            ("since Jan 2 03:04", "since Dec 30 23:59"),
            ("/a/kubelet:3: bad", "/a/kubelet:14: bad"),
            ("/snap/k8s/100/a is gone", "/snap/k8s/x1/a is gone"),
            ("/pki/alpha.crt is empty", "/pki/w2.crt is empty"),
        ] {
            assert!(are_alike("any", one, other), "{one} | {other}");
        }
        assert!(are_alike(
            "node-name",
            "goes by \"old\" and \"alpha\"",
            "goes by \"10.0.0.2\" and \"w2\""
        ));
    }

    #[test]
    fn another_flag_gate_field_or_file_is_another_fault() {
        for (one, other) in [
            ("--log-dir is removed", "--logtostderr is removed"),
            ("--http2-a is unknown", "--http2-b is unknown"),
            ("no gate \"IPv6DualStack\"", "no gate \"CSIMigrationEC2\""),
            ("tls.a is unknown", "tls.b is unknown"),
            ("/pki/ca.crt expired", "/pki/server.crt expired"),
            ("/conf/10-a.conf is empty", "/conf/20-b.conf is empty"),
            ("kubelet is down", "kube-proxy is down"),
        ] {
            assert!(!are_alike("any", one, other), "{one} | {other}");
        }
    }

    #[test]
    fn a_node_named_by_a_plain_word_keeps_its_sentences() {
        let headline = "the worker has no proxy";
        assert_eq!(
            pattern("any", headline, "worker"),
            pattern("any", headline, "w2")
        );
    }
}
