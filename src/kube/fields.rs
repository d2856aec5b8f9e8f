//! The fields of the kubelet's and kube-proxy's config files that flags stand for.

use super::Component;
use super::tsv::rows;

const FIELDS: &str = include_str!("config-fields.tsv");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub flag: &'static str,
    /// The keys that lead to it, joined by dots.
    pub path: &'static str,
    pub holds: FieldType,
    /// kubeadm writes `0s` for many periods, and the daemon then takes its default.
    pub zero_is_default: bool,
}

/// What a field holds, and so how its flag spells it.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum FieldType {
    Switch,
    Number,
    Duration,
    Text,
    /// Relative to the main config file.
    Path,
    List,
    /// `key=value`
    Map,
    /// As a map, but the flag adds to the file's, and does not replace it.
    Gates,
    /// `signal<quantity`
    Thresholds,
    /// `name:value`
    Headers,
    /// `key=value:effect`
    Taints,
    /// `node:resource=quantity`, with semicolons between the nodes
    Reservations,
    /// `pattern=level`
    Modules,
}

impl FieldType {
    /// Whether the file holds a map, whose keys merge across drop-ins.
    pub fn is_map(self) -> bool {
        matches!(
            self,
            Self::Map | Self::Gates | Self::Thresholds | Self::Headers
        )
    }
}

impl Field {
    pub fn of(component: Component, flag: &str) -> Option<Self> {
        rows(FIELDS, flag).find_map(|row| Self::in_row(row, component))
    }

    pub fn all(component: Component) -> impl Iterator<Item = Self> {
        FIELDS
            .lines()
            .filter_map(move |row| Self::in_row(row, component))
    }

    pub fn keys(&self) -> Vec<&'static str> {
        self.path.split('.').collect()
    }

    fn in_row(row: &'static str, component: Component) -> Option<Self> {
        let [flag, owner, path, holds, zero] = super::tsv::cells(row);
        if owner != component.name() {
            return None;
        }
        Some(Self {
            flag,
            path,
            holds: holds.parse().ok()?,
            zero_is_default: zero == "default",
        })
    }
}

/// The flag that names the component's config file.
pub fn config_flag(component: Component) -> &'static str {
    match component {
        Component::Etcd => "config-file",
        _ => "config",
    }
}

/// Whether the component discards this flag when it has a `--config`.
pub fn is_ignored_under_config(component: Component, flag: &str) -> bool {
    if component == Component::Etcd {
        return flag != config_flag(component);
    }
    if component != Component::Proxy {
        return false;
    }
    match Field::of(component, flag) {
        Some(field) => flag != "hostname-override" && !field.path.starts_with("logging."),
        None => matches!(flag, "healthz-port" | "metrics-port"),
    }
}

/// A kubelet flag whose default depends on whether there is a `--config`.
pub struct ShiftingDefault {
    pub flag: &'static str,
    pub without_config: &'static str,
    pub with_config: &'static str,
}

pub const SHIFTING_DEFAULTS: [ShiftingDefault; 4] = [
    ShiftingDefault {
        flag: "anonymous-auth",
        without_config: "true",
        with_config: "false",
    },
    ShiftingDefault {
        flag: "authentication-token-webhook",
        without_config: "false",
        with_config: "true",
    },
    ShiftingDefault {
        flag: "authorization-mode",
        without_config: "AlwaysAllow",
        with_config: "Webhook",
    },
    ShiftingDefault {
        flag: "read-only-port",
        without_config: "10255",
        with_config: "0",
    },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::{FlagKind, flag_kind};

    #[test]
    fn every_row_is_found_and_agrees_with_the_table_of_flags() {
        let mut count = 0;
        for component in Component::all() {
            for field in Field::all(component) {
                assert_eq!(Field::of(component, field.flag), Some(field));
                let kind = flag_kind(component, field.flag).expect(field.flag);
                assert_eq!(
                    kind == FlagKind::Switch,
                    field.holds == FieldType::Switch,
                    "{field:?}"
                );
                count += 1;
            }
        }
        assert_eq!(
            count,
            FIELDS.lines().filter(|row| !row.starts_with('#')).count()
        );
    }
}
