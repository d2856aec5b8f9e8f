//! The settings and patches that steer a run, and what takes their place when they cannot be read.

use anyhow::Result;

use super::Job;
use crate::fixes::patches::{self, Loaded};
use crate::host::Host;
use crate::node::Profile;
use crate::node::settings::{HookMode, Settings};
use crate::plan;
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

    /// Enough to fix fatal faults, and still heed `mode = "audit"` and `skip`.
    pub fn fallback(host: &Host, job: &Job, store: Option<&Store>) -> Self {
        let settings = Settings::load(host, job.snap_options).unwrap_or_else(|_| {
            let mut recorded = store.map(Store::recorded_settings).unwrap_or_default();
            if has_audit_line(host) {
                recorded.mode = Some(HookMode::Audit);
            }
            recorded
        });
        Self {
            settings,
            patches: Vec::new(),
        }
    }

    pub fn is_audit(&self) -> bool {
        self.settings.mode == Some(HookMode::Audit)
    }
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
