//! The Ansible role, over real ssh.

use crate::lab::standin::{self, starts};
use crate::lab::{BUILT, Lab, Machine, Net, REPO, sh};
use crate::support::{CONFIG, Ran, Tree, WRONG_NAME};

const REPAIR: &str = "-e nodehooks_action=repair -e nodehooks_batch=2";
const BAD_PATCH: &str = "/etc/nodehooks/patches.d/bad.toml";
const CRASHING_PATCH: &str = "summary = 'x'
edit = [{ component = 'kubelet', flag = '--provider-id', set = 'crash' }]";

/// Broken nodes without our binaries, and a controller that can log in to them.
struct Fleet {
    nodes: Vec<Machine>,
    controller: Net,
    folder: String,
}

impl Fleet {
    /// A name that starts with `cp` is a control plane's.
    fn new(lab: &Lab, names: &[&str]) -> Self {
        let folder = lab.folder.path().display().to_string();
        sh(&format!("ssh-keygen -q -t ed25519 -N '' -f {folder}/key"));
        let public_key = fs_err::read(format!("{folder}/key.pub")).unwrap();

        let mut nodes = Vec::new();
        let mut control_planes = String::new();
        let mut workers = String::new();
        for (name, number) in names.iter().zip(11..) {
            let node = standin::worker(lab, name, number);
            node.append("kube-proxy", WRONG_NAME);
            node.write("/root/.ssh/authorized_keys", &public_key);
            node.ok("rm /usr/local/bin/hook*");
            node.ok("systemctl start ssh");
            let host = format!("{name} ansible_host={}\n", node.net.address);
            if name.starts_with("cp") {
                node.remove("../var/lock/clustered.lock");
                control_planes += &host;
            } else {
                workers += &host;
            }
            nodes.push(node);
        }

        let binaries = BUILT.display();
        let inventory = format!(
            "[control_planes]
{control_planes}
[workers]
{workers}
[all:vars]
ansible_user=root
ansible_ssh_private_key_file={folder}/key
ansible_python_interpreter=/usr/bin/python3
ansible_ssh_common_args='-o UserKnownHostsFile=/dev/null'
nodehooks_binaries={binaries}
"
        );
        fs_err::write(format!("{folder}/inventory"), inventory).unwrap();
        let controller = lab.net("controller", 100);
        Self {
            nodes,
            controller,
            folder,
        }
    }

    fn play(&self, options: &str) -> Ran {
        let folder = &self.folder;
        let playbook = format!("{REPO}/hooks/ansible/nodehooks.yml");
        self.controller.sh(&format!(
            "export HOME={folder}
             export ANSIBLE_HOST_KEY_CHECKING=0
             export ANSIBLE_PIPELINING=1
             export ANSIBLE_TIMEOUT=60
             export ANSIBLE_SSH_ARGS='-o ControlMaster=auto -o ControlPersist=5s'
             /usr/bin/ansible-playbook -i {folder}/inventory {playbook} {options}"
        ))
    }

    fn broken_nodes(&self) -> Vec<&str> {
        self.nodes
            .iter()
            .filter(|node| node.read("kube-proxy").contains(WRONG_NAME))
            .map(|node| node.name.as_str())
            .collect()
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(self.broken_nodes().len(), self.nodes.len());
        for node in &self.nodes {
            assert_eq!(node.ok("ls -A /usr/local/bin"), "");
            assert!(starts(node).is_empty());
        }
    }
}

/// How many hosts the play's recap reports as changed.
fn changed_hosts(play: &Ran) -> usize {
    let recap = play.stdout.lines().filter(|line| line.contains(" ok="));
    recap.filter(|line| !line.contains("changed=0")).count()
}

#[test]
fn an_audit_reports_the_fault_and_changes_nothing() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["cp1", "w1"]);
    let play = fleet.play("").exits(0).says("on: cp1, w1");
    assert_eq!(changed_hosts(&play), 0);
    fleet.assert_untouched();
}

#[test]
fn check_mode_shows_the_diff_and_changes_nothing() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["cp1", "w1"]);
    let play = fleet
        .play(&format!("{REPAIR} --check --diff"))
        .exits(0)
        .says("---hostname-override=10.0.0.12");
    assert_eq!(changed_hosts(&play), 2);
    fleet.assert_untouched();
}

#[test]
fn a_repair_wires_and_restarts_each_node_once_however_often_it_is_played() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["w1", "w2"]);
    fleet.play(REPAIR).exits(0);
    assert!(fleet.broken_nodes().is_empty());
    assert_eq!(changed_hosts(&fleet.play(REPAIR).exits(0)), 0);
    for node in &fleet.nodes {
        assert_eq!(starts(node), ["kubelite"]);
        let report = node.sh("hook check --json").exits(0).json();
        assert_eq!(report["wiring"], "wired");
    }
}

#[test]
fn a_rollback_stops_the_play_until_its_cause_is_removed() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["cp1", "cp2", "w1"]);
    let [cp1, cp2, w1] = &fleet.nodes[..] else {
        unreachable!()
    };
    cp2.write(BAD_PATCH, CRASHING_PATCH);
    fleet.play(REPAIR).exits(2).says("rolled back");
    assert_eq!(fleet.broken_nodes(), ["cp2", "w1"]);

    cp2.remove(BAD_PATCH);
    cp2.ok("hook repair --only node-name");
    fleet.play(REPAIR).exits(0);
    assert!(fleet.broken_nodes().is_empty());
    assert_eq!(starts(cp1), ["kubelite"]);
    assert_eq!(starts(w1), ["kubelite"]);
}

#[test]
fn a_workers_rollback_lets_its_batch_end_and_stops_the_next() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["w1", "w2", "w3"]);
    fleet.nodes[0].write(BAD_PATCH, CRASHING_PATCH);
    let play = fleet.play(REPAIR);
    assert_eq!(fleet.broken_nodes(), ["w1", "w3"], "{play}");
    play.exits(2).says("rolled back");
    let report = fleet.nodes[1].sh("hook check --json").exits(0).json();
    assert_eq!(report["wiring"], "wired");
}

#[test]
fn a_failure_to_wire_a_worker_stops_the_next_batch() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["w1", "w2", "w3"]);
    let drop_in_folder = format!("/etc/systemd/system/{}.service.d", standin::UNIT);
    fleet.nodes[0].write(&drop_in_folder, "a file in the folder's place");
    let play = fleet.play(REPAIR);
    assert_eq!(fleet.broken_nodes(), ["w3"], "{play}");
    play.exits(2).says("the node is not wired");
}

#[test]
fn a_worker_that_is_cut_off_during_its_repair_stops_the_next_batch() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["w1", "w2", "w3"]);
    // A restart of its daemon ends sshd, with every session.
    fleet.nodes[0].write(
        &format!("/etc/systemd/system/{}.service.d/cut.conf", standin::UNIT),
        "[Service]\nExecStartPre=/bin/sh -c 'systemctl stop ssh; loginctl kill-user root --signal KILL'\n",
    );
    fleet.nodes[0].ok("systemctl daemon-reload");
    let play = fleet.play(REPAIR).says("UNREACHABLE");
    assert_eq!(fleet.broken_nodes(), ["w3"], "{play}");
    assert_ne!(play.code, 0);
}

#[test]
fn an_audit_goes_on_past_lost_and_broken_nodes_and_ends_with_a_summary() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["cp1", "cp2", "w1", "w2", "w3"]);
    let [lost, damaged, arm, ..] = &fleet.nodes[..] else {
        unreachable!()
    };
    lost.ok("systemctl stop ssh");
    damaged.write(CONFIG, "mode = ");
    arm.script("/usr/local/sbin/uname", "#!/bin/sh\necho aarch64\n");
    let play = fleet.play("-e nodehooks_track=1.30").exits(2);
    let (_, summary) = play
        .stdout
        .split_once("Show the summary")
        .expect(&play.stdout);
    for expected in [
        "unreachable: ",
        "on: cp1\"",
        "config.toml",
        "on: cp2\"",
        "no binaries for aarch64",
        "on: w1\"",
        "on: w2, w3\"",
        "5 nodes, 3 judged for 1.30: 3 failed, 2 to attend to.",
    ] {
        assert!(summary.contains(expected), "{expected} in {play}");
    }
    fleet.assert_untouched();

    let arm_build = Tree::empty("/");
    arm_build.script(
        "hook",
        "#!/bin/sh\necho '{\"schema\": 1, \"error\": \"the arm64 build\"}'\nexit 2\n",
    );
    let options = format!(
        "--limit w1 -e nodehooks_binaries_arm64={}",
        arm_build.root.display()
    );
    fleet.play(&options).says("failed   run  the arm64 build");
}

#[test]
fn a_repair_ships_settings_and_patches_and_renews_old_wiring() {
    let lab = Lab::new();
    let fleet = Fleet::new(&lab, &["w1"]);
    let node = &fleet.nodes[0];
    let drop_in = format!(
        "/etc/systemd/system/{}.service.d/nodehooks.conf",
        standin::UNIT
    );
    let released = "[Service]\nExecStartPre=-/usr/local/bin/hook-refresh --pre-start\n";
    node.write(&drop_in, released);
    let files = Tree::empty("/");
    files.write("config.toml", "skip = ['node-name']\n");
    files.write(
        "patches/pods.toml",
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--max-pods', set = 99 }]",
    );
    let folder = files.root.display();
    let options = format!(
        "{REPAIR} -e nodehooks_settings={folder}/config.toml -e nodehooks_patches={folder}/patches"
    );

    fleet.play(&options).exits(0);
    assert_eq!(fleet.broken_nodes(), ["w1"]);
    assert_eq!(node.ok("nodehooks args get kubelet -- --max-pods"), "99");
    assert!(
        node.read(&drop_in)
            .contains("Wants=nodehooks-watch.service")
    );

    node.write(&drop_in, released);
    let check = format!("{options} --check");
    assert_eq!(changed_hosts(&fleet.play(&check).exits(0)), 1);
    assert_eq!(node.read(&drop_in), released);

    // The snap's wiring is the snap's to renew.
    let snaps = released.replace("/usr/local", "/snap/nodehooks/current");
    node.write(&drop_in, &snaps);
    assert_eq!(changed_hosts(&fleet.play(&options).exits(0)), 0);
    assert_eq!(node.read(&drop_in), snaps);
}
