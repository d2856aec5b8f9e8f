//! Faults injected at each durable step. Only a debug build has the fail points.
#![cfg(debug_assertions)]

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::support::{CONFIG, Ran, Role, STATE, Tree, WRONG_NAME};

/// A change to seven files that also creates two.
fn template() -> Tree {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.write(CONFIG, "[apiserver]\nport = 2040\nadvertise-address = '10.0.0.10'\nbackends = ['10.0.0.11:2040']\n");
    node.append("kube-proxy", WRONG_NAME);
    node
}

fn copy_of(template: &Tree) -> Tree {
    let node = Tree::empty(&template.args);
    node.snap("microk8s", "");
    node.copy_in(template, "/");
    node
}

fn failing(node: &Tree, command: &str, fault: &str) -> Ran {
    Ran::of(&node.command(command).env("NODEHOOKS_FAIL", fault))
}

fn at_every_step(fault: &str, next_run: &str) {
    let template = template();
    let (before, repaired) = (template.snapshot(), copy_of(&template));
    repaired.run("hook repair").exits(0);
    let after = repaired.snapshot();
    for step in 1.. {
        let node = copy_of(&template);
        let failed = failing(&node, "hook repair", &format!("{fault}:{step}"));
        if failed.code == 0 && failed.stderr.is_empty() {
            return assert!(step > 80, "only {step} steps were tried");
        }
        let now = node.snapshot();
        assert!(
            after
                .iter()
                .all(|(path, new)| now.get(path) == Some(new) || now.get(path) == before.get(path)),
            "torn at {step}"
        );
        match (fault, failed.code) {
            ("full", 2) => assert!(
                now == before && failed.stderr.contains("No space left"),
                "step {step}: {failed}"
            ),
            ("full", _) => assert!(now == after, "step {step}: {failed}"),
            _ => assert_eq!(failed.code, -1),
        }
        let journaled = node.has(&format!("{STATE}/journal"));
        node.run(if journaled { next_run } else { "hook repair" })
            .exits(0);
        assert!(node.snapshot() == after, "not finished after step {step}");
        let history = node.run("hook history").exits(0).json()["history"].take();
        assert!(
            history.as_array().unwrap().len() == 1 && history[0]["status"] == "applied",
            "step {step}: {history}"
        );
        if step % 10 == 0 {
            node.run("hook undo").exits(0);
            assert!(node.snapshot() == before, "not undone after step {step}");
        }
    }
}

#[test]
fn a_kill_at_any_step_is_finished_by_the_next_start() {
    at_every_step("kill", "hook-refresh --pre-start");
}

#[test]
fn a_full_disk_at_any_step_loses_nothing() {
    at_every_step("full", "hook repair");
}

/// A broken worker whose repair was killed with the journal written and the file not yet swapped.
fn interrupted() -> Tree {
    let staged = (1..)
        .map(|step| (Tree::broken(), step))
        .find(|(node, step)| {
            failing(node, "hook repair", &format!("kill:{step}")).exits(-1);
            node.has(".kube-proxy.nodehooks-new")
        });
    staged.unwrap().0
}

#[test]
fn an_interrupted_change_is_not_replayed_over_an_edit_or_on_another_revision() {
    let node = interrupted();
    node.run("hook check")
        .exits(1)
        .finds("journal", "fixable", "interrupted");
    node.append("kube-proxy", "--oom-score-adj=9\n")
        .run("hook repair")
        .exits(0)
        .finds("journal", "note", "dropped");
    assert!(
        node.read("kube-proxy")
            .ends_with(".config\n--oom-score-adj=9\n")
            && !node.has(".kube-proxy.nodehooks-new")
    );

    let node = interrupted();
    fs_err::rename(
        node.path("/var/snap/microk8s/100"),
        node.path("/var/snap/microk8s/99"),
    )
    .unwrap();
    std::os::unix::fs::symlink(
        "99",
        node.remove("/var/snap/microk8s/current")
            .path("/var/snap/microk8s/current"),
    )
    .unwrap();
    node.run("hook repair --skip node-name")
        .exits(0)
        .finds("journal", "note", "dropped")
        .changes_nothing();
}

#[test]
fn a_damaged_journal_is_named_and_left() {
    for (file, text) in [("entry.json", "{\"id\""), ("0.after", "--clu")] {
        let node = interrupted();
        let before = node
            .write(&format!("{STATE}/journal/{file}"), text)
            .snapshot();
        node.run("hook repair")
            .exits(2)
            .says("/var/lib/nodehooks/journal is damaged");
        node.run("hook-refresh --pre-start")
            .exits(0)
            .says("is damaged");
        assert!(node.snapshot() == before && node.read(&format!("{STATE}/journal/{file}")) == text);
    }
}

#[test]
fn an_edit_by_someone_else_at_any_step_is_kept() {
    for step in 1.. {
        let node = Tree::broken();
        let running = node
            .command("hook repair")
            .env("NODEHOOKS_FAIL", format!("stop:{step}"))
            .stdout_null()
            .unchecked()
            .start()
            .unwrap();
        let pid = Pid::from_raw(running.pids()[0] as i32);
        let (_, status) = waitpid(pid, WaitOptions::UNTRACED).unwrap().unwrap();
        if !status.stopped() {
            return assert!(step > 20);
        }
        node.append("kube-proxy", "--oom-score-adj=9\n");
        kill_process(pid.unwrap(), Signal::CONT).unwrap();
        assert!(running.wait().unwrap().status.success(), "step {step}");
        assert!(
            node.read("kube-proxy")
                .ends_with(".config\n--oom-score-adj=9\n"),
            "step {step}: {}",
            node.read("kube-proxy")
        );
    }
}
