//! What Kubernetes' daemons cannot work without, the container runtime and the datastore, and their own flags.

use std::fmt;
use std::ops::RangeInclusive;

use super::tsv::rows;
use super::{Component, FlagType};

const FLAGS: &str = include_str!("dependency-flags.tsv");
/// The releases of etcd that the table covers.
pub const ETCD_REACH: RangeInclusive<Release> = Release(3, 4, 0)..=Release(3, 7, u16::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Dependency {
    #[strum(to_string = "the container runtime")]
    Runtime,
    #[strum(to_string = "the datastore")]
    Datastore,
}

impl Dependency {
    pub const ALL: [Self; 2] = [Self::Runtime, Self::Datastore];

    /// The component that dials it.
    pub fn client(self) -> Component {
        match self {
            Self::Runtime => Component::Kubelet,
            Self::Datastore => Component::ApiServer,
        }
    }

    /// The client's setting that says where it is.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Runtime => "container-runtime-endpoint",
            Self::Datastore => "etcd-servers",
        }
    }
}

/// The version of a program that has its own numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u16, pub u16, pub u16);

impl Release {
    /// Reads `3.5`, `v2.1.4` or `1.7.24~ds1`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text
            .trim_start_matches('v')
            .split(|it: char| !it.is_ascii_digit())
            .map(str::parse);
        let (major, minor) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Self(
            major,
            minor,
            numbers.next().and_then(Result::ok).unwrap_or(0),
        ))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

pub struct DependencyFlag {
    pub name: &'static str,
    pub flag_type: FlagType,
    pub first: Option<Release>,
    pub last: Option<Release>,
    /// With its dashes. Empty, if there is none.
    pub replacement: &'static str,
}

impl DependencyFlag {
    pub fn of(component: Component, flag: &str) -> Option<Self> {
        rows(FLAGS, flag).find_map(|row| Self::in_row(row, component))
    }

    pub fn all(component: Component) -> impl Iterator<Item = Self> {
        FLAGS
            .lines()
            .filter_map(move |row| Self::in_row(row, component))
    }

    pub fn is_in(&self, Release(major, minor, _): Release) -> bool {
        let release = Release(major, minor, 0);
        self.first.is_none_or(|first| first <= release)
            && self.last.is_none_or(|last| release <= last)
    }

    fn in_row(row: &'static str, component: Component) -> Option<Self> {
        let [name, owner, flag_type, first, last, replacement] = super::tsv::cells(row);
        if owner != component.name() {
            return None;
        }
        Some(Self {
            name,
            flag_type: flag_type.parse().ok()?,
            first: Release::parse(first),
            last: Release::parse(last),
            replacement,
        })
    }
}

/// The flag that a word with one dash stands for. Go's own parser, which etcd and containerd use, takes either form.
pub fn flag_after_one_dash(component: Component, name: &str) -> Option<&str> {
    match (component, name) {
        (Component::Containerd, "c") => Some("config"),
        (Component::Containerd, "l") => Some("log-level"),
        (Component::Containerd, "a") => Some("address"),
        (Component::Containerd | Component::Etcd, _) => Some(name),
        _ => None,
    }
}

/// How the variables begin that stand for its flags, as `ETCD_DATA_DIR` does for `--data-dir`.
pub fn variable_prefix(component: Component) -> Option<&'static str> {
    (component == Component::Etcd).then_some("ETCD_")
}

pub fn flag_of_variable(prefix: &str, variable: &str) -> Option<String> {
    Some(
        variable
            .strip_prefix(prefix)?
            .to_lowercase()
            .replace('_', "-"),
    )
}

pub fn variable_of_flag(prefix: &str, flag: &str) -> String {
    format!("{prefix}{}", flag.to_uppercase().replace('-', "_"))
}
