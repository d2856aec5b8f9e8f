//! Brings the node-local address and HAProxy in line with their files.

use std::path::Path;

use anyhow::Result;

use crate::host::services::{Activity, Manager, Service, systemctl};
use crate::node::Node;
use crate::node::local_proxy::{ADDRESS_UNIT, HAPROXY_UNIT, address_service, haproxy_service};

pub fn is_wanted(node: &Node, service: &Service) -> bool {
    let unit = if *service == address_service() {
        ADDRESS_UNIT
    } else {
        HAPROXY_UNIT
    };
    matches!(node.files.read(Path::new(unit)), Ok(Some(_)))
}

pub fn sync(node: &Node, changed: &[&Service]) -> Result<()> {
    let (address, haproxy) = (address_service(), haproxy_service());
    // Before the reload, while systemd still knows which address the old unit must take away.
    for (service, stop) in [(&haproxy, !is_wanted(node, &haproxy)), (&address, true)] {
        if stop
            && changed.contains(&service)
            && Manager::Systemctl.status(service)?.activity != Activity::Stopped
        {
            systemctl(&["stop", &service.unit])?;
        }
    }
    systemctl(&["daemon-reload"])?;
    if is_wanted(node, &address) {
        systemctl(&["start", &address.unit])?;
    }
    if is_wanted(node, &haproxy) && changed.contains(&&haproxy) {
        systemctl(&["reload-or-restart", &haproxy.unit])?;
    }
    Ok(())
}
