//! A start is protected even when our own settings, profiles or state are damaged.

use crate::support::{CONFIG, Role, STATE, Tree, WRONG_NAME};

const FATAL: &str = "--logtostderr\n";
const PRE_START: &str = "hook-refresh --pre-start";
const SNAP_OPTIONS: &str = "/var/snap/nodehooks/current/settings.json";
const PROFILE: &str = "/etc/nodehooks/profiles.d/fork.toml";

#[derive(Clone, Copy, Debug)]
enum Damage {
    Text(&'static str),
    Fifo,
    Folder,
    LinkLoop,
}

const GARBAGE: Damage = Damage::Text("{ [ =");

fn damage(node: &Tree, name: &str, damage: Damage) {
    let path = node.path(name);
    if path.is_dir() {
        fs_err::remove_dir_all(&path).unwrap();
    }
    node.write(name, "").remove(name);
    match damage {
        Damage::Text(text) => fs_err::write(path, text).unwrap(),
        Damage::Fifo => rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into()).unwrap(),
        Damage::Folder => fs_err::create_dir(path).unwrap(),
        Damage::LinkLoop => std::os::unix::fs::symlink(path.file_name().unwrap(), &path).unwrap(),
    }
}

fn healthy() -> Tree {
    Tree::microk8s("1.28.3", Role::Worker)
}

fn has_fatal_fault(node: &Tree) -> bool {
    node.read("kubelet").contains(FATAL)
}

#[test]
fn damaged_inputs_leave_only_fatal_faults_fixed_and_on_record() {
    let cases = [
        (CONFIG, GARBAGE),
        (CONFIG, Damage::Fifo),
        (CONFIG, Damage::LinkLoop),
        (SNAP_OPTIONS, GARBAGE),
        (SNAP_OPTIONS, Damage::Folder),
        ("/etc/nodehooks/patches.d", Damage::LinkLoop),
        ("/etc/nodehooks/profiles.d", Damage::LinkLoop),
        (PROFILE, GARBAGE),
        (PROFILE, Damage::Fifo),
    ];
    for (name, how) in cases {
        for command in [PRE_START, "hook-refresh"] {
            let node = Tree::broken();
            damage(node.append("kubelet", FATAL), name, how);
            node.run("hook repair").exits(2).changes_nothing();
            node.run(command)
                .says(name)
                .says("only fatal faults are fixed");
            assert!(!has_fatal_fault(&node), "{name} {how:?} {command}");
            assert!(node.read("kube-proxy").contains(WRONG_NAME));
            assert!(node.has(&format!("{STATE}/history/1")));
        }
    }
}

#[test]
fn a_damaged_patch_is_named_and_stops_no_fix() {
    for how in [GARBAGE, Damage::Fifo] {
        let node = healthy();
        damage(
            node.append("kubelet", FATAL),
            "/etc/nodehooks/patches.d/bad.toml",
            how,
        );
        node.run(PRE_START).exits(0).says("bad.toml");
        assert!(!has_fatal_fault(&node));
    }
}

#[test]
fn a_file_in_the_place_of_a_folder_is_named() {
    for folder in ["/etc/nodehooks/patches.d", "/etc/nodehooks/profiles.d"] {
        let node = healthy();
        node.write(folder, "summary = 'x'").append("kubelet", FATAL);
        let problem = format!("{folder} is a file");
        node.run("hook check").exits(2).says(&problem);
        node.run(PRE_START).exits(0).says(&problem);
        assert!(!has_fatal_fault(&node), "{folder}");
    }
}

#[test]
fn recorded_settings_hold_when_their_file_is_damaged() {
    for setting in ["mode = 'audit'", "skip = ['removed-flags']"] {
        let node = healthy();
        node.write(CONFIG, setting).run(PRE_START).exits(0);
        damage(node.append("kubelet", FATAL), CONFIG, GARBAGE);
        let start = node.run(PRE_START).exits(0).says(CONFIG);
        if setting.contains("audit") {
            start.says("nothing is changed").never_says("are fixed");
        }
        node.write(&format!("{STATE}/format"), "?")
            .run(PRE_START)
            .exits(0);
        assert!(has_fatal_fault(&node), "{setting}");
    }
}

#[test]
fn settings_that_can_still_be_read_hold_with_none_recorded() {
    let cases = [
        ("mode = 'audit'\n[oops", "{}"),
        ("skip = ['removed-flags']", "{oops"),
        ("[oops", r#"{"mode": "audit"}"#),
    ];
    for (config, snap_options) in cases {
        let node = healthy();
        node.write(CONFIG, config).write(SNAP_OPTIONS, snap_options);
        node.append("kubelet", FATAL).run(PRE_START).exits(0);
        assert!(has_fatal_fault(&node), "{config} {snap_options}");
    }
}

#[test]
fn nothing_in_the_state_folder_keeps_a_fatal_fault_in_place() {
    let names = "format state.json journal journal.scratch history lock restarting joining join.json undoing.json \
                 last-settings.json wiring.json log";
    for name in names.split_whitespace() {
        for how in [GARBAGE, Damage::Fifo, Damage::Folder] {
            let node = healthy();
            damage(
                node.append("kubelet", FATAL),
                &format!("{STATE}/{name}"),
                how,
            );
            let ran = node.run(PRE_START).exits(0);
            assert!(!has_fatal_fault(&node), "{name} {how:?}: {ran}");
        }
    }
}

#[test]
fn with_damaged_state_a_hold_holds_and_the_run_says_what_it_skipped() {
    let cases = [
        ("state.json", GARBAGE),
        ("state.json", Damage::Fifo),
        ("format", GARBAGE),
        ("format", Damage::Text("2\n")),
        ("journal/entry.json", GARBAGE),
    ];
    for (name, how) in cases {
        let node = healthy();
        node.append("kubelet", FATAL).run("hook repair").exits(0);
        node.run("hook undo").exits(0);
        node.append("kube-proxy", WRONG_NAME)
            .append("kube-proxy", "--log-dir=/tmp\n");
        damage(&node, &format!("{STATE}/{name}"), how);

        node.run(PRE_START)
            .exits(0)
            .finds("state", "manual", "were skipped");
        assert!(has_fatal_fault(&node), "{name} {how:?}");
        assert!(
            node.read("kube-proxy").ends_with(WRONG_NAME),
            "{name} {how:?}"
        );
    }
}

#[test]
fn a_fifo_among_the_nodes_files_holds_up_no_other_fix() {
    for name in [
        "kube-proxy",
        "../credentials/kubelet.config",
        "../certs/kubelet.crt",
        "/etc/hostname",
    ] {
        let node = healthy();
        damage(node.append("kubelet", FATAL), name, Damage::Fifo);
        let ran = node.run(PRE_START).exits(0);
        assert!(!has_fatal_fault(&node), "{name}: {ran}");
    }
}
