//! Settings that are each valid, and that stop a daemon together.

mod etcd;
pub mod listeners;
mod logging;
mod ranges;

use super::condition::{Condition, number};
use super::in_force::InForce;
use super::{Basis, Check};
use crate::finding::Finding;
use crate::kube::Component;
use crate::kube::table;
use crate::node::Node;
use crate::syntax::args::{Value, item_key, items};

pub(super) const RULES: &str = include_str!("rules.tsv");

pub const CHECK: Check = Check {
    id: "conflicting-settings",
    summary: "Find settings that need or exclude each other",
    explanation: "A daemon exits if a setting lacks the one that it needs, if two exclude each other or are in the \
        wrong order, or if a required one is missing. Where one side is not given, its default counts. The check \
        also finds two listeners on one port, address ranges that do not fit together, components of kubelite that \
        log differently, and an API server that no longer listens where this node's kubeconfigs dial it.",
    basis: Basis::Tables,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let mut daemons = InForce::all(node);
    daemons.retain(|settings| settings.component().runs_on(node.role));
    let mut found = Vec::new();
    for settings in &daemons {
        found.extend(against_rules(settings));
        match settings.component() {
            Component::Kubelet => found.extend(thresholds_without_grace(settings)),
            Component::ApiServer => {
                found.extend(repeated_items(settings, "authorization-mode"));
                found.extend(repeated_items(settings, "service-account-issuer"));
                found.extend(plugins_on_and_off(settings));
                found.extend(ranges::advertised_address(settings));
                found.extend(ranges::service_node_port(settings));
                found.extend(listeners::out_of_reach(settings));
            }
            Component::ControllerManager => {
                found.extend(retries_too_slow(settings));
                found.extend(ranges::node_masks(settings));
            }
            Component::Scheduler => found.extend(retries_too_slow(settings)),
            Component::Etcd => found.extend(etcd::conflicts(settings)),
            Component::Proxy | Component::Containerd | Component::Dqlite => {}
        }
    }
    found.extend(listeners::on_one_port(&daemons));
    found.extend(logging::disagreements(node, &daemons));
    found
}

/// A fault of several settings, which is shown at the one that is named.
fn conflict(
    settings: &InForce,
    name: &str,
    rule: &'static str,
    what: &str,
    remedy: &str,
) -> Finding {
    let component = settings.component();
    let problem = match what.strip_prefix("no ") {
        Some(lacking) if !lacking.contains(" and ") => {
            format!("{component} does not start without {lacking}")
        }
        _ => format!("{component} does not start with {what}"),
    };
    settings.fatal(Finding::manual(problem, remedy), name, rule, "")
}

fn against_rules(settings: &InForce) -> Vec<Finding> {
    let mut found = Vec::new();
    for [components, tracks, clash, when, remedy] in table(RULES) {
        if !settings.is_among(components, tracks)
            || !Condition::all_hold(clash, settings)
            || !Condition::all_hold(when, settings)
        {
            continue;
        }
        let names: Vec<&str> = Condition::all(clash).flat_map(Condition::names).collect();
        let given = names
            .iter()
            .find(|name| settings.value(name) != Value::Unset);
        let mut values: Vec<String> = Condition::all(clash)
            .flat_map(|condition| condition.describe(settings))
            .collect();
        values.dedup();
        let name = given.unwrap_or(&names[0]);
        let mut finding = conflict(settings, names[0], clash, &listed(&values), remedy);
        finding.place = Some(settings.place(name));
        let lacks_one = names
            .iter()
            .any(|name| settings.value(name) == Value::Unset);
        if lacks_one && settings.node.may_be_set_elsewhere(settings.component()) {
            // With none of them given, this file has no part in it.
            found.extend(given.map(|_| finding.unless("the rest is set elsewhere")));
            continue;
        }
        found.push(finding);
    }
    found
}

/// What is given, and then what is lacking: `--a and no --b or --c`.
fn listed(values: &[String]) -> String {
    let mut text = String::new();
    let mut follows_a_lack = false;
    for value in values {
        match value.strip_prefix("no ") {
            Some(lacking) if follows_a_lack => text += &format!(" or {lacking}"),
            _ if text.is_empty() => text += value,
            _ => text += &format!(" and {value}"),
        }
        follows_a_lack = value.starts_with("no ");
    }
    text
}

fn thresholds_without_grace(kubelet: &InForce) -> Option<Finding> {
    const GRACE: &str = "eviction-soft-grace-period";
    let thresholds = kubelet.known("eviction-soft")?;
    let periods = kubelet.known_or(GRACE, "")?;
    // These two turn a threshold off.
    let mut active =
        items(&thresholds).filter(|item| !item.ends_with("<0%") && !item.ends_with("<100%"));
    let lacks_period =
        |item: &&str| !items(&periods).any(|period| item_key(period) == item_key(item));
    let threshold = active.find(lacks_period)?;
    let what = format!(
        "{} and no grace period for that signal",
        kubelet.with_value("eviction-soft", threshold)
    );
    let remedy = format!(
        "give the signal a period like 1m30s in {}",
        kubelet.spelled(GRACE)
    );
    let finding = conflict(kubelet, "eviction-soft", "grace", &what, &remedy);
    if periods.is_empty() && kubelet.node.may_be_set_elsewhere(Component::Kubelet) {
        return Some(finding.unless("that is set elsewhere"));
    }
    Some(finding)
}

/// Each occurrence of a list flag adds to the earlier ones.
fn repeated_items(settings: &InForce, name: &str) -> Option<Finding> {
    let list = settings.known(name)?;
    let is_repeated = |item: &&str| items(&list).filter(|other| other == item).count() > 1;
    let item = items(&list).find(is_repeated)?;
    let what = format!("{} given twice", settings.with_value(name, item));
    let remedy = "name each once, as a second flag adds to the first";
    Some(conflict(settings, name, "repeated", &what, remedy))
}

fn plugins_on_and_off(apiserver: &InForce) -> Option<Finding> {
    const DISABLE: &str = "disable-admission-plugins";
    let enabled = apiserver.known("enable-admission-plugins")?;
    let disabled = apiserver.known(DISABLE)?;
    let plugin = items(&disabled).find(|plugin| items(&enabled).any(|other| other == *plugin))?;
    let what = format!(
        "{} while --enable-admission-plugins names it too",
        apiserver.with_value(DISABLE, plugin)
    );
    Some(conflict(
        apiserver,
        DISABLE,
        "both",
        &what,
        "take it off one list",
    ))
}

/// A leader must have time for one retry, which is delayed by up to a fifth.
fn retries_too_slow(settings: &InForce) -> Option<Finding> {
    const RETRY: &str = "leader-elect-retry-period";
    const RENEW: &str = "leader-elect-renew-deadline";
    if !Condition::all_hold("leader-elect(true)=true !config", settings) {
        return None;
    }
    let retry = settings.known_or(RETRY, "2s")?;
    let renew = settings.known_or(RENEW, "10s")?;
    if number(&renew)? > 1.2 * number(&retry)? {
        return None;
    }
    let name = if settings.is_flag(RETRY) {
        RETRY
    } else {
        RENEW
    };
    let what = format!("--{RETRY}={retry} and --{RENEW}={renew}");
    let remedy = "make the deadline more than 1.2 times the period";
    Some(conflict(settings, name, "retry", &what, remedy))
}
