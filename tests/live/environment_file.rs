//! The environment file of the kubelet, which both we and systemd read.

use crate::lab::Lab;
use crate::lab::clusters::{self, EXTRA_ARGS, KUBELET_ANSWERS, add_kubelet_flags};

#[test]
fn the_environment_file_reader_agrees_with_systemd() {
    let lab = Lab::new();
    let node = lab.machine("w1", 21, "/etc/default");
    node.write("/etc/kubernetes/kubelet.conf", "").script(
        "/opt/words",
        "#!/bin/sh\nfor word; do echo \"$word\"; done >/tmp/words\n",
    );
    node.unit(
        "words",
        "Type=oneshot\n\
         EnvironmentFile=/etc/default/kubelet\n\
         ExecStart=/opt/words $KUBELET_EXTRA_ARGS\n\
         StartLimitInterval=0",
    );
    for file in [
        "V=--a=1 --b='x y'  --c=\"z\"\r\n",
        "V=--old=1\n; note\n  V = \"--a=\\\"x y\\\" \\\n --b=$HOME\"\n",
        "V='--a=1' \"--b=2\"\n",
        "V=--a=x\\\\ y \\\n --b=é",
        "V=\"--a=1\n--b=\\n\"\n#V=--c=1\n",
        "\u{feff}V=--a=1\n",
        "\u{feff}# note\nV=--a=1\n",
        "export V=--a=1\n",
        "V\u{a0}=--a=1\n",
        "# note \\\n\nV=--a=1\n",
        "# note \\\\\nV=--a=1\n",
        "# note \\\r\nV=--a=1\r\n",
    ] {
        node.write("kubelet", file.replace('V', "KUBELET_EXTRA_ARGS"));
        assert_eq!(
            node.ok("hook args get kubelet"),
            node.ok("systemctl start words; cat /tmp/words"),
            "{file:?}"
        );
    }

    node.write("kubelet", "# note \\\nKUBELET_EXTRA_ARGS=--a=1\n");
    let version: u32 = node
        .ok("systemctl --version | awk '{print $2; exit}'")
        .parse()
        .unwrap();
    let expected = if version < 254 { "" } else { "--a=1" };
    assert_eq!(node.ok("systemctl start words; cat /tmp/words"), expected);
    node.sh("hook check --json")
        .finds("args-syntax", "manual", "before 254");
}

#[test]
fn systemd_reads_the_file_anew_after_the_pre_start_run_has_edited_it() {
    let lab = Lab::new();
    let node = clusters::kubeadm(&lab);
    node.ok("hook-install");
    add_kubelet_flags(&node, "--keep-terminated-pod-volumes");

    node.ok("systemctl restart kubelet");
    node.until(120, KUBELET_ANSWERS);
    assert_eq!(node.ok("systemctl show --value -p NRestarts kubelet"), "0");
    assert!(!node.read(EXTRA_ARGS).contains("--keep-terminated"));
}
