//! Facts about Kubernetes itself: its components, versions and flags.

mod config_schema;
mod dependencies;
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
pub use dependencies::{
    Dependency, DependencyFlag, ETCD_REACH, Release, flag_after_one_dash, flag_of_variable,
    variable_of_flag, variable_prefix,
};
pub use fields::{Field, FieldType, SHIFTING_DEFAULTS, config_flag, is_ignored_under_config};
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
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::VariantArray,
)]
pub enum Component {
    #[serde(rename = "kubelet")]
    Kubelet,
    #[serde(rename = "kube-proxy")]
    Proxy,
    #[serde(rename = "kube-apiserver")]
    ApiServer,
    #[serde(rename = "kube-controller-manager")]
    ControllerManager,
    #[serde(rename = "kube-scheduler")]
    Scheduler,
    #[serde(rename = "containerd")]
    Containerd,
    #[serde(rename = "etcd")]
    Etcd,
    #[serde(rename = "k8s-dqlite")]
    Dqlite,
}

impl Component {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::Proxy => "kube-proxy",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Containerd => "containerd",
            Self::Etcd => "etcd",
            Self::Dqlite => "k8s-dqlite",
        }
    }

    /// Nothing for Kubernetes' own daemons.
    pub fn serves_as(self) -> Option<Dependency> {
        match self {
            Self::Containerd => Some(Dependency::Runtime),
            Self::Etcd | Self::Dqlite => Some(Dependency::Datastore),
            _ => None,
        }
    }

    pub fn is_kubernetes(self) -> bool {
        self.serves_as().is_none()
    }

    pub fn is_datastore(self) -> bool {
        self.serves_as() == Some(Dependency::Datastore)
    }

    /// Whether a cell of a table lists it, as `apiserver,kubelet` does.
    pub fn is_among(self, short_names: &str) -> bool {
        short_names
            .split(',')
            .any(|name| name == self.name().trim_start_matches("kube-"))
    }

    /// A node has a runtime or a datastore among its daemons only where it runs one.
    pub fn runs_on(self, role: Role) -> bool {
        role == Role::ControlPlane
            || !matches!(
                self,
                Self::ApiServer | Self::ControllerManager | Self::Scheduler
            )
    }
}

impl clap::ValueEnum for Component {
    fn value_variants<'a>() -> &'a [Self] {
        <Self as strum::VariantArray>::VARIANTS
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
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
