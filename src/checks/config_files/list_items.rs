//! What the daemons demand of each item in a list of structs.

use serde_json::Value as Json;

use super::rules::in_force;
use super::{ConfigJudge, Rejection};
use crate::kube::{Component, SchemaField, go};
use crate::syntax::args::Value;
use crate::syntax::yaml::{Document, Shape};

/// Given the whole list and an index, what that item must have and has not.
type Lack = fn(&[Json], usize) -> Option<&'static str>;

impl ConfigJudge<'_> {
    pub(super) fn validate_lists(&mut self, documents: &[Document]) {
        match self.daemon.component {
            Component::Scheduler => {
                self.each_item(documents, "profiles", profile_lacks);
                self.each_item(documents, "extenders", extender_lacks);
            }
            Component::Kubelet if self.daemon.flag("reserved-memory").value == Value::Unset => {
                self.each_item(documents, "reservedMemory", reservation_lacks);
            }
            _ => {}
        }
    }

    fn each_item(&mut self, documents: &[Document], path: &str, lack: Lack) {
        let Some((document, entry)) = in_force(documents, path) else {
            return;
        };
        let Shape::List(items) = &entry.value.shape else {
            return;
        };
        let mut fields = SchemaField::named(self.daemon.component, path);
        if !fields.any(|field| field.tracks.contains(&self.track)) {
            return;
        }
        let values: Vec<Json> = items.iter().map(|item| item.to_json()).collect();
        for (index, item) in items.iter().enumerate() {
            if let Some(demand) = lack(&values, index) {
                self.reject(Rejection {
                    place: document.place_of(item),
                    setting: path.into(),
                    rule: demand,
                    problem: format!("this item of {path} is invalid"),
                    remedy: format!("give it {demand}"),
                });
            }
        }
    }
}

fn profile_lacks(profiles: &[Json], index: usize) -> Option<&'static str> {
    let name = &profiles[index]["schedulerName"];
    let is_taken = profiles[..index]
        .iter()
        .any(|earlier| earlier["schedulerName"] == *name);
    if is_taken || (name.is_null() && profiles.len() > 1) {
        return Some("a schedulerName of its own");
    }
    let share = profiles[index]["percentageOfNodesToScore"].as_f64()?;
    if !(0.0..=100.0).contains(&share) {
        return Some("a percentageOfNodesToScore from 0 to 100");
    }
    None
}

fn extender_lacks(extenders: &[Json], index: usize) -> Option<&'static str> {
    let extender = &extenders[index];
    let scores = !extender["prioritizeVerb"].as_str()?.is_empty();
    if scores && extender["weight"].as_f64().unwrap_or(0.0) <= 0.0 {
        return Some("a weight of 1 or more, as it has a prioritizeVerb");
    }
    None
}

fn reservation_lacks(reservations: &[Json], index: usize) -> Option<&'static str> {
    let numa_node = |reservation: &Json| reservation["numaNode"].as_i64().unwrap_or(0);
    let reservation = &reservations[index];
    for (resource, limit) in reservation["limits"].as_object()? {
        if resource != "memory" && !resource.starts_with("hugepages-") {
            return Some("limits only for memory and for hugepages-SIZE");
        }
        if limit.as_f64().or(limit.as_str().and_then(go::quantity)) == Some(0.0) {
            return Some("no limit of zero");
        }
        let has_it_too = |earlier: &Json| {
            numa_node(earlier) == numa_node(reservation) && !earlier["limits"][resource].is_null()
        };
        if reservations[..index].iter().any(has_it_too) {
            return Some("no limit that an earlier item has for the same numaNode");
        }
    }
    None
}
