use proptest::prelude::*;

use super::*;
use crate::kube::Component::{ApiServer, Kubelet};
use crate::node::tests::{EXTRA_ARGS, Machine};

const ARGS: &str = "/var/snap/k8s/common/args";
const KUBELET: &str = "/var/snap/k8s/common/args/kubelet";
const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const POD: &str = "spec:
  containers:
  - command:
    - kube-apiserver
    - --secure-port=6443
    image: kube-apiserver:v1.31.4
    livenessProbe:
      httpGet:
        port: 6443
    volumeMounts:
    - mountPath: /pki
      name: pki
  volumes:
  - hostPath:
      path: /pki
    name: pki
";

/// The file after a restore from `copy`.
fn restored(node: Node, component: Component, path: &str, copy: &str) -> Result<String> {
    let mut node = node;
    let copies = [(path.into(), Some(copy.as_bytes().into()))];
    node.put_back(component, &copies, IfDeleted::Leave)?;
    Ok(String::from_utf8(
        node.files.require(path.as_ref())?.to_vec(),
    )?)
}

fn restored_args(copy: &str, now: &str) -> String {
    let machine = Machine::snap("k8s", ARGS);
    machine.write(KUBELET, now);
    restored(machine.node("k8s"), Kubelet, KUBELET, copy).unwrap()
}

fn restored_pod(now: &str) -> Result<String> {
    let machine = Machine::kubeadm();
    machine.write(MANIFEST, now);
    restored(machine.node("kubeadm"), ApiServer, MANIFEST, POD)
}

#[test]
fn comments_stay_where_they_were_written() {
    assert_eq!(
        restored_args(
            "--v=2\n--max-pods=9\n--port=1\n",
            "--v=2\n# More\n--max-pods=25O\n# Ports\n--port=1\n--new\n"
        ),
        "--v=2\n# More\n--max-pods=9\n# Ports\n--port=1\n"
    );
}

#[test]
fn a_flag_that_a_later_one_overrides_goes_too() {
    let copy = "--max-pods=9\n";
    assert_eq!(restored_args(copy, "--max-pods=x\n--max-pods=9\n"), copy);
}

#[test]
fn another_variable_of_an_environment_file_stays() {
    let machine = Machine::kubeadm();
    machine.write(EXTRA_ARGS, "KUBELET_EXTRA_ARGS=--v=x\nNO_PROXY=a\n");
    let copy = "KUBELET_EXTRA_ARGS=--v=2\n";
    assert_eq!(
        restored(machine.node("kubeadm"), Kubelet, EXTRA_ARGS, copy).unwrap(),
        "KUBELET_EXTRA_ARGS=--v=2\nNO_PROXY=a\n"
    );
}

#[test]
fn a_pod_gets_its_arguments_mounts_and_probes_back_and_keeps_its_image() {
    let kept = POD
        .replace("v1.31.4", "v1.31.4-fips")
        .replace("  volumes:", "  priority: 5\n  volumes:");
    let now = kept
        .replace("6443", "7443")
        .replace("    image", "    - --audit-policy-file=/a\n    image")
        .replace("Mounts:\n", "Mounts:\n    - mountPath: /a\n      name: a\n")
        + "  - hostPath:\n      path: /a\n    name: a\n";
    assert_eq!(restored_pod(&now).unwrap(), kept);
}

#[test]
fn a_manifest_that_cannot_be_read_goes_back_whole_but_not_to_another_image() {
    let broken = POD.replace("    - --secure", "\t- --secure");
    assert_eq!(restored_pod(&broken).unwrap(), POD);
    let error = restored_pod(&broken.replace("v1.31.4", "v1.32.0")).unwrap_err();
    assert!(error.to_string().contains("another image"), "{error}");
}

fn args_file() -> impl Strategy<Value = String> {
    let line = "(--v=[12]|--max-pods=[12]|--port=\"1|# [ab]|word|)\n";
    prop::collection::vec(line, 0..6).prop_map(|lines| lines.concat())
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn every_flag_comes_back_in_its_order(copy in args_file(), now in args_file()) {
        let copy = copy.replace('"', "");
        let words = |text: &str| -> Vec<String> {
            let lines = text.lines().filter(|line| !line.starts_with('#') && !line.is_empty());
            lines.filter(|line| *line != "word").map(str::to_owned).collect()
        };
        let result = restored_args(&copy, &now);
        prop_assert_eq!(words(&result), words(&copy));
        prop_assert_eq!(result.matches("word").count(), copy.matches("word").count());
    }
}

#[test]
fn a_part_goes_back_alone_even_from_a_line_that_it_shares() {
    let machine = Machine::kubeadm();
    let copy = "KUBELET_EXTRA_ARGS=--v=2 --config=/etc/kubernetes/k.yaml\n";
    machine.write(EXTRA_ARGS, &copy.replace("--v=2", "--v=3 --port=1O"));
    let config = "/etc/kubernetes/k.yaml";
    machine.write(
        config,
        "kind: K\nshutdownGracePeriod: 30s\nsyncFrequency: soon\n",
    );
    let node = machine.node("kubeadm");
    let mut restored = node.clone();
    let copies = [(EXTRA_ARGS, copy), (config, "kind: K\n")]
        .map(|(path, text)| (path.into(), Some(text.as_bytes().into())));
    restored
        .put_back(Kubelet, &copies, IfDeleted::Leave)
        .unwrap();
    let is_taken = |it: &Difference| it.is_to("port") || it.is_to("syncFrequency");
    let after = node.put_back_some(&restored, Kubelet, &is_taken).unwrap();
    let text = |path: &str| {
        String::from_utf8(after.files.require(path.as_ref()).unwrap().to_vec()).unwrap()
    };
    assert_eq!(
        text(EXTRA_ARGS).replace('"', ""),
        copy.replace("--v=2", "--v=3")
    );
    assert_eq!(text(config), "kind: K\nshutdownGracePeriod: 30s\n");
}

#[test]
fn a_manifest_that_is_cut_short_anywhere_goes_back_whole() {
    for length in 0..POD.len() {
        assert_eq!(restored_pod(&POD[..length]).unwrap(), POD, "{length}");
    }
    assert_eq!(restored_pod(&"\0".repeat(POD.len())).unwrap(), POD);
}
