//! The stock port of a real API server that has moved: when it answers, and when it is free.

use crate::lab::cluster::{self, APISERVER_UNIT, kubectl};
use crate::lab::{Lab, Machine, REPO, proxy};
use crate::support::CONFIG;

const REPAIR: &str = "hook repair --json --only apiserver-endpoint";
const WORKER_PROXY: &str = "snap.k8s.k8s-apiserver-proxy";
const WORKER_SERVERS: &str = "conf.d/k8s-apiserver-proxy.json";

fn moved_control_plane(lab: &Lab) -> Machine {
    let node = cluster::control_plane(lab, 1);
    move_port(&node, 2040);
    node
}

fn move_port(node: &Machine, port: u16) {
    node.write(CONFIG, format!("apiserver.port = {port}\n"));
    node.sh(REPAIR).exits(0);
    await_stock_port(node);
}

fn await_stock_port(node: &Machine) {
    node.until(120, "curl -sfk -m 2 https://10.77.0.11:6443/version");
}

/// The API server has the stock port itself, and got it at its first try.
#[track_caller]
fn has_the_stock_port(node: &Machine) {
    await_stock_port(node);
    node.sh("ss -Hltnp sport = 6443").says("kube-apiserver");
    node.sh(&format!("journalctl -u {APISERVER_UNIT}"))
        .never_says("address already in use");
}

fn start_worker_proxy(node: &Machine) {
    let program = fs_err::read(format!("{REPO}/tests/lab/standin/worker_proxy.py")).unwrap();
    node.write("/opt/worker_proxy.py", program);
    node.write("k8s-apiserver-proxy", "--listen=:6443\n");
    node.write(WORKER_SERVERS, r#"{"endpoints": ["10.77.0.11:6443"]}"#);
    node.unit(
        WORKER_PROXY,
        "ExecStart=/usr/bin/python3 /opt/worker_proxy.py",
    );
    node.ok(&format!("systemctl start {WORKER_PROXY}"));
}

#[test]
fn it_answers_after_a_move_a_crash_and_a_reboot_without_nodehooks() {
    let lab = Lab::new();
    let node = moved_control_plane(&lab);
    node.ok("curl -sfk https://[fd77::11]:6443/version");
    node.sh(REPAIR).exits(0).changes_nothing();

    node.ok(&format!(
        "rm /usr/local/bin/hook*
         systemctl enable datastore {APISERVER_UNIT}
         systemctl kill -s KILL {APISERVER_UNIT}"
    ));
    await_stock_port(&node);
    await_stock_port(&node.reboot());
}

#[test]
fn an_undo_gives_it_back_to_the_api_server() {
    let lab = Lab::new();
    let node = moved_control_plane(&lab);
    node.ok("hook undo");
    has_the_stock_port(&node);
    node.sh("find /etc/systemd /run/systemd/system -name 'nodehooks-*'")
        .never_says("stock-port");
}

#[test]
fn a_move_back_releases_it_even_if_someone_else_restarts_the_api_server() {
    let lab = Lab::new();
    let node = moved_control_plane(&lab);
    node.write(CONFIG, "apiserver.port = 6443\n");
    node.ok("hook repair --only apiserver-endpoint --no-restart");
    node.ok("systemctl daemon-reload");
    node.ok(&format!("systemctl restart {APISERVER_UNIT}"));
    has_the_stock_port(&node);
}

#[test]
fn a_deferred_move_takes_it_once_someone_restarts_the_api_server() {
    let lab = Lab::new();
    let node = cluster::control_plane(&lab, 1);
    node.write(CONFIG, "apiserver.port = 2040\n");
    node.ok("hook repair --only apiserver-endpoint --no-restart");
    has_the_stock_port(&node);
    node.ok(&format!("systemctl restart {APISERVER_UNIT}"));
    cluster::await_ready(&node);
    await_stock_port(&node);
}

#[test]
fn a_rollback_gives_it_back_to_the_api_server() {
    let lab = Lab::new();
    let node = cluster::control_plane(&lab, 1);
    // The API server crashes on the new port as soon as the stock port is taken.
    node.unit(
        "killer",
        &format!(
            "ExecStart=/bin/sh -c 'until systemctl -q is-active nodehooks-stock-port-proxy.socket; \
             do sleep 0.1; done; systemctl kill -s ABRT {APISERVER_UNIT}'"
        ),
    );
    node.ok("systemctl start killer");
    node.write(CONFIG, "apiserver.port = 2040\n");
    node.sh(REPAIR).exits(2).says("did not stay up");
    has_the_stock_port(&node);
}

#[test]
fn a_join_that_resets_the_port_finds_it_free() {
    let lab = Lab::new();
    let node = moved_control_plane(&lab);
    node.edit("kube-apiserver", "--secure-port=2040", "--secure-port=6443");
    node.ok(&format!("systemctl restart {APISERVER_UNIT}"));
    has_the_stock_port(&node);
}

#[test]
fn a_join_as_a_worker_finds_it_free_for_the_workers_proxy() {
    let lab = Lab::new();
    let node = moved_control_plane(&lab);
    node.write("../lock/worker", "").remove(CONFIG);
    node.ok(&format!("systemctl stop {APISERVER_UNIT}"));
    start_worker_proxy(&node);
    node.until(60, "ss -Hltnp sport = 6443 | grep python3");

    node.sh(REPAIR)
        .finds("apiserver-endpoint", "fixed", "no API server here");
}

#[test]
fn a_port_moved_by_hand_is_forwarded_only_at_the_bind_address() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 2040);
    node.append("kube-apiserver", "--bind-address=fd77::11\n");
    cluster::start(&node, "kube-apiserver");
    node.until(120, "curl -sfk https://[fd77::11]:2040/version");
    let apiserver = node.pid_of(APISERVER_UNIT);

    node.sh(REPAIR).exits(0).restarts(&["nodehooks-stock-port"]);
    node.until(60, "curl -sfk -m 2 https://[fd77::11]:6443/version");
    node.sh("curl -sk https://10.77.0.11:6443/version").exits(7);
    assert_eq!(node.pid_of(APISERVER_UNIT), apiserver);
}

#[test]
fn without_the_program_the_move_is_refused() {
    let lab = Lab::new();
    let node = cluster::stopped_control_plane(&lab, 1, 6443);
    node.ok("rm /lib/systemd/systemd-socket-proxyd");
    node.write(CONFIG, "apiserver.port = 2040\n");
    node.sh(REPAIR)
        .exits(1)
        .says("systemd-socket-proxyd")
        .changes_nothing();
}

/// The documented order: the port, then the workers, then the shared address.
#[test]
fn a_workers_stock_proxy_follows_the_roll_out() {
    let lab = Lab::new();
    let server = cluster::control_plane(&lab, 1);
    let worker = cluster::worker(&lab, "127.0.0.1:6443");
    start_worker_proxy(&worker);
    let follows_to = |endpoint: &str| {
        let servers = format!("/var/snap/k8s/common/args/{WORKER_SERVERS}");
        worker.until(120, &format!("grep -F {endpoint} {servers}"));
        worker.until(60, "curl -sfk -m 2 https://127.0.0.1:6443/version");
    };

    move_port(&server, 2040);
    follows_to("10.77.0.11:2040");

    // Nothing would keep that port answering.
    server.write(
        "/root/w1.yaml",
        "{apiVersion: v1, kind: Node, metadata: {name: w1}}",
    );
    server.ok(&kubectl("create --filename /root/w1.yaml"));
    server.sh("hook undo").exits(2).says("workers");
    server.sh("hook undo --force --dry-run").exits(0);

    worker.write(CONFIG, proxy::ONE_BACKEND);
    worker.sh(REPAIR).exits(0);
    server.write(CONFIG, proxy::ONE_BACKEND);
    server.sh(&format!("{REPAIR} --force")).exits(0);
    server.until(
        120,
        &kubectl("get endpoints kubernetes | grep 172.20.0.1:2040"),
    );
    follows_to("172.20.0.1:2040");
}

#[test]
fn only_force_respells_the_local_proxys_files_and_it_stops_nothing() {
    const ADDRESS_UNIT: &str = "/etc/systemd/system/nodehooks-address.service";
    let lab = Lab::new();
    let _server = proxy::backend(&lab, 1);
    let worker = cluster::worker(&lab, "10.77.0.11:2040");
    worker.write(CONFIG, proxy::ONE_BACKEND);
    worker.ok(REPAIR);
    worker.ok(&format!(
        "sed -i 's|/usr/bin/env ||' {ADDRESS_UNIT}
         sed -i 's|rstatus .*|status 200,401|; s|/dev/log|stdout format short|' /etc/nodehooks/proxy/haproxy.cfg
         systemctl daemon-reload"
    ));
    let starts = "systemctl show -p InvocationID nodehooks-address nodehooks-haproxy";
    let before = worker.ok(starts);

    worker.sh(REPAIR).exits(0).changes_nothing();
    worker
        .sh(&format!("{REPAIR} --force"))
        .exits(0)
        .restarts(&["nodehooks-address", "nodehooks-haproxy"]);
    assert_eq!(worker.ok(starts), before);
    worker.ok("curl -sfk https://172.20.0.1:2040/version");
}
