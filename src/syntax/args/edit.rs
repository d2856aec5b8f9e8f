//! Edits by meaning. Each is read back, and refused unless it changed its own flag and nothing else.

use anyhow::{Context, Result, bail, ensure};

use super::file::{ArgsFile, Flag, Splice, is_flag_name};
use super::items::edit_item;
use super::syntax::Dialect;
use super::value::{Value, item_key};
use super::word;
use super::{Args, Op};
use crate::kube::FlagKind;

pub fn apply(args: &Args, op: &Op) -> Result<Args> {
    if !matches!(op, Op::FixSyntax(_))
        && let Some((place, why)) = args.files.iter().find_map(ArgsFile::error)
    {
        bail!("{place}: {why}");
    }
    match op {
        Op::Set(name, value) => set(args, name, value),
        Op::Repeat(name, value) => repeat(args, name, value),
        Op::Rename(name, new) if args.written(new) == Value::Unset => rename(args, name, new),
        Op::Remove(name) | Op::Rename(name, _) => remove(args, name),
        Op::SetItem(name, item) => edit_item(args, name, item_key(item), Some(item)),
        Op::RemoveItem(name, key) => {
            let key = meaning_of(args, key).unwrap_or_else(|_| key.clone());
            edit_item(args, name, &key, None)
        }
        Op::Substitute(name, old, new) => substitute(args, name, old, new),
        Op::FixSyntax(fix) => args.fixed(fix),
    }
}

pub fn set(args: &Args, name: &str, value: &str) -> Result<Args> {
    ensure!(is_flag_name(name), "--{name} is not a flag's name");
    let kind = args.flag_kind(name);
    let wanted = Value::Known(meaning_of(args, value)?).normalised(kind);
    if args.written(name).normalised(kind) == wanted {
        return Ok(args.clone());
    }
    let check = |edited: Args| {
        let as_asked = edited.written(name).normalised(kind) == wanted;
        checked(args, edited, &[name], as_asked)
    };
    let Some(last) = named_last(args, name) else {
        return check(append(args, name, value)?);
    };
    let attempt = |write: fn(&ArgsFile, &Flag, &str) -> Vec<Splice>| {
        check(edit_files(args, |file| {
            let (target, earlier): (Vec<_>, Vec<_>) =
                named(file, name).partition(|flag| std::ptr::eq(*flag, last));
            let mut splices = Vec::new();
            if kind.is_some_and(FlagKind::accumulates) {
                splices = file.remove_flags(earlier);
            }
            for flag in target {
                splices.extend(write(file, flag, value));
            }
            splices
        })?)
    };
    // The quotes that are there may not suit the new value.
    attempt(ArgsFile::replace_value).or_else(|_| attempt(ArgsFile::respell))
}

fn repeat(args: &Args, name: &str, value: &str) -> Result<Args> {
    let meant = meaning_of(args, value)?;
    let edited = append(args, name, value)?;
    let as_asked = named_last(&edited, name).is_some_and(|flag| flag.value() == meant);
    checked(args, edited, &[name], as_asked)
}

fn rename(args: &Args, name: &str, new: &str) -> Result<Args> {
    let edited = edit_files(args, |file| {
        named(file, name)
            .filter_map(|flag| file.rename(flag, new))
            .collect()
    })?;
    let before = args.flags().filter(|flag| flag.name == name);
    let after = edited.flags().filter(|flag| flag.name == new);
    let values_kept = before
        .map(|flag| &flag.value)
        .eq(after.map(|flag| &flag.value));
    checked(args, edited, &[name, new], values_kept)
}

fn remove(args: &Args, name: &str) -> Result<Args> {
    let edited = edit_files(args, |file| file.remove_flags(named(file, name)))?;
    let gone = edited.written(name) == Value::Unset;
    checked(args, edited, &[name], gone)
}

fn substitute(args: &Args, name: &str, old: &str, new: &str) -> Result<Args> {
    let edited = edit_files(args, |file| {
        let mut splices = Vec::new();
        for flag in named(file, name) {
            let span = file.span(flag.last_word());
            for at in word::find_all(&file.bytes[span.clone()], old.as_bytes()) {
                let start = span.start + at;
                splices.push((start..start + old.len(), new.into()));
            }
        }
        splices
    })?;
    let remains = edited
        .flags()
        .any(|flag| flag.name == name && flag.value().contains(old));
    checked(args, edited, &[name], !remains)
}

pub fn named<'a>(file: &'a ArgsFile, name: &'a str) -> impl Iterator<Item = &'a Flag> {
    file.flags.iter().filter(move |flag| flag.name == name)
}

pub fn named_last<'a>(args: &'a Args, name: &str) -> Option<&'a Flag> {
    args.flags().filter(|flag| flag.name == name).last()
}

fn append(args: &Args, name: &str, value: &str) -> Result<Args> {
    let mut edited = args.clone();
    if let Some(file) = edited.files.last_mut() {
        *file = splice(file, vec![file.append(name, value)])?;
    }
    Ok(edited)
}

pub fn edit_files(args: &Args, splices_for: impl Fn(&ArgsFile) -> Vec<Splice>) -> Result<Args> {
    let mut files = Vec::new();
    for file in &args.files {
        files.push(splice(file, splices_for(file))?);
    }
    Ok(Args { files })
}

fn splice(file: &ArgsFile, splices: Vec<Splice>) -> Result<ArgsFile> {
    if splices.is_empty() {
        return Ok(file.clone());
    }
    ensure!(
        file.syntax.dialect != Dialect::Unit,
        "{} sets the arguments in a systemd drop-in; edit it by hand and run `systemctl daemon-reload`",
        file.path.display()
    );
    Ok(file.spliced(splices))
}

pub fn meaning_of(args: &Args, value: &str) -> Result<String> {
    let file = args.files.last().context("there is no args file")?;
    file.syntax.meaning_of(value)
}

/// Gives `after`, if the flags in `names` came out as asked and the others are read as before.
pub fn checked(before: &Args, after: Args, names: &[&str], as_asked: bool) -> Result<Args> {
    let mut files = before.files.iter().zip(&after.files);
    ensure!(
        as_asked && files.all(|(old, new)| is_undisturbed(old, new, names)),
        "{}: --{} cannot be edited without changing how its neighbours are read; edit the line by hand",
        before.place(names[0]),
        names[0]
    );
    Ok(after)
}

fn is_undisturbed(old: &ArgsFile, new: &ArgsFile, edited: &[&str]) -> bool {
    other_flags(old, edited) == other_flags(new, edited)
        && new.lexed.error.is_none()
        && new.lexed.redirections.len() <= old.lexed.redirections.len()
        && new.fatal_strays().count() <= old.fatal_strays().count()
}

fn other_flags<'a>(file: &'a ArgsFile, names: &[&str]) -> Vec<(&'a str, Option<&'a str>)> {
    let others = file
        .flags
        .iter()
        .filter(|flag| !names.contains(&flag.name.as_str()));
    others
        .map(|flag| (flag.name.as_str(), flag.value.as_deref()))
        .collect()
}
