//! `hook check FILE`, and `hook check` on k3s and RKE2.

use crate::support::{Ran, Tree};

const CLUSTER: &str =
    "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n";
const KUBELET: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const POLICY: &str = "apiVersion: audit.k8s.io/v1beta1\nkind: Policy\nrules:\n- level: Metadata\n";

fn check(text: impl AsRef<[u8]>, options: &str) -> Ran {
    let folder = Tree::empty("/");
    folder.write("/mine.yaml", text);
    folder.run(
        format!(
            "hook check {} {options}",
            folder.path("/mine.yaml").display()
        )
        .trim(),
    )
}

fn apiserver(name: &str, value: &str) -> String {
    format!("{CLUSTER}apiServer:\n  extraArgs:\n  - name: {name}\n    value: {value}\n")
}

#[test]
fn each_kind_of_mistake_is_named_at_its_own_line() {
    let join = "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\nnodeRegistration:\n  kubeletExtraArgs:\n";
    for (text, line, words) in [
        (apiserver("event-tll", "1h"), 6, "write --event-ttl"),
        (apiserver("event-ttl", "soon"), 6, "cannot read"),
        (apiserver("v", "2"), 7, "put it in quotes"),
        (apiserver("--v", "'2'"), 6, "without dashes"),
        (apiserver("anonymous-auth", "'false'"), 6, "livenessProbe"),
        (apiserver("audit-policy-file", "/srv/audit.yaml"), 6, "outside the pod's mounts"),
        (apiserver("oidc-client-id", "a"), 6, "oidc-issuer-url"),
        (format!("{CLUSTER}apiServer:\n  extraArgs:\n    v: '2'\n"), 6, "in this form"),
        (format!("{CLUSTER}apiserver: {{}}\n"), 4, "write apiServer"),
        (format!("{CLUSTER}networking:\n  serviceSubnet: 10.96.0.0/33\n"), 5, "address range"),
        (format!("{CLUSTER}---\n{KUBELET}maxPods: 25O\n"), 7, "maxPods"),
        (format!("{CLUSTER}---\n{KUBELET}a: [\n"), 7, "not valid YAML"),
        (format!("{join}    node-labels: a=b c=d\n"), 5, "does not start"),
        (format!("kind: ConfigMap\ndata:\n  kubelet: |\n    {}maxPods: many\n", KUBELET.replace('\n', "\n    ")), 6, "maxPods"),
        ("version: 0.1.0\nextraKubeletArgs:\n  --max-pods: 9\n  max-open-files: 9\n".into(), 4, "not a flag"),
        ("token: hunter2\nkube-apiserver-arg+:\n- --enable-admission-plugins+=Nope\n".into(), 3, "Nope"),
        (CLUSTER.replace("kind: ", "kind:\u{a0}"), 2, "no-break space"),
("kubelet-args:\n- max-pods=9\n".into(), 1, "write kubelet-arg"),
        ("version = 2\n[debug]\nlevel = 'verbose'\n".into(), 3, "no level"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - command:\n    - kube-scheduler\n    - --nope\n".into(), 8, "--nope"),
    ] {
        for saved in [text.clone(), text.replace('\n', "\r"), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            check(saved, "").exits(1).says(words).says(&format!("mine.yaml:{line}")).never_says("nodehooks-draft").never_says("hunter2");
        }
    }
}

#[test]
fn what_a_file_cannot_show_is_no_finding() {
    let mounted =
        "  extraVolumes:\n  - {name: a, hostPath: /srv, mountPath: /srv, pathType: Directory}\n";
    let patched = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\npatches: {directory: /p}\n";
    for text in [
        apiserver("audit-policy-file", "/srv/audit.yaml") + mounted,
        apiserver("audit-policy-file", "/srv/audit.yaml") + patched,
        apiserver("event-ttl", "{{ ttl }}"),
        apiserver("\"{{ name }}\"", "'1'"),
        format!("{KUBELET}cpuManagerPolicy: static\ntlsCertFile: /a\ntlsPrivateKeyFile: /b\n"),
        format!("{KUBELET}{{% if many %}}\nmaxPods: {{{{ pods }}}}\n{{% endif %}}\n"),
        "version: 0.2.0\nextraKubeletArgs:\n  --cert-dir: ${SNAP_DATA}/certs\n  --v: null\n".into(),
        "version = 2\nimports = ['/etc/more.toml']\n".into(),
    ] {
        check(text, "").exits(0);
    }
    check(apiserver("event-tll", "{{ ttl }}"), "").exits(1);
}

#[test]
fn the_version_is_the_one_asked_for_or_the_files_own_or_the_newest() {
    let gate = apiserver("feature-gates", "PodDisruptionConditions=true");
    for (text, options, status, from) in [
        (gate.clone(), "", 1, "own"),
        (gate.clone(), "--track 1.33", 0, "option"),
        (gate.replace("v1.34.3", "stable-1.33"), "", 0, "own"),
        (gate.replace("v1.34.3", "stable"), "", 1, "newest"),
    ] {
        assert_eq!(
            check(text, options).exits(status).json()["files"][0]["track_from"],
            from
        );
    }
}

#[test]
fn a_file_that_is_not_understood_is_never_called_clean() {
    check("replicas: 3\n", "")
        .exits(2)
        .says("KubeletConfiguration");
    check("", "").exits(2);
    check(b"\xff\xfek\0", "").exits(2).says("UTF-8");
    check(vec![b'#'; 2 << 20], "").exits(2).says("1 MiB");
}

#[test]
fn on_rke2_the_lists_are_merged_and_their_files_are_read() {
    let node = Tree::empty("/etc/rancher/rke2");
    node.write("config.yaml", "kubelet-arg:\n- max-pod=9\n")
        .run("hook check")
        .exits(1)
        .says("config.yaml:2");
    node.write("config.yaml.d/a.yaml", "kubelet-arg+:\n- v=2\n")
        .run("hook check")
        .exits(1);
    node.write(
        "config.yaml.d/b.yml",
        "kubelet-arg: v=3\naudit-policy-file: /audit.yaml\n",
    );
    node.run("hook check").exits(0).says("nothing else");

    node.write("/audit.yaml", POLICY)
        .run("hook check")
        .exits(1)
        .says("v1beta1");
    node.run("hook check --track 1.23").exits(0);
    let unit = "/etc/systemd/system/rke2-agent.service";
    node.write(unit, "[Service]\nExecStart=/usr/bin/rke2 agent\n")
        .run("hook check")
        .exits(0);
    node.write(
        unit,
        "[Service]\nExecStart=/usr/bin/rke2 agent \\\n\t'--kubelet-arg' \\\n\t'max-pods=x'\n",
    );
    node.run("hook check").exits(1).says("rke2-agent.service:3");
    node.run("hook args set kubelet -- --v=2")
        .exits(2)
        .says("not supported");
}
