//! What must not reach a terminal or a log: secrets, and characters that steer.

use std::path::Path;

use crate::support::{Ran, Role, Tree};

const PATCH: &str = "/etc/nodehooks/patches.d/odd.toml";

fn as_text(node: &Tree, line: &str) -> Ran {
    let hook = Path::new(env!("CARGO_BIN_EXE_hook"));
    let root = ["--root", node.root.to_str().unwrap()];
    Ran::of(&duct::cmd(hook, root.into_iter().chain(line.split(' '))))
}

#[test]
fn no_command_shows_a_secret_in_text_or_json() {
    for run in [as_text, |node: &Tree, line: &str| {
        node.run(&format!("hook {line}"))
    }] {
        let node = Tree::microk8s("1.28.3", Role::Worker);
        node.append(
            "kubelet",
            "--manifest-url=https://a.example/m?token=hunter2\n",
        );
        node.write(
            PATCH,
            "summary = 'Keys'\nedit = [\n\
             { component = 'kubelet', flag = '--storage-driver-password', set = 'hunter2' },\n\
             { component = 'kubelet', flag = '--node-labels', set = 'passphrase=hunter2' }]\n",
        );
        for line in [
            "fixes odd",
            "repair",
            "args get kubelet",
            "history",
            "undo",
            "check",
        ] {
            run(&node, line)
                .says("--storage-driver-password")
                .says("<hidden>")
                .never_says("hunter2");
        }
        run(&node, "check").says("set passphrase=<hidden> in --node-labels");
    }
}

#[test]
fn no_command_lets_a_file_steer_the_terminal() {
    const ODD: &str = "a\u{1b}[2J\u{9b}\u{202e}b";
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.append("kubelet", format!("--provider-id={ODD}\n"));
    let summary = r#"summary = "a\u001b[2J\u009b\u202eb""#;
    node.write(
        PATCH,
        format!("{summary}\nedit = [{{ component = 'kubelet', flag = '--v', set = '2' }}]\n"),
    );
    let json = node
        .run("hook args get kubelet")
        .never_says("\u{9b}")
        .never_says("\u{202e}")
        .json();
    assert_eq!(json["flags"]["--provider-id"], ODD);

    let is_spelt_out = |line| {
        let ran = as_text(&node, line).says(r"a\u{1b}[2J\u{9b}\u{202e}b");
        ran.never_says("\u{1b}")
            .never_says("\u{9b}")
            .never_says("\u{202e}");
    };
    for line in [
        "args get kubelet",
        "fixes",
        "fixes odd",
        "repair",
        "args unset kubelet -- --provider-id",
    ] {
        is_spelt_out(line);
    }
    // This error goes to stderr, and quotes the key.
    node.write(crate::support::CONFIG, r#""a\u001b[2J\u009b\u202eb" = 1"#);
    is_spelt_out("repair");
}
