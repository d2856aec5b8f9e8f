//! The checks that rest on other files: those that settings name, certificates, containerd's and the distribution's.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::{Role, Tree, pki};

const FILES: &str = "named-files";
const CERTIFICATES: &str = "certificates";
const RUNTIME: &str = "container-runtime";
const DISTRIBUTION: &str = "distribution-files";

const POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n";
const TEMPLATE: &str = "containerd-template.toml";
const CRI: &str = "plugins.\"io.containerd.grpc.v1.cri\"";

/// A control plane whose daemons name no files but those that a test adds.
fn microk8s(version: &str) -> Tree {
    let node = Tree::microk8s(version, Role::ControlPlane);
    let endpoint = "--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock\n";
    node.write(
        "kubelet",
        format!("--kubeconfig=${{SNAP_DATA}}/credentials/kubelet.config\n{endpoint}"),
    );
    node.write("kube-apiserver", "--secure-port=16443\n");
    node.write("kube-controller-manager", "--v=2\n");
    node
}

fn findings(node: &Tree, check: &str) -> Vec<Value> {
    let report = node.run("hook check").json();
    let mut findings = report["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["fix"] == check);
    findings
}

#[track_caller]
fn is_clean(node: &Tree, check: &str) {
    assert_eq!(findings(node, check), [] as [Value; 0]);
}

/// The check must have one finding, which is "fatal", "manual" or a "note", and says `text`.
#[track_caller]
fn finds(node: &Tree, check: &str, weight: &str, text: &str) {
    let found = findings(node, check);
    assert_eq!(found.len(), 1, "{found:#?}");
    let finding = &found[0];
    let actual = match finding["fatal"].as_bool() {
        Some(true) => "fatal",
        _ => finding["status"].as_str().unwrap(),
    };
    assert_eq!(actual, weight, "{finding:#}");
    assert!(finding.to_string().contains(text), "{finding:#}");
}

fn with_dates(days_from_now: i64) -> String {
    let moment = SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap();
    let end = moment
        .as_secs()
        .saturating_add_signed(days_from_now * 86400);
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(end);
    params
        .self_signed(&rcgen::KeyPair::generate().unwrap())
        .unwrap()
        .pem()
}

#[test]
fn a_file_must_be_there_and_hold_the_right_thing() {
    let encryption = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n\
        - providers: [aescbc: {keys: [{name: a, secret: c2VjcmV0}]}]\n";
    let kubeconfig = pki::kubeconfig("a.example.test:443", "/CN=a");
    for (flag, content, text) in [
        ("client-ca-file", "", "is empty"),
        (
            "client-ca-file",
            "c2VjcmV0",
            "does not hold a PEM certificate",
        ),
        (
            "service-account-signing-key-file",
            &pki::authority(),
            "private key",
        ),
        ("service-account-key-file", "c2VjcmV0", "PEM key"),
        ("token-auth-file", "c2VjcmV0,a\n", "three columns"),
        ("audit-policy-file", "a: [c2VjcmV0\n", "not valid YAML"),
        (
            "audit-policy-file",
            &POLICY.replace("/v1", "/v1beta1"),
            "audit.k8s.io/v1",
        ),
        (
            "audit-policy-file",
            &POLICY.replace("Metadata", "All"),
            "level",
        ),
        (
            "admission-control-config-file",
            POLICY,
            "AdmissionConfiguration",
        ),
        (
            "authorization-webhook-config-file",
            &format!("{kubeconfig}- name: me\n"),
            "two users",
        ),
        ("encryption-provider-config", encryption, "wrong length"),
        (
            "authentication-token-webhook-config-file",
            &kubeconfig.replace("current-context: node", "current-context: other"),
            "current-context",
        ),
    ] {
        let node = microk8s("1.31.4");
        node.append("kube-apiserver", format!("--{flag}=/srv/file\n"));
        finds(&node, FILES, "fatal", "/srv/file, which is missing");
        node.write("/srv/file", content);
        finds(&node, FILES, "fatal", text);
        node.run("hook check").never_says("c2VjcmV0");
        node.remove("/srv/file").write("/srv/file/inside", "");
        finds(&node, FILES, "fatal", "is a folder");
    }
}

#[test]
fn what_the_daemon_accepts_or_never_reads_is_no_fault() {
    let node = microk8s("1.23.6");
    let loosely_indented = format!("{POLICY}  users: [\n\"a\",\n\"b\"\n]\n");
    node.write("/srv/policy", loosely_indented.replace("/v1", "/v1beta1"));
    node.append(
        "kube-apiserver",
        "--audit-policy-file=/srv/policy\n--audit-log-path=/srv/new/log\n--oidc-ca-file=/srv/none\n\
         --tracing-config-file=/srv/none\n--token-auth-file=/run/tokens\n",
    );
    node.append(
        "kube-controller-manager",
        "--root-ca-file=/srv/none\n--controllers=*,-csrsigning\n--cluster-signing-cert-file=/srv/none\n",
    );
    is_clean(&node, FILES);

    node.append("kubelet", "--resolv-conf=/srv/none\n");
    finds(&node, FILES, "note", "/srv/none");
    node.write("/srv/none", vec![b'#'; 2 << 20]);
    finds(&node, FILES, "note", "could not check");
}

#[test]
fn a_key_must_match_its_certificate() {
    let node = microk8s("1.31.4");
    let pair = pki::issue("/CN=a", &["127.0.0.1"]);
    node.write("/srv/a.crt", pair.certificate)
        .write("/srv/a.key", pair.key);
    node.write("/srv/b.key", pki::issue("/CN=b", &[]).key);
    node.append(
        "kube-apiserver",
        "--tls-cert-file=/srv/a.crt\n--tls-private-key-file=/srv/a.key\n",
    );
    is_clean(&node, FILES);
    node.run("hook args set kube-apiserver -- --tls-private-key-file=/srv/b.key")
        .says("does not match");
    assert!(!node.read("kube-apiserver").contains("b.key"));
    node.edit("kube-apiserver", "a.key", "b.key");
    finds(
        &node,
        FILES,
        "fatal",
        "does not match the certificate /srv/a.crt",
    );
}

#[test]
fn either_of_the_kubelets_kubeconfigs_will_do() {
    let node = microk8s("1.31.4");
    node.append("kubelet", "--bootstrap-kubeconfig=/srv/bootstrap\n");
    is_clean(&node, FILES);
    node.remove("../credentials/kubelet.config");
    finds(&node, FILES, "fatal", "kubelet.config");
    node.write(
        "/srv/bootstrap",
        pki::kubeconfig("127.0.0.1:16443", "/CN=a"),
    );
    is_clean(&node, FILES);
}

fn pod(words: &str) -> String {
    format!(
        "kind: Pod\nmetadata: {{name: kube-apiserver, namespace: kube-system}}\nspec:\n  containers:\n  \
         - command: [kube-apiserver, {words}]\n    volumeMounts: [{{name: a, mountPath: /inside}}]\n  \
         volumes: [{{name: a, hostPath: {{path: /srv}}}}]\n"
    )
}

#[test]
fn a_pod_sees_only_its_mounts() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(
        "manifests/kube-apiserver.yaml",
        pod("--audit-policy-file=/inside/policy"),
    );
    finds(&node, FILES, "fatal", "/srv/policy, which is missing");
    node.write("/srv/policy", POLICY);
    is_clean(&node, FILES);
    node.edit(
        "manifests/kube-apiserver.yaml",
        "/inside/policy",
        "/srv/policy",
    );
    finds(&node, FILES, "fatal", "outside the pod's mounts");
}

#[test]
fn a_certificate_is_judged_once_by_its_dates() {
    let node = microk8s("1.31.4");
    node.append("kubelet", "--client-ca-file=/srv/ca\n");
    node.append("kube-apiserver", "--client-ca-file=/srv/ca\n");
    node.write("/srv/ca", with_dates(-3));
    finds(&node, CERTIFICATES, "manual", "/srv/ca expired 3 days ago");
    node.append("/srv/ca", with_dates(12));
    finds(&node, CERTIFICATES, "note", "expires in 12 days");
    node.append("/srv/ca", with_dates(40));
    is_clean(&node, CERTIFICATES);
}

#[test]
fn the_kubelet_renews_its_own_certificate_until_it_expires() {
    let node = microk8s("1.31.4");
    node.write(
        "../credentials/kubelet.config",
        "clusters: [cluster: {server: 'https://127.0.0.1:16443'}]\nusers: [user: {client-certificate: /srv/own}]\n",
    );
    node.write("/srv/own", with_dates(5));
    finds(&node, CERTIFICATES, "note", "/srv/own");
    node.append(
        "kubelet",
        "--rotate-certificates\n--bootstrap-kubeconfig=/srv/gone\n",
    );
    is_clean(&node, CERTIFICATES);
    node.write("/srv/own", with_dates(-1));
    finds(&node, CERTIFICATES, "fatal", "expired");
}

#[test]
fn the_serving_certificate_covers_what_is_dialled() {
    let node = microk8s("1.31.4");
    node.write("/srv/a.crt", with_dates(100));
    node.append("kube-apiserver", "--tls-cert-file=/srv/a.crt\n");
    is_clean(&node, CERTIFICATES);
    node.edit("../credentials/proxy.config", "127.0.0.1", "localhost");
    finds(&node, CERTIFICATES, "manual", "does not cover localhost");
}

#[test]
fn three_versions_have_no_default_runtime() {
    for (version, is_fatal) in [
        ("1.23.6", false),
        ("1.24.3", true),
        ("1.26.1", true),
        ("1.27.1", false),
    ] {
        let node = microk8s(version);
        node.write(
            "kubelet",
            "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n",
        );
        assert_eq!(
            findings(&node, RUNTIME).len(),
            usize::from(is_fatal),
            "{version}"
        );
    }
}

#[test]
fn containerd_is_judged_with_its_imports_where_the_kubelet_dials_it() {
    let node = microk8s("1.31.4");
    node.write(TEMPLATE, "version = 2\nimports = [\"conf.d/*.toml\"]\n");
    let registry = format!("[{CRI}.registry]\nconfig_path = \"${{SNAP_DATA}}/certs.d\"\n");
    node.write("conf.d/a.toml", registry);
    is_clean(&node, RUNTIME);
    node.append(
        "conf.d/a.toml",
        format!("[{CRI}.registry.mirrors.a]\nendpoint = []\n"),
    );
    finds(&node, RUNTIME, "fatal", "registry.mirrors");
    node.write(TEMPLATE, "disabled_plugins = [\"cri\"]\n");
    finds(&node, RUNTIME, "fatal", "disabled_plugins");
    node.edit("kubelet", "containerd.sock", "crio.sock");
    is_clean(&node, RUNTIME);
}

#[test]
fn cgroup_drivers_must_agree_until_the_kubelet_asks() {
    let config =
        format!("version = 2\n[{CRI}.containerd.runtimes.runc.options]\nSystemdCgroup = true\n");
    let node = microk8s("1.30.3");
    node.write(TEMPLATE, &config);
    finds(&node, RUNTIME, "manual", "SystemdCgroup = false");
    node.append("kubelet", "--cgroup-driver=systemd\n");
    is_clean(&node, RUNTIME);
    // containerd 2 would tell the kubelet, and a tree does not show containerd's version.
    finds(
        microk8s("1.31.4").write(TEMPLATE, &config),
        RUNTIME,
        "note",
        "its version is unknown",
    );
}

#[test]
fn a_config_that_containerds_unit_does_not_name_is_not_judged() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(
        "/etc/containerd/config.toml",
        "disabled_plugins = ['cri']\n",
    )
    .write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=/run/containerd/containerd.sock\n",
    );
    node.run("hook check --track 1.35 --only container-runtime")
        .exits(1);
    node.write(
        "/etc/systemd/system/containerd.service",
        "[Service]\nExecStart=/usr/bin/containerd --config /etc/own.toml\n",
    );
    node.run("hook check --track 1.35 --only container-runtime")
        .exits(0);

    // Only the command in force counts.
    for (command, code) in [
        ("containerd\n# --config /etc/own.toml", 1),
        ("containerd --config=/etc/containerd/config.toml", 1),
        ("containerd -c /etc/containerd/config.toml.new", 0),
        ("containerd $FLAGS\nEnvironment='FLAGS=-c /etc/own.toml'", 0),
    ] {
        node.write(
            "/etc/systemd/system/containerd.service.d/later.conf",
            format!("[Service]\nExecStart=\nExecStart=/usr/bin/{command}\n"),
        );
        node.run("hook check --track 1.35 --only container-runtime")
            .exits(code);
    }
}

#[test]
fn a_copy_of_a_manifest_counts_unless_it_is_hidden() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write("manifests/kube-apiserver.yaml", pod("--v=2"));
    node.write("manifests/.kube-apiserver.yaml.swp", pod("--v=1"));
    is_clean(&node, DISTRIBUTION);
    node.write("manifests/old", pod("--v=1"));
    finds(&node, DISTRIBUTION, "manual", "manifests/old");
}

#[test]
fn a_worker_that_dials_the_proxy_needs_its_servers() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.write(
        "traefik/traefik-template.yaml",
        "entryPoints: {apiserver: {address: ':16443'}}\n",
    );
    node.write("traefik/provider.yaml", "")
        .remove("traefik/provider.yaml");
    finds(&node, DISTRIBUTION, "manual", "provider.yaml");
    node.edit("../credentials/kubelet.config", "127.0.0.1", "10.0.0.10");
    is_clean(&node, DISTRIBUTION);
}

#[test]
fn kubelite_takes_only_its_own_flags() {
    let node = microk8s("1.31.4");
    node.write(
        "kubelite",
        "--kubeconfig-file=$SNAP_DATA/credentials/client.config\n--start-control-plane=true\n",
    );
    is_clean(&node, DISTRIBUTION);
    node.append("kubelite", "--max-pods=200\n");
    finds(&node, DISTRIBUTION, "fatal", "move it to args/kubelet");
}

#[test]
fn a_file_that_several_settings_name_is_one_finding() {
    let node = microk8s("1.31.4");
    node.append("kubelet", "--client-ca-file=/srv/ca.crt\n");
    node.append("kube-apiserver", "--client-ca-file=/srv/ca.crt\n");
    node.append("kube-apiserver", "--etcd-cafile=/srv/other.crt\n");
    let found = findings(&node, FILES);
    assert_eq!(found.len(), 2, "{found:?}");
    let also = found[0]["details"][0].as_str().unwrap();
    assert!(also.contains("args/kube-apiserver:2"), "{also}");
}

#[test]
fn the_kubelets_serving_certificate_has_dates_unless_it_is_self_made_or_replaced() {
    let node = microk8s("1.31.4");
    node.append("kubelet", "--cert-dir=/srv\n");
    node.write("/srv/kubelet.crt", with_dates(-1));
    is_clean(&node, CERTIFICATES);
    node.write("/srv/kubelet.crt", pki::expired("/CN=system:node:w1"));
    finds(&node, CERTIFICATES, "manual", "/srv/kubelet.crt expired");
    node.run("hook check").says("microk8s refresh-certs");
    node.append("kubelet", "--rotate-server-certificates=true\n");
    is_clean(&node, CERTIFICATES);
}
