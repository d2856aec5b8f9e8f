//! Edits by meaning. Each is read back, and refused unless it changed its own flag and nothing else.

use anyhow::{Result, bail, ensure};

use super::file::{ArgsFile, Flag, Splice, is_flag_name};
use super::syntax::Dialect;
use super::value::{Value, item_key, items};
use super::word;
use super::{Args, Op};
use crate::kube::FlagKind;

pub fn apply(args: &Args, op: &Op) -> Result<Args> {
    if let Op::FixSyntax(fix) = op {
        return args.fixed(fix);
    }
    if let Some((place, why)) = args.files.iter().find_map(ArgsFile::error) {
        bail!("{place}: {why}");
    }
    match op {
        Op::Set(name, value) => set(args, name, value),
        Op::Repeat(name, value) => {
            let (meant, edited) = (meaning_of(args, value)?, append(args, name, value)?);
            let right = named_last(&edited, name).is_some_and(|flag| flag.value() == meant);
            checked(args, edited, &[name], right)
        }
        Op::Rename(name, new) if args.written(new) == Value::Unset => {
            let splices = |file: &ArgsFile, flag: &Flag| Ok(Vec::from_iter(file.rename(flag, new)));
            let edited = each(args, name, splices)?;
            let values = |args: &Args, name: &str| -> Vec<_> {
                args.flags()
                    .filter(|flag| flag.name == name)
                    .map(|flag| flag.value.clone())
                    .collect()
            };
            let kept = values(args, name) == values(&edited, new);
            checked(args, edited, &[name, new], kept)
        }
        Op::Remove(name) | Op::Rename(name, _) => {
            let files = args
                .files
                .iter()
                .map(|file| splice(file, file.remove_flags(named(file, name))));
            let edited = Args {
                files: files.collect::<Result<_>>()?,
            };
            let gone = edited.written(name) == Value::Unset;
            checked(args, edited, &[name], gone)
        }
        Op::SetItem(name, item) => edit_item(args, name, item_key(item), Some(item)),
        Op::RemoveItem(name, key) => edit_item(
            args,
            name,
            &meaning_of(args, key).unwrap_or_else(|_| key.clone()),
            None,
        ),
        Op::Substitute(name, old, new) => {
            let edited = each(args, name, |file, flag| {
                let span = file.span(flag.word + usize::from(flag.detached));
                let found = word::find_all(&file.bytes[span.clone()], old.as_bytes());
                Ok(found
                    .map(|at| {
                        (
                            span.start + at..span.start + at + old.len(),
                            new.as_bytes().into(),
                        )
                    })
                    .collect())
            })?;
            let gone = !edited
                .flags()
                .any(|flag| flag.name == *name && flag.value().contains(old));
            checked(args, edited, &[name], gone)
        }
        Op::FixSyntax(_) => unreachable!("handled above"),
    }
}

fn named<'a>(file: &'a ArgsFile, name: &'a str) -> impl Iterator<Item = &'a Flag> {
    file.flags.iter().filter(move |flag| flag.name == name)
}

fn named_last<'a>(args: &'a Args, name: &str) -> Option<&'a Flag> {
    args.flags().filter(|flag| flag.name == name).last()
}

fn append(args: &Args, name: &str, value: &str) -> Result<Args> {
    let mut edited = args.clone();
    if let Some(file) = edited.files.last_mut() {
        *file = splice(file, vec![file.append(name, value)])?;
    }
    Ok(edited)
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

/// Edits each occurrence of a flag.
fn each(
    args: &Args,
    name: &str,
    edit: impl Fn(&ArgsFile, &Flag) -> Result<Vec<Splice>>,
) -> Result<Args> {
    let files = args.files.iter().map(|file| {
        let splices: Vec<_> = named(file, name)
            .map(|flag| edit(file, flag))
            .collect::<Result<_>>()?;
        splice(file, splices.concat())
    });
    Ok(Args {
        files: files.collect::<Result<_>>()?,
    })
}

fn meaning_of(args: &Args, value: &str) -> Result<String> {
    args.files.last().map_or_else(
        || bail!("there is no args file"),
        |file| file.syntax.meaning_of(value),
    )
}

fn set(args: &Args, name: &str, value: &str) -> Result<Args> {
    ensure!(is_flag_name(name), "--{name} is not a flag's name");
    let wanted = Value::Known(meaning_of(args, value)?).normalised(args.flag_kind(name));
    if args.written(name).normalised(args.flag_kind(name)) == wanted {
        return Ok(args.clone());
    }
    let check = |edited: Args| {
        let right = edited.written(name).normalised(args.flag_kind(name)) == wanted;
        checked(args, edited, &[name], right)
    };
    let Some(last) = named_last(args, name) else {
        return check(append(args, name, value)?);
    };
    let accumulates = matches!(args.flag_kind(name), Some(FlagKind::List | FlagKind::Map));
    let attempt = |write: fn(&ArgsFile, &Flag, &str) -> Vec<Splice>| {
        let files = args.files.iter().map(|file| {
            let (target, earlier): (Vec<_>, Vec<_>) =
                named(file, name).partition(|flag| std::ptr::eq(*flag, last));
            let mut splices = file.remove_flags(earlier.into_iter().filter(|_| accumulates));
            splices.extend(target.into_iter().flat_map(|flag| write(file, flag, value)));
            splice(file, splices)
        });
        check(Args {
            files: files.collect::<Result<_>>()?,
        })
    };
    attempt(ArgsFile::replace_value).or_else(|_| attempt(ArgsFile::respell))
}

/// Sets or removes one key of a map wherever it stands. A flag that is left with no items goes too.
fn edit_item(args: &Args, name: &str, key: &str, item: Option<&str>) -> Result<Args> {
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
    let last = named_last(args, name);
    let files = args.files.iter().map(|file| {
        let (mut splices, mut emptied) = (Vec::new(), Vec::new());
        for flag in named(file, name) {
            let adds = present.is_none() && last.is_some_and(|last| std::ptr::eq(last, flag));
            let holds = items(flag.value()).any(|old| item_key(old) == key);
            let Some((span, _)) = file.value_span(flag).filter(|_| adds || holds) else {
                continue;
            };
            let raw = String::from_utf8_lossy(&file.bytes[span]);
            let is_it = |part: &str| {
                item_key(part) == key
                    || file
                        .syntax
                        .meaning_of(part)
                        .is_ok_and(|part| item_key(&part) == key)
            };
            let parts = raw
                .split(',')
                .filter_map(|part| if is_it(part) { item } else { Some(part) });
            let parts = parts
                .filter(|_| !raw.is_empty())
                .chain(item.filter(|_| adds));
            match parts.collect::<Vec<_>>().join(",") {
                value if items(&value).next().is_none() => emptied.push(flag),
                value => splices.extend(file.replace_value(flag, &value)),
            }
        }
        splices.extend(file.remove_flags(emptied.into_iter()));
        splice(file, splices)
    });
    let edited = Args {
        files: files.collect::<Result<_>>()?,
    };
    let wanted: Vec<&str> = items(&old)
        .filter(|old| item_key(old) != key)
        .chain(meant.as_deref())
        .collect();
    let got = Value::Known(edited.value(name).unwrap_or_default());
    let right = got.normalised(args.flag_kind(name))
        == Value::Known(wanted.join(",")).normalised(args.flag_kind(name));
    checked(args, edited, &[name], right)
}

fn checked(before: &Args, after: Args, names: &[&str], right: bool) -> Result<Args> {
    fn others<'a>(
        file: &'a ArgsFile,
        names: &'a [&str],
    ) -> impl Iterator<Item = (&'a String, &'a Option<String>)> {
        file.flags
            .iter()
            .filter(|flag| !names.contains(&flag.name.as_str()))
            .map(|flag| (&flag.name, &flag.value))
    }
    let undisturbed = before.files.iter().zip(&after.files).all(|(old, new)| {
        others(old, names).eq(others(new, names))
            && new.lexed.error.is_none()
            && new.lexed.redirections.len() <= old.lexed.redirections.len()
            && new.fatal_strays().count() <= old.fatal_strays().count()
    });
    ensure!(
        right && undisturbed,
        "{}: --{} cannot be edited without changing how its neighbours are read; edit the line by hand",
        before.place(names[0]),
        names[0]
    );
    Ok(after)
}
