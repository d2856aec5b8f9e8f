//! Flags and feature gates that a daemon has never heard of. Those that it once had are for `removed-flags`.

use std::collections::BTreeSet;

use super::nearest::nearest;
use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::Component::{self, Etcd};
use crate::kube::{self, DependencyFlag, ETCD_REACH, Field, FlagType, Minor};
use crate::node::{Assignment, Daemon, Node};
use crate::syntax::Place;
use crate::syntax::args::{item_key, items};

pub const CHECK: Check = Check {
    id: "unknown-names",
    summary: "Find flags and feature gates that this version does not know",
    explanation: "A Kubernetes daemon exits at a flag or a feature gate that it does not know. The check finds a \
        typo, another component's flag, a config field written as a flag, and a flag from a later version. On a \
        version or a vendor's build that the tables do not cover, an unknown name is only a note.",
    basis: Basis::Tables,
    find,
};

const GATES_FLAG: &str = "feature-gates";
/// kube-proxy lacks these up to 1.25, and has them from 1.28.
const LOGGING_GATES: [&str; 3] = [
    "ContextualLogging",
    "LoggingAlphaOptions",
    "LoggingBetaOptions",
];

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for daemon in node.daemons() {
        let judge = NameJudge {
            node,
            daemon,
            component: daemon.component,
            minor: node.minor_of(daemon.component),
        };
        if !daemon.component.is_kubernetes() {
            found.extend(
                daemon
                    .flags()
                    .filter_map(|flag| judge.dependency_flag(flag)),
            );
            continue;
        }
        let flags = daemon.names().into_iter();
        found.extend(flags.filter_map(|name| judge.flag(name)));
        found.extend(judge.gates_in_flag());
        found.extend(judge.gates_in_config());
    }
    found
}

/// A name that the tables do not give this daemon.
struct Unknown {
    problem: String,
    remedy: String,
    /// Why the daemon may know it all the same.
    doubt: Option<String>,
}

struct NameJudge<'a> {
    node: &'a Node,
    daemon: &'a Daemon,
    component: Component,
    minor: Option<Minor>,
}

impl NameJudge<'_> {
    fn track(&self) -> Minor {
        self.minor.unwrap_or(kube::NEWEST)
    }

    /// Why a table that is complete up to `reach` may lack a name that this daemon knows.
    fn doubt(&self, reach: Minor) -> Option<String> {
        let Some(minor) = self.minor else {
            return Some("its version is unknown".into());
        };
        if self.node.is_fork(self.component) {
            return Some("the tables do not cover this build".into());
        }
        if minor < kube::OLDEST || minor > reach {
            return Some(format!("the tables do not cover {minor}"));
        }
        None
    }

    fn finding(&self, unknown: Unknown, setting: &str, value: &str, place: Place) -> Finding {
        let Unknown {
            problem,
            remedy,
            doubt,
        } = unknown;
        let fault = Fault::BadSetting {
            component: self.component,
            setting: setting.into(),
            rule: "unknown name",
            value: value.into(),
        };
        let finding = match doubt {
            None => Finding::manual(format!("{problem}, so it does not start"), remedy)
                .fatal(self.node, self.component),
            Some(doubt) => Finding::note(
                format!("{problem} as far as is known, but {doubt}"),
                format!("if it does not start, {remedy}"),
            )
            .if_read(self.node, self.component),
        };
        finding.about(fault).at(place)
    }

    fn flag(&self, name: &str) -> Option<Finding> {
        let unknown = self.unknown_flag(name)?;
        if self.is_deleted_at_start(name) {
            return None;
        }
        Some(self.finding(unknown, name, "", self.daemon.flag(name).origin))
    }

    fn dependency_flag(&self, flag: Assignment) -> Option<Finding> {
        let (component, name) = (self.component, flag.name);
        let row = DependencyFlag::of(component, name);
        let is_in_all =
            |row: &DependencyFlag| row.is_in(*ETCD_REACH.start()) && row.is_in(*ETCD_REACH.end());
        if row.as_ref().is_some_and(is_in_all) {
            return None;
        }
        let release = self.node.release_of(component);
        let remedy = match (&row, release) {
            (Some(row), _)
                if release.is_none_or(|it| row.is_in(it) || !ETCD_REACH.contains(&it)) =>
            {
                return None;
            }
            (Some(row), Some(release)) if row.first > Some(release) => {
                format!("remove it until {component} is {}", row.first?)
            }
            (Some(row), _) if !row.replacement.is_empty() => format!("write {}", row.replacement),
            (Some(_), _) => "remove it".into(),
            (None, _) => match nearest(name, DependencyFlag::all(component).map(|it| it.name)) {
                Some(meant) => format!("write --{meant}"),
                None => "remove it".into(),
            },
        };
        let place = self.daemon.flag(name).origin;
        if flag.is_variable {
            let variable = kube::variable_of_flag(kube::variable_prefix(component)?, name);
            let note = Finding::note(format!("{component} ignores {variable}"), remedy);
            // Installers write the same variables for every release.
            return row
                .is_none()
                .then(|| note.at(place).if_read(self.node, component));
        }
        let doubt = match release {
            None => Some("its version is unknown".into()),
            Some(release) if component == Etcd && !ETCD_REACH.contains(&release) => {
                Some(format!("the tables do not cover {release}"))
            }
            Some(_) => None,
        };
        let version = release.map(|it| format!(" {it}")).unwrap_or_default();
        let problem = format!("{component}{version} has no flag --{name}");
        Some(self.finding(
            Unknown {
                problem,
                remedy,
                doubt,
            },
            name,
            "",
            place,
        ))
    }

    fn unknown_flag(&self, name: &str) -> Option<Unknown> {
        let component = self.component;
        let Some(arrival) = kube::flag_arrival(component, name) else {
            return Some(Unknown {
                problem: format!("{component} has no flag --{name}"),
                remedy: flag_advice(component, name, self.track()),
                doubt: self.doubt(kube::FLAGS_REACH),
            });
        };
        let minor = self.minor?.max(kube::OLDEST);
        if minor >= arrival.sure_from {
            return None;
        }
        let doubt = if minor >= arrival.first {
            Some(format!("some releases of {minor} may have it"))
        } else {
            self.doubt(kube::FLAGS_REACH)
        };
        Some(Unknown {
            problem: format!("{component} {minor} has no flag --{name}"),
            remedy: format!("remove it until the node runs {}", arrival.sure_from),
            doubt,
        })
    }

    /// Whether the distribution takes the flag out before the daemon sees it.
    fn is_deleted_at_start(&self, name: &str) -> bool {
        let profile = &self.node.profile;
        let minor = self.track();
        let is_deleted = profile
            .deleted_at_start
            .get(name)
            .is_some_and(|tracks| tracks.contains(minor));
        is_deleted && !self.node.has_marker(profile.keep_flags_if.as_deref())
    }

    fn gates_in_flag(&self) -> Vec<Finding> {
        if self.daemon.ignores_flag(GATES_FLAG) {
            return Vec::new();
        }
        let mut found = Vec::new();
        let mut seen = BTreeSet::new();
        let mut first_is_prefixed = None;
        for (assignment, origin) in self.daemon.assignments().zip(self.daemon.origins()) {
            if assignment.name != GATES_FLAG || !assignment.known {
                continue;
            }
            // Those of the config files come last, and are judged where each stands.
            if self.daemon.config().paths().any(|path| path == origin.file) {
                continue;
            }
            for key in items(assignment.value).map(item_key) {
                if key.is_empty() || !seen.insert(key) {
                    continue;
                }
                let is_prefixed = key.starts_with("kube:");
                let is_mixed = *first_is_prefixed.get_or_insert(is_prefixed) != is_prefixed;
                let mut unknown = self.unknown_key(key);
                if unknown.is_none() && is_mixed && self.takes_prefix() {
                    unknown = Some(self.mixed_prefixes(key));
                }
                if let Some(mut unknown) = unknown {
                    unknown.problem = format!("in --{GATES_FLAG}, {}", unknown.problem);
                    found.push(self.finding(unknown, GATES_FLAG, key, origin.clone()));
                }
            }
        }
        found
    }

    fn gates_in_config(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        for gate in self.daemon.config().gates() {
            if let Some(unknown) = self.unknown_gate(gate.name) {
                found.push(self.finding(unknown, "featureGates", gate.name, gate.origin));
            }
        }
        found
    }

    fn takes_prefix(&self) -> bool {
        let flag_type = kube::flag_type(self.component, GATES_FLAG, self.track());
        flag_type == Some(FlagType::ColonSeparatedMultimap)
    }

    fn mixed_prefixes(&self, key: &str) -> Unknown {
        Unknown {
            problem: format!(
                "{} refuses {key} in a list where only some gates begin with kube:",
                self.component
            ),
            remedy: "take kube: off every gate".into(),
            doubt: self.doubt(kube::NEWEST),
        }
    }

    fn unknown_key(&self, key: &str) -> Option<Unknown> {
        match key.split_once(':') {
            Some(("kube" | "", name)) if self.takes_prefix() => self.unknown_gate(name.trim()),
            Some((prefix, name)) if kube::gate(name).is_some() => Some(Unknown {
                problem: format!("{} has no gates that begin with {prefix}:", self.component),
                remedy: format!("write {name} alone"),
                doubt: self.doubt(kube::NEWEST),
            }),
            _ => self.unknown_gate(key),
        }
    }

    fn unknown_gate(&self, name: &str) -> Option<Unknown> {
        let problem = format!("{} has no feature gate {name}", self.component);
        let Some(gate) = kube::gate(name) else {
            let remedy = match nearest(name, kube::gate_names(self.track())) {
                Some(meant) => format!("write {meant}"),
                None => "remove the gate".into(),
            };
            return Some(Unknown {
                problem,
                remedy,
                doubt: self.doubt(kube::NEWEST),
            });
        };
        let minor = self.minor?;
        let proxy_lacks_it = self.component == Component::Proxy
            && LOGGING_GATES.contains(&name)
            && (gate.first_seen..Minor(28)).contains(&minor);
        if !proxy_lacks_it || self.shares_a_process() {
            return None;
        }
        let doubt = if minor > Minor(25) {
            Some(format!("{minor} may have it"))
        } else {
            self.doubt(kube::NEWEST)
        };
        Some(Unknown {
            problem,
            remedy: "remove the gate until the node runs 1.28".into(),
            doubt,
        })
    }

    /// Under kubelite, a gate that one component registers is there for all.
    fn shares_a_process(&self) -> bool {
        let mut services = self.node.services();
        services.any(|(_, components)| components.len() > 1 && components.contains(&self.component))
    }
}

/// What to write in place of a flag that no version of this component has.
fn flag_advice(component: Component, name: &str, minor: Minor) -> String {
    let owners: Vec<&str> = Component::all()
        .filter(|other| other.is_kubernetes() && kube::flag_type(*other, name, minor).is_some())
        .map(|other| other.name())
        .collect();
    if !owners.is_empty() {
        return format!("move it to the flags of {}", owners.join(" or "));
    }
    if let Some(path) = kube::config_field_named(component, name) {
        return match Field::all(component).find(|field| field.path == path) {
            Some(field) => format!("write --{}", field.flag),
            None => format!("remove it, and set {path} in the file that --config names"),
        };
    }
    match nearest(name, kube::flag_names(component, minor)) {
        Some(meant) => format!("write --{meant}"),
        None => "remove it".into(),
    }
}
