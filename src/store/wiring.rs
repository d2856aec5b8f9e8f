//! The systemd drop-ins that run `hook-refresh --pre-start`. They are outside the history, and restart nothing.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::durable;
use crate::host::services::Service;
use crate::host::supervisor::systemctl;
use crate::host::{Host, OWN_SNAP};

const UNITS: &str = "/etc/systemd/system";
const NAME: &str = "nodehooks.conf";
const TEMPLATE: &str = include_str!("../../hooks/nodehooks.conf");

fn drop_in(service: &Service) -> PathBuf {
    Path::new(UNITS)
        .join(format!("{}.d", service.unit))
        .join(NAME)
}

pub fn is_wired(host: &Host, service: &Service) -> bool {
    host.disk.exists(&drop_in(service))
}

/// Where the drop-ins find `hook-refresh`.
fn program(host: &Host) -> Result<PathBuf> {
    if host.snap.as_ref().is_some_and(|snap| snap.name == OWN_SNAP) {
        return Ok(format!("/snap/{OWN_SNAP}/current/bin/hook-refresh").into());
    }
    let beside_us = std::env::current_exe()?.with_file_name("hook-refresh");
    ensure!(
        beside_us.is_file(),
        "{} is missing; install the four binaries together",
        beside_us.display()
    );
    if host.disk.is_live() {
        host.disk
            .trust(&beside_us)
            .context("systemd would run it as root; install the binaries in /usr/local/bin")?;
        return Ok(beside_us);
    }
    // An image needs its own copy, and will not have this machine's folders.
    let inside = beside_us
        .strip_prefix(fs_err::canonicalize(host.disk.root())?)
        .map(|path| Path::new("/").join(path));
    Ok(inside.unwrap_or_else(|_| "/usr/local/bin/hook-refresh".into()))
}

fn content(program: &Path) -> Result<String> {
    let path = program
        .to_str()
        .filter(|path| !path.contains(|c: char| c.is_control() || "\"'\\$".contains(c)));
    let path = path.with_context(|| {
        format!("systemd cannot run {program:?}; install the binaries in /usr/local/bin")
    })?;
    let path = path.replace('%', "%%");
    Ok(TEMPLATE.replace(
        "@HOOK_REFRESH@",
        &if path.contains(' ') {
            format!("\"{path}\"")
        } else {
            path
        },
    ))
}

/// Gives the drop-ins that were, or with `dry_run` would be, written. If it fails, those it added are gone again.
pub fn add(host: &Host, services: &[Service], dry_run: bool) -> Result<Vec<PathBuf>> {
    let content = content(&program(host)?)?;
    let mut changed = Vec::new();
    let mut added = Vec::new();
    for path in services.iter().map(drop_in) {
        let old = host.disk.read(&path)?;
        if old.as_deref() != Some(content.as_bytes()) && !changed.contains(&path) {
            if old.is_none() {
                added.push(path.clone());
            }
            changed.push(path);
        }
    }
    if !dry_run && !changed.is_empty() {
        let written = changed
            .iter()
            .try_for_each(|path| durable::replace(&host.disk, path, content.as_bytes(), 0o644));
        if let Err(error) = written.and_then(|()| reload(host)) {
            added
                .iter()
                .filter(|path| host.disk.exists(path))
                .try_for_each(|path| take_out(host, path))?;
            return Err(error);
        }
    }
    Ok(changed)
}

/// Every drop-in of ours, whichever profile it was written for.
pub fn existing(host: &Host) -> Result<Vec<PathBuf>> {
    let folders = host.disk.list_by_extension(Path::new(UNITS), "d")?;
    Ok(folders
        .into_iter()
        .map(|folder| folder.join(NAME))
        .filter(|path| host.disk.exists(path))
        .collect())
}

pub fn remove(host: &Host, dry_run: bool) -> Result<Vec<PathBuf>> {
    let paths = existing(host)?;
    if !dry_run && !paths.is_empty() {
        paths.iter().try_for_each(|path| take_out(host, path))?;
        reload(host)?;
    }
    Ok(paths)
}

fn take_out(host: &Host, path: &Path) -> Result<()> {
    durable::remove(&host.disk, path)?;
    // The folder stays if it holds anyone else's drop-in.
    let _ = host
        .disk
        .locate(&path.with_file_name(""))
        .and_then(std::fs::remove_dir);
    Ok(())
}

fn reload(host: &Host) -> Result<()> {
    if host.disk.is_live() {
        systemctl(&["daemon-reload"])
    } else {
        Ok(())
    }
}
