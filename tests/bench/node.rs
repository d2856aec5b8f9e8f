//! The hooks on healthy MicroK8s, k8s snap and kubeadm control planes. A sample node becomes the root of a user
//! namespace, so they run as on a live node, and not under --root.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::lab::{BINARIES, BUILT, SIZE_BUDGET, sh};
use crate::support::{MICROK8S, Role, Tree, WRONG_NAME};
use crate::{figure, median};

pub const INSIDE: &str = "inside";
pub const INSIDE_KUBEADM: &str = "inside-kubeadm";
pub const INSIDE_K8S: &str = "inside-k8s";
const PRE_START: [&str; 2] = ["/opt/hook-refresh", "--pre-start"];
const TRUE: [&str; 1] = ["/bin/true"];

/// The least that a shell script would do for the node-name fault alone.
const SCRIPT: &str = "#!/bin/sh
cd /var/snap/microk8s/current/args
grep -q '^--hostname-override' kubelet || sed -i '/^--hostname-override/d' kube-proxy
";

const KUBEADM_DROP_IN: &str = "[Service]
Environment=KUBELET_KUBECONFIG_ARGS=--kubeconfig=/etc/kubernetes/kubelet.conf
Environment=KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/opt/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
";

/// With those of the sample node, as many flags and named files as a stock control plane has.
const MORE_FLAGS: [(&str, &str); 4] = [
    ("kube-apiserver", APISERVER_FLAGS),
    (
        "kubelet",
        "--anonymous-auth=false --root-dir=${SNAP_COMMON}/var/lib/kubelet --fail-swap-on=false \
         --cert-dir=${SNAP_DATA}/certs --read-only-port=0 --serialize-image-pulls=false --cluster-dns=10.152.183.10 \
         --eviction-hard=memory.available<100Mi,nodefs.available<1Gi --authentication-token-webhook=true \
         --container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock --cluster-domain=cluster.local",
    ),
    (
        "kube-controller-manager",
        "--root-ca-file=${SNAP_DATA}/certs/ca.crt --use-service-account-credentials --profiling=false \
         --service-account-private-key-file=${SNAP_DATA}/certs/serviceaccount.key \
         --cluster-signing-cert-file=${SNAP_DATA}/certs/server.crt \
         --cluster-signing-key-file=${SNAP_DATA}/certs/server.key \
         --leader-elect-lease-duration=60s --leader-elect-renew-deadline=30s",
    ),
    (
        "kube-scheduler",
        "--leader-elect-lease-duration=60s --leader-elect-renew-deadline=30s --profiling=false",
    ),
];

const APISERVER_FLAGS: &str = "--cert-dir=${SNAP_DATA}/certs --authorization-mode=AlwaysAllow \
    --client-ca-file=${SNAP_DATA}/certs/ca.crt --allow-privileged=true --profiling=false --event-ttl=5m \
    --kubelet-client-certificate=${SNAP_DATA}/certs/kubelet.crt --kubelet-client-key=${SNAP_DATA}/certs/kubelet.key \
    --proxy-client-cert-file=${SNAP_DATA}/certs/server.crt --proxy-client-key-file=${SNAP_DATA}/certs/server.key \
    --requestheader-client-ca-file=${SNAP_DATA}/certs/ca.remote.crt --requestheader-allowed-names=front-proxy-client \
    --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group \
    --requestheader-username-headers=X-Remote-User --kubelet-preferred-address-types=InternalIP,Hostname \
    --tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 \
    --enable-admission-plugins=NodeRestriction --audit-log-maxage=30 --audit-log-maxbackup=10";

/// `count` lines of flags for the API server.
fn flags(count: usize) -> String {
    let flags = APISERVER_FLAGS.split(' ').cycle().take(count);
    flags.map(|flag| format!("{flag}\n")).collect()
}

pub fn enter() -> bool {
    let node = Tree::microk8s("1.34.3", Role::ControlPlane);
    for (name, flags) in MORE_FLAGS {
        node.append(name, flags.replace(' ', "\n") + "\n");
    }
    // Kubeconfigs as long as those with RSA keys, and a long snap.yaml.
    node.append(
        "kube-apiserver",
        "--feature-gates=ListFromCacheSnapshot=false,DetectCacheInconsistency=false\n",
    );
    for name in ["client", "kubelet", "proxy", "controller", "scheduler"] {
        node.append(
            &format!("../credentials/{name}.config"),
            format!("    token: {}\n", "x".repeat(3800)),
        );
    }
    node.append(
        "/snap/microk8s/current/meta/snap.yaml",
        "apps:\n".to_owned() + &"  app:\n    command: app.wrapper\n".repeat(200),
    );
    node.script("/opt/script", SCRIPT);
    check_under_root(&node) & measure_inside(&node, INSIDE)
}

fn check_under_root(node: &Tree) -> bool {
    let hook = BUILT.join("hook");
    let command = [
        hook.to_str().unwrap(),
        "check",
        "--root",
        node.root.to_str().unwrap(),
    ];
    figure(
        "hook check --root against /bin/true",
        paired(&command, 500).1,
        "times",
        Some(20.0),
    )
}

pub fn enter_k8s() -> bool {
    let node = Tree::k8s();
    node.remove("../lock/worker");
    for (name, flags) in MORE_FLAGS {
        // As k8sd writes them: quoted, and with no variables.
        let flags = flags
            .replace("${SNAP_DATA}", "/etc/kubernetes")
            .replace("${SNAP_COMMON}", "");
        let mut text = String::new();
        for flag in flags.split(' ') {
            let (key, value) = flag.split_once('=').unwrap_or((flag, "true"));
            text += &format!("{key}=\"{value}\"\n");
        }
        if node.has(name) {
            node.append(name, text);
        } else {
            node.write(name, text);
        }
    }
    measure_inside(&node, INSIDE_K8S)
}

pub fn enter_kubeadm() -> bool {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.script("/opt/kubelet", "#!/bin/sh\necho Kubernetes v1.35.0\n");
    // The namespace has this machine's /usr, so the unit stands in /etc.
    node.write(
        "/etc/systemd/system/kubelet.service",
        "[Service]\nExecStart=/opt/kubelet\nRestart=always\n",
    );
    node.write(
        "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
        KUBEADM_DROP_IN,
    );
    node.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=\n");
    node.write(
        "/var/lib/kubelet/config.yaml",
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n".to_owned()
            + &numbered("setting#: 0s\n", 45),
    );
    for (name, count) in [
        ("kube-apiserver", 26),
        ("kube-controller-manager", 14),
        ("kube-scheduler", 5),
    ] {
        let manifest = format!("manifests/{name}.yaml");
        // Up to the size of kubeadm's own, with its probes and volumes.
        let volume = "  - hostPath:\n      path: /etc/folder#\n      type: DirectoryOrCreate\n    name: folder#\n";
        node.append(&manifest, numbered("    - --vmodule=file#=1\n", count));
        let volumes = "spec:\n  volumes:\n".to_owned() + &numbered(volume, 20);
        let text = node.read(&manifest).replace("  volumes:\n", "");
        node.write(&manifest, text.replacen("spec:\n", &volumes, 1));
    }
    measure_inside(&node, INSIDE_KUBEADM)
}

/// `count` copies of the text, each with its number in place of `#`.
fn numbered(text: &str, count: usize) -> String {
    (0..count)
        .map(|number| text.replace('#', &number.to_string()))
        .collect()
}

/// Runs this program again with `mode`, in a namespace whose root the node can become.
fn measure_inside(node: &Tree, mode: &str) -> bool {
    node.write("/dev/null", "");
    let root = node.root.display();
    sh(&format!(
        "cd {root}
         mkdir -p opt
         cp {}/hook{{,-install,-join,-refresh}} opt
         cp /etc/ld.so.cache etc
         chmod -R go-w .",
        BUILT.display()
    ));
    let script = format!(
        "cd {root}
         hostname w1
         for folder in usr bin lib lib64 proc; do
             if [ -e /$folder ]; then
                 mkdir $folder
                 mount --rbind /$folder $folder
             fi
         done
         mount --bind /dev/null dev/null
         exec {} {mode} {root}",
        std::env::current_exe().unwrap().display()
    );
    let namespace = [
        "--map-root-user",
        "--mount",
        "--net",
        "--uts",
        "sh",
        "-ec",
        &script,
    ];
    Command::new("unshare")
        .args(namespace)
        .status()
        .unwrap()
        .success()
}

fn milliseconds(command: &[&str]) -> f64 {
    let mut process = Command::new(command[0]);
    process
        .args(&command[1..])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdout(Stdio::null());
    let start = Instant::now();
    assert!(process.status().unwrap().success(), "{command:?} failed");
    start.elapsed().as_secs_f64() * 1000.0
}

/// The median time of a command, and its median ratio to /bin/true run right beside it.
fn paired(command: &[&str], pairs: usize) -> (f64, f64) {
    let mut times = Vec::new();
    let mut ratios = Vec::new();
    for turn in 0..pairs {
        // They take turns at going first, so that neither gains from the order.
        let time;
        let baseline;
        if turn % 2 == 0 {
            time = milliseconds(command);
            baseline = milliseconds(&TRUE);
        } else {
            baseline = milliseconds(&TRUE);
            time = milliseconds(command);
        }
        times.push(time);
        ratios.push(time / baseline);
    }
    (median(times), median(ratios))
}

pub fn measure_idle(root: &str, distribution: &str) -> bool {
    std::os::unix::fs::chroot(root).unwrap();
    std::env::set_current_dir("/").unwrap();
    // On kubeadm, this run also stores the kubelet's version.
    let said = duct::cmd(PRE_START[0], &PRE_START[1..])
        .stderr_to_stdout()
        .read();
    assert_eq!(said.unwrap(), "", "the node is not healthy");
    let (_, ratio) = paired(&PRE_START, 3000);
    let name = format!("pre-start on a {distribution} control plane, against /bin/true");
    figure(&name, ratio, "times", Some(3.0))
}

pub fn measure(root: &str) -> bool {
    std::os::unix::fs::chroot(root).unwrap();
    std::env::set_current_dir("/").unwrap();
    let node = Tree::at("/", &format!("{MICROK8S}/args"));
    let repair = |command: &[&str]| {
        node.append("kube-proxy", WRONG_NAME);
        let time = milliseconds(command);
        assert!(!node.read("kube-proxy").contains(WRONG_NAME));
        time
    };
    // A node that has been repaired before, so that there is state to read.
    repair(&PRE_START);
    assert_eq!(
        duct::cmd(PRE_START[0], &PRE_START[1..])
            .stderr_to_stdout()
            .read()
            .unwrap(),
        "",
        "the node is not healthy"
    );

    let mut met = figure("/bin/true", paired(&TRUE, 500).0, "ms", None);
    for (name, command, pairs, goal) in [
        ("hook-refresh --pre-start", &PRE_START[..], 3000, Some(3.0)),
        ("grep and sed", &["/opt/script"], 500, None),
    ] {
        let (time, ratio) = paired(command, pairs);
        figure(name, time, "ms", None);
        met &= figure(&format!("{name} against /bin/true"), ratio, "times", goal);
    }
    let peak = duct::cmd!("/usr/bin/time", "-f", "%M", PRE_START[0], PRE_START[1])
        .stderr_to_stdout()
        .read();
    met &= figure(
        "peak memory",
        peak.expect("this needs GNU time").parse::<f64>().unwrap() / 1024.0,
        "MiB",
        Some(5.0),
    );
    for name in BINARIES {
        let file = fs_err::metadata(format!("/opt/{name}")).unwrap();
        met &= figure(
            &format!("size of {name}"),
            file.len() as f64 / 1e6,
            "MB",
            Some(SIZE_BUDGET as f64 / 1e6),
        );
    }
    figure(
        "a repair before a start, with its journal and fsyncs",
        median((0..50).map(|_| repair(&PRE_START)).collect()),
        "ms",
        None,
    );

    met &= with_patches_that_hold(&node);

    let base = node.read("kube-apiserver");
    let mut previous = None;
    for count in [100, 1000, 10_000] {
        node.write(
            "kube-apiserver",
            format!("{base}{}", flags(count).replace("${SNAP_DATA}", "")),
        );
        let time = paired(&PRE_START, 100).0;
        figure(
            &format!("pre-start with {count} more flags"),
            time,
            "ms",
            None,
        );
        if let Some(previous) = previous.replace(time) {
            met &= figure(
                "  against a tenth of them",
                time / previous,
                "times",
                Some(15.0),
            );
        }
    }
    met
}

fn with_patches_that_hold(node: &Tree) -> bool {
    let folder = "/snap/microk8s/current/nodehooks/patches.d";
    let kubelet = node.read("kubelet");
    let labels: Vec<String> = (0..100).map(|number| format!("n{number}=a")).collect();
    for (number, label) in labels.iter().enumerate() {
        let edit = format!("{{ component = 'kubelet', flag = 'node-labels', set = '{label}' }}");
        let patch = format!("summary = 'A label'\nedit = [{edit}]\n");
        node.write(&format!("{folder}/p{number}.toml"), patch);
    }
    node.append("kubelet", format!("--node-labels={}\n", labels.join(",")));
    let (_, ratio) = paired(&PRE_START, 500);
    fs_err::remove_dir_all(folder).unwrap();
    node.write("kubelet", kubelet);
    let name = "pre-start with 100 patches that hold, against /bin/true";
    figure(name, ratio, "times", Some(8.0))
}
