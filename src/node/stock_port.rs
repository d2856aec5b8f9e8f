//! Where the units live that keep the distribution's stock port answering while the API server is on another.

use std::path::{Path, PathBuf};

use super::Profile;
use crate::host::services::Service;

/// Waits until the API server listens on its new port, and then starts the socket.
pub const WAITER: &str = "nodehooks-stock-port.service";
pub const SOCKET: &str = "nodehooks-stock-port-proxy.socket";
pub const PROXY: &str = "nodehooks-stock-port-proxy.service";
/// On the API server's unit. It starts the waiter, and stops all three.
pub const DROP_IN: &str = "nodehooks-stock-port.conf";

const UNITS: &str = "/etc/systemd/system";
const RUNTIME_UNITS: &str = "/run/systemd/system";

/// Stands for all three units.
pub fn service() -> Service {
    Service::of_systemd("nodehooks-stock-port")
}

pub fn unit_file(unit: &str) -> PathBuf {
    Path::new(UNITS).join(unit)
}

pub fn drop_in(apiserver: &Service) -> PathBuf {
    unit_file(&format!("{}.d/{DROP_IN}", apiserver.unit))
}

/// Where a copy of the drop-in lies while the port is held.
pub fn runtime_drop_in(apiserver: &Service) -> PathBuf {
    Path::new(RUNTIME_UNITS).join(format!("{}.d/{DROP_IN}", apiserver.unit))
}

/// With the drop-ins of every track, because a refresh may have given the API server another service.
pub fn all_files(profile: &Profile) -> Vec<PathBuf> {
    let mut files = Vec::from([WAITER, SOCKET, PROXY].map(unit_file));
    for service in profile.services_of_all_tracks() {
        let path = drop_in(&service);
        if !files.contains(&path) {
            files.push(path);
        }
    }
    files
}

pub fn is_one_of_its_files(path: &Path) -> bool {
    let names = [WAITER, SOCKET, PROXY, DROP_IN];
    path.starts_with(UNITS) && names.iter().any(|name| path.ends_with(name))
}
