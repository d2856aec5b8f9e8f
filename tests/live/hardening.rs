//! Hostile surroundings, under real systemd.

use crate::lab::Lab;
use crate::lab::standin::{broken_worker, starts};
use crate::support::{CONFIG, Role, WRONG_NAME};

#[test]
fn disks_permissions_and_trust() {
    let lab = Lab::new();
    let node = broken_worker(&lab);
    let before = node.read("kube-proxy");
    let args = "/var/snap/microk8s/100/args";
    node.sh(&format!(
        "unshare -m sh -c 'mount -o bind,ro {args} {args}; hook repair'"
    ))
    .exits(2)
    .says("Read-only file system")
    .says("args/kube-proxy");
    let full = format!(
        "cp -a {args} /tmp/args; mount -t tmpfs -o size=64k none {args}; cp -a /tmp/args/. {args}; cat /dev/zero >{args}/fill"
    );
    node.sh(&format!("unshare -m sh -c '{full}; hook repair; status=$?; ls -A {args}; cmp {args}/kube-proxy /tmp/args/kube-proxy && exit $status'"))
        .exits(2)
        .says("No space left")
        .never_says(".nodehooks-");
    node.sh("setpriv --reuid 65534 hook repair")
        .exits(2)
        .says("run as root");

    for (file, code) in [
        (CONFIG, 2),
        ("/etc/nodehooks/patches.d/p.toml", 1),
        ("/etc/nodehooks/profiles.d/p.toml", 2),
        ("/var/lib/nodehooks/state.json", 2),
    ] {
        node.write(file, "");
        for loosen in ["chown 1000", "chmod g+w"] {
            node.sh(&format!(
                "chown root {file}; {loosen} {file}; hook check --skip node-name"
            ))
            .exits(code)
            .says(&format!("{file} is not trusted"));
        }
        node.remove(file);
    }
    node.sh("cp /usr/local/bin/hook* /tmp; chown 1000 /tmp/hook-refresh; /tmp/hook-install --skip node-name")
        .exits(2)
        .says("not trusted");
    assert!(node.read("kube-proxy") == before && starts(&node).is_empty());

    node.ok(&format!("cd {args}; chown 7:8 kube-proxy; chmod 660 kube-proxy; python3 -c 'import os; os.setxattr(\"kube-proxy\", \"user.a\", b\"b\")'; hook repair"));
    assert_eq!(node.ok(&format!("cd {args}; stat -c '%u:%g %a' kube-proxy; python3 -c 'import os; print(os.getxattr(\"kube-proxy\", \"user.a\"))'")), "7:8 660\nb'b'");
}

#[test]
fn a_healthy_pre_start_runs_nothing_and_writes_nothing() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/var/snap/microk8s/current/args");
    node.fill_microk8s("1.34.3", Role::ControlPlane);
    node.ok("hook-install");
    let trace = || {
        node.ok(
            "strace -f -e trace=%process,%network,%file -o /tmp/trace hook-refresh --pre-start; tail -n +2 /tmp/trace",
        )
    };
    let effects = [
        "clone", "fork", "execve", "socket", "rename", "mkdir", "unlink", "O_WRONLY", "O_RDWR",
    ];
    let healthy = trace();
    assert!(
        healthy.contains("args/kube-apiserver")
            && !effects.iter().any(|call| healthy.contains(call)),
        "{healthy}"
    );
    node.append("kube-proxy", WRONG_NAME);
    let repairing = trace();
    assert!(
        repairing.contains("rename") && !effects[..4].iter().any(|call| repairing.contains(call)),
        "{repairing}"
    );
}

#[test]
fn the_environment_file_reader_agrees_with_systemd() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc/default");
    node.write("/etc/kubernetes/kubelet.conf", "").script(
        "/opt/words",
        "#!/bin/sh\nfor word; do echo \"$word\"; done >/tmp/words\n",
    );
    node.unit("words", "Type=oneshot\nEnvironmentFile=/etc/default/kubelet\nExecStart=/opt/words $KUBELET_EXTRA_ARGS\nStartLimitInterval=0");
    for file in [
        "V=--a=1 --b='x y'  --c=\"z\"\r\n",
        "V=--old=1\n; note\n  V = \"--a=\\\"x y\\\" \\\n --b=$HOME\"\n",
        "V='--a=1' \"--b=2\"\n",
        "V=--a=x\\\\ y \\\n --b=é",
        "V=\"--a=1\n--b=\\n\"\n#V=--c=1\n",
        "\u{feff}V=--a=1\n",
        "\u{feff}# note\nV=--a=1\n",
        "export V=--a=1\n",
    ] {
        node.write("kubelet", file.replace('V', "KUBELET_EXTRA_ARGS"));
        assert_eq!(
            node.ok("hook args get kubelet"),
            node.ok("systemctl start words; cat /tmp/words"),
            "{file:?}"
        );
    }
}
