//! `hook args get|set|unset`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{Changing, Common};
use crate::fixes::{self, Edit, Finding};
use crate::host::Host;
use crate::kube::{Component, FlagKind, flag_kind};
use crate::node::settings::Settings;
use crate::node::{Node, Setting};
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
pub enum ArgsCommand {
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
            _ => {
                at += 1;
                continue;
            }
        };
        // Moves the option, and its value, to just before the dashes.
        words[dashes..at + length].rotate_right(length);
        dashes += length;
        at += length;
    }
    words
}

struct AskedFlag {
    name: String,
    value: Option<String>,
}

/// An error never quotes a word, which may be a secret.
fn parse(words: &[String]) -> Result<Vec<AskedFlag>> {
    let mut flags: Vec<AskedFlag> = Vec::new();
    for (word, number) in words.iter().zip(1..) {
        let not_a_flag =
            || format!("word {number} after -- is not a flag; write it like --max-pods=200");
        if let Some(flag) = word.strip_prefix("--") {
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (flag, None),
            };
            ensure!(is_flag_name(name), not_a_flag());
            flags.push(AskedFlag {
                name: name.replace('_', "-"),
                value,
            });
        } else if let Some(last) = flags.last_mut()
            && last.value.is_none()
        {
            last.value = Some(word.clone());
        } else {
            bail!(not_a_flag());
        }
    }
    Ok(flags)
}

#[derive(Clone, Copy)]
enum ArgsVerb {
    Set,
    Unset,
}

pub fn run(common: &Common, host: &Host, command: ArgsCommand) -> Result<u8> {
    match command {
        ArgsCommand::Get { component, flags } => get(common, host, component, &parse(&flags)?),
        ArgsCommand::Set(change) => edit(common, host, ArgsVerb::Set, &change),
        ArgsCommand::Unset(change) => edit(common, host, ArgsVerb::Unset, &change),
    }
}

fn edit(common: &Common, host: &Host, verb: ArgsVerb, change: &ArgsEdit) -> Result<u8> {
    let component = change.component;
    let flags = parse(&change.flags)?;
    let find = |node: &Node| {
        let mut edits = Vec::new();
        let mut after = node.clone();
        for (index, flag) in flags.iter().enumerate() {
            let ops = match verb {
                ArgsVerb::Set => set(component, flag, &flags[..index])?,
                ArgsVerb::Unset => unset(&after, component, flag)?,
            };
            for op in ops {
                after
                    .edit_args(component, &op)
                    .with_context(|| format!("cannot edit --{}", flag.name))?;
                edits.push(Edit::Args(component, op));
            }
        }
        if node.daemon(component)?.meaning() == after.daemon(component)?.meaning() {
            return Ok(Vec::new());
        }
        findings(node, &after, edits, &change.changing)
    };
    let request = Request {
        id: Request::ARGS,
        find: &find,
    };
    let name = match verb {
        ArgsVerb::Set => "hook args set",
        ArgsVerb::Unset => "hook args unset",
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

fn findings(
    node: &Node,
    after: &Node,
    edits: Vec<Edit>,
    changing: &Changing,
) -> Result<Vec<Finding>> {
    let mut found = vec![Finding::edits("an edit was asked for", edits)];
    for (fix, fault) in fixes::new_faults(node, after, &Settings::default()) {
        ensure!(
            changing.force || fault.fatal_to.is_none(),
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

fn set(component: Component, flag: &AskedFlag, earlier: &[AskedFlag]) -> Result<Vec<Op>> {
    let name = &flag.name;
    let kind = flag_kind(component, name);
    let value = match &flag.value {
        Some(value) => value,
        None if kind == Some(FlagKind::Switch) => "true",
        None => bail!("--{name} needs a value; write --{name}=VALUE"),
    };
    let is_repeated = earlier.iter().any(|other| other.name == *name);
    let adds_to_earlier = is_repeated && kind.is_some_and(FlagKind::accumulates);
    let repeat = |op| match op {
        Op::Set(name, value) if adds_to_earlier => Op::Repeat(name, value),
        other => other,
    };
    Ok(Op::assign(name, value).into_iter().map(repeat).collect())
}

fn unset(node: &Node, component: Component, flag: &AskedFlag) -> Result<Vec<Op>> {
    let name = &flag.name;
    let present = node.daemon(component)?.written(name);
    let Some(given) = &flag.value else {
        return Ok(vec![Op::remove(name)]);
    };
    if flag_kind(component, name).is_some_and(FlagKind::accumulates) {
        let remove = |item| Op::RemoveItem(name.clone(), item_key(item).into());
        return Ok(items(given).map(remove).collect());
    }
    match present {
        Value::Unset => Ok(Vec::new()),
        Value::Known(present) if present == *given => Ok(vec![Op::remove(name)]),
        _ => bail!(
            "--{name} has another value than the one given; leave the value out to remove the flag"
        ),
    }
}

/// Exits 1 if a flag that was asked for is unset, or if a value cannot be known.
fn get(common: &Common, host: &Host, component: Component, asked: &[AskedFlag]) -> Result<u8> {
    let node = Node::read(&host.disk, run::detect(host)?, None)?;
    let daemon = node.daemon(component)?;
    if let Some((place, why)) = daemon.syntax_error() {
        bail!("{place}: {why}");
    }
    let names = if asked.is_empty() {
        daemon.names()
    } else {
        asked.iter().map(|flag| flag.name.as_str()).collect()
    };
    let mut values = BTreeMap::new();
    let mut text = String::new();
    for name in names {
        let Setting { value, origin, .. } = daemon.setting(name);
        if let Value::Unknown(_) = value {
            log::warn!("{origin}: the value of --{name} cannot be known without running the file");
        }
        let value = value.known().map(|value| secrets::value(name, value));
        match &value {
            Some(value) if asked.len() == 1 => text += &format!("{value}\n"),
            Some(value) => text += &format!("--{name}={value}\n"),
            None => {}
        }
        values.insert(format!("--{name}"), value);
    }
    common.print(&json!({"schema": SCHEMA, "flags": values}), || text);
    Ok(u8::from(values.values().any(Option::is_none)))
}
