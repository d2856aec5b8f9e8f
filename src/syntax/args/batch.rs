//! Many edits at the cost of few: a file is read back once for each run of edits that cannot affect each other.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::items::{ItemEdit, edit_items};
use super::{Args, Op, SyntaxFix, edit};

pub fn apply(args: &Args, ops: &[Op]) -> Result<Args> {
    let mut args = Cow::Borrowed(args);
    for run in ops.chunk_by(is_same_kind) {
        args = Cow::Owned(apply_run(&args, run)?);
    }
    Ok(args.into_owned())
}

fn is_same_kind(one: &Op, next: &Op) -> bool {
    match (one, next) {
        (Op::Set(..), Op::Set(..))
        | (Op::Remove(_), Op::Remove(_))
        | (Op::Substitute(..), Op::Substitute(..)) => true,
        (Op::SetItem(name, _), Op::SetItem(next_name, _))
        | (Op::RemoveItem(name, _), Op::RemoveItem(next_name, _)) => name == next_name,
        (Op::FixSyntax(fix), Op::FixSyntax(next)) => {
            fix.fault == next.fault && fix.place.file == next.place.file
        }
        _ => false,
    }
}

/// A run that cannot be done in one go is halved, so that an error is that of the single edit at fault.
fn apply_run(args: &Args, run: &[Op]) -> Result<Args> {
    if let [op] = run {
        return args.edited(op);
    }
    if let Ok(edited) = in_one_go(args, run) {
        return Ok(edited);
    }
    let (first, second) = run.split_at(run.len() / 2);
    apply_run(&apply_run(args, first)?, second)
}

fn in_one_go(args: &Args, run: &[Op]) -> Result<Args> {
    let mut values = Vec::new();
    let mut removed = Vec::new();
    let mut substitutions = Vec::new();
    let mut items = Vec::new();
    let mut fixes: Vec<&SyntaxFix> = Vec::new();
    for op in run {
        match op {
            Op::Set(name, value) => values.push((name.as_str(), value.as_str())),
            Op::Remove(name) => removed.push(name.as_str()),
            Op::Substitute(name, old, new) => {
                substitutions.push(edit::Substitution { name, old, new })
            }
            Op::SetItem(_, item) => items.push(ItemEdit::set(item)),
            Op::RemoveItem(_, key) => items.push(ItemEdit::remove(args, key)),
            Op::FixSyntax(fix) => fixes.push(fix),
            Op::Repeat(..) | Op::Unset(_) | Op::Rename(..) => bail!("this edit is done alone"),
        }
    }
    if !fixes.is_empty() {
        return args.fixed_together(&fixes);
    }
    edit::ensure_readable(args)?;
    match &run[0] {
        Op::Set(..) if are_distinct(values.iter().map(|(name, _)| *name)) => {
            edit::set_all(args, &values)
        }
        Op::Remove(_) => edit::remove(args, &removed),
        Op::Substitute(..) => edit::substitute(args, &substitutions),
        Op::SetItem(name, _) | Op::RemoveItem(name, _)
            if are_distinct(items.iter().map(|item| item.key.as_str())) =>
        {
            edit_items(args, name, &items)
        }
        _ => bail!("two edits are to the same setting"),
    }
}

fn are_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = BTreeSet::new();
    names.all(|name| seen.insert(name))
}
