//! Edits to the items of a list or a map.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::Args;
use super::edit::{checked, edit_files, meaning_of, named_last, set};
use super::file::{ArgsFile, Flag};
use super::index::{Items, by_key};
use super::value::{Value, item_key, items};

pub struct ItemEdit<'a> {
    pub key: String,
    /// Nothing takes the key out.
    item: Option<&'a str>,
}

impl<'a> ItemEdit<'a> {
    pub fn set(item: &'a str) -> Self {
        Self {
            key: item_key(item).into(),
            item: Some(item),
        }
    }

    pub fn remove(args: &Args, key: &str) -> Self {
        Self {
            key: meaning_of(args, key).unwrap_or_else(|_| key.into()),
            item: None,
        }
    }

    pub fn is_done(&self, args: &Args, name: &str) -> Result<bool> {
        let meant = self.meant(args)?;
        Ok(present_items(args, name)?.get(&self.key) == meant.as_ref())
    }

    fn meant(&self, args: &Args) -> Result<Option<String>> {
        self.item.map(|item| meaning_of(args, item)).transpose()
    }
}

fn present_items(args: &Args, name: &str) -> Result<Rc<Items>> {
    let has_it = |file: &&ArgsFile| file.named(name).next().is_some();
    let known = match args.files.iter().filter(has_it).collect::<Vec<_>>()[..] {
        [] => Some(Rc::default()),
        [file] => file.items_of(name),
        _ => by_key(&args.written(name)),
    };
    known.with_context(|| format!("the value of --{name} cannot be known without running the file"))
}

/// Each key that changes, with its new item if it stays.
type Changes<'a> = BTreeMap<&'a str, Option<&'a str>>;

/// Sets or removes keys, which must all differ, wherever they stand. A flag that is left with no items goes too.
pub fn edit_items(args: &Args, name: &str, edits: &[ItemEdit]) -> Result<Args> {
    let present = present_items(args, name)?;
    let mut changes = Changes::new();
    let mut meant_items = Vec::new();
    let mut added = Vec::new();
    for edit in edits {
        let meant = edit.meant(args)?;
        let old = present.get(&edit.key);
        if old == meant.as_ref() {
            continue;
        }
        changes.insert(&edit.key, edit.item);
        meant_items.extend(meant);
        if old.is_none() {
            added.extend(edit.item);
        }
    }
    if changes.is_empty() {
        return Ok(args.clone());
    }
    // New keys go into the flag's last occurrence.
    let Some(last) = named_last(args, name) else {
        return set(args, name, &added.join(","));
    };

    let edited = edit_files(args, |file| {
        let mut splices = Vec::new();
        let mut emptied = Vec::new();
        for flag in file.named(name) {
            let receives = !added.is_empty() && std::ptr::eq(last, flag);
            if !receives && !items(flag.value()).any(|old| changes.contains_key(item_key(old))) {
                continue;
            }
            let Some(mut parts) = changed_parts(file, flag, &changes) else {
                continue;
            };
            if receives {
                parts.extend(added.iter().map(|&item| item.to_owned()));
            }
            let value = parts.join(",");
            if items(&value).next().is_none() {
                emptied.push(flag);
            } else {
                splices.extend(file.replace_value(flag, &value));
            }
        }
        splices.extend(file.remove_flags(emptied));
        splices
    })?;

    let old = args.value(name).unwrap_or_default();
    let mut wanted: Vec<&str> = items(&old).collect();
    wanted.retain(|old| !changes.contains_key(item_key(old)));
    wanted.extend(meant_items.iter().map(String::as_str));
    let wanted = Value::Known(wanted.join(","));
    let got = Value::Known(edited.value(name).unwrap_or_default());
    let as_asked = got == wanted || got.normalised(last.kind) == wanted.normalised(last.kind);
    checked(args, edited, &[name], as_asked)
}

/// The items of one occurrence as they are written, after the changes to those that it has.
fn changed_parts(file: &ArgsFile, flag: &Flag, changes: &Changes) -> Option<Vec<String>> {
    let written = String::from_utf8_lossy(&file.bytes[file.value_span(flag)?.range]);
    let mut parts = Vec::new();
    if written.is_empty() {
        return Some(parts);
    }
    for part in written.split(',') {
        let mut change = changes.get(item_key(part));
        if change.is_none()
            && part.contains('$')
            && let Ok(meaning) = file.syntax.meaning_of(part)
        {
            change = changes.get(item_key(&meaning));
        }
        match change {
            None => parts.push(part.to_owned()),
            Some(item) => parts.extend(item.map(str::to_owned)),
        }
    }
    Some(parts)
}
