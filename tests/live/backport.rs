use crate::lab::sh;
use crate::support::{Ran, Tree};

const PATCH: &str = "summary = \"Raise the limit\"\ntracks = \">=1.25\"\n\
    edit = [{ component = \"kubelet\", flag = \"--iptables-drop-bit\", set = \"16\" }]\n";

#[test]
fn a_patch_reaches_each_track_without_touching_the_checkout() {
    let work = Tree::empty("/");
    let root = work.root.display();
    let git = |script: &str| sh(&format!("cd {root}/clone; {script}"));
    work.write("drop-bit.toml", PATCH);
    sh(&format!(
        "cd {root}; git init -q upstream; cd upstream; git config user.name test; git config user.email test@example.test
         mkdir -p microk8s-resources/default-args; echo --v=2 >microk8s-resources/default-args/kubelet
         git add .; git commit -qm base; git branch 1.24; git branch 1.25
         echo hook-refresh >configure; git add .; git commit -qm hooks; git branch 1.26; git branch 1.26-strict; git branch 1.31
         git clone -q . ../clone; cd ../clone; git config user.name test; git config user.email test@example.test
         git branch -q 1.26 origin/1.26; echo staged >staged; git add staged; echo dirty >>configure"
    ));
    let state = || {
        git(
            "git status --porcelain; git for-each-ref | grep -v backport/; git -C ../upstream for-each-ref; cksum configure",
        )
    };
    let before = state();
    let backport = |extra: &str| {
        let line = format!(
            "{} backport {root}/drop-bit.toml --repo {root}/clone {extra}",
            env!("CARGO_BIN_EXE_hook")
        );
        Ran::of(&duct::cmd!("bash", "-c", line))
    };

    let table = backport("--tracks 1.24..1.31 --json")
        .exits(1)
        .says("rejects --iptables-drop-bit")
        .json();
    let results: Vec<_> = [0, 1, 2, 3, 7]
        .iter()
        .map(|&row| table["tracks"][row]["result"].as_str().unwrap())
        .collect();
    assert_eq!(
        results,
        [
            "out of range",
            "applies",
            "applies",
            "no branch",
            "conflicts"
        ]
    );
    assert!(table["tracks"][1]["warning"].is_string() && table["tracks"][2]["warning"].is_null());
    assert_eq!(git("git branch --list 'backport/*'"), "");

    backport("--tracks 1.24..1.26 --commit")
        .exits(0)
        .says("backport/drop-bit/1.25")
        .says("does not call the hooks");
    assert_eq!(
        git("git show backport/drop-bit/1.26:microk8s-resources/default-args/kubelet"),
        "--v=2\n--iptables-drop-bit=16"
    );
    assert_eq!(
        git("git show backport/drop-bit/1.26:microk8s-resources/nodehooks/patches.d/drop-bit.toml"),
        PATCH.trim()
    );
    assert_eq!(
        git("git log --format=%s 1.26..backport/drop-bit/1.26"),
        "Backport drop-bit to 1.26"
    );
    let made = git("git for-each-ref refs/heads/backport");
    backport("--tracks 1.24..1.26 --commit").exits(0);
    assert_eq!(git("git for-each-ref refs/heads/backport"), made);
    backport("--tracks 1.26 --commit --branch-pattern '{track}-strict'")
        .exits(0)
        .says("backport/drop-bit/1.26-strict");

    // An edited patch renews our own commit, and leaves one that somebody has built on.
    git(
        "git branch -f backport/drop-bit/1.25 $(git commit-tree -p backport/drop-bit/1.25 -m mine backport/drop-bit/1.25^{tree})",
    );
    work.edit("drop-bit.toml", "16", "17");
    backport("--tracks 1.25..1.26 --commit")
        .exits(1)
        .says("backport/drop-bit/1.25 holds other work");
    assert!(git("git show backport/drop-bit/1.26").contains("drop-bit=17"));
    assert_eq!(state(), before);

    git("git branch -f 1.26 backport/drop-bit/1.26");
    backport("--tracks 1.26 --commit")
        .exits(0)
        .says("already there");
    work.write("rival.toml", PATCH);
    let rival = format!(
        "{} backport {root}/rival.toml --repo {root}/clone --tracks 1.26",
        env!("CARGO_BIN_EXE_hook")
    );
    git(
        "git branch -q -u origin/1.26 1.26; git update-ref refs/remotes/origin/1.26 $(git commit-tree -p 1.26 -m newer 1.26^{tree})",
    );
    Ran::of(&duct::cmd!("bash", "-c", rival))
        .exits(1)
        .says("contradicts microk8s-resources/nodehooks/patches.d/drop-bit.toml")
        .says("behind its upstream");
    backport("--tracks 1.26 --branch-pattern 'release-{track}'")
        .exits(2)
        .says("no branch named like");
}
