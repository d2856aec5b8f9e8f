//! `hook history`.

use anyhow::Result;
use serde_json::{Value, json};

use super::Common;
use crate::host::Host;
use crate::node::FileChange;
use crate::report::{SCHEMA, diff};
use crate::store::Store;
use crate::store::history::{self, Entry, Kind, Standing};

/// Exits 1 if an entry is damaged, and still lists the others.
pub fn list(common: &Common, host: &Host) -> Result<u8> {
    let store = Store::open(host)?;
    let mut listed = Vec::new();
    if let Some(journal) = history::journal(&store).transpose() {
        listed.push(journal.map(|(entry, _)| (entry, Standing::Interrupted)));
    }
    listed.extend(history::list(&store)?);

    let mut documents = Vec::new();
    let mut text = String::new();
    let mut is_damaged = false;
    for entry in &listed {
        match entry {
            Ok((entry, standing)) => {
                text += &describe(entry, *standing);
                documents.push(document(entry, *standing));
            }
            Err(error) => {
                log::error!("{error:#}");
                is_damaged = true;
            }
        }
    }
    if listed.is_empty() {
        text = "No changes have been made to this node.\n".into();
    }
    common.print(&json!({"schema": SCHEMA, "history": documents}), || text);
    Ok(u8::from(is_damaged))
}

/// One entry with its diff. Only the store is read, so it works on a node that cannot be.
pub fn show(common: &Common, host: &Host, id: u32) -> Result<u8> {
    let (entry, standing, changes) = find(&Store::open(host)?, id)?;
    let diff: String = changes.iter().map(diff::of_past).collect();
    let text = describe(&entry, standing) + &diff;
    let mut document = document(&entry, standing);
    document["diff"] = diff.into();
    common.print(&json!({"schema": SCHEMA, "history": [document]}), || text);
    Ok(0)
}

/// Damage to another entry does not hide this one.
fn find(store: &Store, id: u32) -> Result<(Entry, Standing, Vec<FileChange>)> {
    if !history::ids(store)?.contains(&id) {
        return match history::journal(store)? {
            Some((entry, changes)) if entry.id == id => Ok((entry, Standing::Interrupted, changes)),
            _ => Err(history::not_on_record(store, id)),
        };
    }
    let entry = history::entry(store, id)?;
    let changes = history::changes(store, &entry)?;
    let listed = history::list(store)?
        .flatten()
        .find(|(listed, _)| listed.id == id);
    // A run that holds the lock may have pruned it just now.
    let (_, standing) = listed.ok_or_else(|| history::not_on_record(store, id))?;
    Ok((entry, standing, changes))
}

/// An edit's identity stays out, because its digest could give a short secret away.
fn document(entry: &Entry, standing: Standing) -> Value {
    let edits: Vec<Value> = entry
        .edits
        .iter()
        .map(|record| json!({"fix": record.fix, "edit": record.shown()}))
        .collect();
    let changed: Vec<_> = entry.files.iter().map(|file| &file.path).collect();
    json!({
        "id": entry.id,
        "time": entry.time,
        "command": entry.command,
        "kind": entry.kind,
        "status": standing,
        "revision": entry.revision,
        "track": entry.track,
        "reverts": entry.reverts,
        "edits": edits,
        "changed": changed,
    })
}

fn describe(entry: &Entry, standing: Standing) -> String {
    let standing = json!(standing);
    let standing = standing.as_str().unwrap_or_default();
    let mut text = format!(
        "{:<3} {}  {}  ({standing})\n",
        entry.id, entry.time, entry.command
    );
    if entry.kind == Kind::Change {
        for record in &entry.edits {
            text += &format!("      {}: {}\n", record.fix, record.shown());
        }
    }
    for id in &entry.reverts {
        text += &format!("      takes back change {id}\n");
    }
    for file in &entry.files {
        text += &format!("      {}\n", file.path.display());
    }
    text
}
