//! Keeps keys, tokens and passwords out of everything that is printed, logged or listed.

mod recognise;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ring::digest::SHA256;

pub use self::recognise::is_secret_name;
use self::recognise::{is_key_itself, is_secret_parameter, is_token, private_key_start};

pub const HIDDEN: &str = "<hidden>";
const QUOTES: [char; 2] = ['"', '\''];

/// What a secret stands in, which tells where it ends.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    /// Anything may be in it, so the secret takes the rest.
    Line,
    /// A flag's value, whose items end at a comma.
    Value,
    /// A message of ours, where a colon is only punctuation.
    Sentence,
}

/// A flag's value, fit to show.
pub fn value(flag: &str, value: &str) -> String {
    if (is_secret_name(flag) || is_key_itself(flag, value)) && !is_boolean(value) {
        return HIDDEN.into();
    }
    hide(value, Within::Value)
}

/// A message, fit to show, that keeps its words around each secret.
pub fn sentence(message: &str) -> String {
    hide(message, Within::Sentence)
}

/// The stored words for an edit, fit to show. The release that wrote them may have known fewer secrets.
pub fn stored_edit(words: &str) -> String {
    let Some((subject, edit)) = words.split_once(": ") else {
        return sentence(words);
    };
    let (verb, object) = edit.split_once(' ').unwrap_or((edit, ""));
    if let Some(assignment) = object.strip_prefix("--")
        && let Some((flag, given)) = assignment.split_once('=')
    {
        return format!("{subject}: {verb} --{flag}={}", value(flag, given));
    }
    for link in [" in --", " from --"] {
        if let Some((item, flag)) = object.rsplit_once(link)
            && !flag.contains(' ')
        {
            return format!("{subject}: {verb} {}{link}{flag}", value(flag, item));
        }
    }
    sentence(words)
}

/// The same lines, with whatever follows the name of a secret hidden.
pub fn text(text: &str) -> String {
    let mut value_comes_next = false;
    let mut in_private_key = false;
    let mut shown = Vec::new();
    for line in text.split('\n') {
        let content = line.trim();
        let has_content = !content.is_empty() && !content.starts_with('#');
        let is_flag = content.trim_start_matches(QUOTES).starts_with("--");
        if in_private_key || (value_comes_next && has_content && !is_flag) {
            shown.push(HIDDEN.to_owned());
        } else {
            shown.push(hide(line, Within::Line));
        }
        in_private_key |= private_key_start(line).is_some();
        in_private_key &=
            !(line.contains("-----END") && line.rfind("-----END") > line.rfind("-----BEGIN"));
        if has_content || !value_comes_next {
            value_comes_next = ends_with_a_secrets_name(line);
        }
    }
    shown.join("\n")
}

/// What can be stored and compared in place of something that may be a secret. It is never shown.
pub fn digest(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&SHA256, bytes);
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn is_boolean(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_filler(c: char) -> bool {
    c.is_whitespace() || "\\\"'|>-".contains(c)
}

fn ends_with_a_secrets_name(line: &str) -> bool {
    let line = line.trim_end_matches(is_filler);
    let without_separator = line.strip_suffix(['=', ':']);
    let lead = without_separator.unwrap_or(line).trim_end_matches(QUOTES);
    let name = &lead[lead.trim_end_matches(is_in_name).len()..];
    (without_separator.is_some() || name.starts_with("--")) && is_secret_name(name)
}

fn hide(text: &str, within: Within) -> String {
    if let Some(start) = private_key_start(text) {
        return hide_by_name(&without_userinfo(&text[..start]), within) + HIDDEN;
    }
    hide_by_name(&without_userinfo(text), within)
}

fn hide_by_name(text: &str, within: Within) -> String {
    let mut shown = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(is_in_name) {
        shown += &rest[..start];
        rest = &rest[start..];
        let length = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len());
        // A full stop after it belongs to the sentence.
        let name = rest[..length].trim_end_matches('.');
        let before = shown.chars().next_back();
        if is_token(name) {
            shown += HIDDEN;
            rest = &rest[name.len()..];
        } else if let Some(secret) = secret_after(before, &rest[..length], &rest[length..], within)
        {
            shown.extend([&rest[..length + secret.start], HIDDEN]);
            rest = &rest[length + secret.end..];
        } else {
            shown += &rest[..length];
            rest = &rest[length..];
        }
    }
    shown + rest
}

/// Where in `rest` the value stands, if `name` is a secret's. `before` is the character before the name.
fn secret_after(
    before: Option<char>,
    name: &str,
    rest: &str,
    within: Within,
) -> Option<Range<usize>> {
    let is_flag = name.starts_with("--");
    let in_query = matches!(before, Some('?' | '&'));
    let unquoted = rest.trim_start_matches(['"', '\'', '\\']);
    let spaced = unquoted.trim_start_matches([' ', '\t']);
    let is_bearer = name.eq_ignore_ascii_case("bearer") && rest.starts_with(' ');
    let given = if let Some(given) = spaced.strip_prefix('=') {
        given
    } else if is_bearer {
        spaced
    } else if within == Within::Sentence {
        return None;
    } else if let Some(given) = unquoted.strip_prefix(':') {
        // The name of a file in an error message, or of a host before its port.
        if before == Some('/') {
            return None;
        }
        given
    } else if is_flag && spaced.len() < unquoted.len() && !spaced.starts_with("--") {
        spaced
    } else {
        return None;
    };

    let bare = given.trim_start_matches([' ', '"', '\'']);
    // Enough to judge the value by, however long the line is.
    let first_word = bare[..bare.floor_char_boundary(256)]
        .split(|c: char| c.is_whitespace() || ",;\"'".contains(c))
        .next()?;
    let is_secret = is_secret_name(name)
        || (in_query && is_secret_parameter(name))
        || (is_flag && is_key_itself(name, first_word));
    let is_placeholder =
        within == Within::Sentence && (first_word == "VALUE" || bare.starts_with(HIDDEN));
    if !is_secret
        || is_boolean(first_word.trim_end_matches('.'))
        || is_placeholder
        || given.chars().all(is_filler)
    {
        return None;
    }
    let start = rest.len() - given.len();
    Some(start..start + secret_length(given, in_query, within))
}

fn secret_length(given: &str, in_query: bool, within: Within) -> usize {
    let value = given.trim_start_matches(' ');
    let lead = given.len() - value.len();
    let length = if in_query {
        value.find(|c: char| c.is_whitespace() || "&\"".contains(c))
    } else if within == Within::Line || value.starts_with(['{', '[']) {
        None
    } else if let Some(quote) = value.chars().next().filter(|c| QUOTES.contains(c)) {
        value[1..].find(quote).map(|close| close + 2)
    } else if within == Within::Value {
        value.find(',')
    } else {
        value.find(char::is_whitespace)
    };
    lead + length.unwrap_or(value.len())
}

/// Hides `user:password@` before a host that has no scheme.
fn without_bare_userinfo(text: &str) -> String {
    let ends_a_word = |c: char| c.is_whitespace() || ",=\"'".contains(c);
    let mut shown = String::new();
    for word in text.split_inclusive(ends_a_word) {
        match word.rsplit_once('@') {
            // An image's tag and digest have that form too.
            Some((user, host))
                if user.contains(':') && !user.contains("://") && !host.starts_with("sha256:") =>
            {
                shown.extend([HIDDEN, "@", host]);
            }
            _ => shown += word,
        }
    }
    shown
}

fn without_userinfo(text: &str) -> String {
    let mut parts = text.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // People leave the slashes of a password unescaped, so a slash does not end the search.
        let authority = part.split(' ').next().unwrap_or_default();
        shown += "://";
        match authority.rfind('@') {
            Some(at) => {
                shown += HIDDEN;
                // An @ in a query has cut off the name that would mark the rest as a secret.
                let end = if authority[..at].contains('?') {
                    authority.len()
                } else {
                    at
                };
                shown += &part[end..];
            }
            None => shown += part,
        }
    }
    without_bare_userinfo(&shown)
}
