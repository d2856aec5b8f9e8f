//! Where the node-local API server proxy lives: its files and its two services.

use std::path::{Path, PathBuf};

use super::{Endpoint, Node, stock_port};
use crate::host::services::Service;

pub const FOLDER: &str = "/etc/nodehooks/proxy";
pub const CONFIG: &str = "haproxy.cfg";
pub const CA: &str = "ca.pem";
pub const CLIENT: &str = "client.pem";
pub const ADDRESS_UNIT: &str = "/etc/systemd/system/nodehooks-address.service";
pub const HAPROXY_UNIT: &str = "/etc/systemd/system/nodehooks-haproxy.service";
/// Starts the units at boot. Unlike the links of `systemctl enable`, a file can be journaled and written into an image.
pub const AT_BOOT: &str = "/etc/systemd/system/multi-user.target.d/nodehooks-apiserver.conf";

pub fn address_service() -> Service {
    Service::of_systemd("nodehooks-address")
}

pub fn haproxy_service() -> Service {
    Service::of_systemd("nodehooks-haproxy")
}

pub fn is_ours(service: &Service) -> bool {
    [address_service(), haproxy_service(), stock_port::service()].contains(service)
}

pub fn all_files() -> impl Iterator<Item = PathBuf> {
    let units = [ADDRESS_UNIT, HAPROXY_UNIT, AT_BOOT].map(PathBuf::from);
    units
        .into_iter()
        .chain([CONFIG, CA, CLIENT].map(|name| Path::new(FOLDER).join(name)))
}

pub fn services_reading(changed: &[PathBuf]) -> Vec<Service> {
    let mut services = Vec::new();
    if changed.iter().any(|path| path == ADDRESS_UNIT) {
        services.push(address_service());
    }
    if changed
        .iter()
        .any(|path| path == HAPROXY_UNIT || path.starts_with(FOLDER))
    {
        services.push(haproxy_service());
    }
    if changed
        .iter()
        .any(|path| stock_port::is_one_of_its_files(path))
    {
        services.push(stock_port::service());
    }
    services
}

/// Where the proxy listens, if it is set up.
pub fn listener(node: &Node) -> Option<Endpoint> {
    let config = node.files.read(&Path::new(FOLDER).join(CONFIG)).ok()??;
    String::from_utf8_lossy(&config)
        .lines()
        .find_map(|line| line.trim().strip_prefix("bind ")?.parse().ok())
}
