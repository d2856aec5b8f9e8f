//! An undo that is killed, or that goes back to fatal settings.

use crate::support::{Role, Tree};

#[test]
fn an_undo_to_fatal_settings_goes_ahead_with_a_warning() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    let before = node.append("kubelet", "--logtostderr\n").snapshot();
    node.run("hook repair").exits(0);
    for command in ["hook undo --dry-run", "hook undo"] {
        node.run(command)
            .exits(0)
            .finds("undo", "note", "brings back a fatal fault");
    }
    assert!(node.snapshot() == before);
}

/// Only a debug build has the fail points.
#[cfg(debug_assertions)]
mod killed {
    use crate::support::{Ran, Role, Tree, WRONG_NAME};

    const FIRST_CHANGE: &str = "--max-pods=200";

    /// The second of two changes edits two files.
    fn with_two_changes() -> Tree {
        let node = Tree::microk8s("1.28.3", Role::Worker);
        node.run(&format!("hook args set kubelet -- {FIRST_CHANGE}"))
            .exits(0);
        node.append("kube-proxy", WRONG_NAME)
            .append("kubelet", "--logtostderr\n");
        node.run("hook repair").exits(0);
        node
    }

    /// What the report says that the undo is of.
    fn subject(undo: &Ran) -> String {
        let findings = undo.json()["findings"].take();
        let mut findings = findings.as_array().unwrap().iter();
        let found = findings.find(|found| found["fix"] == "undo").unwrap();
        let message = found["message"].as_str().unwrap();
        message.replace("Would do", "Done")
    }

    fn at_every_step(in_between: impl Fn(&Tree)) {
        let template = with_two_changes();
        for step in 1.. {
            let node = Tree::empty(&template.args);
            duct::cmd!("cp", "-aT", &template.root, &node.root)
                .run()
                .unwrap();
            let undo = node
                .command("hook undo")
                .env("NODEHOOKS_FAIL", format!("kill:{step}"));
            if Ran::of(&undo).code == 0 {
                return assert!(step > 30, "only {step} steps were tried");
            }
            in_between(&node);

            let dry_run = node.run("hook undo --dry-run").exits(0);
            let undo = node.run("hook undo").exits(0);
            assert_eq!(subject(&dry_run), subject(&undo), "step {step}");
            assert_eq!(
                dry_run.json()["changed"],
                undo.json()["changed"],
                "step {step}"
            );
            let history = node.run("hook history").json()["history"].take();
            let entries = history.as_array().unwrap().iter();
            let undone = entries.filter(|entry| entry["status"] == "undone");
            assert_eq!(undone.count(), 1, "step {step}: {history}");
            assert!(node.read("kubelet").contains(FIRST_CHANGE), "step {step}");
            assert_eq!(
                node.read("kubelet").contains("--logtostderr"),
                node.read("kube-proxy").contains(WRONG_NAME),
                "step {step}"
            );
        }
    }

    #[test]
    fn and_run_again_by_number_it_takes_back_the_changes_that_were_named() {
        let template = with_two_changes();
        for step in 1.. {
            for id in [1, 2] {
                let node = Tree::empty(&template.args);
                duct::cmd!("cp", "-aT", &template.root, &node.root)
                    .run()
                    .unwrap();
                let undo = node
                    .command("hook undo 1")
                    .env("NODEHOOKS_FAIL", format!("kill:{step}"));
                if Ran::of(&undo).code == 0 {
                    return assert!(step > 20, "only {step} steps were tried");
                }
                let dry_run = node.run(&format!("hook undo {id} --dry-run")).exits(0);
                let undo = node.run(&format!("hook undo {id}")).exits(0);
                assert_eq!(subject(&dry_run), subject(&undo), "step {step}");
                let kubelet = node.read("kubelet");
                assert_eq!(kubelet.contains("--logtostderr"), id == 2, "step {step}");
                assert!(id == 2 || !kubelet.contains(FIRST_CHANGE), "step {step}");
            }
        }
    }

    #[test]
    fn and_run_again_it_takes_back_one_change() {
        at_every_step(|_| {});
    }

    #[test]
    fn and_run_again_after_a_start_it_takes_back_one_change() {
        at_every_step(|node| {
            node.run("hook-refresh --pre-start").exits(0);
        });
    }

    #[test]
    fn and_run_again_after_a_start_with_a_fix_of_its_own_it_takes_back_one_change() {
        at_every_step(|node| {
            node.append("kube-scheduler", "--log-dir=/tmp\n");
            node.run("hook-refresh --pre-start").exits(0);
            assert!(!node.read("kube-scheduler").contains("--log-dir"));
        });
    }
}
