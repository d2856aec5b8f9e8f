//! Facts about Kubernetes itself: its components, versions and flags.

mod config_schema;
mod fields;
mod flags;
pub mod go;
mod protections;
mod tables;
mod tsv;
mod version;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use config_schema::{CONFIG_SCHEMA_REACH, SchemaField, config_field_named};
pub use fields::{Field, FieldType, SHIFTING_DEFAULTS, is_ignored_under_config};
pub use flags::{
    FLAGS_REACH, FlagKind, FlagType, OLDEST, flag_arrival, flag_kind, flag_names, flag_type,
    usual_flag_kind,
};
pub use protections::{ENCRYPTION_FLAGS, Protection};
pub use tables::{NEWEST, gate, gate_names, removal, still_needed};
pub use tsv::table;
pub use version::{Minor, Tracks};

/// What is left of a name without its case and the marks between its words: `max-pods` and `maxPods` give the same.
pub fn letters_of(name: &str) -> String {
    let letters = name.chars().filter(char::is_ascii_alphanumeric);
    letters.map(|letter| letter.to_ascii_lowercase()).collect()
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, clap::ValueEnum,
)]
pub enum Component {
    #[serde(rename = "kubelet")]
    Kubelet,
    #[serde(rename = "kube-proxy")]
    #[value(name = "kube-proxy")]
    Proxy,
    #[serde(rename = "kube-apiserver")]
    #[value(name = "kube-apiserver")]
    ApiServer,
    #[serde(rename = "kube-controller-manager")]
    #[value(name = "kube-controller-manager")]
    ControllerManager,
    #[serde(rename = "kube-scheduler")]
    #[value(name = "kube-scheduler")]
    Scheduler,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::Proxy => "kube-proxy",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    /// Whether a cell of a table lists it, as `apiserver,kubelet` does.
    pub fn is_among(self, short_names: &str) -> bool {
        short_names
            .split(',')
            .any(|name| name == self.name().trim_start_matches("kube-"))
    }

    pub fn runs_on(self, role: Role) -> bool {
        role == Role::ControlPlane || matches!(self, Self::Kubelet | Self::Proxy)
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Worker,
    ControlPlane,
}

/// The spellings of a boolean that Go accepts.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// Whether the text is a DNS-1123 subdomain, as the name of a Node must be.
pub fn is_dns_name(name: &str) -> bool {
    let label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label
                .bytes()
                .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// The last version whose kubelet holds this in-tree cloud provider.
pub fn last_minor_with_provider(provider: &str) -> Option<Minor> {
    match provider {
        "openstack" => Some(Minor(25)),
        "aws" => Some(Minor(26)),
        "azure" | "vsphere" => Some(Minor(29)),
        "gce" => Some(Minor(30)),
        _ => None,
    }
}
