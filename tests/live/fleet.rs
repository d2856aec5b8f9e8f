//! The Ansible role, over real ssh.

use crate::lab::standin::{self, starts};
use crate::lab::{BUILT, Lab, REPO, sh};
use crate::support::{Ran, WRONG_NAME};

#[test]
fn the_playbook_audits_repairs_and_stops_at_a_rollback() {
    let lab = Lab::new();
    let (controller, folder) = (lab.net("controller", 100), lab.folder.path().display());
    sh(&format!("ssh-keygen -q -t ed25519 -N '' -f {folder}/key"));
    let nodes = [("cp1", 11), ("cp2", 12), ("w1", 21), ("w2", 22)]
        .map(|(name, number)| standin::worker(&lab, name, number));
    for node in &nodes {
        node.write(
            "/root/.ssh/authorized_keys",
            sh(&format!("cat {folder}/key.pub")),
        )
        .append("kube-proxy", WRONG_NAME);
        node.ok("rm /usr/local/bin/hook*; systemctl start ssh");
    }
    for node in &nodes[..2] {
        node.remove("../var/lock/clustered.lock");
    }
    let host = |index: usize| {
        format!(
            "{} ansible_host={}\n",
            nodes[index].name, nodes[index].net.address
        )
    };
    let inventory = format!(
        "[control_planes]\n{}{}[workers]\n{}{}[all:vars]\nansible_user=root\nansible_ssh_private_key_file={folder}/key\n\
         ansible_python_interpreter=/usr/bin/python3\nansible_ssh_common_args='-o UserKnownHostsFile=/dev/null'\n\
         nodehooks_binaries={}\n",
        host(0),
        host(1),
        host(2),
        host(3),
        BUILT.display()
    );
    fs_err::write(lab.folder.path().join("inventory"), inventory).unwrap();
    let play = |options: &str| {
        let environment = format!(
            "HOME={folder} ANSIBLE_HOST_KEY_CHECKING=0 ANSIBLE_PIPELINING=1 ANSIBLE_SSH_ARGS='-o ControlMaster=auto -o ControlPersist=5s'"
        );
        controller.sh(&format!(
            "{environment} /usr/bin/ansible-playbook -i {folder}/inventory {REPO}/hooks/ansible/nodehooks.yml {options}"
        ))
    };
    let changed = |ran: &Ran| {
        ran.stdout
            .lines()
            .filter(|line| line.contains(" ok=") && !line.contains("changed=0"))
            .count()
    };
    let broken = || {
        nodes
            .each_ref()
            .map(|node| node.read("kube-proxy").contains(WRONG_NAME))
    };
    let repair = "-e nodehooks_action=repair -e nodehooks_batch=2";

    assert_eq!(changed(&play("").exits(0).says("drop traffic")), 0);
    assert_eq!(
        changed(
            &play(&format!("{repair} --check --diff"))
                .exits(0)
                .says("---hostname-override=10.0.0.12")
        ),
        4
    );
    assert_eq!(broken(), [true; 4]);
    assert!(
        nodes
            .iter()
            .all(|node| node.ok("ls -A /usr/local/bin").is_empty() && starts(node).is_empty())
    );

    nodes[1].write(
        "/etc/nodehooks/patches.d/bad.toml",
        "summary = 'x'\nedit = [{ component = 'kubelet', flag = '--crash', set = true }]",
    );
    play(repair).exits(2).says("rolled back");
    assert_eq!(broken(), [false, true, true, true]);

    nodes[1].ok("rm /etc/nodehooks/patches.d/bad.toml; hook repair --only node-name");
    play(repair).exits(0);
    assert_eq!(broken(), [false; 4]);
    assert!(
        [0, 2, 3]
            .iter()
            .all(|&index| starts(&nodes[index]) == ["kubelite"])
    );
    assert_eq!(
        nodes[3].sh("hook check --json").exits(0).json()["wiring"],
        "wired"
    );
    assert_eq!(changed(&play(repair).exits(0)), 0);
}
