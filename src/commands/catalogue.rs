//! `hook fixes`. It needs no node.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::Common;
use crate::fixes::{Attention, FIXES, patches};
use crate::host::Host;
use crate::kube::{Minor, Tracks};
use crate::node::Profile;
use crate::plan;
use crate::report::SCHEMA;

#[derive(Serialize)]
struct Item {
    id: String,
    kind: &'static str,
    tracks: String,
    /// Whether the hooks apply it, and not only `hook repair`.
    unattended: bool,
    summary: String,
    explanation: String,
    /// Only with --track.
    applies: Option<bool>,
    error: Option<String>,
}

pub fn show(common: &Common, host: &Host, id: Option<&str>, track: Option<Minor>) -> Result<u8> {
    let patches = patches::load(host, Profile::detect(host)?.as_ref())?;
    plan::check_ids(&id.map(str::to_owned), "the command", &patches)?;
    let item = |id: &str, kind, tracks: Tracks, needs, summary: &str, explanation| Item {
        id: id.into(),
        kind,
        tracks: tracks.to_string(),
        unattended: needs == Attention::Unattended,
        summary: summary.into(),
        explanation,
        applies: track.map(|track| tracks.contains(track)),
        error: None,
    };
    let fixes = FIXES.iter().map(|fix| {
        item(
            fix.id,
            "fix",
            Tracks::ALL,
            fix.needs,
            fix.summary,
            wrapped(fix.explanation),
        )
    });
    let patches = patches.iter().map(|loaded| match &loaded.patch {
        Ok(patch) => {
            let roles: Vec<String> = patch.roles.iter().map(ToString::to_string).collect();
            let steps: String = patch
                .steps
                .iter()
                .map(|step| format!("\n  {}", step.describe()))
                .collect();
            let explanation = format!(
                "From {}, for the roles {}:{steps}",
                loaded.source(),
                roles.join(" and ")
            );
            item(
                &loaded.id,
                "patch",
                patch.tracks,
                loaded.needs,
                &patch.summary,
                explanation,
            )
        }
        Err(why) => Item {
            error: Some(format!("{why:#}")),
            ..item(
                &loaded.id,
                "patch",
                Tracks::ALL,
                loaded.needs,
                &format!("UNREADABLE: {why:#}"),
                String::new(),
            )
        },
    });
    let wanted = |item: &Item| id.map_or(item.applies != Some(false), |id| id == item.id);
    let items: Vec<Item> = fixes.chain(patches).filter(wanted).collect();
    common.print(&json!({"schema": SCHEMA, "fixes": items}), || {
        if id.is_some() {
            page(&items[0], track)
        } else {
            table(&items)
        }
    });
    Ok(u8::from(items.iter().any(|item| item.error.is_some())))
}

fn applied_by(item: &Item) -> &'static str {
    if item.unattended {
        "hooks"
    } else {
        "hook repair"
    }
}

fn table(items: &[Item]) -> String {
    let width = items
        .iter()
        .map(|item| item.id.chars().count())
        .max()
        .unwrap_or(0);
    let rows = items.iter().map(|item| {
        [
            &item.id,
            item.kind,
            &item.tracks,
            applied_by(item),
            &item.summary,
        ]
    });
    let rows = [["ID", "KIND", "TRACKS", "APPLIED BY", "SUMMARY"]]
        .into_iter()
        .chain(rows);
    rows.map(|[id, kind, tracks, by, summary]| {
        format!("{id:width$}  {kind:5}  {tracks:10}  {by:11}  {summary}\n")
    })
    .collect()
}

fn page(item: &Item, track: Option<Minor>) -> String {
    let on_track = track.map_or(String::new(), |track| {
        format!(
            " It {} on {track}.",
            if item.applies == Some(true) {
                "applies"
            } else {
                "does not apply"
            }
        )
    });
    let Item {
        id,
        summary,
        tracks,
        explanation,
        ..
    } = item;
    format!(
        "{id}: {summary}\nTracks: {tracks}. Applied by: {}.{on_track}\n\n{explanation}\n",
        applied_by(item)
    )
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 80 => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n")
}
