//! Edits by meaning. Each is read back, and refused unless it changed its own flag and nothing else.

use std::collections::HashSet;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::file::{ArgsFile, Flag, Splice, is_flag_name};
use super::items::{ItemEdit, edit_items};
use super::syntax::Dialect;
use super::value::Value;
use super::{Args, Op};
use crate::kube::FlagKind;

pub fn apply(args: &Args, op: &Op) -> Result<Args> {
    if !matches!(op, Op::FixSyntax(_)) {
        ensure_readable(args)?;
    }
    match op {
        Op::Set(name, value) => set(args, name, value),
        Op::Repeat(name, value) => repeat(args, name, value),
        Op::Rename(name, new) if args.written(new) == Value::Unset => rename(args, name, new),
        Op::Remove(name) | Op::Unset(name) | Op::Rename(name, _) => remove(args, &[name]),
        Op::SetItem(name, item) => edit_items(args, name, &[ItemEdit::set(item)]),
        Op::RemoveItem(name, key) => edit_items(args, name, &[ItemEdit::remove(args, key)]),
        Op::Substitute(name, old, new) => substitute(args, &[Substitution { name, old, new }]),
        Op::FixSyntax(fix) => args.fixed(fix),
    }
}

pub fn is_done(args: &Args, op: &Op) -> bool {
    if ensure_readable(args).is_err() {
        return false;
    }
    let is_done = match op {
        Op::Set(name, value) => has_value(args, name, value),
        Op::Remove(name) | Op::Unset(name) | Op::Rename(name, _) => {
            Ok(named_last(args, name).is_none())
        }
        Op::SetItem(name, item) => ItemEdit::set(item).is_done(args, name),
        Op::RemoveItem(name, key) => ItemEdit::remove(args, key).is_done(args, name),
        Op::Repeat(..) | Op::Substitute(..) | Op::FixSyntax(_) => Ok(false),
    };
    is_done.unwrap_or(false)
}

pub fn ensure_readable(args: &Args) -> Result<()> {
    if let Some((place, why)) = args.files.iter().find_map(ArgsFile::error) {
        bail!("{place}: {why}");
    }
    args.files
        .iter()
        .try_for_each(ArgsFile::ensure_runs_its_component)
}

fn has_value(args: &Args, name: &str, value: &str) -> Result<bool> {
    let wanted = Value::Known(meaning_of(args, value)?);
    let Some(last) = named_last(args, name) else {
        return Ok(false);
    };
    Ok(args.written(name).normalised(last.kind) == wanted.normalised(last.kind))
}

pub fn set(args: &Args, name: &str, value: &str) -> Result<Args> {
    let values = [(name, value)];
    // The quotes that are there may not suit the new value.
    set_all(args, &values).or_else(|_| set_with(args, &values, ArgsFile::respell))
}

/// Gives each of these flags, which must all differ, its value.
pub fn set_all(args: &Args, values: &[(&str, &str)]) -> Result<Args> {
    set_with(args, values, ArgsFile::replace_value)
}

fn set_with(
    args: &Args,
    values: &[(&str, &str)],
    write: fn(&ArgsFile, &Flag, &str) -> Vec<Splice>,
) -> Result<Args> {
    let mut names = Vec::new();
    let mut changed = Vec::new();
    let mut added = Vec::new();
    for &(name, value) in values {
        ensure!(is_flag_name(name), "--{name} is not a flag's name");
        if has_value(args, name, value)? {
            continue;
        }
        names.push(name);
        match named_last(args, name) {
            Some(last) => changed.push((last, value)),
            None => added.push((name, value)),
        }
    }
    if names.is_empty() {
        return Ok(args.clone());
    }
    let edited = edit_files(args, |file| {
        let mut splices = Vec::new();
        let mut overridden = Vec::new();
        for &(last, value) in &changed {
            for flag in file.named(&last.name) {
                if std::ptr::eq(flag, last) {
                    splices.extend(write(file, flag, value));
                } else if flag.kind.is_some_and(FlagKind::accumulates) {
                    overridden.push(flag);
                }
            }
        }
        overridden.sort_by_cached_key(|flag| flag.word);
        splices.extend(file.remove_flags(overridden));
        splices
    })?;
    let edited = append(edited, &added)?;
    let as_asked = values
        .iter()
        .all(|(name, value)| has_value(&edited, name, value).unwrap_or(false));
    checked(args, edited, &names, as_asked)
}

fn repeat(args: &Args, name: &str, value: &str) -> Result<Args> {
    let meant = meaning_of(args, value)?;
    let edited = append(args.clone(), &[(name, value)])?;
    let as_asked = named_last(&edited, name).is_some_and(|flag| flag.value() == meant);
    checked(args, edited, &[name], as_asked)
}

fn rename(args: &Args, name: &str, new: &str) -> Result<Args> {
    let edited = edit_files(args, |file| {
        file.named(name)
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

pub fn remove(args: &Args, names: &[&str]) -> Result<Args> {
    let unwanted = HashSet::<_>::from_iter(names.iter().copied());
    let is_unwanted = |flag: &&Flag| unwanted.contains(flag.name.as_str());
    let edited = edit_files(args, |file| {
        file.remove_flags(file.flags.iter().filter(is_unwanted))
    })?;
    let gone = edited.flags().find(is_unwanted).is_none();
    checked(args, edited, names, gone)
}

pub struct Substitution<'a> {
    pub name: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

/// The texts to replace in one flag's values.
#[derive(Default)]
struct Replacements<'a> {
    by_old: BTreeMap<&'a [u8], &'a str>,
    first_bytes: BTreeSet<u8>,
    lengths: BTreeSet<usize>,
}

impl Replacements<'_> {
    /// Where one text starts another, the longer counts.
    fn splices(&self, text: &[u8], offset: usize) -> Vec<Splice> {
        let mut splices = Vec::new();
        for (at, byte) in text.iter().enumerate() {
            if !self.first_bytes.contains(byte) {
                continue;
            }
            for length in self.lengths.iter().rev() {
                if let Some(old) = text.get(at..at + length)
                    && let Some(&new) = self.by_old.get(old)
                {
                    splices.push((offset + at..offset + at + length, new.into()));
                    break;
                }
            }
        }
        splices
    }
}

pub fn substitute(args: &Args, substitutions: &[Substitution]) -> Result<Args> {
    let mut by_name: BTreeMap<&str, Replacements> = BTreeMap::new();
    for Substitution { name, old, new } in substitutions {
        let replacements = by_name.entry(name).or_default();
        replacements.by_old.entry(old.as_bytes()).or_insert(new);
        replacements.first_bytes.extend(old.bytes().next());
        replacements.lengths.insert(old.len());
    }
    let edited = edit_files(args, |file| {
        let mut splices = Vec::new();
        for (name, replacements) in &by_name {
            for flag in file.named(name) {
                let span = file.span(flag.last_word());
                splices.extend(replacements.splices(&file.bytes[span.clone()], span.start));
            }
        }
        splices
    })?;
    let remains = edited.flags().any(|flag| match by_name.get(&*flag.name) {
        Some(replacements) => !replacements.splices(flag.value().as_bytes(), 0).is_empty(),
        None => false,
    });
    let names: Vec<&str> = by_name.into_keys().collect();
    checked(args, edited, &names, !remains)
}

pub fn named_last<'a>(args: &'a Args, name: &str) -> Option<&'a Flag> {
    let mut files = args.files.iter().rev();
    files.find_map(|file| file.named(name).next_back())
}

fn append(mut args: Args, values: &[(&str, &str)]) -> Result<Args> {
    if !values.is_empty()
        && let Some(index) = args.receiver()
    {
        let file = &args.files[index];
        let edited = splice(file, vec![file.append(values)])?;
        args.put(index, edited);
    }
    Ok(args)
}

pub fn edit_files(args: &Args, splices_for: impl Fn(&ArgsFile) -> Vec<Splice>) -> Result<Args> {
    let own_splices: Vec<Vec<Splice>> = args.files.iter().map(splices_for).collect();
    splice_files(args, &own_splices)
}

fn splice_files(args: &Args, own_splices: &[Vec<Splice>]) -> Result<Args> {
    let mut files = Vec::new();
    for (file, own) in args.files.iter().zip(own_splices) {
        // The variables of one environment file must all end up with the same bytes.
        let mut splices = own.clone();
        for (other, theirs) in args.files.iter().zip(own_splices) {
            if !std::ptr::eq(file, other) && file.shares_bytes_with(other) {
                splices.extend(theirs.iter().cloned());
                splices.sort_by_cached_key(|(range, _)| (range.start, range.end));
                splices.dedup();
            }
        }
        files.push(splice(file, splices)?);
    }
    Ok(Args { files })
}

fn splice(file: &ArgsFile, splices: Vec<Splice>) -> Result<ArgsFile> {
    if splices.is_empty() {
        return Ok(file.clone());
    }
    ensure!(
        file.syntax.dialect != Dialect::Unit,
        "{} sets the arguments in a systemd drop-in or unit; edit it by hand and run `systemctl daemon-reload`",
        file.path.display()
    );
    let edited = file.spliced(splices);
    if edited.manifest().is_some()
        && let Some((place, why)) = edited.error()
    {
        bail!("{place}: {why}; write it on one line after a dash, or edit it by hand");
    }
    Ok(edited)
}

pub fn meaning_of(args: &Args, value: &str) -> Result<String> {
    let file = args.files.last().context("there is no args file")?;
    file.syntax.meaning_of(value)
}

/// Gives `after`, if the flags in `names` came out as asked and the others are read as before.
pub fn checked(before: &Args, after: Args, names: &[&str], as_asked: bool) -> Result<Args> {
    let edited = HashSet::<_>::from_iter(names.iter().copied());
    let mut files = before.files.iter().zip(&after.files);
    ensure!(
        as_asked && files.all(|(old, new)| is_undisturbed(old, new, &edited)),
        "{}: --{} cannot be edited without changing how its neighbours are read; edit the line by hand",
        before.place(names[0]),
        names[0]
    );
    Ok(after)
}

fn is_undisturbed(old: &ArgsFile, new: &ArgsFile, edited: &HashSet<&str>) -> bool {
    other_flags(old, edited) == other_flags(new, edited)
        && new.lexed.error.is_none()
        && new.lexed.redirections.len() <= old.lexed.redirections.len()
        && new.fatal_strays().count() <= old.fatal_strays().count()
}

fn other_flags<'a>(file: &'a ArgsFile, names: &HashSet<&str>) -> Vec<(&'a str, Option<&'a str>)> {
    let others = file
        .flags
        .iter()
        .filter(|flag| !names.contains(flag.name.as_str()));
    others
        .map(|flag| (flag.name.as_str(), flag.value.as_deref()))
        .collect()
}
