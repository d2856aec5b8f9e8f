//! The protections that have come into force, and so are not lightly taken back.

use super::{Diagnosis, EditedSetting, Evidence};
use crate::kube::Protection;

impl Diagnosis<'_> {
    /// What the setting protects, if a process has answered on its present value.
    pub fn protection_in_force(&self, edited: &EditedSetting) -> Option<Protection> {
        let protection = edited.protection()?;
        let EditedSetting {
            component,
            difference,
        } = edited;
        let is_recorded =
            self.records
                .have_present_value(self.node, *component, &difference.setting);
        (is_recorded || self.snapshot.answers_on(*component, &difference.setting))
            .then_some(protection)
    }
}

impl EditedSetting {
    pub fn protection(&self) -> Option<Protection> {
        Protection::of(&self.difference.setting)
    }
}

impl Evidence {
    /// Whether a protection that is in force may go back with nobody watching. Without its keys the stored Secrets
    /// cannot be read, so encryption never may.
    pub fn lifts_protection_of(&self, edited: &EditedSetting) -> bool {
        let is_named = matches!(self, Self::Names(named) if named.contains(edited));
        is_named && edited.protection() != Some(Protection::Encryption)
    }
}
