//! Takes in `snap set nodehooks KEY=VALUE`.

use std::path::Path;

use anyhow::{Result, anyhow};

use crate::fixes::patches;
use crate::host::{Host, OWN_SNAP};
use crate::node::Profile;
use crate::node::settings::{SNAP_OPTIONS_FILE, Settings, TOP_LEVEL_KEYS};
use crate::plan;
use crate::report::{Report, Style};
use crate::run::{self, Job, RunMode, Trigger};
use crate::store;

/// The one reason for a hook to fail under snapd, which then puts the old options back.
pub struct Rejected(pub anyhow::Error);

pub fn in_own_snap(host: &Host) -> bool {
    host.snap.as_ref().is_some_and(|snap| snap.name == OWN_SNAP)
}

/// Runs the job, after taking in any options that have changed.
pub fn run(host: &Host, job: Job) -> Result<Report, Rejected> {
    let snap = match &host.snap {
        Some(snap) if in_own_snap(host) && job.mode == RunMode::Apply => snap,
        _ => return Ok(run::repair(host, &job)),
    };
    let json = match snap.options(&TOP_LEVEL_KEYS) {
        Ok(json) => json,
        Err(error) => return Ok(Report::failed(&error)),
    };
    let path = Path::new(SNAP_OPTIONS_FILE);
    let stored = host
        .disk
        .read(path)
        .ok()
        .flatten()
        .unwrap_or_else(|| b"{}\n".into());
    // Options that were accepted once never fail a later refresh.
    if stored.trim_ascii() == json.trim().as_bytes() {
        return Ok(run::repair(host, &job));
    }
    let offered = Settings::of_snap_options(json.as_bytes()).map_err(Rejected)?;
    let accepted = Settings::of_snap_options(&stored).unwrap_or_default();
    // An install stands whatever its first repair meets.
    let is_snap_set = job.trigger != Trigger::Install;
    let job = if is_snap_set {
        Job {
            trigger: Trigger::SnapSet,
            ..job
        }
    } else {
        job
    };
    check(host, &job, &offered, &accepted).map_err(Rejected)?;

    // Stored first, because the pre-start run of any restart must see them.
    store::replace(&host.disk, path, json.as_bytes(), 0o644).map_err(Rejected)?;
    let report = run::repair(host, &job);
    // Options may be set before there is a distribution to follow them.
    let failed = report.taken_back || (report.exit_status() >= 2 && !Profile::is_absent(host));
    if failed && is_snap_set {
        store::replace(&host.disk, path, &stored, 0o644).map_err(Rejected)?;
        let rolled_back = format!(
            "the node did not take the change:\n{}",
            report.text(Style::PLAIN)
        );
        return Err(Rejected(anyhow!(report.error.unwrap_or(rolled_back))));
    }
    Ok(report)
}

fn check(host: &Host, job: &Job, offered: &Settings, accepted: &Settings) -> Result<()> {
    if let Ok(patches) =
        Profile::detect(host).and_then(|profile| patches::load(host, profile.as_ref()))
    {
        plan::check_ids(offered.skip.iter().flatten(), "skip", &patches)?;
    }
    // A fault in some other setting is no reason to refuse this one.
    let mut only: Vec<String> = Vec::new();
    if offered.kubelet != accepted.kubelet {
        only.push("local-apiserver".into());
    }
    if offered.apiserver != accepted.apiserver {
        only.push("apiserver-endpoint".into());
    }
    let trial = Job {
        mode: RunMode::Check,
        only: Some(&only),
        snap_options: Some(offered),
        ..job.clone()
    };
    run::repair(host, &trial)
        .refusal
        .map_or(Ok(()), |refusal| Err(anyhow!(refusal)))
}
