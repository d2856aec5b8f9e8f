//! What a finding is about, as a value. Two findings are the same fault if these are equal, whatever they say.

use std::net::IpAddr;
use std::path::PathBuf;

use crate::kube::Component;
use crate::node::Endpoint;
use crate::syntax::args::SyntaxFault;

/// A flag is named without its dashes. A value is held where another value would be another fault.
/// The name of each variant is the `kind` in JSON, so none may be renamed.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// For what is never compared: notes, checks that could not be made, and what a run says of itself.
    #[strum(serialize = "other")]
    Unclassified,
    /// No fault: the check was skipped under `--root`.
    NeedsLiveNode,

    DamagedSource(Component),
    UnreadableFile(PathBuf),
    Syntax(Component, SyntaxFault),
    FatalAmbiguity(Component),
    DoubtfulAmbiguity(Component),

    /// A path into one revision of a snap.
    PinnedFlag {
        component: Component,
        flag: String,
        path: PathBuf,
    },
    PinnedKubeconfig {
        kubeconfig: PathBuf,
        path: PathBuf,
    },

    RemovedFlag {
        component: Component,
        flag: String,
    },
    RemovedValue {
        component: Component,
        flag: &'static str,
        value: String,
    },
    RemovedGate {
        component: Component,
        gate: String,
    },
    LockedGate {
        component: Component,
        gate: String,
    },
    TooNewGate {
        component: Component,
        gate: String,
    },
    GateNotBoolean {
        component: Component,
        gate: String,
    },

    UnknownName(Component),
    InvalidName(String),
    NamesDiffer {
        kubelet: String,
        proxy: String,
    },
    ProxyAlonePinned(String),
    UnknownCloudProvider,
    ProxyNameUncertified(Option<String>),
    CertifiedForAnotherName {
        name: String,
        certified: String,
    },
    PendingRename,
    AbsentNodeIp(String),
    KubeletsDialledByName,

    /// The key of one of nodehooks' own settings, which this node does not follow yet.
    SettingNotFollowed(&'static str),
    /// The key of one of nodehooks' own settings, which this node cannot follow.
    SettingRefused(&'static str),
    NameNotCovered(String),
    KubeconfigLeftBehind {
        kubeconfig: PathBuf,
        dials: Endpoint,
        listener_port: u16,
    },
    AdvertisesLoopback(IpAddr),
    NotInEndpoints(Endpoint),
    UnwantedLocalProxy,
    StockPortSilent,
    UnwantedStockPortUnits,
    WorkerProxyWithoutServers,
    UnreachableSharedServer,
    SessionAffinity,

    /// With the service's name.
    DeadService(String),
    DeadDaemon(Component),

    /// A key or an argument in an installer's own configuration.
    InstallerSetting(String),
    /// A setting that is only in a file which the next upgrade writes anew.
    DroppedByUpgrade(Component, String),
    NodeMissing,
    NodeNotReady,
    /// With the condition's type.
    NodeCondition(String),
    FullDisk,
    BadMount,
    LoopbackDown,
    NoPodStarts,
    CutOffFromApiServer(Component),
    ProxyInTheWay(Component),
    LostClusterData,
    /// With the sysctl that shows it.
    DroppedTraffic(&'static str),
    VersionSkew,
    NoInotifyLeft,
    /// What a check finds.
    BadSetting {
        component: Component,
        /// A flag's name, a field's path or a file.
        setting: String,
        /// Tells this rule from the check's others. It is never shown.
        rule: &'static str,
        /// Empty where the rule is not about one value.
        value: String,
    },

    /// With the patch's id.
    PatchNotApplied(String),
    BadPatch(String),

    JoinNotMerged,
    /// With the flag that is left for a person.
    JoinLeftFlag(Component, String),
}

impl Fault {
    /// For a rule that is not about one value.
    pub fn of_setting(component: Component, setting: impl ToString, rule: &'static str) -> Self {
        Self::BadSetting {
            component,
            setting: setting.to_string(),
            rule,
            value: String::new(),
        }
    }
    /// As `setting`, with the gate or the file where that tells two faults apart.
    pub fn subject(&self) -> Option<String> {
        let gate = match self {
            Self::RemovedGate { gate, .. }
            | Self::LockedGate { gate, .. }
            | Self::TooNewGate { gate, .. }
            | Self::GateNotBoolean { gate, .. } => gate,
            Self::BadSetting { setting, value, .. }
                if ["feature-gates", "featureGates"].contains(&&**setting) =>
            {
                value
            }
            Self::UnreadableFile(path) => return Some(path.display().to_string()),
            Self::SettingNotFollowed(key)
            | Self::SettingRefused(key)
            | Self::DroppedTraffic(key) => {
                return Some(key.to_string());
            }
            Self::JoinLeftFlag(_, name)
            | Self::NodeCondition(name)
            | Self::InstallerSetting(name)
            | Self::DroppedByUpgrade(_, name) => return Some(name.clone()),
            _ => return self.setting().map(String::from),
        };
        Some(format!("feature-gates={gate}"))
    }

    /// The flag or field that it is about, if it is about one.
    pub fn setting(&self) -> Option<&str> {
        match self {
            Self::BadSetting { setting, .. } if setting.starts_with("gate:") => {
                Some("feature-gates")
            }
            Self::BadSetting { setting: flag, .. }
            | Self::PinnedFlag { flag, .. }
            | Self::RemovedFlag { flag, .. } => Some(flag),
            Self::RemovedValue { flag, .. } => Some(flag),
            Self::RemovedGate { .. }
            | Self::LockedGate { .. }
            | Self::TooNewGate { .. }
            | Self::GateNotBoolean { .. } => Some("feature-gates"),
            _ => None,
        }
    }
}
