use serde_json::{Value, json};

use crate::config_files::PROXY_HEAD;
use crate::support::{CONFIG, KUBELITE, Ran, Role, Tree};

const CLUSTER: &str = "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n--client-ca-file=${SNAP_DATA}/certs/ca.crt\n\
    --cluster-dns=10.96.0.10  # ours\n--node-ip=10.0.0.10\n--hostname-override cp1\n--provider-id=cp1\n--node-labels=rack=a1\n\
    --register-with-taints=cp=true:NoSchedule\n--tls-cert-file=$SNAP_DATA/certs/kubelet.crt\n\
    --tls-private-key-file=$SNAP_DATA/certs/kubelet.key\n";

fn join(node: &Tree, options: &str, response: &Value) -> Ran {
    Ran::of(
        &node
            .command(&format!("hook-join --response -{options}"))
            .stdin_bytes(response.to_string()),
    )
}

fn node() -> Tree {
    Tree::microk8s("1.28.3", Role::ControlPlane)
}

#[test]
fn a_worker_keeps_its_own_and_takes_the_rest() {
    let node = node();
    node.append(
        "kubelet",
        "--hostname-override=edge-7\n--node-ip=10.0.0.12,fd00::12\n--cluster-dns=1.1.1.1\n--max-pods=250\n",
    );
    node.append("kube-proxy", "--master=http://127.0.0.1:8080\n");
    let response = json!({"kubelet_args": CLUSTER, "hostname_override": "10.0.0.12", "cluster_cidr": "10.2.0.0/16", "callback_token": "hunter2", "api_authz_mode": "RBAC,Node"});
    let ran = join(&node, " --worker", &response)
        .exits(0)
        .restarts(&[KUBELITE])
        .never_says("hunter2");
    ran.finds("join", "note", "stay: --max-pods.")
        .finds("join", "manual", "system:node:edge-7, or")
        .says("--hostname-override=w1");
    assert_eq!(
        node.read("kubelet"),
        "--kubeconfig=${SNAP_DATA}/credentials/kubelet.config\n--client-ca-file=${SNAP_DATA}/certs/ca.remote.crt\n\
         --node-labels=\"site=a,node.kubernetes.io/microk8s-worker=microk8s-worker\"\n--hostname-override=edge-7\n\
         --node-ip=10.0.0.12,fd00::12\n--cluster-dns=10.96.0.10\n--max-pods=250\n--tls-cert-file=${SNAP_DATA}/certs/kubelet.crt\n\
         --tls-private-key-file=${SNAP_DATA}/certs/kubelet.key\n"
    );
    assert_eq!(
        node.read("kube-proxy"),
        "--cluster-cidr=10.2.0.0/16\n--kubeconfig=${SNAP_DATA}/credentials/proxy.config\n--hostname-override=edge-7\n"
    );
    join(&node, " --worker", &response)
        .exits(0)
        .changes_nothing();
}

#[test]
fn the_responses_address_becomes_node_ip_only_if_it_is_an_address() {
    for (given, wanted) in [("10.0.0.12", json!("10.0.0.12")), ("w1", Value::Null)] {
        let node = node();
        join(
            &node,
            "",
            &json!({"kubelet_args": CLUSTER, "hostname_override": given}),
        )
        .exits(0);
        assert_eq!(
            node.run("hook args get kubelet").json()["flags"]["--node-ip"],
            wanted
        );
    }
}

#[test]
fn a_response_that_cannot_be_used_changes_nothing() {
    let node = node();
    let before = node.snapshot();
    for (response, why) in [
        (json!({"error": "invalid token"}), "invalid token"),
        (json!({"kubelet": "hunter2"}), "no kubelet_args"),
        (json!({"kubelet_args": ["hunter2"]}), "not a string"),
        (json!({"kubelet_args": "--v=2\nhunter2"}), "kubelet_args:2"),
        (
            json!({"kubelet_args": "--v=2", "cluster_cidr": "a\n--b"}),
            "not a list of networks",
        ),
    ] {
        join(&node, "", &response)
            .exits(2)
            .says(why)
            .never_says("hunter2");
    }
    node.write(
        "/r.json",
        "{\"callback_token\": \"hunter2\", \"kubelet_args\": \"--v",
    );
    node.run(&format!(
        "hook-join --response {}",
        node.path("/r.json").display()
    ))
    .exits(2)
    .says("r.json is not a whole JSON")
    .never_says("hunter2");
    assert_eq!(node.remove("/r.json").snapshot(), before);
}

#[test]
fn a_wrapped_join_merges_back_and_passes_the_status_through() {
    let node = node();
    node.append(
        "kubelet",
        "--register-with-taints=gpu=true:NoSchedule\n--max-pods=250\n",
    );
    let (kubelet, seen) = (node.path("kubelet"), node.path("/seen"));
    let pre_start = format!(
        "{} --pre-start --root {}",
        env!("CARGO_BIN_EXE_hook-refresh"),
        node.root.display()
    );
    let stock = "--cluster-dns=10.96.0.10\\n--provider-id=cp1\\n--node-labels=node.kubernetes.io/microk8s-worker=microk8s-worker\\n";
    node.write(
        "/join",
        format!(
            "printf -- '{stock}' >{0}; {pre_start}; cp {0} {1}; exit 5",
            kubelet.display(),
            seen.display()
        ),
    );
    node.run(&format!(
        "hook-join -- sh {} hunter2",
        node.path("/join").display()
    ))
    .exits(5)
    .never_says("hunter2")
    .finds("join", "fixed", "--max-pods=250")
    .changes_nothing();
    assert_eq!(node.read("/seen"), node.read("kubelet"));
    let flags = node.run("hook args get kubelet").json()["flags"].take();
    assert_eq!(
        flags["--node-labels"],
        "site=a,node.kubernetes.io/microk8s-worker=microk8s-worker"
    );
    assert!(
        flags["--register-with-taints"].is_string()
            && flags["--cluster-dns"].is_string()
            && flags["--provider-id"].is_null()
    );

    // Once the join is over, the saved flags no longer come back.
    node.edit("kubelet", "--max-pods=250\n", "")
        .run("hook-refresh --pre-start")
        .changes_nothing();
    node.run("hook-join -- /no/such/join hunter2")
        .exits(127)
        .never_says("hunter2");
}

#[test]
fn what_would_stop_this_kubelet_or_be_ignored_is_left_for_a_person() {
    let node = node();
    node.write(
        "/proxy.yaml",
        format!("{PROXY_HEAD}clusterCIDR: 10.1.0.0/16\n"),
    )
    .append("kube-proxy", "--config=/proxy.yaml\n");
    let args = "--max-pods=50\n--logtostderr\n--feature-gates=ImageVolume=true\n";
    let ran = join(
        &node,
        "",
        &json!({"kubelet_args": args, "cluster_cidr": "10.2.0.0/16"}),
    )
    .exits(0);
    ran.finds("join", "manual", "--feature-gates is not taken")
        .finds("join", "manual", "ignores --cluster-cidr");
    assert!(node.read("kubelet").ends_with("\"\n--max-pods=50\n"));
}

#[test]
fn under_audit_a_join_is_refused_and_not_half_made() {
    let node = node();
    let before = node.write(CONFIG, "mode = 'audit'").snapshot();
    join(&node, "", &json!({"kubelet_args": CLUSTER}))
        .exits(2)
        .says("the join was not applied");
    node.run(&format!(
        "hook-join -- rm {}",
        node.path("kubelet").display()
    ))
    .exits(2)
    .says("was not started");
    node.run("hook-join").exits(0);
    assert_eq!(node.snapshot(), before);
}

#[test]
fn the_saved_flags_outlive_a_join_that_is_killed_or_loses_the_file() {
    let node = node();
    let (own, kubelet) = (
        node.append("kubelet", "--max-pods=250\n").read("kubelet"),
        node.path("kubelet"),
    );
    for command in ["rm", "truncate -s0"] {
        node.run(&format!("hook-join -- {command} {}", kubelet.display()))
            .exits(0)
            .finds("join", "fixed", "restore");
        assert_eq!(node.read("kubelet"), own);
    }
    node.write(
        "/join",
        format!("echo --v=2 >{}; kill -KILL $PPID", kubelet.display()),
    );
    node.run(&format!("hook-join -- sh {}", node.path("/join").display()))
        .exits(-1);
    node.run("hook args set kube-proxy -- --v=2")
        .exits(0)
        .finds("join", "fixed", "--max-pods=250");
}

#[test]
fn a_flag_that_cannot_come_back_keeps_no_other_out_and_is_not_lost() {
    let node = node();
    node.append(
        "kubelet",
        "--provider-id=mine\n--node-labels=zone=$ZONE\n--root-dir=$HOME/k\n",
    )
    .write("/stock", "--v=2\n");
    let stock = format!(
        "cp {} {}",
        node.path("/stock").display(),
        node.path("kubelet").display()
    );
    node.run(&format!("hook-join --only node-nam -- {stock}"))
        .exits(2)
        .says("was not started");
    let ran = node.run(&format!("hook-join -- {stock}")).exits(0).finds(
        "join",
        "fixed",
        "--provider-id=mine",
    );
    let ran = ran.finds("join", "manual", "kubelet.before-join:5: --node-labels");
    ran.finds("join", "manual", "--root-dir").finds(
        "join",
        "note",
        "stay: --kubeconfig, --client-ca-file.",
    );
    assert!(
        node.read("/var/lib/nodehooks/kubelet.before-join")
            .contains("zone=$ZONE")
    );
}

#[test]
fn a_flag_that_only_the_checks_find_fatal_is_not_taken() {
    let node = node();
    let response = json!({"kubelet_args": format!("{CLUSTER}--max-pods=25O\n"), "hostname_override": "10.0.0.12"});
    join(&node, "", &response).finds("join", "manual", "--max-pods is not taken");
    let kubelet = node.read("kubelet");
    assert!(
        kubelet.contains("kubelet.key") && !kubelet.contains("25O"),
        "{kubelet}"
    );
}
