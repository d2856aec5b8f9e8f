//! Edits to one item of a list or a map.

use anyhow::{Result, bail};

use super::Args;
use super::edit::{checked, edit_files, meaning_of, named, named_last, set};
use super::file::{ArgsFile, Flag};
use super::value::{Value, item_key, items};

/// Sets or removes one key wherever it stands. A flag that is left with no items goes too.
pub fn edit_item(args: &Args, name: &str, key: &str, item: Option<&str>) -> Result<Args> {
    let meant = item.map(|item| meaning_of(args, item)).transpose()?;
    let old = match (args.written(name), item) {
        (Value::Known(old), _) => old,
        (Value::Unset, Some(item)) => return set(args, name, item),
        (Value::Unset, None) => return Ok(args.clone()),
        (Value::Unknown(_), _) => {
            bail!("the value of --{name} cannot be known without running the file")
        }
    };
    let present = items(&old).find(|old| item_key(old) == key);
    if present == meant.as_deref() {
        return Ok(args.clone());
    }

    // A new key goes into the flag's last occurrence.
    let receiver = match present {
        Some(_) => None,
        None => named_last(args, name),
    };
    let edited = edit_files(args, |file| {
        let mut splices = Vec::new();
        let mut emptied = Vec::new();
        for flag in named(file, name) {
            let receives = receiver.is_some_and(|receiver| std::ptr::eq(receiver, flag));
            let has_key = items(flag.value()).any(|old| item_key(old) == key);
            if !receives && !has_key {
                continue;
            }
            let Some(mut parts) = parts_with(file, flag, key, item) else {
                continue;
            };
            if receives {
                parts.extend(item.map(str::to_owned));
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

    let mut wanted: Vec<&str> = items(&old).filter(|old| item_key(old) != key).collect();
    wanted.extend(meant.as_deref());
    let kind = args.flag_kind(name);
    let wanted = Value::Known(wanted.join(",")).normalised(kind);
    let got = Value::Known(edited.value(name).unwrap_or_default()).normalised(kind);
    checked(args, edited, &[name], got == wanted)
}

/// The items of one occurrence as they are written, with `item` in place of each that has this key.
fn parts_with(file: &ArgsFile, flag: &Flag, key: &str, item: Option<&str>) -> Option<Vec<String>> {
    let written = String::from_utf8_lossy(&file.bytes[file.value_span(flag)?.range]);
    let mut parts = Vec::new();
    if written.is_empty() {
        return Some(parts);
    }
    for part in written.split(',') {
        let meaning = file.syntax.meaning_of(part);
        let has_key = item_key(part) == key || meaning.is_ok_and(|part| item_key(&part) == key);
        if !has_key {
            parts.push(part.to_owned());
        } else if let Some(item) = item {
            parts.push(item.to_owned());
        }
    }
    Some(parts)
}
