//! `hook args get|set|unset`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::{Changing, Common};
use crate::finding::{Edit, Finding};
use crate::host::Host;
use crate::judge::judge;
use crate::kube::{Component, FlagKind, flag_kind};
use crate::node::{Node, Setting};
use crate::plan::Request;
use crate::report::SCHEMA;
use crate::run::{self, Job, Trigger};
use crate::secrets;
use crate::syntax::args::{Op, Value, is_flag_name, item_key, items};

pub const EXAMPLES: &str = "\
Examples:
  sudo hook args get kubelet
  sudo hook args get kubelet --origin -- --max-pods
  sudo hook args set kubelet -- --max-pods=200 --node-labels=pool=gpu
  sudo hook args set all -- --v=4
  sudo hook args unset kubelet -- --max-pods --node-labels=pool";

#[derive(clap::Subcommand)]
pub enum ArgsCommand {
    /// Print the value that the daemon would get, from a flag or a config file, or all its values
    Get {
        component: Component,
        /// Also print the file and line that each value comes from
        #[arg(long)]
        origin: bool,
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
    /// A component, or all of Kubernetes' own that this node runs
    #[arg(value_name = "COMPONENT", value_parser = targets())]
    target: Target,
    #[command(flatten)]
    changing: Changing,
    #[arg(last = true, required = true, value_name = "--FLAG[=VALUE]")]
    flags: Vec<String>,
}

#[derive(Clone, Copy)]
enum Target {
    All,
    One(Component),
}

fn targets() -> impl TypedValueParser<Value = Target> {
    let names = Component::all().map(Component::name);
    PossibleValuesParser::new(names.chain(["all"]))
        .map(|name| Component::from_str(&name, false).map_or(Target::All, Target::One))
}

impl Target {
    fn components(self, node: &Node) -> Vec<Component> {
        match self {
            Self::One(component) => vec![component],
            Self::All => node
                .daemons()
                .map(|it| it.component)
                .filter(|it| it.is_kubernetes() && it.runs_on(node.role))
                .collect(),
        }
    }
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
            "--root" | "--json" | "--dry-run" | "--no-restart" | "--force" | "--origin"
            | "--help" => 1,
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

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Values,
    WithOrigins,
}

pub fn run(common: &Common, host: &Host, command: ArgsCommand) -> Result<u8> {
    match command {
        ArgsCommand::Get {
            component,
            origin,
            flags,
        } => {
            let shown = if origin {
                Shown::WithOrigins
            } else {
                Shown::Values
            };
            get(common, host, component, &parse(&flags)?, shown)
        }
        ArgsCommand::Set(change) => edit(common, host, ArgsVerb::Set, &change),
        ArgsCommand::Unset(change) => edit(common, host, ArgsVerb::Unset, &change),
    }
}

fn edit(common: &Common, host: &Host, verb: ArgsVerb, change: &ArgsEdit) -> Result<u8> {
    let flags = parse(&change.flags)?;
    let find = |node: &Node| {
        let mut edits = Vec::new();
        let mut after = node.clone();
        for component in change.target.components(node) {
            let own = edits_to(&mut after, component, verb, &flags)?;
            if node.daemon(component)?.meaning() != after.daemon(component)?.meaning() {
                edits.extend(own);
            }
        }
        if edits.is_empty() {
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

/// It makes them on the node too.
fn edits_to(
    node: &mut Node,
    component: Component,
    verb: ArgsVerb,
    flags: &[AskedFlag],
) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    for (index, flag) in flags.iter().enumerate() {
        let ops = match verb {
            ArgsVerb::Set => set(component, flag, &flags[..index])?,
            ArgsVerb::Unset => unset(node, component, flag)?,
        };
        for op in ops {
            node.edit_args(component, &op)
                .with_context(|| format!("cannot edit --{}", flag.name))?;
            edits.push(Edit::Args(component, op));
        }
    }
    Ok(edits)
}

fn findings(
    node: &Node,
    after: &Node,
    edits: Vec<Edit>,
    changing: &Changing,
) -> Result<Vec<Finding>> {
    let mut found = vec![Finding::edits("the edit that you asked for", edits)];
    for (fix, fault) in judge(node, after).brought_in {
        ensure!(
            changing.force || fault.fatal_to.is_none(),
            "{}; nothing was changed (--force goes ahead)",
            fault.without_place()
        );
        let note = Finding::note(
            format!("{fix} now finds that {}", fault.problem),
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
    let daemon = node.daemon(component)?;
    let present = match daemon.value(name) {
        Some(value) => Value::Known(value),
        None => daemon.written(name),
    };
    if !daemon.mentions(name)
        && let Some(fault) = daemon.config_fault_hiding(name)
    {
        bail!(
            "cannot tell whether a config file sets --{name}: {}",
            fault.problem
        );
    }
    let Some(given) = &flag.value else {
        return Ok(vec![daemon.removal(name)]);
    };
    if flag_kind(component, name).is_some_and(FlagKind::accumulates) {
        let remove = |item| Op::RemoveItem(name.clone(), item_key(item).into());
        return Ok(items(given).map(remove).collect());
    }
    match present {
        Value::Unset => Ok(Vec::new()),
        Value::Known(present) if present == *given => Ok(vec![daemon.removal(name)]),
        _ => bail!(
            "--{name} has another value than the one given; leave the value out to remove the flag"
        ),
    }
}

/// Exits 1 if a flag that was asked for is unset, or if a value cannot be known.
fn get(
    common: &Common,
    host: &Host,
    component: Component,
    asked: &[AskedFlag],
    shown: Shown,
) -> Result<u8> {
    let node = Node::read(&host.disk, run::detect(host)?, None)?;
    let daemon = node.daemon(component)?;
    if let Some((place, why)) = daemon.syntax_error() {
        bail!("{place}: {why}");
    }
    for fault in &daemon.config().faults {
        log::warn!("{}", fault.problem);
    }
    for name in daemon.names() {
        let is_asked = asked.is_empty() || asked.iter().any(|flag| flag.name == name);
        if is_asked && daemon.ignores_flag(name) {
            log::warn!(
                "{}: {component} ignores --{name}, as it has a --config",
                daemon.flag(name).origin
            );
        }
    }
    let names = if asked.is_empty() {
        daemon.names_in_force()
    } else {
        asked.iter().map(|flag| flag.name.as_str()).collect()
    };
    let mut values = BTreeMap::new();
    let mut origins = BTreeMap::new();
    let mut text = String::new();
    for name in names {
        let Setting { value, origin, .. } = daemon.setting(name);
        if matches!(value, Value::Unknown(_)) && daemon.config_fault_hiding(name).is_none() {
            log::warn!("{origin}: the value of --{name} cannot be known without running the file");
        }
        let value = value.known().map(|value| secrets::value(name, value));
        if let Some(value) = &value {
            if asked.len() != 1 {
                text += &format!("--{name}=");
            }
            text += value;
            if shown == Shown::WithOrigins {
                text += &format!("  # {origin}");
            }
            text.push('\n');
            origins.insert(
                format!("--{name}"),
                json!({"file": origin.file.to_string_lossy(), "line": origin.line}),
            );
        }
        values.insert(format!("--{name}"), value);
    }
    common.print(
        &json!({"schema": SCHEMA, "flags": values, "origins": origins}),
        || text,
    );
    Ok(u8::from(values.values().any(Option::is_none)))
}
