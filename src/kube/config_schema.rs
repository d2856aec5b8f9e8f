//! Every field of the kubelet's, kube-proxy's and the scheduler's config files, with its type and its tracks.

use std::ops::RangeInclusive;

use super::tsv::rows;
use super::{Component, Minor};

const SCHEMA: &str = include_str!("config-schema.tsv");

pub const CONFIG_SCHEMA_REACH: RangeInclusive<Minor> = Minor(20)..=Minor(37);

#[derive(Clone, Debug)]
pub struct SchemaField {
    /// The keys that lead to it, joined by dots. A list on the way adds nothing.
    pub path: &'static str,
    /// As the table spells it, such as `[]text`.
    pub holds: &'static str,
    pub tracks: RangeInclusive<Minor>,
    /// With commas between them. Nothing means each version that the track has.
    pub api_versions: Option<&'static str>,
}

impl SchemaField {
    /// One for each range of tracks in which the field is the same.
    pub fn named(component: Component, path: &str) -> impl Iterator<Item = Self> {
        rows(SCHEMA, path).filter_map(move |row| Self::in_row(row, component))
    }

    pub fn all(component: Component) -> impl Iterator<Item = Self> {
        SCHEMA
            .lines()
            .filter_map(move |row| Self::in_row(row, component))
    }

    pub fn is_in(&self, track: Minor, api_version: &str) -> bool {
        let has_version = |versions: &str| versions.split(',').any(|one| one == api_version);
        self.tracks.contains(&track) && self.api_versions.is_none_or(has_version)
    }

    pub fn last_key(&self) -> &'static str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    fn in_row(row: &'static str, component: Component) -> Option<Self> {
        let [path, owner, holds, first, last, api_versions] = super::tsv::cells(row);
        if owner != component.name() {
            return None;
        }
        Some(Self {
            path,
            holds,
            tracks: first.parse().ok()?..=last.parse().ok()?,
            api_versions: Some(api_versions).filter(|it| !it.is_empty()),
        })
    }
}

/// The path of the field that this name spells, as `shutdown-grace-period` and `shutdownGracePeriod` both do.
pub fn config_field_named(component: Component, name: &str) -> Option<&'static str> {
    let wanted = super::letters_of(name);
    let mut paths = SchemaField::all(component).map(|field| field.path);
    paths.find(|path| super::letters_of(path) == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::Component::{Kubelet, Proxy, Scheduler};
    use crate::kube::Field;

    #[test]
    fn every_row_is_found() {
        let mut count = 0;
        for component in [Kubelet, Proxy, Scheduler] {
            for field in SchemaField::all(component) {
                let mut found = SchemaField::named(component, field.path);
                assert!(found.any(|one| one.tracks == field.tracks), "{field:?}");
                count += 1;
            }
        }
        let data = SCHEMA.lines().filter(|row| !row.starts_with('#'));
        assert_eq!(count, data.count());
    }

    #[test]
    fn each_field_that_a_flag_stands_for_exists() {
        for component in [Kubelet, Proxy] {
            for field in Field::all(component) {
                let mut found = SchemaField::named(component, field.path);
                assert!(found.next().is_some(), "{field:?}");
            }
        }
    }

    #[test]
    fn a_field_is_known_in_a_flags_spelling() {
        let named = |name| config_field_named(Kubelet, name);
        assert_eq!(named("shutdown-grace-period"), Some("shutdownGracePeriod"));
        assert_eq!(named("image-maximum-gc-age"), Some("imageMaximumGCAge"));
        assert_eq!(named("parallelism"), None);
    }
}
