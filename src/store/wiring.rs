//! The systemd drop-ins that run `hook-refresh --pre-start` and want the watch. They are outside the history, and restart nothing.
//! They can go with the snap whose services they extend, so the state folder records that there were any.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Store, durable, watch_units};
use crate::host::services::Service;
use crate::host::supervisor::systemctl;
use crate::host::{Host, OWN_SNAP};
use crate::node::Profile;

pub(super) const UNITS: &str = "/etc/systemd/system";
const NAME: &str = "nodehooks.conf";
const TEMPLATE: &str = include_str!("../../hooks/nodehooks.conf");
/// For the runtime and the datastore, whose start waits for nothing of ours.
const RECORDING_ONLY: &str = include_str!("../../hooks/nodehooks-record.conf");
const RECORD: &str = "wiring.json";

#[derive(Deserialize, Serialize)]
struct WiringRecord {
    program: PathBuf,
}

fn drop_in(service: &Service) -> PathBuf {
    Path::new(UNITS)
        .join(format!("{}.d", service.unit))
        .join(NAME)
}

pub fn is_wired(host: &Host, service: &Service) -> bool {
    host.disk.exists(&drop_in(service))
}

/// Whether the node was wired, and `hook-install --remove` has not run since. Release 0.1.0 kept no record, so any
/// drop-in that is left counts too.
pub fn was_wired(host: &Host) -> bool {
    Store::of_any_format(host).has(RECORD) || existing(host).is_ok_and(|found| !found.is_empty())
}

fn recorded_program(host: &Host) -> Option<PathBuf> {
    let record: WiringRecord = Store::of_any_format(host).read_json(RECORD).ok()??;
    Some(record.program)
}

/// The wiring works without its record, so a failure here fails no run.
fn record(host: &Host, program: PathBuf) {
    if recorded_program(host).as_ref() == Some(&program) {
        return;
    }
    let write = || -> Result<()> {
        let json = serde_json::to_vec_pretty(&WiringRecord { program })?;
        Ok(Store::open(host)?.folder()?.replace(RECORD, &json, 0o600)?)
    };
    if let Err(error) = write() {
        log::warn!("cannot record that the node is wired: {error:#}");
    }
}

/// Records drop-ins that release 0.1.0 wrote.
pub fn record_existing(host: &Host) {
    if recorded_program(host).is_none()
        && let Some(program) = programs_of_drop_ins(host).into_iter().next()
    {
        record(host, program);
    }
}

fn programs_of_drop_ins(host: &Host) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for path in existing(host).unwrap_or_default() {
        if let Ok(Some(bytes)) = host.disk.read_trusted(&path) {
            programs.extend(program_in(&String::from_utf8_lossy(&bytes)));
        }
    }
    programs
}

/// The reverse of `content`.
fn program_in(drop_in: &str) -> Option<PathBuf> {
    let command = drop_in
        .lines()
        .find_map(|line| line.strip_prefix("ExecStartPre=-"))?;
    let path = command.strip_suffix(" --pre-start")?.trim_matches('"');
    Some(path.replace("%%", "%").into())
}

/// The program that the node was wired to, if it is still there and fit to run as root.
fn earlier_program(host: &Host) -> Option<PathBuf> {
    let mut known = recorded_program(host)
        .into_iter()
        .chain(programs_of_drop_ins(host));
    known.find(|path| path.is_absolute() && host.disk.exists(path) && host.disk.trust(path).is_ok())
}

/// A chroot in which an image is built may have no `/proc` to tell it.
fn own_path() -> Result<PathBuf> {
    if let Ok(path) = std::env::current_exe() {
        return Ok(path);
    }
    let run_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    ensure!(
        run_as.is_absolute(),
        "cannot tell where this program is; mount /proc, or run it by its full path"
    );
    Ok(fs_err::canonicalize(run_as)?)
}

/// Where the drop-ins find `hook-refresh`.
fn program(host: &Host) -> Result<PathBuf> {
    if host.snap.as_ref().is_some_and(|snap| snap.name == OWN_SNAP) {
        return Ok(format!("/snap/{OWN_SNAP}/current/bin/hook-refresh").into());
    }
    let beside_us = own_path()?.with_file_name("hook-refresh");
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

fn content(template: &str, program: &Path) -> Result<String> {
    let path = program
        .to_str()
        .filter(|path| !path.contains(|c: char| c.is_control() || "\"'\\$".contains(c)));
    let path = path.with_context(|| {
        format!("systemd cannot run {program:?}; install the binaries in /usr/local/bin")
    })?;
    let path = path.replace('%', "%%");
    Ok(template.replace(
        "@HOOK_REFRESH@",
        &if path.contains(' ') {
            format!("\"{path}\"")
        } else {
            path
        },
    ))
}

/// Gives the files that were, or with `dry_run` would be, written. If it fails, those it added are gone again.
pub fn add(host: &Host, profiles: &[&Profile], dry_run: bool) -> Result<Vec<PathBuf>> {
    let program = program(host)?;
    let files = files_for(profiles, &program)?;
    write(host, program, files, dry_run)
}

/// As `add`, but it keeps the earlier program and the files that are still there.
pub fn restore(host: &Host, profile: &Profile, dry_run: bool) -> Result<Vec<PathBuf>> {
    let Some(program) = earlier_program(host) else {
        return add(host, &[profile], dry_run);
    };
    let mut files = files_for(&[profile], &program)?;
    files.retain(|(path, _)| !host.disk.exists(path));
    write(host, program, files, dry_run)
}

/// Each path once, with its text.
fn files_for(profiles: &[&Profile], program: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    let mut manifest_folders = Vec::new();
    for profile in profiles {
        for service in profile.services_of_all_tracks() {
            let file = (drop_in(&service), content(TEMPLATE, program)?);
            if !files.contains(&file) {
                files.push(file);
            }
        }
        for service in profile.services_of_dependencies() {
            let path = drop_in(&service);
            if files.iter().all(|(other, _)| *other != path) {
                files.push((path, RECORDING_ONLY.into()));
            }
        }
        manifest_folders.extend(profile.manifest_folders());
    }
    let service = content(watch_units::SERVICE_TEMPLATE, program)?;
    files.push((watch_units::service_file(), service));
    if let Some(unit) = watch_units::path_unit(&manifest_folders) {
        files.push((watch_units::path_file(), unit));
    }
    Ok(files)
}

fn write(
    host: &Host,
    program: PathBuf,
    files: Vec<(PathBuf, String)>,
    dry_run: bool,
) -> Result<Vec<PathBuf>> {
    let mut changed = Vec::new();
    let mut added = Vec::new();
    for (path, text) in files {
        let old = host.disk.read(&path)?;
        if old.is_none() {
            added.push(path.clone());
        }
        if old.as_deref() != Some(text.as_bytes()) {
            changed.push((path, text));
        }
    }
    if !dry_run && !changed.is_empty() {
        let written = changed.iter().try_for_each(|(path, text)| {
            durable::replace(&host.disk, path, text.as_bytes(), 0o644)
        });
        if let Err(error) = written.and_then(|()| reload(host)) {
            added
                .iter()
                .filter(|path| host.disk.exists(path))
                .try_for_each(|path| take_out(host, path))?;
            return Err(error);
        }
        watch_units::start(host);
    }
    if !dry_run {
        record(host, program);
    }
    Ok(changed.into_iter().map(|(path, _)| path).collect())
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
    let mut paths = existing(host)?;
    paths.extend([watch_units::service_file(), watch_units::path_file()]);
    paths.retain(|path| host.disk.exists(path));
    if !dry_run && !paths.is_empty() {
        watch_units::stop(host);
        paths.iter().try_for_each(|path| take_out(host, path))?;
        reload(host)?;
    }
    let record = host.state_folder().join(RECORD);
    if !dry_run && host.disk.exists(&record) {
        durable::remove(&host.disk, &record)?;
    }
    Ok(paths)
}

fn take_out(host: &Host, path: &Path) -> Result<()> {
    durable::remove(&host.disk, path)?;
    if !path.ends_with(NAME) {
        return Ok(());
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_read_back_from_its_drop_in() {
        for path in ["/usr/local/bin/hook-refresh", "/opt/100% ours/hook-refresh"] {
            let drop_in = content(TEMPLATE, Path::new(path)).unwrap();
            assert_eq!(program_in(&drop_in), Some(path.into()));
        }
    }
}
