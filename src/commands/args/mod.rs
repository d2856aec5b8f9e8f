//! `hook args get|set|unset`.

mod fields;
mod get;

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{Changing, Common, requested};
use crate::finding::Edit;
use crate::host::Host;
use crate::kube::{Component, FlagKind, flag_kind};
use crate::node::Node;
use crate::syntax::args::{Op, Value, is_flag_name, item_key, items};

pub const EXAMPLES: &str = "\
Examples:
  sudo hook args get kubelet
  sudo hook args get kubelet --origin -- --max-pods
  sudo hook args set kubelet -- --max-pods=200 --node-labels=pool=gpu
  sudo hook args set kubelet -- shutdownGracePeriod=30s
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

struct Asked {
    flags: Vec<AskedFlag>,
    /// The words without dashes.
    fields: Vec<AskedFlag>,
}

/// An error never quotes a word, which may be a secret.
fn parse(words: &[String]) -> Result<Asked> {
    let mut flags: Vec<AskedFlag> = Vec::new();
    let mut fields = Vec::new();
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
            let (name, value) = word
                .split_once('=')
                .map_or((&**word, None), |(name, value)| (name, Some(value.into())));
            ensure!(name.starts_with(char::is_alphabetic), not_a_flag());
            fields.push(AskedFlag {
                name: name.into(),
                value,
            });
        }
    }
    Ok(Asked { flags, fields })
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
            get::get(common, host, component, &parse(&flags)?, shown)
        }
        ArgsCommand::Set(change) => edit(common, host, ArgsVerb::Set, &change),
        ArgsCommand::Unset(change) => edit(common, host, ArgsVerb::Unset, &change),
    }
}

fn edit(common: &Common, host: &Host, verb: ArgsVerb, change: &ArgsEdit) -> Result<u8> {
    let asked = parse(&change.flags)?;
    let find = |node: &Node| {
        let mut edits = Vec::new();
        let mut after = node.clone();
        for component in change.target.components(node) {
            let mut own = edits_to(&mut after, component, verb, &asked.flags)?;
            for field in &asked.fields {
                own.extend(fields::edits_to(&mut after, component, verb, field)?);
            }
            if node.daemon(component)?.meaning() != after.daemon(component)?.meaning() {
                edits.extend(own);
            }
        }
        if edits.is_empty() {
            return Ok(Vec::new());
        }
        requested::findings(node, &after, edits, &change.changing)
    };
    let name = match verb {
        ArgsVerb::Set => "hook args set",
        ArgsVerb::Unset => "hook args unset",
    };
    let report = requested::run(host, &change.changing, name, &find);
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
