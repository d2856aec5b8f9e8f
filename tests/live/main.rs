//! Tests on real systemd, snapd, Kubernetes, HAProxy, Ansible and git. Run `tests/live/setup`
//! first, as root.
//! A test whose component is missing fails.

mod apiserver_endpoint;
mod backport;
mod changes;
mod checks;
mod dependencies;
mod differential;
mod environment_file;
mod evidence;
mod fleet;
mod hardening;
mod health_gate;
#[path = "../lab/mod.rs"]
mod lab;
mod last_good;
mod local_apiserver;
mod local_proxy;
mod metrics;
mod node_address;
mod node_down;
mod node_name;
mod packages;
mod packaging;
mod pre_start;
mod readme;
mod restarts;
mod session_affinity;
mod snap;
mod static_pods;
mod stock_port;
#[path = "../support/mod.rs"]
mod support;
mod tracks;
mod units;
mod unprotected_start;
mod working;
