//! Undo, holds, the lock and the state folder.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::support::{KUBELITE, Ran, STATE, Tree, WRONG_NAME};

#[test]
fn undo_restores_every_byte_and_holds_the_edit_on_that_track() {
    let node = Tree::broken();
    let before = node.snapshot();
    node.run("hook undo").exits(2).says("no change to undo");
    node.run("hook repair").exits(0);
    node.run("hook undo --dry-run")
        .exits(0)
        .says("+--hostname-override");
    node.run("hook undo").exits(0).restarts(&[KUBELITE]);
    for (command, code) in [
        ("hook-refresh --pre-start", 0),
        ("hook-refresh", 0),
        ("hook check", 1),
        ("hook repair", 1),
    ] {
        let ran = node.run(command).exits(code).finds(
            "node-name",
            "manual",
            "hook repair --only node-name",
        );
        assert_eq!(ran.json()["holds"][0]["fix"], "node-name");
    }
    assert_eq!(node.snapshot(), before);
    node.run("hook check --track 1.29")
        .finds("node-name", "fixable", "");
    node.run("hook repair --only node-name")
        .exits(0)
        .finds("node-name", "fixed", "");
    let history = node.run("hook history").json()["history"].take();
    assert_eq!(
        [0, 1, 2].map(|index| history[index]["status"].as_str().unwrap()),
        ["applied", "applied", "undone"]
    );
}

#[test]
fn undo_refuses_after_an_edit_of_the_same_setting_and_keeps_any_other() {
    let node = Tree::broken();
    let before = node.snapshot();
    node.run("hook repair").exits(0);
    node.run("hook args set kube-proxy -- --oom-score-adj=2")
        .exits(0);
    node.edit("kube-proxy", "--oom-score-adj=2", "--oom-score-adj=3")
        .run("hook undo")
        .exits(2)
        .says("(--oom-score-adj)");
    node.edit(
        "kube-proxy",
        "--oom-score-adj=3",
        "--oom-score-adj=2\n# mine",
    )
    .run("hook undo")
    .exits(0);
    node.edit("kube-proxy", "# mine\n", "");
    node.run("hook undo").exits(0);
    assert_eq!(node.snapshot(), before);
}

#[test]
fn the_history_is_bounded() {
    let node = Tree::broken();
    (1..=53).for_each(|level| {
        drop(
            node.run(&format!("hook args set kubelet -- --oom-score-adj={level}"))
                .exits(0),
        )
    });
    let history = node.run("hook history").json()["history"].take();
    assert_eq!(
        (history.as_array().unwrap().len(), &history[0]["id"]),
        (50, &53.into())
    );
    for command in ["hook history 3", "hook undo 3"] {
        node.run(command).exits(2).says("no longer on record");
    }
}

#[test]
fn the_log_is_bounded() {
    let node = Tree::broken();
    node.run("hook repair").exits(0);
    node.append(&format!("{STATE}/log"), "x".repeat(300_000))
        .run("hook-refresh")
        .exits(0);
    node.run("hook-refresh").exits(0);
    assert!(node.read(&format!("{STATE}/log")).len() < 2000 && node.has(&format!("{STATE}/log.1")));
}

#[test]
fn the_mode_stays_and_the_state_is_private() {
    let node = Tree::broken();
    fs_err::set_permissions(node.path("kube-proxy"), PermissionsExt::from_mode(0o460)).unwrap();
    node.run("hook repair").exits(0);
    let mode = |name| node.path(name).metadata().unwrap().mode() & 0o7777;
    assert_eq!((mode("kube-proxy"), mode(STATE)), (0o460, 0o700));
}

#[test]
fn runs_that_only_look_write_nothing() {
    let node = Tree::broken();
    let before = node.snapshot();
    for command in [
        "hook repair --dry-run",
        "hook-install --dry-run",
        "hook-refresh --pre-start --dry-run",
        "hook-join --dry-run -- false",
    ] {
        node.run(command)
            .exits(0)
            .says("---hostname-override=10.0.0.12");
    }
    node.run("hook check").exits(1);
    assert!(node.snapshot() == before && !node.has(STATE));
}

#[test]
fn twenty_runs_at_once_make_one_change() {
    let node = Tree::broken();
    let runs: Vec<_> = (0..20)
        .map(|_| {
            node.command("hook repair")
                .stdout_capture()
                .start()
                .unwrap()
        })
        .collect();
    let restarted = runs
        .iter()
        .filter(|run| String::from_utf8_lossy(&run.wait().unwrap().stdout).contains("skipped"));
    assert_eq!(restarted.count(), 1);
}

#[test]
fn a_start_is_not_held_up_by_the_lock() {
    let node = Tree::broken();
    node.run("hook repair").exits(0);
    node.append("kube-proxy", WRONG_NAME);
    let hold = |name: &str| {
        std::fs::File::create(node.path(&format!("{STATE}/{name}")))
            .inspect(|file| file.lock().unwrap())
            .unwrap()
    };
    let lock = hold("lock");
    node.run("hook-refresh --pre-start")
        .exits(0)
        .finds("node-name", "fixable", "")
        .changes_nothing();

    // It would get the lock if it waited, but the holder is restarting services, so it does not wait.
    let restarting = hold("restarting");
    let start = node
        .command("hook-refresh --pre-start")
        .stdout_null()
        .start()
        .unwrap();
    start
        .wait_timeout(std::time::Duration::from_millis(1500))
        .unwrap();
    drop((lock, restarting));
    start.wait().unwrap();
    assert!(node.read("kube-proxy").contains(WRONG_NAME));
}

pub fn with_fixture(format: &str) -> Tree {
    let (node, fixture) = (
        Tree::broken(),
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures")
            .join(format),
    );
    node.copy_in(&Tree::at(fixture.join("state"), "/"), STATE);
    node.copy_in(&Tree::at(fixture.join("node"), "/"), "/");
    node
}

/// The fixture has a change, its undo with a hold, an owed restart, a pending join, an interrupted change and settings.
#[test]
fn format_1_opens_whole() {
    let node = with_fixture("format-1");
    let history = node.run("hook history").exits(0).json()["history"].take();
    assert_eq!(
        [0, 1, 2].map(|index| history[index]["status"].as_str().unwrap()),
        ["interrupted", "applied", "undone"]
    );
    node.run("hook-refresh")
        .exits(0)
        .finds("node-name", "manual", "held")
        .changes_nothing();
    node.run("hook repair")
        .exits(1)
        .finds("journal", "fixed", "change 3")
        .finds("join", "fixed", "--register-with-taints");
    assert!(
        node.read("kube-scheduler").ends_with("--v=3\n")
            && node.read("kubelet").contains("--logtostderr")
    );
}

#[test]
fn state_from_a_newer_release_is_left_alone() {
    let node = with_fixture("format-1");
    let before = node.write(&format!("{STATE}/format"), "2\n").snapshot();
    node.run("hook repair")
        .exits(2)
        .says("from a newer release");
    node.run("hook-refresh --pre-start")
        .exits(0)
        .says("from a newer release");
    assert!(node.snapshot() == before && node.has(&format!("{STATE}/journal/entry.json")));
}

#[test]
fn only_a_change_to_a_revisions_own_files_is_bound_to_that_revision() {
    for (node, snap, code) in [(Tree::broken(), "microk8s", 2), (Tree::k8s(), "k8s", 0)] {
        node.run("hook args set kubelet -- --oom-score-adj=2")
            .exits(0);
        refresh(&node, snap);
        node.run("hook undo").exits(code);
        assert_eq!(
            node.read("kubelet").contains("--oom-score-adj=2"),
            code == 2
        );
    }
}

#[test]
fn a_refresh_does_not_leave_half_of_an_interrupted_change() {
    let mut halves = 0;
    for step in 1.. {
        let node = Tree::broken();
        node.append("kubelet", "--logtostderr\n");
        if Ran::of(
            &node
                .command("hook repair")
                .env("NODEHOOKS_FAIL", format!("kill:{step}")),
        )
        .code
            == 0
        {
            break;
        }
        let is_half = || {
            node.read("kubelet").contains("--logtostderr")
                != node.read("kube-proxy").contains(WRONG_NAME)
        };
        halves += u32::from(is_half());
        refresh(&node, "microk8s");
        node.run("hook repair --only args-syntax").exits(0);
        assert!(!is_half(), "step {step}");
    }
    assert!(halves > 0);
}

fn refresh(node: &Tree, snap: &str) {
    let folder = node.path(&format!("/var/snap/{snap}"));
    duct::cmd!("sh", "-ec", "mv 100 101; ln -sfn 101 current")
        .dir(folder)
        .run()
        .unwrap();
}
