//! Edits on record, and those that will not be made again until a person asks.

use serde::{Deserialize, Serialize};

use crate::finding::{Edit, EditId};
use crate::kube::Minor;

/// An edit, and the fix that asked for it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct EditRecord {
    pub fix: String,
    /// Print `shown` instead.
    pub edit: String,
    /// The oldest records have none, and are known by their words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<EditId>,
}

impl EditRecord {
    pub fn new(fix: &str, edit: &Edit) -> Self {
        Self {
            fix: fix.into(),
            edit: edit.stored_words(),
            id: Some(edit.id()),
        }
    }

    /// The words for people. The stored ones may hold a secret that the release which wrote them did not know.
    pub fn shown(&self) -> String {
        crate::secrets::stored_edit(&self.edit)
    }

    /// Whether a command asked for the edit. No run would make it again, so it is never held.
    pub fn was_asked_for(&self) -> bool {
        super::is_request(&self.fix) || self.id.as_ref().is_some_and(EditId::is_of_a_restore)
    }

    /// The fix does not count, because a patch can be renamed.
    pub fn is_same_edit(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(id), Some(other_id)) => id == other_id,
            _ => self.shown() == other.shown(),
        }
    }

    pub fn is_among<'a>(&self, records: impl IntoIterator<Item = &'a Self>) -> bool {
        records.into_iter().any(|record| self.is_same_edit(record))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Hold {
    #[serde(flatten)]
    pub record: EditRecord,
    pub track: Option<Minor>,
    /// The history entry that undid the edit or rolled it back.
    pub by: u32,
}

impl Hold {
    /// Where either version is unknown, a hold counts.
    pub fn counts_on(&self, track: Option<Minor>) -> bool {
        match (self.track, track) {
            (Some(held), Some(track)) => held == track,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::Component::Kubelet;
    use crate::syntax::args::Op;

    fn header(fix: &str, value: &str) -> EditRecord {
        EditRecord::new(
            fix,
            &Edit::Args(Kubelet, Op::set("manifest-url-header", value)),
        )
    }

    #[test]
    fn an_edit_is_known_by_its_value_and_not_by_its_words_or_its_fix() {
        let mut reworded = header("renamed", "a");
        reworded.edit = "other words".into();
        assert!(header("patch", "a").is_same_edit(&reworded));
        assert!(!header("patch", "a").is_same_edit(&header("patch", "b")));
    }

    #[test]
    fn a_hold_in_format_1_is_known_by_its_words() {
        let json = r#"{"fix": "p", "edit": "kubelet: set --manifest-url-header=<hidden>", "track": null, "by": 2}"#;
        let hold: Hold = serde_json::from_str(json).unwrap();
        assert!(header("p", "a").is_same_edit(&hold.record));
    }
}
