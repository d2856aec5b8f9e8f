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
    pub(super) result: &'static str,
    pub(super) detail: String,
    /// The branch that holds the backport.
    pub(super) backport: Option<String>,
    pub(super) warning: Option<String>,
}

pub(super) const CONFLICT: &str = "conflicts";

impl Table {
    pub fn has_conflicts(&self) -> bool {
        self.tracks.iter().any(|row| row.result == CONFLICT)
    }

    pub fn text(&self) -> String {
        let width = self
            .tracks
            .iter()
            .filter_map(|row| row.branch.as_ref())
            .map(String::len)
            .fold(6, usize::max);
        let mut text = format!("TRACK  {:width$}  {:13}  DETAIL\n", "BRANCH", "RESULT");
        for Row {
            track,
            branch,
            result,
            detail,
            backport,
            ..
        } in &self.tracks
        {
            let (branch, on) = (
                branch.as_deref().unwrap_or("-"),
                backport.as_ref().map(|name| format!(" on {name}")),
            );
            text += format!(
                "{:5}  {branch:width$}  {result:13}  {detail}{}",
                track.to_string(),
                on.unwrap_or_default()
            )
            .trim_end();
            text += "\n";
        }
        text.extend(self.tracks.iter().filter_map(|row| {
            Some(format!(
                "warning: {}: {}\n",
                row.track,
                row.warning.as_ref()?
            ))
        }));
        text
    }
}
