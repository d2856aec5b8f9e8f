//! The advice to go back. It names `hook restore` only where that would put something back.

use super::{Cause, Diagnosis, EditedSetting, Evidence, Suspect};
use crate::finding::NextStep;
use crate::host::services::Service;
use crate::node::{IfDeleted, Node};
use crate::store::last_good::LastGood;

/// Whether a restore has anything to put back. It leaves units alone, and a pod's image and probes.
pub fn is_restorable(record: &LastGood, node: &Node) -> bool {
    // A restore that refuses says why, and what to do.
    let restored = record.put_back_on(node, IfDeleted::WriteAgain);
    restored.map_or(true, |after| {
        record.differences(&after) != record.differences(node)
    })
}

impl Diagnosis<'_> {
    /// Whether the cause points at what has been edited since this record.
    pub fn weigh_edit_since(
        &self,
        record: &LastGood,
        cause: &Cause,
        if_deleted: IfDeleted,
    ) -> Evidence {
        let restored = record.put_back_on(self.node, if_deleted);
        let suspect = Suspect {
            settings: EditedSetting::all(record.component, record.differences(self.node)).collect(),
            without: restored.as_ref().unwrap_or(self.node),
        };
        self.weigh(cause, &suspect)
    }
}

/// Nothing, unless the cause points at the edit.
pub fn way_back(diagnosis: &Diagnosis, cause: &Cause, record: &LastGood) -> Option<NextStep> {
    match diagnosis.weigh_edit_since(record, cause, IfDeleted::WriteAgain) {
        Evidence::Against(_) => None,
        _ => Some(after_edit(record, diagnosis.node, &cause.symptom.service)),
    }
}

/// For a daemon whose settings differ from this record.
pub fn after_edit(record: &LastGood, node: &Node, service: &Service) -> NextStep {
    if is_restorable(record, node) {
        return NextStep::Restore(record.component);
    }
    if service.is_static_pod() {
        return NextStep::ByHand(
            "take that edit back by hand; the kubelet starts the pod by itself".into(),
        );
    }
    NextStep::ByHand(format!(
        "take that edit back by hand, then systemctl daemon-reload; systemctl restart {}",
        service.unit
    ))
}
