//! Keeps keys, tokens and passwords out of everything that is printed, logged or listed.

const HIDDEN: &str = "<hidden>";

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "-");
    // `user` and `users` open the credentials of a kubeconfig that was saved on one line.
    let endings = [
        "token",
        "password",
        "passwd",
        "secret",
        "key-data",
        "api-key",
        "access-key",
        "url-header",
    ];
    endings.iter().any(|end| name.ends_with(end))
        || matches!(name.as_str(), "user" | "users" | "authorization")
}

/// A flag's value, fit to show.
pub fn value(flag: &str, value: &str) -> String {
    if is_secret(flag) {
        HIDDEN.into()
    } else {
        without_url_credentials(value)
    }
}

/// The same lines, with whatever follows the name of a secret hidden.
pub fn text(text: &str) -> String {
    let mut value_comes_next = false;
    let mut shown = Vec::new();
    for line in text.split('\n') {
        let secret = secret_starts(line);
        let ends_with_a_name = secret.is_some_and(|at| is_blank(&line[at..]));
        let has_content = !line.trim().is_empty() && !line.trim_start().starts_with('#');
        if value_comes_next && has_content {
            shown.push(HIDDEN.to_owned());
            value_comes_next = ends_with_a_name;
        } else if ends_with_a_name {
            shown.push(without_url_credentials(line));
            value_comes_next = true;
        } else if let Some(at) = secret {
            shown.push(without_url_credentials(&line[..at]) + HIDDEN);
        } else {
            shown.push(without_url_credentials(line));
        }
    }
    shown.join("\n")
}

fn is_blank(rest: &str) -> bool {
    rest.trim_matches(|c: char| c.is_whitespace() || "\\\"'|>-".contains(c))
        .is_empty()
}

/// Where the value of the first secret on the line begins.
fn secret_starts(line: &str) -> Option<usize> {
    let mut start = 0;
    for name in line.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_') {
        let rest = &line[start + name.len()..];
        let after_quotes = rest.trim_start_matches(['"', '\'']);
        let separator = after_quotes.chars().next();
        let names_a_value = matches!(separator, Some('=' | ':')) || name.starts_with("--");
        if is_secret(name) && names_a_value {
            let separator_at = line.len() - after_quotes.len();
            return Some(separator_at + separator.map_or(0, char::len_utf8));
        }
        start += name.len() + rest.chars().next().map_or(0, char::len_utf8);
    }
    None
}

fn without_url_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // People leave the slashes of a password unescaped, so a slash does not end the search.
        let authority = part.split(' ').next().unwrap_or_default();
        shown += "://";
        match authority.rfind('@') {
            Some(at) => shown.extend([HIDDEN, &part[at..]]),
            None => shown += part,
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::text;

    #[test]
    fn secrets_are_hidden_in_every_spelling() {
        for input in [
            "--token=hunter2",
            "--v=2 --storage_driver_password hunter2",
            "--token\n# why\n\nhunter2",
            "\"--token\" \\\n  hunter2",
            "--etcd-servers=https://a:2379,https://root:hunter2@b:2379",
            "--etcd-servers=https://root:a/hunter2@b:2379",
            "--manifest-url-header=X-Key:hunter2",
            "Authorization: Bearer hunter2",
            "    client-key-data: hunter2",
            r#"{"users":[{"user":{"exec":{"env":[{"value":"hunter2"}]}}}]}"#,
            "# é old token: hunter2",
        ] {
            let shown = text(input);
            assert!(!shown.contains("hunter2"), "{shown}");
            assert_eq!(shown.lines().count(), input.lines().count());
        }
    }

    #[test]
    fn ordinary_flags_stay() {
        let input = "--token-auth-file=/a\n--authentication-token-webhook=true\n    server: https://10.0.0.1:6443\n";
        assert_eq!(text(input), input);
    }
}
