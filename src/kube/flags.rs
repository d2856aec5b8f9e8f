//! The schema of flags: which components and versions have each, and its Go type.

use super::tsv::{cell, minor, rows};
use super::{Component, DependencyFlag, Minor};

const FLAGS: &str = include_str!("flags.tsv");

/// The oldest version that the tables cover.
pub const OLDEST: Minor = Minor(20);
/// The newest version whose flags are in the table. Those of 1.26 to 1.28, and from 1.35, are not from binaries.
pub const FLAGS_REACH: Minor = Minor(37);

/// A flag's Go type, as `--help` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "camelCase", ascii_case_insensitive)]
pub enum FlagType {
    Bool,
    /// `--version`: a boolean, `raw`, or in later releases a version.
    Version,
    String,
    /// 64 bits.
    Int,
    Int32,
    Uint,
    /// 64 bits.
    Float,
    Float32,
    Duration,
    Quantity,
    Ip,
    /// An address, with or without a port.
    IpPort,
    Cidrs,
    /// `portRange` in the API server, `port-range` in kube-proxy.
    #[strum(serialize = "portRange", serialize = "port-range")]
    PortRange,
    /// Comma-separated; repeats append.
    Strings,
    /// As `Strings`, of 32-bit integers.
    Int32Slice,
    /// One item for each occurrence.
    StringArray,
    MapStringString,
    MapStringBool,
    StringToString,
    /// `--manifest-url-header`, and a `--feature-gates` whose items may have the prefix `kube:`.
    #[strum(serialize = "colonSeparatedMultimapStringString")]
    ColonSeparatedMultimap,
    NamedCertKey,
    Taints,
    #[strum(serialize = "reserved-memory")]
    ReservedMemory,
    ProxyMode,
    LocalMode,
    /// `--v`.
    Level,
    /// `--vmodule`.
    ModuleSpec,
    /// `--stderrthreshold`.
    Severity,
    /// `--log-backtrace-at`.
    TraceLocation,
    /// etcd's, with commas between them.
    Urls,
    /// etcd still takes it, with any value or none.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagKind {
    Switch,
    Value,
    List,
    Map,
}

impl FlagKind {
    /// Whether a second occurrence adds to the first, rather than replacing it.
    pub fn accumulates(self) -> bool {
        matches!(self, Self::List | Self::Map)
    }
}

/// A row of the table: one flag with one type, in some components, over a range of versions.
#[derive(Clone, Copy)]
struct FlagRow(&'static str);

impl FlagRow {
    fn name(self) -> &'static str {
        cell(self.0, 0).unwrap_or_default()
    }

    fn flag_type(self) -> Option<FlagType> {
        cell(self.0, 1)?.parse::<FlagType>().ok()
    }

    fn is_for(self, component: Component) -> bool {
        let short_name = component.name().trim_start_matches("kube-");
        let owners = cell(self.0, 2).unwrap_or_default();
        owners.split(',').any(|owner| owner == short_name)
    }

    fn first(self) -> Minor {
        minor(self.0, 3).unwrap_or(OLDEST)
    }

    fn covers(self, version: Minor) -> bool {
        self.first() <= version.max(OLDEST) && minor(self.0, 4).is_none_or(|last| version <= last)
    }

    fn kind(self) -> Option<FlagKind> {
        Some(match self.flag_type()? {
            FlagType::Bool | FlagType::Version => FlagKind::Switch,
            FlagType::Strings
            | FlagType::Int32Slice
            | FlagType::StringArray
            | FlagType::NamedCertKey => FlagKind::List,
            FlagType::MapStringString | FlagType::MapStringBool | FlagType::StringToString => {
                FlagKind::Map
            }
            FlagType::ColonSeparatedMultimap if self.name() == "feature-gates" => FlagKind::Map,
            _ => FlagKind::Value,
        })
    }
}

/// In the order of their first versions.
fn rows_of(flag: &str) -> impl Iterator<Item = FlagRow> {
    rows(FLAGS, flag).map(FlagRow)
}

/// The flag's type, if this version of the component has it. A version beyond the table counts as the nearest in it.
pub fn flag_type(component: Component, flag: &str, version: Minor) -> Option<FlagType> {
    if !component.is_kubernetes() {
        return Some(DependencyFlag::of(component, flag)?.flag_type);
    }
    rows_of(flag)
        .find(|row| row.is_for(component) && row.covers(version))?
        .flag_type()
}

/// When a component gained a flag.
pub struct FlagArrival {
    /// The oldest version of which some release may have it.
    pub first: Minor,
    /// The oldest version of which every release has it.
    pub sure_from: Minor,
}

/// Nothing if no version of the component has the flag.
pub fn flag_arrival(component: Component, flag: &str) -> Option<FlagArrival> {
    let row = rows_of(flag).find(|row| row.is_for(component))?;
    Some(FlagArrival {
        first: row.first(),
        sure_from: minor(row.0, 5).unwrap_or(row.first()),
    })
}

pub fn flag_names(component: Component, version: Minor) -> impl Iterator<Item = &'static str> {
    let all = FLAGS.lines().map(FlagRow);
    all.filter(move |row| row.is_for(component) && row.covers(version))
        .map(FlagRow::name)
}

/// How the newest version of this component that has the flag reads it. Another component's flag is read as usual.
pub fn flag_kind(component: Component, flag: &str) -> Option<FlagKind> {
    if !component.is_kubernetes() {
        return match DependencyFlag::of(component, flag)?.flag_type {
            FlagType::Bool => Some(FlagKind::Switch),
            FlagType::MapStringBool => Some(FlagKind::Map),
            FlagType::Ignored => None,
            _ => Some(FlagKind::Value),
        };
    }
    match rows_of(flag).filter(|row| row.is_for(component)).last() {
        Some(row) => row.kind(),
        None => usual_flag_kind(flag),
    }
}

/// How the flag is read where the component is not known. The kubelet is the odd one out where they differ.
pub fn usual_flag_kind(flag: &str) -> Option<FlagKind> {
    rows_of(flag)
        .max_by_key(|row| !row.is_for(Component::Kubelet))?
        .kind()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_and_has_a_type() {
        for text in FLAGS.lines().filter(|row| !row.starts_with('#')) {
            let row = FlagRow(text);
            assert!(rows_of(row.name()).any(|found| found.0 == text), "{text}");
            assert!(row.flag_type().is_some(), "{text}");
        }
    }

    #[test]
    fn a_flags_kind_depends_on_its_component() {
        let kind = |component| flag_kind(component, "authorization-mode");
        assert_eq!(kind(Component::ApiServer), Some(FlagKind::List));
        assert_eq!(kind(Component::Kubelet), Some(FlagKind::Value));
        assert_eq!(usual_flag_kind("authorization-mode"), Some(FlagKind::List));
    }

    #[test]
    fn a_flags_type_depends_on_its_version() {
        let issuer = |n| flag_type(Component::ApiServer, "service-account-issuer", Minor(n));
        assert_eq!(issuer(21), Some(FlagType::String));
        assert_eq!(issuer(22), Some(FlagType::StringArray));
        let plugin = |n| flag_type(Component::Kubelet, "network-plugin", Minor(n));
        assert_eq!(plugin(23), Some(FlagType::String));
        assert_eq!(plugin(24), None);
        assert_eq!(flag_type(Component::Proxy, "max-pods", Minor(30)), None);
    }
}
