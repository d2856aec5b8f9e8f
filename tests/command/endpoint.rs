use crate::support::{CONFIG, KUBELITE, Role, Tree, pki};

const PROXY: &str = "[apiserver]\nadvertise-address = '172.20.0.1'\nport = 2040\nbackends = ['10.0.0.10:2040', 'cp2.example.test:2040']\n";

#[test]
fn a_control_planes_kubelet_moves_to_its_own_server_and_back() {
    let node = Tree::kubeadm(Role::ControlPlane);
    node.edit(
        "kubelet.conf",
        "clusters:\n",
        "clusters:\n- name: other\n  cluster: {server: 'https://lb.example.test:6443'}\n",
    );
    node.write(
        "bootstrap-kubelet.conf",
        pki::kubeconfig("lb.example.test:6443", "/CN=bootstrap"),
    );
    let before = node.read("kubelet.conf");
    node.run("hook repair").exits(0).changes_nothing();
    node.write(CONFIG, "kubelet.server = 'local'\n")
        .run("hook-refresh")
        .exits(0)
        .finds("local-apiserver", "fixable", "")
        .changes_nothing();
    node.run("hook repair")
        .exits(0)
        .restarts(&["kubelet"])
        .never_says("-data");
    assert_eq!(
        node.read("kubelet.conf"),
        before.replace(
            "server: https://lb.example.test",
            "server: https://10.0.0.10"
        )
    );
    assert!(
        node.read("bootstrap-kubelet.conf")
            .contains("https://10.0.0.10:6443")
    );
    node.write(CONFIG, "kubelet.server = 'shared'\n")
        .run("hook repair")
        .exits(0);
    assert_eq!(node.read("kubelet.conf"), before);
}

#[test]
fn the_kubelet_stays_on_a_worker_or_where_the_certificate_does_not_cover_the_address() {
    Tree::kubeadm(Role::Worker)
        .write(CONFIG, "kubelet.server = 'local'\n")
        .run("hook repair")
        .exits(0)
        .changes_nothing();
    let node = Tree::kubeadm(Role::ControlPlane);
    node.write(CONFIG, "kubelet.server = 'local'\n").pair(
        "pki/apiserver",
        "/CN=a",
        &["*.example.test"],
    );
    node.run("hook repair --force")
        .exits(1)
        .finds("local-apiserver", "manual", "does not cover 10.0.0.10")
        .changes_nothing();
    node.edit(
        "kubelet.conf",
        "    server:",
        "    tls-server-name: api.example.test\n    server:",
    )
    .run("hook repair")
    .exits(0)
    .restarts(&["kubelet"]);
}

#[test]
fn a_new_port_reaches_the_flag_and_each_kubeconfig_that_points_here() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.edit(
        "../credentials/client.config",
        "127.0.0.1",
        "lb.example.test",
    )
    .write(CONFIG, "apiserver.port = 2040\n");
    let changed = node
        .run("hook repair")
        .exits(0)
        .restarts(&["nodehooks-stock-port", KUBELITE])
        .json()["changed"]
        .take();
    assert_eq!(changed.as_array().unwrap().len(), 9);
    assert!(
        node.read("kube-apiserver").contains("--secure-port=2040\n")
            && node
                .read("../credentials/proxy.config")
                .contains("127.0.0.1:2040\n")
    );

    node.remove(CONFIG).edit("kube-apiserver", "2040", "2041");
    node.run("hook check").exits(1).finds(
        "apiserver-endpoint",
        "fixable",
        "dials 127.0.0.1:2040, but the API server listens on port 2041",
    );
}

#[test]
fn the_stock_ports_units_come_and_go_with_the_move() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.write("/usr/lib/systemd/systemd-socket-proxyd", "")
        .write(CONFIG, "apiserver.port = 16443\n");
    let before = node.snapshot();
    node.write(CONFIG, "apiserver.port = 2040\n")
        .run("hook repair")
        .exits(0)
        .never_says("loses the cluster");
    let units = "/etc/systemd/system/nodehooks-stock-port-proxy";
    assert!(
        node.read(&format!("{units}.socket"))
            .contains("ListenStream=16443\n")
    );
    assert!(
        node.read(&format!("{units}.service"))
            .contains("/usr/lib/systemd/systemd-socket-proxyd 127.0.0.1:2040")
    );

    node.write(CONFIG, "apiserver.port = 16443\n")
        .run("hook repair")
        .exits(0)
        .finds("apiserver-endpoint", "note", "knows only port 2040");
    assert_eq!(node.snapshot(), before);
}

#[test]
fn an_unsafe_address_or_port_changes_nothing() {
    for (setting, why) in [
        ("advertise-address = '127.0.0.2'", "loopback"),
        ("advertise-address = '169.254.1.1'", "link-local"),
        ("advertise-address = '224.0.0.5'", "multicast"),
        ("advertise-address = 'fd00::1'", "family"),
        (
            "advertise-address = '10.152.183.77'",
            "service network 10.152.183.0/24",
        ),
        ("advertise-address = '10.1.2.3'", "pod network 10.1.0.0/16"),
        ("advertise-address = '172.20.0.1'", "strands each worker"),
        ("port = 10250", "belongs to kubelet"),
        ("port = 25000", "cluster-agent"),
        ("port = 30001", "NodePort"),
        ("backends = ['10.0.0.1:1']", "advertise-address"),
        (
            "backends = ['172.20.0.1:16443']\nadvertise-address = '172.20.0.1'",
            "the proxy itself",
        ),
    ] {
        let node = Tree::microk8s("1.28.3", Role::ControlPlane);
        node.write(CONFIG, format!("[apiserver]\n{setting}\n"))
            .run("hook repair")
            .exits(1)
            .finds("apiserver-endpoint", "manual", why)
            .changes_nothing();
    }
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.write(CONFIG, "apiserver.port = 2040\n").write(
        "../certs/server.crt",
        pki::issue("/CN=a", &["127.0.0.1"]).certificate,
    );
    node.run("hook repair")
        .exits(1)
        .finds(
            "apiserver-endpoint",
            "manual",
            "does not cover 10.152.183.1",
        )
        .changes_nothing();
    Tree::kubeadm(Role::ControlPlane)
        .write(CONFIG, "apiserver.advertise-address = '172.20.0.1'\n")
        .run("hook repair")
        .exits(1)
        .says("--advertise-address=172.20.0.1 there")
        .changes_nothing();
}

#[test]
fn a_workers_kubeconfigs_follow_the_stock_proxy() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    node.write(
        "traefik/traefik-template.yaml",
        "entryPoints: {apiserver: {address: ':16443'}}",
    );
    node.write(
        "traefik/provider.yaml",
        "tcp: {services: {kube-apiserver: {loadBalancer: {servers: [{address: '10.0.0.10:2040'}]}}}}",
    );
    node.write(CONFIG, "apiserver.port = 2040\n")
        .edit("kube-apiserver", "16443", "2040")
        .run("hook repair")
        .exits(0)
        .changes_nothing();
    node.edit("traefik/traefik-template.yaml", "16443", "16444")
        .run("hook repair")
        .exits(0)
        .restarts(&[KUBELITE]);
    assert!(
        node.read("../credentials/kubelet.config")
            .contains("127.0.0.1:16444")
    );
    node.edit("traefik/provider.yaml", "{address: '10.0.0.10:2040'}", "")
        .run("hook check")
        .exits(1)
        .says("has no servers");
    Tree::k8s()
        .write("conf.d/k8s-apiserver-proxy.json", "{\"endpoints\":[]}")
        .run("hook check")
        .exits(1)
        .says("has no servers");
}

#[test]
fn only_an_explicit_repair_takes_the_local_proxy_away() {
    let node = Tree::microk8s("1.28.3", Role::Worker);
    let before = node.snapshot();
    node.write(CONFIG, PROXY)
        .run("hook repair")
        .exits(0)
        .restarts(&["nodehooks-address", "nodehooks-haproxy"])
        .never_says("PRIVATE KEY");
    assert!(
        node.read("/etc/nodehooks/proxy/haproxy.cfg")
            .contains("bind 172.20.0.1:2040\n")
    );
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(
            &node
                .path("/etc/nodehooks/proxy/client.pem")
                .metadata()
                .unwrap()
        ) & 0o777,
        0o600
    );
    let proxied = node.remove(CONFIG).snapshot();
    for command in [
        "hook-refresh",
        "hook-install",
        "hook-install --remove --purge",
    ] {
        node.run(command).exits(0);
    }
    assert_eq!(node.snapshot(), proxied);
    node.run("hook repair").exits(0);
    assert_eq!(node.snapshot(), before);

    node.write(
        CONFIG,
        PROXY
            .replace("cp2.example.test", "a\\nb")
            .replace('\'', "\""),
    )
    .run("hook repair")
    .exits(2)
    .says("HOST:PORT");
}

#[test]
fn a_control_plane_that_answers_there_gets_the_address_and_no_haproxy() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    let ran = node
        .write(CONFIG, PROXY)
        .run("hook repair --force")
        .exits(0)
        .restarts(&["nodehooks-address", "nodehooks-stock-port", KUBELITE]);
    ran.finds("apiserver-endpoint", "note", "share one lease");
    node.run("hook repair").exits(0).changes_nothing();
}

#[test]
fn a_loopback_address_in_the_flags_is_a_fault() {
    let node = Tree::microk8s("1.28.3", Role::ControlPlane);
    node.append("kube-apiserver", "--advertise-address=127.0.0.1\n");
    node.run("hook check")
        .exits(1)
        .finds("apiserver-endpoint", "manual", "advertises 127.0.0.1")
        .never_says("lease");
}
