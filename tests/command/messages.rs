//! The main messages, word for word. `UPDATE_MESSAGES=1 cargo test messages` writes the snapshots anew.

use std::path::Path;

use crate::history::with_fixture;
use crate::support::{CONFIG, Ran, Role, Tree};

const HOOK: &str = env!("CARGO_BIN_EXE_hook");
const REPO: &str = env!("CARGO_MANIFEST_DIR");

fn text_of(program: &Path, node: &Tree, line: &str) -> Ran {
    let root = ["--root", node.root.to_str().unwrap()];
    Ran::of(&duct::cmd(program, root.into_iter().chain(line.split(' '))))
}

/// What a terminal shows of these commands.
fn transcript(node: &Tree, lines: &[&str]) -> String {
    let mut transcript = String::new();
    for line in lines {
        let ran = text_of(HOOK.as_ref(), node, line);
        transcript += &format!("$ hook {line}\n{}{}", ran.stdout, ran.stderr);
    }
    transcript
}

#[track_caller]
fn pin(name: &str, node: &Tree, lines: &[&str]) {
    let path = Path::new(REPO).join(format!("tests/fixtures/messages/{name}.txt"));
    let shown = transcript(node, lines);
    if std::env::var_os("UPDATE_MESSAGES").is_some() {
        fs_err::write(&path, &shown).unwrap();
    }
    assert_eq!(shown, fs_err::read_to_string(path).unwrap());
}

#[test]
fn a_healthy_node_has_no_note() {
    let microk8s = Tree::microk8s("1.28.3", Role::ControlPlane);
    microk8s.append("kube-apiserver", "--advertise-address=10.0.0.77\n");
    pin("healthy", &microk8s, &["check"]);
    for node in [Tree::k8s(), Tree::kubeadm(Role::ControlPlane)] {
        let shown = transcript(&node, &["check"]);
        assert!(!shown.contains("note"), "{shown}");
    }
    let unchecked = microk8s.run("hook check").json()["unchecked"].take();
    assert_eq!(unchecked.as_array().unwrap().len(), 2);
}

#[test]
fn a_fix_from_its_finding_to_its_hold() {
    let commands = ["check", "repair --dry-run", "repair", "undo", "check"];
    pin("fix", &Tree::broken(), &commands);
}

#[test]
fn faults_that_stop_a_daemon() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.append("kubelet", "--max-pods=25O\n--max-pod=9\n--logtostderr\n")
        .append("kube-proxy", "--v=\u{201c}2\u{201d}\n")
        .append(
            "kube-scheduler",
            "--feature-gates=EphemeralContainers=true\n",
        )
        .append(
            "kube-apiserver",
            "--oidc-issuer-url=https://id.example.test\n",
        )
        .remove("../certs/ca.crt");
    pin("faults", &node, &["check"]);
}

#[test]
fn an_upgrade() {
    let node = Tree::microk8s("1.25.16", Role::Worker);
    node.append("kubelet", "--container-runtime=remote\n--logtostderr\n");
    pin(
        "upgrade",
        &node,
        &["check --track 1.27", "repair --track 1.27 --dry-run"],
    );
}

#[test]
fn edits_that_are_refused_or_explained() {
    let node = Tree::kubeadm(Role::ControlPlane);
    let commands = [
        "args set kubelet -- --max-pods=25O",
        "args set kube-apiserver -- --audit-policy-file=/srv/audit.yaml",
        "args set kube-apiserver -- --event-ttl=2h",
    ];
    pin("edits", &node, &commands);
}

#[test]
fn settings_and_patches() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.write(CONFIG, "apiserver.port = 10250\n").write(
        "/etc/nodehooks/patches.d/more-pods.toml",
        "summary = 'Allow more pods'\nedit = [{ component = 'kubelet', flag = '--max-pods', set = '250' }]\n",
    );
    let commands = [
        "check",
        "repair --only more-pods",
        "undo",
        "check --only more-pods",
    ];
    pin("settings", &node, &commands);
}

#[test]
fn a_restore() {
    let node = with_fixture("last-good");
    node.edit("kubelet.yaml", "110", "many");
    pin("restore", &node, &["diff", "restore"]);
}

#[test]
fn other_distributions_are_named() {
    for (trace, name) in [
        ("/var/lib/rancher/k3s/agent/x", "k3s"),
        ("/etc/rancher/rke2/config.yaml", "RKE2"),
        ("/usr/local/bin/k0s", "k0s"),
    ] {
        let node = Tree::empty("/");
        node.write(trace, "");
        node.run("hook repair")
            .exits(2)
            .says(name)
            .says("not supported");
    }
}

#[test]
fn messages_quote_the_name_that_the_program_was_run_by() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("nodehooks");
    fs_err::os::unix::fs::symlink(HOOK, &program).unwrap();
    let node = Tree::broken();
    for (line, expected) in [
        ("check", "`nodehooks repair`"),
        ("check --json", "`nodehooks repair`"),
        ("undo", "`nodehooks history`"),
        ("fixes removed-flags", "`nodehooks repair`"),
        ("--help", "sudo nodehooks check"),
        ("args --help", "sudo nodehooks args get"),
        ("man", "nodehooks demo"),
        ("completions bash", "_nodehooks"),
    ] {
        text_of(&program, &node, line)
            .says(expected)
            .never_says("`hook ")
            .never_says("sudo hook ");
    }
}

#[test]
fn a_long_wait_says_what_it_is_for() {
    let node = Tree::broken();
    node.write("/var/lib/nodehooks/lock", "");
    let lock = fs_err::File::open(node.path("/var/lib/nodehooks/lock")).unwrap();
    lock.file().lock().unwrap();
    let command = duct::cmd!(HOOK, "repair", "--root", &node.root);
    let output = command.stderr_to_stdout().reader().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(output)).map(Result::unwrap);
    assert_eq!(
        lines.next().unwrap(),
        "Waiting for another run of nodehooks to end"
    );
    drop(lock);
    assert_eq!(lines.last().unwrap(), "1 file changed.");
}
