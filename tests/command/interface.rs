//! What scripts and the docs rely on.

use std::path::Path;

use serde_json::json;

use crate::support::{CONFIG, KUBELITE, Ran, Role, Tree};

const HOOK: &str = env!("CARGO_BIN_EXE_hook");
const REPO: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_json_document_has_its_fields() {
    let mut document = Tree::broken()
        .run("hook repair --only node-name")
        .exits(0)
        .json();
    assert!(
        document["diff"].take().is_string()
            && document["findings"][0]["message"].take().is_string()
            && document["findings"][0]["headline"].take().is_string()
    );
    let file = "/var/snap/microk8s/current/args/kube-proxy";
    let expected = json!({
        "schema": 1, "nodehooks": env!("CARGO_PKG_VERSION"), "track": null,
        "node": {"name": "w1", "distribution": "microk8s", "role": "worker", "version": "1.28.3"},
        "findings": [{"fix": "node-name", "status": "fixed", "kind": "names-differ", "setting": null, "message": null, "headline": null, "remedy": "drop kube-proxy's --hostname-override", "file": file, "line": 3, "component": "kube-proxy", "fatal": false, "details": []}],
        "daemons": [],
    "services": [],
    "files": [],
    "ready": null,
    "conditions": [],
        "changed": [file], "diff": null, "restarts": [{"service": KUBELITE, "status": "skipped"}],
        "unchecked": [], "holds": [], "owed": [], "wiring": "none", "wiring_changed": [],
        "dry_run": false, "rolled_back": false, "still_down": false, "log": [], "error": null,
    });
    assert_eq!(document, expected);
}

#[test]
fn the_readme_shows_the_demos_real_output_and_its_next_commands_work() {
    let scratch = tempfile::tempdir().unwrap();
    let shown = Ran::of(
        &duct::cmd!(HOOK, "demo")
            .env("TMPDIR", scratch.path())
            .env("CARGO", "cargo"),
    )
    .exits(0)
    .stdout;
    let folder = fs_err::read_dir(scratch.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let readme = fs_err::read_to_string(Path::new(REPO).join("README.md")).unwrap();
    assert!(
        readme.contains(&shown.replace(folder.to_str().unwrap(), "/tmp/nodehooks-demo-XXXXXX")),
        "{shown}"
    );
    let next = shown
        .lines()
        .filter_map(|line| line.strip_prefix("  cargo run -q -- "));
    assert_eq!(
        next.map(|line| Ran::of(&duct::cmd(HOOK, line.split(' '))).code)
            .collect::<Vec<_>>(),
        [0, 0, 1]
    );
}

#[test]
fn without_a_distribution_it_says_what_it_looked_for() {
    let node = Tree::empty("/");
    node.run("hook check")
        .exits(2)
        .says("/snap/microk8s/current")
        .says("/snap/k8s/current")
        .says("kubeadm-flags.env");
    node.run("hook-install").exits(0);
    assert!(
        [
            "snap.microk8s.daemon-kubelite",
            "snap.k8s.kube-proxy",
            "kubelet"
        ]
        .iter()
        .all(|unit| node.has(&format!(
            "/etc/systemd/system/{unit}.service.d/nodehooks.conf"
        )))
    );
}

#[test]
fn wiring_comes_and_goes_and_leaves_the_repairs() {
    let node = Tree::kubeadm(Role::Worker);
    let before = node
        .write("/etc/systemd/system/kubelet.service.d/other.conf", "")
        .snapshot();
    assert_eq!(
        node.run("hook-install").exits(0).restarts(&[]).json()["wiring"],
        "wired"
    );
    assert!(
        node.read("/etc/systemd/system/kubelet.service.d/nodehooks.conf")
            .contains("\nExecStartPre=-/usr/local/bin/hook-refresh --pre-start\n")
    );
    assert_eq!(node.run("hook-install").json()["wiring_changed"], json!([]));
    node.run("hook-install --remove --purge").exits(0);
    assert!(node.snapshot() == before && !node.has("/var/lib/nodehooks"));
}

#[test]
fn audit_and_skip_hold_the_hooks_back() {
    let node = Tree::broken();
    for settings in ["mode = 'audit'", "skip = ['node-name']"] {
        for command in [
            "hook-install",
            "hook-join",
            "hook-refresh",
            "hook-refresh --pre-start",
        ] {
            node.write(CONFIG, settings)
                .run(command)
                .exits(0)
                .changes_nothing();
        }
    }
    node.run("hook repair").exits(0).changes_nothing();
    node.write(
        "/var/snap/nodehooks/current/settings.json",
        "{\"skip\": \"revision-paths\", \"mode\": \"audit\"}",
    );
    node.run("hook-refresh --pre-start")
        .finds("node-name", "fixable", "");
    node.run("hook repair --skip node-name").changes_nothing();
    node.run("hook repair --only nope").exits(2);
    node.run("hook repair").finds("node-name", "fixed", "");
}

#[test]
fn a_fork_adds_itself_with_one_profile() {
    let node = Tree::empty("/var/snap/fork/common/args");
    node.snap("fork", "1.34.0");
    let profile =
        fs_err::read_to_string(Path::new(REPO).join("src/node/profiles/k8s.toml")).unwrap();
    node.write(
        "/etc/nodehooks/profiles.d/fork.toml",
        profile.replace("k8s", "fork"),
    )
    .write("../lock/worker", "");
    node.write("kubelet", "--v=1\n")
        .write("kube-proxy", "--v=1\n--hostname-override=x\n");
    node.run("hook repair")
        .exits(0)
        .restarts(&["fork.kube-proxy"]);
}

#[test]
fn each_binary_has_a_version_and_examples() {
    for name in ["hook", "hook-install", "hook-join", "hook-refresh"] {
        let run =
            |option| Ran::of(&duct::cmd!(Path::new(HOOK).with_file_name(name), option)).exits(0);
        run("--version").says(&format!("{name} {}", env!("CARGO_PKG_VERSION")));
        run("--help").says("Examples:");
    }
    Ran::of(&duct::cmd!(HOOK, "completions", "bash"))
        .exits(0)
        .says("--no-restart");
}

/// Each module may use only those before it.
#[test]
fn data_flows_one_way() {
    let layers = [
        "secrets",
        "terminal",
        "kube",
        "syntax",
        "host",
        "node",
        "probe",
        "finding",
        "fixes",
        "checks",
        "judge",
        "standalone",
        "join",
        "plan",
        "store",
        "observe",
        "diagnosis",
        "restart",
        "report",
        "run",
        "backport",
        "commands",
    ];
    let sources = Tree::at(Path::new(REPO).join("src"), "/").snapshot();
    for (path, bytes) in sources
        .iter()
        .filter(|(path, _)| path.extension().is_some_and(|end| end == "rs"))
    {
        let module = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
        let Some(layer) = layers.iter().position(|layer| module == *layer) else {
            assert!(
                ["lib", "main"].iter().any(|name| module == *name),
                "{module:?} has no place among the layers"
            );
            continue;
        };
        let text = String::from_utf8_lossy(bytes);
        assert!(
            !layers[layer + 1..]
                .iter()
                .any(|later| text.contains(&format!("crate::{later}"))),
            "{path:?} uses a later layer"
        );
    }
}

#[test]
fn the_live_checks_have_ids_and_do_not_run_under_root() {
    let node = Tree::k8s();
    let ran = node.run("hook check --only daemons --only swap").exits(0);
    assert_eq!(ran.json()["daemons"], serde_json::json!([]));
    assert_eq!(ran.json()["findings"], serde_json::json!([]));
    node.run("hook fixes held-ports")
        .exits(0)
        .says("another process");
}

#[test]
fn a_finding_has_its_kind_and_its_setting() {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    node.append(
        "kubelet",
        "--log-dir=/a\n--max-pods=25O\n--feature-gates=CSIMigration=true\n",
    );
    let mut report = node.run("hook check").json();
    let findings = report["findings"].as_array_mut().unwrap();
    findings.retain(|it| it["fatal"] == true);
    let found = findings
        .iter()
        .map(|it| format!("{} {}", it["kind"], it["setting"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(found),
        [
            "removed-flag log-dir",
            "removed-gate feature-gates=CSIMigration",
            "bad-setting max-pods"
        ]
    );
}
