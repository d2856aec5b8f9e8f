//! The units that run `hook-refresh --watch`: a service that each drop-in wants, and a path unit for static pods,
//! whose edits restart no service.

use std::path::{Path, PathBuf};

use crate::host::Host;
use crate::host::supervisor::systemctl;

const SERVICE: &str = "nodehooks-watch.service";
const PATH: &str = "nodehooks-watch.path";
pub const SERVICE_TEMPLATE: &str = include_str!("../../hooks/nodehooks-watch.service");
const PATH_HEAD: &str = include_str!("../../hooks/nodehooks-watch.path");

pub fn service_file() -> PathBuf {
    Path::new(super::wiring::UNITS).join(SERVICE)
}

pub fn path_file() -> PathBuf {
    Path::new(super::wiring::UNITS).join(PATH)
}

/// Nothing, where there is no folder that systemd could be told of.
pub fn path_unit(manifest_folders: &[PathBuf]) -> Option<String> {
    let mut lines = String::new();
    for folder in manifest_folders.iter().filter_map(|it| it.to_str()) {
        if !folder.contains(|c: char| c.is_control() || c == '\\') {
            lines += &format!("PathChanged={}\n", folder.replace('%', "%%"));
        }
    }
    if lines.is_empty() {
        return None;
    }
    Some(format!("{PATH_HEAD}{lines}"))
}

/// So that the daemons that run already are recorded. The wiring works without this.
pub fn start(host: &Host) {
    if host.disk.is_live()
        && let Err(error) = systemctl(&["start", "--no-block", SERVICE])
    {
        log::debug!("{error:#}");
    }
}

pub fn stop(host: &Host) {
    for (unit, file) in [(PATH, path_file()), (SERVICE, service_file())] {
        if host.disk.is_live()
            && host.disk.exists(&file)
            && let Err(error) = systemctl(&["stop", unit])
        {
            log::warn!("{error:#}");
        }
    }
}
