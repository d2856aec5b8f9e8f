//! `hook fixes`. It needs no node.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::Common;
use crate::checks::CHECKS;
use crate::checks::live::LIVE_CHECKS;
use crate::finding::Attention;
use crate::fixes::{FIXES, Fix, patches};
use crate::host::{Host, own_name, with_own_name};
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
    /// Nothing means all.
    distributions: Option<Vec<String>>,
    /// This node's distribution, if the patch is not for it.
    #[serde(skip)]
    excluded: Option<String>,
    error: Option<String>,
}

impl Item {
    fn of_fix(fix: &Fix, track: Option<Minor>) -> Self {
        Self {
            kind: "fix",
            unattended: fix.needs == Attention::Unattended,
            ..Self::of_check(fix.id, fix.summary, fix.explanation, track)
        }
    }

    fn of_check(id: &str, summary: &str, explanation: &str, track: Option<Minor>) -> Self {
        Self {
            id: id.into(),
            kind: "check",
            tracks: Tracks::ALL.to_string(),
            unattended: false,
            summary: summary.into(),
            explanation: wrapped(explanation),
            applies: track.map(|track| Tracks::ALL.contains(track)),
            distributions: None,
            excluded: None,
            error: None,
        }
    }

    fn of_patch(loaded: &patches::Loaded, profile: Option<&Profile>, track: Option<Minor>) -> Self {
        let tracks = loaded
            .patch
            .as_ref()
            .map_or(Tracks::ALL, |patch| patch.tracks);
        let mut item = Self {
            kind: "patch",
            tracks: tracks.to_string(),
            unattended: loaded.needs == Attention::Unattended,
            applies: track.map(|track| tracks.contains(track)),
            ..Self::of_check(&loaded.id, "", "", track)
        };
        match &loaded.patch {
            Ok(patch) => {
                let roles: Vec<String> = patch.roles.iter().map(ToString::to_string).collect();
                item.summary = crate::secrets::sentence(&patch.summary);
                item.explanation = format!(
                    "From {}, for the roles {}:",
                    loaded.source(),
                    roles.join(" and ")
                );
                item.distributions.clone_from(&patch.distributions);
                if let Some(profile) = profile
                    && !patch.is_for(profile)
                {
                    item.excluded = Some(profile.name.clone());
                    item.applies = track.and(Some(false));
                }
                for step in &patch.steps {
                    item.explanation += &format!("\n  {}", step.describe());
                }
            }
            Err(why) => {
                item.summary = format!("UNREADABLE: {why:#}");
                item.error = Some(format!("{why:#}"));
            }
        }
        item
    }
}

pub fn show(common: &Common, host: &Host, id: Option<&str>, track: Option<Minor>) -> Result<u8> {
    let profile = Profile::detect(host)?;
    let patches = patches::load(host, profile.as_ref())?;
    plan::check_ids(&id.map(str::to_owned), "the command", &patches)?;
    let mut items: Vec<Item> = FIXES.iter().map(|fix| Item::of_fix(fix, track)).collect();
    let of_files = CHECKS.iter().map(|it| (it.id, it.summary, it.explanation));
    let live = LIVE_CHECKS
        .iter()
        .map(|it| (it.id, it.summary, it.explanation));
    for (id, summary, explanation) in of_files.chain(live) {
        items.push(Item::of_check(id, summary, explanation, track));
    }
    items.extend(
        patches
            .iter()
            .map(|loaded| Item::of_patch(loaded, profile.as_ref(), track)),
    );
    match id {
        Some(id) => items.retain(|item| item.id == id),
        None => items.retain(|item| item.applies != Some(false)),
    }
    common.print(&json!({"schema": SCHEMA, "fixes": items}), || {
        if id.is_some() {
            page(&items[0], track)
        } else {
            table(&items)
        }
    });
    Ok(u8::from(items.iter().any(|item| item.error.is_some())))
}

fn applied_by(item: &Item) -> String {
    if item.kind == "check" {
        "a person".into()
    } else if item.unattended {
        "hooks".into()
    } else {
        format!("{} repair", own_name())
    }
}

fn table(items: &[Item]) -> String {
    let width = items
        .iter()
        .map(|item| item.id.chars().count())
        .max()
        .unwrap_or(0);
    let by_width = own_name().len() + " repair".len();
    let row = |[id, kind, tracks, by, summary]: [&str; 5]| {
        format!("{id:width$}  {kind:5}  {tracks:10}  {by:by_width$}  {summary}\n")
    };
    let mut text = row(["ID", "KIND", "TRACKS", "APPLIED BY", "SUMMARY"]);
    for item in items {
        let summary = match &item.distributions {
            Some(named) => format!("{} (only on {})", item.summary, named.join(", ")),
            None => item.summary.clone(),
        };
        text += &row([
            &item.id,
            item.kind,
            &item.tracks,
            &applied_by(item),
            &summary,
        ]);
    }
    text
}

fn page(item: &Item, track: Option<Minor>) -> String {
    let mut text = format!("{}: {}\n", item.id, item.summary);
    text += &format!("Tracks: {}. Applied by: {}.", item.tracks, applied_by(item));
    if let Some(named) = &item.distributions {
        text += &format!(" Distributions: {}.", named.join(", "));
    }
    if let Some(distribution) = &item.excluded {
        text += &format!(" It does not apply to this {distribution} node.");
    } else if let Some(track) = track {
        let verb = if item.applies == Some(true) {
            "applies"
        } else {
            "does not apply"
        };
        text += &format!(" It {verb} on {track}.");
    }
    format!("{text}\n\n{}\n", item.explanation)
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in with_own_name(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 80 || line.matches('`').count() % 2 == 1 => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.into()),
        }
    }
    lines.join("\n")
}
