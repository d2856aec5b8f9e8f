//! Tests on real systemd, snapd, Kubernetes, HAProxy, Ansible and git. Run `tests/live/setup` first, as root.
//! A test whose component is missing fails.

mod backport;
mod endpoint;
mod environment_file;
mod fleet;
mod hardening;
#[path = "../lab/mod.rs"]
mod lab;
mod node_name;
mod packaging;
mod pre_start;
mod restarts;
mod snap;
#[path = "../support/mod.rs"]
mod support;
mod tracks;
