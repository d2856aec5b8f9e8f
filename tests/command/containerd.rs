//! containerd's config, as each of its releases reads it.

use crate::support::{RUNTIME, Role, Tree};

const MAIN: &str = "/etc/containerd/config.toml";
const DROP_IN: &str = "/etc/containerd/conf.d/site.toml";
const CRI: &str = "plugins.\"io.containerd.grpc.v1.cri\"";
const IMAGES: &str = "plugins.\"io.containerd.cri.v1.images\"";
const IMPORTS: &str = "imports = [\"conf.d/*.toml\"]\n";

fn worker(config: &str) -> Tree {
    let node = Tree::kubeadm(Role::Worker);
    let endpoint = "--container-runtime-endpoint=unix:///run/containerd/containerd.sock";
    node.write(
        "/etc/default/kubelet",
        format!("KUBELET_EXTRA_ARGS={endpoint}\n"),
    );
    node.write(MAIN, config);
    node
}

fn with_systemd_driver(node: &Tree) {
    node.edit(
        "/var/lib/kubelet/kubeadm-flags.env",
        "--node-ip",
        "--cgroup-driver=systemd --node-ip",
    );
}

#[test]
fn each_mistake_is_named_at_its_line() {
    let runc = format!("[{CRI}.containerd.runtimes.runc]\n");
    for (text, line, words) in [
        (
            "root = \"$HOME\n".to_owned(),
            2,
            "so containerd does not start",
        ),
        ("[grpc]\n[grpc]\n".into(), 3, "duplicate key"),
        ("oom_score = \"low\"\n".into(), 2, "wrong type"),
        ("[debug]\nlevel = 'verbose'\n".into(), 3, "no level"),
        (
            "[metrics]\naddress = '127.0.0.1'\n".into(),
            3,
            "without a port",
        ),
        ("root = '/run/containerd'\n".into(), 2, "same folder"),
        (
            format!("[{CRI}.containerd]\nsnapshotter = 'devmapper'\n{runc}"),
            3,
            "no pool_name",
        ),
        (
            "disabled_plugins = [\"cri\"]\n".into(),
            2,
            "disabled_plugins",
        ),
        (
            format!("[{CRI}.containerd]\nsnapshotter = \"overlay\"\n{runc}"),
            3,
            "overlayfs",
        ),
        (
            format!("[{CRI}.containerd]\ndefault_runtime_name = \"crun\"\n{runc}"),
            3,
            "crun",
        ),
        (
            format!("[{CRI}]\nstream_idle_timeout = \"4\"\n"),
            3,
            "no duration",
        ),
    ] {
        let node = worker(&format!("version = 2\n{text}"));
        let ran = node
            .run("hook check")
            .exits(1)
            .says(words)
            .says(&format!("config.toml:{line}"));
        let findings = ran.json()["findings"].take();
        let is_fatal =
            |it: &serde_json::Value| it["fatal"] == true && it["component"] == "containerd";
        assert!(findings.as_array().unwrap().iter().any(is_fatal), "{ran}");
    }
}

#[test]
fn a_proxy_snapshotter_and_an_empty_glob_are_no_fault() {
    let proxy = "[proxy_plugins.stargz]\ntype = \"snapshot\"\n";
    let config = format!("version = 3\n{IMPORTS}{proxy}[{IMAGES}]\nsnapshotter = \"stargz\"\n");
    worker(&config).run("hook check").exits(0);
}

#[test]
fn a_missing_import_is_fatal() {
    let node = worker("version = 2\nimports = [\"gone.toml\"]\n");
    node.run("hook check")
        .exits(1)
        .says("/etc/containerd/gone.toml is missing");
}

#[test]
fn a_drop_in_meets_the_main_file_only_where_containerd_merges_them() {
    for (version, table, status) in [(3, IMAGES, 1), (2, CRI, 0)] {
        let node = worker(&format!(
            "version = {version}\n{IMPORTS}[{table}.registry]\nconfig_path = \"/c\"\n"
        ));
        node.write(
            DROP_IN,
            format!("[{table}.registry.mirrors.\"a.test\"]\nendpoint = [\"https://b.test\"]\n"),
        );
        let ran = node
            .run("hook check")
            .exits(status)
            .says("site.toml:1")
            .says("config_path");
        assert_eq!(
            ran.stdout.contains("its version is unknown"),
            status == 0,
            "{ran}"
        );
    }
}

#[test]
fn a_drop_in_may_not_be_newer_than_the_main_file() {
    let node = worker(&format!("version = 2\n{IMPORTS}"));
    node.write(DROP_IN, "version = 3\n");
    node.run("hook check").exits(1).says("site.toml:1");
}

#[test]
fn an_absent_systemd_cgroup_is_false_unless_the_kubelet_is_told() {
    let check = |config: &str, track: &str| {
        let node = worker(config);
        with_systemd_driver(&node);
        node.run(&format!("hook check --track {track}"))
    };
    check("version = 2\n", "1.30")
        .exits(1)
        .says("the lack of SystemdCgroup");
    check("version = 3\n", "1.30")
        .exits(1)
        .says("SystemdCgroup = true");
    check("version = 3\n", "1.31")
        .exits(0)
        .never_says("SystemdCgroup");
    check("version = 2\n", "1.34")
        .exits(0)
        .finds("container-runtime", "note", "could not check");
    let runc = format!("[{CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n");
    check(&format!("version = 2\n{runc}"), "1.30")
        .exits(0)
        .never_says("SystemdCgroup");
}

#[test]
fn each_hosts_file_is_read_and_shows_no_secret() {
    let node = worker(&format!(
        "version = 2\n[{CRI}.registry]\nconfig_path = \"/etc/containerd/certs.d\"\n"
    ));
    let hosts = "/etc/containerd/certs.d/a.test/hosts.toml";
    let host = "[host.\"https://b.test\"]\n";
    for (text, status, words) in [
        ("capabilities = [\"pull\"]\n", 0, ""),
        ("capabilities = [\"pul\"]\n", 1, "hosts.toml:2"),
        ("ca = \"b.crt\"\n", 1, "a.test/b.crt"),
        (
            "header.authorization = \"Basic hunter2\n",
            1,
            "ignores the whole file",
        ),
    ] {
        node.write(hosts, format!("{host}{text}"));
        node.run("hook check")
            .exits(status)
            .says(words)
            .never_says("hunter2");
    }
}

#[test]
fn another_runtime_gets_no_finding_about_containerd() {
    let node = worker("this is no TOML");
    node.edit(
        "/etc/default/kubelet",
        "containerd/containerd.sock",
        "crio/crio.sock",
    );
    node.run("hook check").exits(0).never_says("containerd");
    node.run("hook args get containerd")
        .exits(2)
        .says("not among this node's daemons");
}

#[test]
fn the_unit_names_the_config() {
    let node = worker("this is no TOML");
    node.write(
        "/usr/lib/systemd/system/containerd.service",
        "[Service]\nExecStart=/usr/bin/containerd -c /etc/other.toml\n",
    );
    node.run("hook check")
        .exits(1)
        .says("/etc/other.toml is missing");
    node.write("/etc/other.toml", "version = 2\n");
    node.run("hook check").exits(0);
}

fn microk8s() -> Tree {
    let node = Tree::microk8s("1.31.4", Role::Worker);
    node.append("kubelet", RUNTIME);
    node.write("containerd", "--config ${SNAP_DATA}/args/containerd.toml\n--address ${SNAP_COMMON}/run/containerd.sock\n");
    let template = format!(
        "version = 2\n[{CRI}.containerd]\nsnapshotter = \"${{SNAPSHOTTER}}\"\n[{CRI}.containerd.runtimes.${{RUNTIME}}]\n"
    );
    node.write("containerd-template.toml", template);
    node
}

#[test]
fn a_template_is_judged_with_its_variables_filled_in() {
    let node = microk8s();
    node.run("hook check").exits(0).never_says("containerd");
    node.edit(
        "containerd-template.toml",
        "${SNAPSHOTTER}\"",
        "${SNAPSHOTTER}",
    );
    node.run("hook check")
        .exits(1)
        .says("containerd-template.toml:3");
}

#[test]
fn its_args_are_edited_and_judged_like_any_daemons() {
    let node = microk8s();
    node.run("hook args set containerd -- --log-level=loud")
        .exits(2)
        .changes_nothing();
    node.run("hook args set containerd -- --log-level=debug")
        .exits(0)
        .restarts(&["microk8s.daemon-containerd"]);
    assert!(
        node.read("containerd")
            .ends_with("sock\n--log-level=debug\n")
    );
    node.run("hook args set all -- --v=2")
        .exits(0)
        .restarts(&["microk8s.daemon-kubelite"]);
}

#[test]
fn its_environment_file_is_read_as_the_shell_does() {
    let node = microk8s();
    node.write(
        "containerd-env",
        "PATH=$PATH:$KATA_PATH\nulimit -n 65536 || true\nNO_PROXY=\"a, b\"\n",
    );
    node.run("hook check").exits(0);
    node.append("containerd-env", "NO_PROXY=10.0.0.0/8, hunter2\n");
    node.run("hook check")
        .exits(1)
        .says("containerd-env:4")
        .never_says("hunter2");
}

#[test]
fn a_second_containerd_counts_only_on_the_same_paths() {
    let unit = "/etc/systemd/system/multi-user.target.wants/containerd.service";
    let k8s = Tree::k8s();
    k8s.append(
        "kubelet",
        "--container-runtime-endpoint=\"/run/containerd/containerd.sock\"\n",
    );
    let beside = microk8s();
    beside.append(
        "containerd",
        "--root ${SNAP_COMMON}/lib\n--state ${SNAP_COMMON}/run\n",
    );
    for (node, status) in [(k8s, 1), (beside, 0)] {
        node.write(
            "/usr/lib/systemd/system/containerd.service",
            "[Service]\nExecStart=/usr/bin/containerd\n",
        );
        node.run("hook check").exits(0);
        node.write(unit, "");
        node.run("hook check").exits(status);
    }
}
