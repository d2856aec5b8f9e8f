//! The settings and patches that steer a run, and what takes their place when they cannot be read.

use std::rc::Rc;

use anyhow::Result;

use super::{Job, Run};
use crate::fixes::patches::{self, Loaded};
use crate::host::Host;
use crate::node::Profile;
use crate::node::settings::{HookMode, Settings};
use crate::plan::{self, IfDamaged, Rules};
use crate::store::Store;

pub struct Inputs {
    pub settings: Settings,
    pub patches: Vec<Loaded>,
}

impl Inputs {
    pub fn load(host: &Host, profile: &Profile, snap_options: Option<&Settings>) -> Result<Self> {
        let settings = Settings::load(host, snap_options)?;
        let patches = patches::load(host, Some(profile))?;
        plan::check_ids(
            settings.skip.iter().flatten(),
            "the setting skip (config.toml or snap set)",
            &patches,
        )?;
        Ok(Self { settings, patches })
    }

    /// It also fails if the run's profile was found only by passing over a damaged one.
    pub fn of_run(run: &Run) -> Result<Self> {
        Profile::detect(run.host)?;
        Self::load(run.host, &run.profile, run.job.snap_options)
    }

    /// Enough to fix fatal faults, and still heed `mode = "audit"` and `skip`.
    pub fn fallback(host: &Host, job: &Job, store: &Store) -> Self {
        let settings =
            Settings::load(host, job.snap_options).unwrap_or_else(|_| known_limits(host, store));
        Self {
            settings,
            patches: Vec::new(),
        }
    }

    pub fn is_audit(&self) -> bool {
        self.settings.mode == Some(HookMode::Audit)
    }
}

/// The node's profile. A run that must protect a start makes do with a sound one that matches.
pub fn profile(host: &Host, rules: Rules) -> Result<Rc<Profile>> {
    let detected = super::detect(host);
    if detected.is_err()
        && rules.if_damaged == IfDamaged::FixFatalFaults
        && let Some(sound) = Profile::detect_among_sound(host)?
    {
        return Ok(Rc::new(sound));
    }
    detected
}

/// Whatever holds the hooks back, in the last recorded settings or in a file that can still be read.
fn known_limits(host: &Host, store: &Store) -> Settings {
    let mut limits = store.recorded_settings();
    let sources = [
        Settings::of_config_file(host),
        Settings::of_accepted_snap_options(host),
    ];
    for readable in sources.into_iter().flatten() {
        if readable.mode == Some(HookMode::Audit) {
            limits.mode = readable.mode;
        }
        limits
            .skip
            .get_or_insert_default()
            .extend(readable.skip.unwrap_or_default());
    }
    if has_audit_line(host) {
        limits.mode = Some(HookMode::Audit);
    }
    limits
}

/// The mistake may be on another line than the one that tells us to change nothing.
fn has_audit_line(host: &Host) -> bool {
    let Ok(Some(bytes)) = host.disk.read(&host.config_folder().join("config.toml")) else {
        return false;
    };
    let text = String::from_utf8_lossy(&bytes).to_lowercase();
    let mut lines = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default());
    lines.any(|line| line.contains("mode") && line.contains("audit"))
}
