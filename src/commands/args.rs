//! `hook args get|set|unset`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{Changing, Common};
use crate::fixes::{self, Edit, Finding};
use crate::host::Host;
use crate::kube::{Component, FlagKind, flag_kind};
use crate::node::Node;
use crate::node::settings::Settings;
use crate::plan::Request;
use crate::report::SCHEMA;
use crate::run::{self, Job, Trigger};
use crate::secrets;
use crate::syntax::args::{Op, Value, is_flag_name, item_key, items};

pub const EXAMPLES: &str = "\
Examples:
  sudo hook args get kubelet
  sudo hook args get kubelet -- --max-pods
  sudo hook args set kubelet -- --max-pods=200 --node-labels=pool=gpu
  sudo hook args unset kubelet -- --max-pods --node-labels=pool";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the value that the daemon would get, or all its flags
    Get {
        component: Component,
        #[arg(last = true, value_name = "--FLAG")]
        flags: Vec<String>,
    },
    /// Set flags; gates, labels and API groups that are not named stay
    Set(ArgsEdit),
    /// Remove flags, or single items of a map or list
    Unset(ArgsEdit),
}

#[derive(clap::Args)]
pub struct ArgsEdit {
    component: Component,
    #[command(flatten)]
    changing: Changing,
    #[arg(last = true, required = true, value_name = "--FLAG[=VALUE]")]
    flags: Vec<String>,
}

/// People add `--dry-run` at the end of the line. No component has such a flag, and writing it would stop the daemon.
pub fn own_options_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let Some(mut dashes) = words.iter().position(|word| word == "--") else {
        return words;
    };
    let mut at = dashes + 1;
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy()) {
        let length = match word.split('=').next().unwrap_or_default() {
            "--root" if !word.contains('=') && at + 1 < words.len() => 2,
            "--root" | "--json" | "--dry-run" | "--no-restart" | "--force" | "--help" => 1,
            _ => 0,
        };
        words[dashes..at + length].rotate_right(length);
        dashes += length;
        at += length.max(1);
    }
    words
}

/// Each flag's name and value. An error never quotes a word, which may be a secret.
fn parse(words: &[String]) -> Result<Vec<(String, Option<String>)>> {
    let mut flags: Vec<(String, Option<String>)> = Vec::new();
    for (word, number) in words.iter().zip(1..) {
        match (word.strip_prefix("--"), flags.last_mut()) {
            (Some(flag), _) => {
                let (name, value) = flag
                    .split_once('=')
                    .map_or((flag, None), |(name, value)| (name, Some(value.into())));
                ensure!(
                    is_flag_name(name),
                    "word {number} after -- is not a flag; write it like --max-pods=200"
                );
                flags.push((name.replace('_', "-"), value));
            }
            (None, Some((_, value @ None))) => *value = Some(word.clone()),
            _ => bail!("word {number} after -- is not a flag; write it like --max-pods=200"),
        }
    }
    Ok(flags)
}

pub fn run(common: &Common, host: &Host, command: Command) -> Result<u8> {
    let (change, sets) = match command {
        Command::Get { component, flags } => return get(common, host, component, &parse(&flags)?),
        Command::Set(change) => (change, true),
        Command::Unset(change) => (change, false),
    };
    let flags = parse(&change.flags)?;
    let find = |node: &Node| {
        let (mut edits, mut after) = (Vec::new(), node.clone());
        for (index, (name, value)) in flags.iter().enumerate() {
            let (value, repeated) = (
                value.as_deref(),
                flags[..index].iter().any(|(earlier, _)| earlier == name),
            );
            for op in if sets {
                set(change.component, name, value, repeated)?
            } else {
                unset(&after, change.component, name, value)?
            } {
                after
                    .edit_args(change.component, &op)
                    .with_context(|| format!("cannot edit --{name}"))?;
                edits.push(Edit::Args(change.component, op));
            }
        }
        if node.args(change.component)?.meaning() == after.args(change.component)?.meaning() {
            return Ok(Vec::new());
        }
        findings(node, &after, edits, change.changing.force)
    };
    let request = Request {
        id: Request::ARGS,
        find: &find,
    };
    let name = if sets {
        "hook args set"
    } else {
        "hook args unset"
    };
    let job = Job {
        only: Some(&[]),
        request: Some(&request),
        ..change.changing.job(name, Trigger::Person)
    };
    let report = run::repair(host, &job);
    common.report(&report);
    Ok(report.exit_status())
}

fn findings(node: &Node, after: &Node, edits: Vec<Edit>, force: bool) -> Result<Vec<Finding>> {
    let mut found = vec![Finding::edits("an edit was asked for", edits)];
    for (fix, fault) in fixes::new_faults(node, after, &Settings::default()) {
        ensure!(
            force || fault.fatal_to.is_none(),
            "{}; nothing was changed (--force goes ahead)",
            fault.problem
        );
        let note = Finding::note(
            format!("the fix {fix} now finds that {}", fault.problem),
            fault.remedy,
        );
        found.push(Finding {
            place: fault.place,
            ..note
        });
    }
    Ok(found)
}

fn set(component: Component, name: &str, value: Option<&str>, repeated: bool) -> Result<Vec<Op>> {
    let is_switch = flag_kind(component, name) == Some(FlagKind::Switch);
    let value = value.or(is_switch.then_some("true"));
    let value = value.with_context(|| format!("--{name} needs a value; write --{name}=VALUE"))?;
    let accumulates = repeated
        && matches!(
            flag_kind(component, name),
            Some(FlagKind::List | FlagKind::Map)
        );
    let repeat = |op| match op {
        Op::Set(name, value) if accumulates => Op::Repeat(name, value),
        other => other,
    };
    Ok(Op::assign(name, value).into_iter().map(repeat).collect())
}

fn unset(node: &Node, component: Component, name: &str, value: Option<&str>) -> Result<Vec<Op>> {
    Ok(
        match (
            value,
            flag_kind(component, name),
            node.args(component)?.written(name),
        ) {
            (None, ..) => vec![Op::remove(name)],
            (Some(keys), Some(FlagKind::Map | FlagKind::List), _) => items(keys)
                .map(|key| Op::RemoveItem(name.into(), item_key(key).into()))
                .collect(),
            (Some(_), _, Value::Unset) => Vec::new(),
            (Some(given), _, Value::Known(present)) if given == present => vec![Op::remove(name)],
            _ => bail!(
                "--{name} has another value than the one given; leave the value out to remove the flag"
            ),
        },
    )
}

/// Exits 1 if a flag that was asked for is unset, or if a value cannot be known.
fn get(
    common: &Common,
    host: &Host,
    component: Component,
    asked: &[(String, Option<String>)],
) -> Result<u8> {
    let node = Node::read(&host.disk, run::detect(host)?, None)?;
    let args = node.args(component)?;
    if let Some((place, why)) = args.files.iter().find_map(|file| file.error()) {
        bail!("{place}: {why}");
    }
    let names = if asked.is_empty() {
        args.names()
    } else {
        asked.iter().map(|(name, _)| name.as_str()).collect()
    };
    let (mut values, mut text) = (BTreeMap::new(), String::new());
    for name in names {
        let value = args.get(name);
        if let Value::Unknown(_) = value {
            log::warn!(
                "{}: the value of --{name} cannot be known without running the file",
                args.place(name)
            );
        }
        let value = value.known().map(|value| secrets::value(name, value));
        text.extend(value.iter().map(|value| {
            if asked.len() == 1 {
                format!("{value}\n")
            } else {
                format!("--{name}={value}\n")
            }
        }));
        values.insert(format!("--{name}"), value);
    }
    common.print(&json!({"schema": SCHEMA, "flags": values}), || text);
    Ok(u8::from(values.values().any(Option::is_none)))
}
