//! What a secret is called, and what one looks like.

/// In lower case and without separators, so that every spelling matches.
const ENDINGS: [&str; 34] = [
    "token",
    "tokens",
    "password",
    "passwords",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "secrets",
    "credential",
    "credentials",
    "creds",
    "authorization",
    "bearer",
    "basicauth",
    "cookie",
    "signature",
    "jwt",
    "urlheader",
    "keydata",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "privkey",
    "certificatekey",
    "encryptionkey",
    "signingkey",
    "sharedkey",
    "accountkey",
    "masterkey",
    "sessionkey",
    "authkey",
    "licensekey",
];

/// After one of the endings, these still name the secret itself, as `file` or `ttl` would not.
const FORMS: [&str; 8] = ["value", "data", "string", "base", "b", "hash", "pem", "id"];

fn letters(name: &str) -> String {
    let letters = name.chars().filter(char::is_ascii_alphabetic);
    letters.map(|letter| letter.to_ascii_lowercase()).collect()
}

fn last_word(name: &str) -> &str {
    name.rsplit(['-', '_', '.']).next().unwrap_or_default()
}

pub fn is_secret_name(name: &str) -> bool {
    let letters = letters(name);
    match letters.as_str() {
        // A switch of the controller manager.
        "" | "useserviceaccountcredentials" => return false,
        // `user` and `users` open the credentials of a kubeconfig that was saved on one line.
        "user" | "users" | "auth" => return true,
        _ => {}
    }
    let has_ending = |letters: &str| ENDINGS.iter().any(|ending| letters.ends_with(ending));
    let mut without_form = FORMS.iter().filter_map(|form| letters.strip_suffix(form));
    has_ending(&letters)
        || without_form.any(has_ending)
        || last_word(name).eq_ignore_ascii_case("pass")
        || name.ends_with("Pass")
}

/// Some flags that end in `key` take a key's path, and others the key.
pub fn is_key_itself(flag: &str, value: &str) -> bool {
    let is_path = value.is_empty()
        || value.starts_with(['/', '$', '.', '~'])
        || [".key", ".pem"].iter().any(|end| value.contains(end));
    letters(flag).ends_with("key") && !is_path
}

/// Names that mean a secret only in a URL's query.
pub fn is_secret_parameter(name: &str) -> bool {
    let letters = letters(name);
    letters.ends_with("key") || matches!(letters.as_str(), "sig" | "code")
}

/// A bootstrap token or a JSON web token, which is a secret wherever it stands.
pub fn is_token(word: &str) -> bool {
    let Some((head, tail)) = word.split_once('.') else {
        return false;
    };
    let is_plain = |part: &str| part.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
    let is_bootstrap = head.len() == 6 && tail.len() == 16 && is_plain(head) && is_plain(tail);
    is_bootstrap || (head.starts_with("eyJ") && tail.contains('.'))
}

/// Where a PEM block that holds a private key begins.
pub fn private_key_start(text: &str) -> Option<usize> {
    if !text.contains("PRIVATE KEY") {
        return None;
    }
    text.find("-----BEGIN")
}
