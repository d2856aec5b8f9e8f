//! Whether a cause points at an edit. Nothing is taken back, and nobody is advised to, unless it does.

use super::Diagnosis;
use super::blame::Blamed;
use super::cause::{Cause, Hindrance, Need, Outside};
use crate::checks;
use crate::finding::Finding;
use crate::judge::{Found, Verdict, judge};
use crate::kube::Component::{self, ApiServer, Kubelet};
use crate::kube::Dependency;
use crate::node::{Difference, Node};
use crate::probe::HealthCheck;

/// The settings by which a daemon finds its API server.
const WAYS_TO_THE_APISERVER: [&str; 3] = ["kubeconfig", "bootstrap-kubeconfig", "master"];

#[derive(Clone, Debug, PartialEq)]
pub struct EditedSetting {
    pub component: Component,
    pub difference: Difference,
}

/// An edit that might be taken back.
pub struct Suspect<'a> {
    pub settings: Vec<EditedSetting>,
    /// The node as taking it back would leave it.
    pub without: &'a Node,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// The last words or the checks name these settings of it.
    Names(Vec<EditedSetting>),
    /// No other cause is found.
    NothingElse,
    /// With the other cause.
    Against(String),
}

impl EditedSetting {
    pub fn all(component: Component, differences: Vec<Difference>) -> impl Iterator<Item = Self> {
        differences.into_iter().map(move |difference| Self {
            component,
            difference,
        })
    }

    /// As the history keeps it.
    pub fn by_name(&self) -> (Component, String) {
        (self.component, self.difference.name.clone())
    }

    pub fn is(&self, component: Component, setting: &str) -> bool {
        self.component == component && self.difference.is_to(setting)
    }
}

impl<'a> Suspect<'a> {
    /// All that tells `node` from `without` in the settings of these components.
    pub fn between(without: &'a Node, node: &Node, components: &[Component]) -> Self {
        let of = |&component| EditedSetting::all(component, without.differences(node, component));
        Self {
            settings: components.iter().flat_map(of).collect(),
            without,
        }
    }

    fn has(&self, component: Component, setting: &str) -> bool {
        self.settings.iter().any(|it| it.is(component, setting))
    }

    fn named(&self, is_named: impl Fn(&EditedSetting) -> bool) -> Option<Evidence> {
        let named: Vec<EditedSetting> = self
            .settings
            .iter()
            .filter(|it| is_named(it))
            .cloned()
            .collect();
        (!named.is_empty()).then_some(Evidence::Names(named))
    }
}

impl Diagnosis<'_> {
    pub fn weigh(&self, cause: &Cause, suspect: &Suspect) -> Evidence {
        let components = self.node.components_of(&cause.symptom.service);
        let is_redirected = suspect.without.dials_elsewhere_than(self.node, &components);
        match cause.outside {
            Some(outside @ Outside::Kill) => return Evidence::Against(outside.to_string()),
            Some(Outside::Lacks(Need::Daemon(ApiServer)) | Outside::Met(Hindrance::Server))
                if is_redirected && !self.lacks_a_dependency() =>
            {
                let is_the_way =
                    |it: &EditedSetting| WAYS_TO_THE_APISERVER.contains(&&*it.difference.setting);
                return suspect.named(is_the_way).unwrap_or(Evidence::NothingElse);
            }
            Some(outside @ Outside::Lacks(need)) => {
                return self
                    .brought_about(need, suspect)
                    .unwrap_or(Evidence::Against(outside.to_string()));
            }
            Some(outside @ Outside::Met(Hindrance::DamagedData)) => {
                return Evidence::Against(outside.to_string());
            }
            Some(outside @ Outside::Met(Hindrance::NoQuorum)) => {
                let cuts_it_off = |it: &EditedSetting| {
                    it.component.is_datastore() && it.difference.setting.contains("peer")
                };
                return suspect
                    .named(cuts_it_off)
                    .unwrap_or(Evidence::Against(outside.to_string()));
            }
            Some(Outside::Met(_)) | None => {}
        }

        let Verdict {
            brought_in,
            mut standing,
        } = judge(suspect.without, self.node);
        standing.retain(|(_, fault)| components.iter().any(|it| fault.stops(*it)));
        if let Some(why) = self.other_setting_to_blame(cause, suspect, &standing) {
            return Evidence::Against(why);
        }
        let suspects = cause.component.map_or(components, |it| vec![it]);
        let blamed = self.blamed_in_the_edit(cause, suspect, &suspects);
        let is_blamed = |it: &EditedSetting| {
            let overlooks =
                self.snapshot.overlooks_manifests && it.is(Kubelet, Node::POD_FOLDER_FLAG);
            let is_quoted = blamed
                .as_ref()
                .is_some_and(|blamed| it.is(blamed.component, &blamed.setting));
            is_quoted || (overlooks && cause.symptom.silent != Some(HealthCheck::Answers(Kubelet)))
        };
        let is_fatal = |it: &EditedSetting| {
            suspects.contains(&it.component)
                && brought_in
                    .iter()
                    .any(|(_, fault)| is_about(fault, it, suspect))
        };
        if let Some(named) = suspect.named(|it| is_blamed(it) || is_fatal(it)) {
            return named;
        }
        if let Some(outside) = cause.outside {
            return Evidence::Against(outside.to_string());
        }
        // What only our tables object to may well be what the daemon ran on before.
        let is_new = |fault: &Finding| {
            let named = fault.fatal_to.zip(fault.fault.setting());
            named.is_some_and(|(component, setting)| self.is_edited(component, setting))
        };
        match standing
            .iter()
            .find(|(id, fault)| !checks::rests_on_tables(id) || is_new(fault))
        {
            Some((_, fault)) => Evidence::Against(would_fail_too(fault)),
            None => Evidence::NothingElse,
        }
    }

    /// The setting that the last words point to, of those that the edit has set or else has removed.
    fn blamed_in_the_edit(
        &self,
        cause: &Cause,
        suspect: &Suspect,
        suspects: &[Component],
    ) -> Option<Blamed> {
        let is_edited = |component, name: &str| suspect.has(component, name);
        let is_removed = |component, name: &str| {
            let mut edited = suspect.settings.iter();
            edited.any(|it| it.is(component, name) && it.difference.now.is_none())
        };
        let is_about_a_port = cause.outside == Some(Outside::Met(Hindrance::Port));
        let set = cause.symptom.blames(self.node, suspects, &is_edited);
        // A daemon has several ports, and says which one is held.
        set.filter(|it| !is_about_a_port || it.weight.quoted_length > 0)
            .or_else(|| cause.symptom.blames(suspect.without, suspects, &is_removed))
    }

    fn lacks_a_dependency(&self) -> bool {
        self.is_out(Dependency::Runtime) || self.is_out(Dependency::Datastore)
    }

    /// Whether the edit is why the daemon lacks that.
    fn brought_about(&self, need: Need, suspect: &Suspect) -> Option<Evidence> {
        match need {
            Need::Dependency(dependency) => {
                let (client, setting) = (dependency.client(), dependency.setting());
                // An address that has worked is not why its server is down.
                let has_worked = self.records.have_present_value(self.node, client, setting);
                suspect.named(|it| it.is(client, setting) && !has_worked)
            }
            Need::Daemon(component) => {
                let is_edited_too = suspect.settings.iter().any(|it| it.component == component);
                (is_edited_too && !self.lacks_a_dependency()).then_some(Evidence::NothingElse)
            }
        }
    }

    /// The last words name a setting that is no part of the edit, and that is fatal or was edited by someone else.
    fn other_setting_to_blame(
        &self,
        cause: &Cause,
        suspect: &Suspect,
        standing: &[Found],
    ) -> Option<String> {
        let blamed = cause.blamed.as_ref()?;
        if suspect.has(blamed.component, &blamed.setting) {
            return None;
        }
        let is_it = |fault: &Finding| {
            fault.stops(blamed.component) && fault.fault.setting() == Some(&blamed.setting)
        };
        if let Some((_, fault)) = standing.iter().find(|(_, fault)| is_it(fault)) {
            return Some(would_fail_too(fault));
        }
        self.is_edited(blamed.component, &blamed.setting).then(|| {
            format!(
                "its last words name another edit, {}: {}",
                blamed.place, blamed.shown
            )
        })
    }
}

fn would_fail_too(fault: &Finding) -> String {
    format!("it would fail too without the edit: {}", fault.located())
}

/// By the setting's name or, where the fault names none of those edited, by its place.
fn is_about(fault: &Finding, edited: &EditedSetting, suspect: &Suspect) -> bool {
    if !fault.stops(edited.component) {
        return false;
    }
    match fault.fault.setting() {
        Some(setting) if suspect.has(edited.component, setting) => edited.difference.is_to(setting),
        _ => fault.place.is_some() && fault.place == edited.difference.place,
    }
}
