//! Restarts, the health gate and hostile surroundings, under real systemd.

use crate::lab::standin::{self, UNIT, intercept_restart, starts};
use crate::lab::{Lab, Machine};
use crate::support::{CONFIG, KUBELITE, Role, WRONG_NAME};

fn broken(lab: &Lab) -> Machine {
    let node = standin::worker(lab, "w1", 21);
    node.append("kube-proxy", WRONG_NAME);
    node
}

#[test]
fn twenty_runs_at_once_make_one_change_and_one_restart() {
    let lab = Lab::new();
    let node = broken(&lab);
    node.ok("hook-install --skip node-name");
    node.ok("for _ in $(seq 20); do hook repair & pids=\"$pids $!\"; done; for pid in $pids; do wait $pid; done");
    assert_eq!(starts(&node), ["kubelite"]);
    assert_eq!(node.sh("hook history --json").json()["history"].as_array().unwrap().len(), 1);
}

#[test]
fn an_owed_restart_is_paid_once_or_settled_by_a_start() {
    let lab = Lab::new();
    let node = broken(&lab);
    node.sh("hook repair --no-restart --json").exits(0).says("\"owed\"");
    node.sh("hook check --json").exits(1).finds("restart", "fixable", "owed");
    node.ok(&format!("systemctl restart {UNIT}"));
    node.sh("hook repair --json").exits(0).restarts(&[]);
    assert_eq!(starts(&node), ["kubelite"]);

    // The restart that is paid late still takes its change back.
    node.ok("hook args set kubelet --no-restart -- --crash=true");
    node.sh("hook repair").exits(2).says("was rolled back");
    assert!(!node.read("kubelet").contains("--crash"));
    starts(&node);

    // A refresh leaves an API server's restart owed.
    node.remove("../var/lock/clustered.lock").append("kube-proxy", WRONG_NAME);
    assert_eq!(node.sh("hook-refresh --json").exits(0).json()["restarts"][0]["status"], "owed");
    assert!(starts(&node).is_empty());

    // Someone else's fatal edit withholds the restart.
    node.append("kubelet", "stray\n");
    node.sh("hook repair --json").exits(1).finds("restart", "manual", "fatal fault");
    assert!(starts(&node).is_empty());
    node.sh("hook repair --force --json").exits(1).restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);
}

#[test]
fn only_what_is_worse_than_before_is_rolled_back() {
    let lab = Lab::new();
    let node = broken(&lab);
    node.write(
        "/snap/microk8s/current/nodehooks/patches.d/mute.toml",
        "summary = 'x'\nedit = [{ component = 'kube-proxy', flag = '--mute-proxy', set = true }]",
    );
    node.sh("hook-refresh").exits(2).says("kube-proxy answered before the restart");
    assert_eq!(starts(&node), ["kubelite", "kubelite"]);
    node.sh("hook-refresh --json").exits(0).finds("node-name", "manual", "held").changes_nothing();

    node.append("kube-proxy", "--mute-proxy=true\n");
    node.ok(&format!("systemctl restart {UNIT}"));
    starts(&node);
    node.sh("hook repair --only node-name --json").exits(0).restarts(&[KUBELITE]);

    node.write("/etc/crash-always", "");
    node.sh("hook args set kubelet -- --max-pods=5").exits(3).says("still down");
    assert!(!node.read("kubelet").contains("--max-pods"));
}

#[test]
fn ctrl_c_and_a_hung_systemctl() {
    let lab = Lab::new();
    let node = broken(&lab);
    let interrupting = intercept_restart(&node, "(sleep 1; kill -INT $PPID) >/dev/null 2>&1 & true");
    node.sh(&format!("{interrupting} hook repair")).exits(1).says("interrupted during the health check");
    node.sh("hook repair --json").exits(0).changes_nothing().restarts(&[KUBELITE]);
    assert_eq!(starts(&node), ["kubelite"]);

    // Killed while a bad change is being watched: the next run still takes it back.
    let killing = intercept_restart(&node, "/usr/bin/systemctl \"$@\"; kill -KILL $PPID; exit");
    node.sh(&format!("{killing} hook args set kubelet -- --crash=true || exit $?")).exits(137);
    node.until(30, &format!("systemctl is-failed {UNIT}"));
    node.sh("hook repair").exits(2).says("was rolled back");
    starts(&node);

    let before = node.read("kubelet");
    let hanging = intercept_restart(&node, "sleep 600");
    node.sh(&format!("{hanging} hook args set kubelet -- --max-pods=5")).exits(2).says("did not finish within");
    node.script("/opt/shim/systemctl", "#!/bin/sh\nsleep 600\n");
    node.sh(&format!("{hanging} hook args set kubelet -- --max-pods=5"))
        .exits(2)
        .says("`systemctl show` did not finish");
    assert_eq!(node.read("kubelet"), before);
}

#[test]
fn disks_permissions_and_trust() {
    let lab = Lab::new();
    let node = broken(&lab);
    let before = node.read("kube-proxy");
    let args = "/var/snap/microk8s/100/args";
    node.sh(&format!("unshare -m sh -c 'mount -o bind,ro {args} {args}; hook repair'"))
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
    node.sh("setpriv --reuid 65534 hook repair").exits(2).says("run as root");

    for (file, code) in [
        (CONFIG, 2),
        ("/etc/nodehooks/patches.d/p.toml", 1),
        ("/etc/nodehooks/profiles.d/p.toml", 2),
        ("/var/lib/nodehooks/state.json", 2),
    ] {
        node.write(file, "");
        for loosen in ["chown 1000", "chmod g+w"] {
            node.sh(&format!("chown root {file}; {loosen} {file}; hook check --skip node-name"))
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
    let effects = ["clone", "fork", "execve", "socket", "rename", "mkdir", "unlink", "O_WRONLY", "O_RDWR"];
    let healthy = trace();
    assert!(healthy.contains("args/kube-apiserver") && !effects.iter().any(|call| healthy.contains(call)), "{healthy}");
    node.append("kube-proxy", WRONG_NAME);
    let repairing = trace();
    assert!(repairing.contains("rename") && !effects[..4].iter().any(|call| repairing.contains(call)), "{repairing}");
}

#[test]
fn the_environment_file_reader_agrees_with_systemd() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc/default");
    node.write("/etc/kubernetes/kubelet.conf", "")
        .script("/opt/words", "#!/bin/sh\nfor word; do echo \"$word\"; done >/tmp/words\n");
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
        assert_eq!(node.ok("hook args get kubelet"), node.ok("systemctl start words; cat /tmp/words"), "{file:?}");
    }
}
