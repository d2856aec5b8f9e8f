use super::{sentence, stored_edit, text, value};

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
        "--secret-key=hunter2",
        "--hmac-key hunter2",
        "AWS_SECRET_ACCESS_KEY=hunter2",
        "clientSecret = \"hunter2\"",
        r#"msg="{\"Passphrase\":\"hunter2\"}""#,
        "db.pass=hunter2",
        "sent bearer hunter2",
        "GET https://a/b?x=1&sig=hunter2 failed",
        "https://a/b?password=a@hunter2",
        "joining with abc123.hunter2hunter2ab.",
        "eyJhbGci.hunter2.c2ln",
        "a\n-----BEGIN EC PRIVATE KEY-----\nAAAA\nhunter2\n-----END EC PRIVATE KEY-----\nb",
        r"key -----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
    ] {
        let shown = text(input);
        assert!(!shown.contains("hunter2"), "{shown}");
        assert_eq!(shown.lines().count(), input.lines().count());
    }
}

#[test]
fn ordinary_flags_stay() {
    let input = "--token-auth-file=/a\n--authentication-token-webhook=true\n--tls-private-key-file /k\n\
        --kubelet-client-key=${SNAP_DATA}/k\n--use-service-account-credentials\n--v=2\n\
        --feature-gates=BoundToken=true,A=false\n--node-labels=key=a\n    server: https://10.0.0.1:6443?timeout=1s\n\
        open /run/secrets/token: permission denied\n";
    assert_eq!(text(input), input);
}

#[test]
fn of_the_flags_that_kubernetes_has_only_two_are_secrets() {
    let rows = include_str!("../kube/flags.tsv").lines();
    let mut flags: Vec<&str> = rows
        .filter_map(|row| Some(row.split_once('\t')?.0))
        .collect();
    flags.retain(|flag| !flag.starts_with('#') && value(flag, "/a/b") != "/a/b");
    flags.dedup();
    assert_eq!(flags, ["manifest-url-header", "storage-driver-password"]);
}

#[test]
fn the_lines_after_a_private_key_are_shown() {
    let input = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n--v=2";
    assert_eq!(text(input), "<hidden>\n<hidden>\n<hidden>\n--v=2");
}

#[test]
fn a_value_loses_only_its_secret_items() {
    let shown = value("node-labels", "a=b,example.com/api-token=x y,c=d");
    assert_eq!(shown, "a=b,example.com/api-token=<hidden>,c=d");
    let shown = value("manifest-url", "https://u:p@a/m?key=x&page=2");
    assert_eq!(shown, "https://<hidden>@a/m?key=<hidden>&page=2");
}

#[test]
fn a_sentence_keeps_its_words() {
    let shown = sentence("cannot edit --token: it has password=x in it");
    assert_eq!(shown, "cannot edit --token: it has password=<hidden> in it");
    for kept in ["write --token=VALUE", "set --token=<hidden>; set --v=2."] {
        assert_eq!(sentence(kept), kept);
    }
}

#[test]
fn stored_edits_are_hidden_by_todays_rules() {
    for (stored, shown) in [
        ("set --secret-key=a b", "set --secret-key=<hidden>"),
        (
            "set secret=a in --node-labels",
            "set secret=<hidden> in --node-labels",
        ),
        (
            "remove a from --credentials",
            "remove <hidden> from --credentials",
        ),
        ("remove --secret-key", "remove --secret-key"),
        ("rename --token to --secret", "rename --token to --secret"),
    ] {
        assert_eq!(
            stored_edit(&format!("kubelet: {stored}")),
            format!("kubelet: {shown}")
        );
    }
}
