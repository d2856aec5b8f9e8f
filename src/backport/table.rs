//! What became of a patch on each track.

use serde::Serialize;

use crate::kube::Minor;

#[derive(Serialize)]
pub struct Table {
    pub(super) schema: u32,
    pub(super) patch: String,
    pub(super) tracks: Vec<Row>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) track: Minor,
    pub(super) branch: Option<String>,
    pub(super) result: TrackResult,
    pub(super) detail: String,
    /// The branch that holds the backport.
    pub(super) backport: Option<String>,
    pub(super) warning: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
pub(super) enum TrackResult {
    Applies,
    AlreadyThere,
    OutOfRange,
    NoBranch,
    Conflicts,
}

impl From<TrackResult> for &'static str {
    fn from(result: TrackResult) -> Self {
        match result {
            TrackResult::Applies => "applies",
            TrackResult::AlreadyThere => "already there",
            TrackResult::OutOfRange => "out of range",
            TrackResult::NoBranch => "no branch",
            TrackResult::Conflicts => "conflicts",
        }
    }
}

impl Table {
    pub fn has_conflicts(&self) -> bool {
        self.tracks
            .iter()
            .any(|row| row.result == TrackResult::Conflicts)
    }

    pub fn text(&self) -> String {
        let branches = self.tracks.iter().filter_map(|row| row.branch.as_ref());
        let width = branches.map(String::len).fold("BRANCH".len(), usize::max);
        let mut text = format!("TRACK  {:width$}  {:13}  DETAIL\n", "BRANCH", "RESULT");
        for row in &self.tracks {
            let track = row.track.to_string();
            let branch = row.branch.as_deref().unwrap_or("-");
            let result: &str = row.result.into();
            let mut line = format!("{track:5}  {branch:width$}  {result:13}  {}", row.detail);
            if let Some(name) = &row.backport {
                line += &format!(" on {name}");
            }
            text += line.trim_end();
            text += "\n";
        }
        for row in &self.tracks {
            if let Some(warning) = &row.warning {
                text += &format!("warning: {}: {warning}\n", row.track);
            }
        }
        text
    }
}
