//! A copy of the settings that hold the hooks back, for when their own file cannot be read.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::node::settings::{HookMode, Settings};

const FILE: &str = "last-settings.json";

#[derive(Default, PartialEq, Deserialize, Serialize)]
struct RecordedSettings {
    audit: bool,
    skip: Vec<String>,
}

impl RecordedSettings {
    fn of(settings: &Settings) -> Self {
        Self {
            audit: settings.mode == Some(HookMode::Audit),
            skip: settings.skip.clone().unwrap_or_default(),
        }
    }
}

impl Store {
    fn recorded(&self) -> RecordedSettings {
        self.read_json(FILE).ok().flatten().unwrap_or_default()
    }

    pub fn recorded_settings(&self) -> Settings {
        let recorded = self.recorded();
        Settings {
            mode: recorded.audit.then_some(HookMode::Audit),
            skip: Some(recorded.skip),
            ..Settings::default()
        }
    }

    pub fn has_recorded(&self, settings: &Settings) -> bool {
        self.recorded() == RecordedSettings::of(settings)
    }

    /// It needs no lock, so that a run in audit mode can do it too: runs at the same time write the same.
    pub fn record_settings(&self, settings: &Settings) -> Result<()> {
        if self.has_recorded(settings) {
            return Ok(());
        }
        let json = serde_json::to_vec_pretty(&RecordedSettings::of(settings))?;
        self.folder()?
            .replace(FILE, &json, 0o600)
            .with_context(|| self.cannot_write())
    }
}
