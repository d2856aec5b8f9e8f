//! `hook backport`, on real git repositories.

use crate::lab::sh;
use crate::support::{Ran, Tree};

const PATCH: &str = r#"summary = "Raise the limit"
tracks = ">=1.25"
edit = [{ component = "kubelet", flag = "--iptables-drop-bit", set = "16" }]
"#;

/// Only 1.26 and later call the hooks. The clone has a staged file and an unstaged edit.
const CREATE_REPOSITORIES: &str = "
    git init -q upstream
    cd upstream
    git config user.name test
    git config user.email test@example.test
    mkdir -p microk8s-resources/default-args
    echo --v=2 >microk8s-resources/default-args/kubelet
    git add .
    git commit -qm base
    git branch 1.24
    git branch 1.25

    echo hook-refresh >configure
    git add .
    git commit -qm hooks
    git branch 1.26
    git branch 1.26-strict
    git branch 1.31

    git clone -q . ../clone
    cd ../clone
    git config user.name test
    git config user.email test@example.test
    git branch -q 1.26 origin/1.26
    echo staged >staged
    git add staged
    echo dirty >>configure";

/// A clone of a distribution's repository, with drop-bit.toml beside it.
struct Checkout {
    files: Tree,
}

impl Checkout {
    fn new() -> Self {
        let files = Tree::empty("/");
        files.write("drop-bit.toml", PATCH);
        sh(&format!("cd {}{CREATE_REPOSITORIES}", files.root.display()));
        Self { files }
    }

    fn sh(&self, script: &str) -> String {
        sh(&format!("cd {}/clone\n{script}", self.files.root.display()))
    }

    /// Runs `hook backport`, and asserts that it touched nothing but backport branches.
    fn backport(&self, arguments: &str) -> Ran {
        let everything_else = "git status --porcelain
                               git for-each-ref | grep -v backport/
                               git -C ../upstream for-each-ref
                               cksum configure";
        let before = self.sh(everything_else);
        let line = format!(
            "{} backport --repo clone {arguments}",
            env!("CARGO_BIN_EXE_hook")
        );
        let ran = Ran::of(&duct::cmd!("bash", "-c", line).dir(&self.files.root));
        assert_eq!(self.sh(everything_else), before);
        ran
    }

    /// Adds somebody else's commit on top of `parent`, and points `reference` at it.
    fn commit_on(&self, parent: &str, reference: &str) {
        let commit = self.sh(&format!(
            "git commit-tree -p {parent} -m other {parent}^{{tree}}"
        ));
        self.sh(&format!("git update-ref {reference} {commit}"));
    }

    fn merge_the_patch_into_1_26(&self) {
        self.backport("drop-bit.toml --tracks 1.26 --commit")
            .exits(0);
        self.sh("git branch -f 1.26 backport/drop-bit/1.26");
    }
}

#[test]
fn without_commit_each_track_gets_a_result_and_no_branch() {
    let checkout = Checkout::new();
    let report = checkout
        .backport("drop-bit.toml --tracks 1.24..1.31 --json")
        .exits(1)
        .says("rejects --iptables-drop-bit")
        .json();
    let tracks = &report["tracks"];
    assert_eq!(tracks[0]["result"], "out of range");
    assert_eq!(tracks[1]["result"], "applies");
    assert_eq!(tracks[2]["result"], "applies");
    assert_eq!(tracks[3]["result"], "no branch");
    assert_eq!(tracks[7]["result"], "conflicts");
    assert!(tracks[1]["warning"].is_string());
    assert!(tracks[2]["warning"].is_null());
    assert_eq!(checkout.sh("git branch --list 'backport/*'"), "");
}

#[test]
fn a_commit_holds_the_patch_and_the_edited_defaults() {
    let checkout = Checkout::new();
    checkout
        .backport("drop-bit.toml --tracks 1.24..1.26 --commit")
        .exits(0)
        .says("backport/drop-bit/1.25")
        .says("does not call the hooks");
    let show = |path: &str| {
        checkout.sh(&format!(
            "git show backport/drop-bit/1.26:microk8s-resources/{path}"
        ))
    };
    assert_eq!(
        show("default-args/kubelet"),
        "--v=2\n--iptables-drop-bit=16"
    );
    assert_eq!(show("nodehooks/patches.d/drop-bit.toml"), PATCH.trim());
    assert_eq!(
        checkout.sh("git log --format=%s 1.26..backport/drop-bit/1.26"),
        "Backport drop-bit to 1.26"
    );
}

#[test]
fn a_second_run_moves_no_branch() {
    let checkout = Checkout::new();
    let arguments = "drop-bit.toml --tracks 1.24..1.26 --commit";
    checkout.backport(arguments).exits(0);
    let branches = checkout.sh("git for-each-ref refs/heads/backport");
    checkout.backport(arguments).exits(0);
    assert_eq!(
        checkout.sh("git for-each-ref refs/heads/backport"),
        branches
    );
}

#[test]
fn a_branch_pattern_selects_other_branches() {
    Checkout::new()
        .backport("drop-bit.toml --tracks 1.26 --commit --branch-pattern '{track}-strict'")
        .exits(0)
        .says("backport/drop-bit/1.26-strict");
}

#[test]
fn a_branch_pattern_that_matches_nothing_is_an_error() {
    Checkout::new()
        .backport("drop-bit.toml --tracks 1.26 --branch-pattern 'release-{track}'")
        .exits(2)
        .says("no branch named like");
}

#[test]
fn an_edited_patch_renews_our_commit_unless_somebody_has_built_on_it() {
    let checkout = Checkout::new();
    let arguments = "drop-bit.toml --tracks 1.25..1.26 --commit";
    checkout.backport(arguments).exits(0);
    checkout.commit_on(
        "backport/drop-bit/1.25",
        "refs/heads/backport/drop-bit/1.25",
    );

    checkout.files.edit("drop-bit.toml", "16", "17");
    checkout
        .backport(arguments)
        .exits(1)
        .says("backport/drop-bit/1.25 holds other work");
    assert!(
        checkout
            .sh("git show backport/drop-bit/1.26")
            .contains("drop-bit=17")
    );
}

#[test]
fn a_merged_patch_is_already_there() {
    let checkout = Checkout::new();
    checkout.merge_the_patch_into_1_26();
    checkout
        .backport("drop-bit.toml --tracks 1.26 --commit")
        .exits(0)
        .says("already there");
}

#[test]
fn a_patch_that_contradicts_a_merged_one_conflicts() {
    let checkout = Checkout::new();
    checkout.merge_the_patch_into_1_26();
    checkout
        .files
        .write("rival.toml", PATCH.replace("16", "17"));
    checkout
        .backport("rival.toml --tracks 1.26")
        .exits(1)
        .says("contradicts microk8s-resources/nodehooks/patches.d/drop-bit.toml");
}

#[test]
fn a_branch_behind_its_upstream_is_pointed_out() {
    let checkout = Checkout::new();
    checkout.commit_on("1.26", "refs/remotes/origin/1.26");
    checkout
        .backport("drop-bit.toml --tracks 1.26")
        .exits(0)
        .says("behind its upstream");
}

#[test]
fn a_flag_that_is_newer_than_a_track_conflicts_there() {
    let checkout = Checkout::new();
    checkout.files.write(
        "new.toml",
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--fail-cgroupv1', set = false }]",
    );
    let tracks = checkout
        .backport("new.toml --tracks 1.25..1.31 --json")
        .exits(1)
        .json()["tracks"]
        .take();
    assert_eq!(tracks[0]["result"], "conflicts");
    assert_eq!(tracks[6]["result"], "applies");
}

#[test]
fn a_patch_for_another_distribution_gets_no_branch() {
    let checkout = Checkout::new();
    let backport_for = |name: &str| {
        let patch = format!("distributions = ['{name}']\n{PATCH}");
        checkout.files.write("drop-bit.toml", patch);
        checkout.backport("drop-bit.toml --tracks 1.26 --commit")
    };
    backport_for("kubeadm").exits(0).says("out of range");
    backport_for("micro").exits(2).says("no known distribution");
    assert_eq!(checkout.sh("git branch --list 'backport/*'"), "");
    backport_for("microk8s").exits(0).says("on backport/");
}
