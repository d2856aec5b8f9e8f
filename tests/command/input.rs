//! Files as people save them, and files that are not what they should be.

use std::os::unix::fs::symlink;

use crate::support::{CONFIG, Ran, Role, Tree, WRONG_NAME};

fn as_people_save(text: &str, comment: Option<&str>) -> Vec<Vec<u8>> {
    let accented = comment.map(|comment| format!("{comment} café\n{text}"));
    let variants = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.trim_end().into(),
        format!("\n{text}\n\n"),
    ];
    variants
        .into_iter()
        .chain(accented)
        .map(String::into_bytes)
        .collect()
}

#[test]
fn the_way_a_file_was_saved_does_not_change_the_result() {
    const PATCH: &str = "/etc/nodehooks/patches.d/p.toml";
    let node = || {
        let node = Tree::microk8s("1.28.3", Role::ControlPlane);
        node.append("kube-proxy", WRONG_NAME)
            .write(CONFIG, "[apiserver]\nport = 2040\n");
        node.write(
            PATCH,
            "summary = \"é\"\n[[edit]]\ncomponent = 'kubelet'\nflag = '--oom-score-adj'\nset = '2'\n",
        );
        node
    };
    let result = |node: &Tree| {
        node.run("hook repair").exits(0);
        node.run("hook check").exits(0);
        assert!(
            node.read("../credentials/kubelet.config")
                .contains("127.0.0.1:2040")
        );
        ["kubelet", "kube-proxy", "kube-apiserver"]
            .map(|name| node.run(&format!("hook args get {name}")).json()["flags"].take())
    };
    let clean = result(&node());
    for file in [
        "kubelet",
        "kube-proxy",
        "kube-apiserver",
        CONFIG,
        PATCH,
        "../credentials/kubelet.config",
        "/etc/hostname",
    ] {
        for variant in as_people_save(&node().read(file), Some("#")) {
            assert_eq!(
                result(node().write(file, &variant)),
                clean,
                "{file}: {:?}",
                String::from_utf8_lossy(&variant)
            );
        }
    }
    for response in as_people_save(
        "{\n  \"kubelet_args\": \"--oom-score-adj=7\\r\\n\"\n}\n",
        None,
    ) {
        Ran::of(
            &node()
                .command("hook-join --response -")
                .stdin_bytes(response),
        )
        .exits(0)
        .says("+--oom-score-adj=7");
    }
}

#[test]
fn bytes_that_are_not_utf_8_survive_in_a_comment() {
    let node = Tree::broken();
    node.write(CONFIG, b"# caf\xe9\nmode = 'repair'\n").write(
        "kube-proxy",
        [b"# caf\xe9\n--oom-score-adj=1\n", WRONG_NAME.as_bytes()].concat(),
    );
    node.run("hook repair").exits(0);
    assert_eq!(
        fs_err::read(node.path("kube-proxy")).unwrap(),
        b"# caf\xe9\n--oom-score-adj=1\n"
    );
}

#[test]
fn bad_settings_name_the_file_and_the_line() {
    for (text, why) in [
        (
            "[apiserver]\nadvertise-adress = '1.1.1.1'\n",
            "config.toml:2: unknown field `advertise-adress`",
        ),
        ("\nmode = 'Audit'\n", "config.toml:2: unknown variant"),
        ("apiserver.port = 0\n", "config.toml:1: expected a port"),
        ("skip = ['node_name']\n", "\"node_name\", which is no fix"),
        ("m\0o\0d\0e\0", "UTF-8"),
    ] {
        let node = Tree::broken();
        node.write(CONFIG, text)
            .run("hook repair")
            .exits(2)
            .says(why)
            .changes_nothing();
        node.run("hook-refresh --pre-start")
            .exits(0)
            .says(why)
            .changes_nothing();
    }
}

#[test]
fn what_is_not_a_regular_file_or_is_too_large_is_named_and_the_rest_runs() {
    type Make = fn(&Tree);
    let makers: [(&str, Make); 4] = [
        ("is a folder", |node| {
            fs_err::create_dir(node.path("kube-scheduler")).unwrap()
        }),
        ("is a pipe", |node| {
            rustix::fs::mkfifoat(rustix::fs::CWD, node.path("kube-scheduler"), 0o600.into())
                .unwrap()
        }),
        ("limit of 1 MiB", |node| {
            _ = node.write("kube-scheduler", "#".repeat((1 << 20) + 1))
        }),
        ("Too many levels", |node| {
            symlink("kube-scheduler", node.path("kube-scheduler")).unwrap()
        }),
    ];
    for (why, make) in makers {
        let node = Tree::microk8s("1.28.3", Role::ControlPlane);
        make(
            node.append("kube-proxy", WRONG_NAME)
                .remove("kube-scheduler"),
        );
        node.run("hook repair")
            .exits(1)
            .finds("args-syntax", "manual", why)
            .says("args/kube-scheduler")
            .finds("node-name", "fixed", "");
    }
    let node = Tree::broken();
    for n in 0..101 {
        node.write(&format!("/etc/nodehooks/patches.d/{n}.toml"), "");
    }
    node.run("hook repair")
        .exits(2)
        .says("patches.d holds more than the limit of 100");
}

#[test]
fn a_link_is_followed_inside_the_distributions_folders_and_never_out_of_them() {
    for (target, code) in [
        ("/var/snap/microk8s/common/proxy", 0),
        ("/etc/victim", 1),
        ("../../../../../../../../etc/victim", 1),
    ] {
        let node = Tree::broken();
        let file = if code == 0 { target } else { "/etc/victim" };
        node.write(file, node.read("kube-proxy"))
            .remove("kube-proxy");
        symlink(target, node.path("kube-proxy")).unwrap();
        node.run("hook repair").exits(code);
        assert_eq!(node.read(file).contains(WRONG_NAME), code == 1);
        assert!(node.path("kube-proxy").is_symlink());
    }
}

#[test]
fn a_closed_stdout_loses_only_the_text() {
    let node = Tree::broken();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = node
        .command("hook repair")
        .stdout_file(writer)
        .stderr_capture()
        .run()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"));
    assert!(!node.read("kube-proxy").contains(WRONG_NAME));
}

#[test]
fn old_mac_line_ends_are_named_as_the_cause() {
    let node = Tree::broken();
    node.write("kube-proxy", "# mine\r--v=2\r");
    node.run("hook repair")
        .exits(1)
        .finds("args-syntax", "manual", "carriage return alone")
        .changes_nothing();
}
