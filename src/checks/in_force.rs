//! One daemon's settings as the rules see them: by name, with how and where each is written.

use crate::finding::{Fault, Finding};
use crate::kube::{self, Component, Field, FlagType, Minor, Tracks};
use crate::node::{Daemon, Node};
use crate::secrets;
use crate::syntax::Place;
use crate::syntax::args::Value;

pub struct InForce<'a> {
    pub node: &'a Node,
    /// As it would be after the fix args-syntax, which reports the rest.
    pub daemon: Daemon,
    pub minor: Option<Minor>,
}

impl<'a> InForce<'a> {
    /// Each daemon whose flags can be read.
    pub fn all(node: &'a Node) -> Vec<Self> {
        let mut all = Vec::new();
        for daemon in node.daemons() {
            let daemon = daemon.corrected();
            if daemon.damage().is_some() {
                continue;
            }
            if daemon.syntax_error().is_none() && daemon.hidden_command().is_none() {
                all.push(Self::of(node, daemon));
            }
        }
        all
    }

    pub fn of(node: &'a Node, daemon: Daemon) -> Self {
        Self {
            node,
            minor: node.minor_of(daemon.component),
            daemon,
        }
    }

    pub fn component(&self) -> Component {
        self.daemon.component
    }

    /// Whether a row of a table applies. An empty cell of tracks stands for every version, also an unknown one.
    pub fn is_among(&self, components: &str, tracks: &str) -> bool {
        if !self.component().is_among(components) {
            return false;
        }
        tracks.is_empty() || self.minor.is_some_and(|minor| has_track(tracks, minor))
    }

    /// Nothing, if this version lacks the flag, or if the version is unknown and they do not all agree.
    pub fn flag_type(&self, flag: &str) -> Option<FlagType> {
        let type_on = |minor| kube::flag_type(self.component(), flag, minor);
        match self.minor {
            Some(minor) => type_on(minor),
            None if type_on(kube::OLDEST) == type_on(kube::NEWEST) => type_on(kube::NEWEST),
            None => None,
        }
    }

    /// The name is a flag's, or `gate:Name`.
    pub fn value(&self, name: &str) -> Value {
        if let Some(gate) = name.strip_prefix("gate:") {
            return self.node.gate(&self.daemon, gate);
        }
        let value = self.daemon.setting(name).value;
        let faults = &self.daemon.config().faults;
        let of_pod = self.daemon.pod_variable_for(name);
        match value {
            Value::Unset if of_pod.is_some() => Value::Unknown(String::new()),
            // A file that is missing now may be about to give it.
            Value::Unset if !faults.is_empty() => Value::Unknown(String::new()),
            // Other findings tell of a flag that this version lacks.
            Value::Known(text) if self.is_flag(name) && self.flag_type(name).is_none() => {
                Value::Unknown(text)
            }
            value => value,
        }
    }

    pub fn known(&self, name: &str) -> Option<String> {
        self.value(name).known().map(String::from)
    }

    /// The default where it is not given, and nothing where it cannot be known.
    pub fn known_or(&self, name: &str, default: &str) -> Option<String> {
        match self.value(name) {
            Value::Known(text) => Some(text),
            Value::Unset => Some(default.into()),
            Value::Unknown(_) => None,
        }
    }

    /// Whether a flag gives the setting, and counts.
    pub fn is_flag(&self, name: &str) -> bool {
        self.daemon.written(name) != Value::Unset && !self.daemon.ignores_flag(name)
    }

    pub fn place(&self, name: &str) -> Place {
        if name.starts_with("gate:") {
            return self.daemon.origin("feature-gates");
        }
        self.daemon.origin(name)
    }

    /// The setting's name as it is written on this node, or as it would be.
    pub fn spelled(&self, name: &str) -> String {
        if let Some(gate) = name.strip_prefix("gate:") {
            return format!("the feature gate {gate}");
        }
        match Field::of(self.component(), name) {
            Some(field) if !self.is_flag(name) && self.daemon.mentions(name) => field.path.into(),
            _ => format!("--{name}"),
        }
    }

    /// The setting with a value, fit to show.
    pub fn with_value(&self, name: &str, value: &str) -> String {
        let spelled = self.spelled(name);
        let joint = if spelled.starts_with("--") { "=" } else { ": " };
        format!("{spelled}{joint}{}", secrets::value(name, value))
    }

    /// A fault that stops this daemon. `rule` and `value` tell it from other faults of the setting.
    pub fn fatal(&self, finding: Finding, name: &str, rule: &'static str, value: &str) -> Finding {
        let fault = Fault::BadSetting {
            component: self.component(),
            setting: name.into(),
            rule,
            value: value.into(),
        };
        let place = finding.place.clone().unwrap_or_else(|| self.place(name));
        let finding = finding.about(fault).at(place);
        finding.fatal(self.node, self.component())
    }
}

pub fn has_track(tracks: &str, minor: Minor) -> bool {
    tracks.is_empty() || tracks.parse().is_ok_and(|all: Tracks| all.contains(minor))
}
