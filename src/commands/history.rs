//! `hook history`.

use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::host::Host;
use crate::report::SCHEMA;
use crate::store::Store;
use crate::store::history::{self, Entry, Kind};

/// Exits 1 if an entry is damaged, and still lists the others.
pub fn show(common: &Common, host: &Host) -> Result<u8> {
    let store = Store::open(host)?;
    let interrupted = history::journal(&store)
        .transpose()
        .map(|journal| journal.map(|(entry, _)| (entry, "interrupted")));
    let closed = history::list(&store)?.map(|listed| {
        listed.map(|(entry, reverted)| {
            let status = match reverted {
                _ if entry.abandoned => "abandoned",
                Some(Kind::Rollback) => "rolled-back",
                Some(_) => "undone",
                None => "applied",
            };
            (entry, status)
        })
    });
    let (mut documents, mut text, mut damaged) = (Vec::new(), String::new(), false);
    for listed in interrupted.into_iter().chain(closed) {
        let Ok((entry, status)) = listed.inspect_err(|error| log::error!("{error:#}")) else {
            damaged = true;
            continue;
        };
        text += &describe(&entry, status);
        let Entry {
            id,
            time,
            command,
            kind,
            revision,
            track,
            reverts,
            edits,
            files,
            ..
        } = entry;
        let changed: Vec<_> = files.into_iter().map(|file| file.path).collect();
        documents.push(json!({
            "id": id, "time": time, "command": command, "kind": kind, "status": status, "revision": revision,
            "track": track, "reverts": reverts, "edits": edits, "changed": changed,
        }));
    }
    if text.is_empty() && !damaged {
        text = "No changes have been made to this node.\n".into();
    }
    common.print(&json!({"schema": SCHEMA, "history": documents}), || text);
    Ok(u8::from(damaged))
}

fn describe(entry: &Entry, status: &str) -> String {
    let mut text = format!(
        "{:<3} {}  {}  ({status})\n",
        entry.id, entry.time, entry.command
    );
    if entry.kind == Kind::Change {
        text.extend(
            entry
                .edits
                .iter()
                .map(|made| format!("      {}: {}\n", made.fix, made.edit)),
        );
    }
    text.extend(
        entry
            .reverts
            .iter()
            .map(|id| format!("      takes back change {id}\n")),
    );
    text.extend(
        entry
            .files
            .iter()
            .map(|file| format!("      {}\n", file.path.display())),
    );
    text
}
