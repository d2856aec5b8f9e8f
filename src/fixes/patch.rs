//! One patch: its file format, and the edits that it asks of a node.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::footprint::{Footprint, Use};
use crate::finding::Edit;
use crate::host::Host;
use crate::kube::{Component, Role, Tracks, flag_kind};
use crate::node::{Node, Profile, toml_file};
use crate::syntax::Place;
use crate::syntax::args::{Op, Value, is_flag_name};

const MOST_EDITS: usize = 50;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub summary: String,
    #[serde(default)]
    pub tracks: Tracks,
    #[serde(default = "both_roles")]
    pub roles: Vec<Role>,
    /// Names of profiles. Nothing means all.
    pub distributions: Option<Vec<String>>,
    #[serde(rename = "edit")]
    pub steps: Vec<Step>,
}

fn both_roles() -> Vec<Role> {
    vec![Role::ControlPlane, Role::Worker]
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(try_from = "WrittenStep")]
pub struct Step {
    component: Component,
    flag: String,
    ops: Vec<Op>,
    if_value: Option<String>,
    unless: Option<(Component, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct WrittenStep {
    component: Component,
    flag: String,
    set: Option<WrittenValue>,
    #[serde(default)]
    remove: bool,
    rename: Option<String>,
    if_value: Option<WrittenValue>,
    unless: Option<WrittenFlag>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFlag {
    component: Component,
    flag: String,
}

/// People leave the quotes off numbers and booleans.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a value in quotes")]
enum WrittenValue {
    Quoted(String),
    Number(i64),
    Boolean(bool),
}

impl From<WrittenValue> for String {
    fn from(text: WrittenValue) -> Self {
        match text {
            WrittenValue::Quoted(text) => text,
            WrittenValue::Number(number) => number.to_string(),
            WrittenValue::Boolean(on) => on.to_string(),
        }
    }
}

impl TryFrom<WrittenStep> for Step {
    type Error = anyhow::Error;

    fn try_from(written: WrittenStep) -> Result<Self> {
        let name = |flag: &str| {
            let name = flag.strip_prefix("--").unwrap_or(flag).replace('_', "-");
            ensure!(
                is_flag_name(&name),
                "a flag is a name alone, like \"--max-pods\""
            );
            Ok(name)
        };
        let flag = name(&written.flag)?;
        let ops = match (written.set, written.remove, written.rename) {
            (Some(value), false, None) => Op::assign(&flag, &String::from(value)),
            (None, true, None) => vec![Op::remove(&flag)],
            (None, false, Some(new)) if name(&new)? != flag => {
                vec![Op::Rename(flag.clone(), name(&new)?)]
            }
            _ => {
                bail!("an edit takes exactly one of set, remove = true, and rename to another name")
            }
        };
        let unless = match written.unless {
            Some(unless) => Some((unless.component, name(&unless.flag)?)),
            None => None,
        };
        Ok(Self {
            component: written.component,
            flag,
            ops,
            if_value: written.if_value.map(String::from),
            unless,
        })
    }
}

impl Step {
    pub fn describe(&self) -> String {
        let ops: Vec<String> = self.ops.iter().map(Op::to_string).collect();
        let mut text = format!("{}: {}", self.component, ops.join(", "));
        if let Some(value) = &self.if_value {
            text += &format!(", if it is {}", crate::secrets::value(&self.flag, value));
        }
        if let Some((component, flag)) = &self.unless {
            text += &format!(", unless {component} has --{flag}");
        }
        text
    }

    /// Whether it would write a flag that is not there.
    fn adds(&self) -> bool {
        self.if_value.is_none() && !matches!(self.ops.first(), Some(Op::Remove(_) | Op::Rename(..)))
    }

    fn ops_to_do(&self, node: &Node) -> Result<Vec<Op>> {
        if !self.applies(node)? {
            return Ok(Vec::new());
        }
        let daemon = node.daemon(self.component)?;
        let in_every_source = |op: &Op| match op {
            Op::Remove(name) => daemon.removal(name),
            _ => op.clone(),
        };
        let to_do = self
            .ops
            .iter()
            .map(in_every_source)
            .filter(|op| !daemon.already_has(op));
        Ok(to_do.collect())
    }

    fn applies(&self, node: &Node) -> Result<bool> {
        let daemon = match node.daemon(self.component) {
            Ok(daemon) => daemon,
            Err(why) if self.adds() && self.component.runs_on(node.role) => return Err(why),
            Err(_) => return Ok(false),
        };
        if !self.adds() && !daemon.mentions(&self.flag) {
            return Ok(false);
        }
        if let Some((component, flag)) = &self.unless
            && let Ok(other) = node.daemon(*component)
            && other.mentions(flag)
        {
            return Ok(false);
        }
        if self.adds()
            && let Some(tracks) = node.profile.deleted_at_start.get(&self.flag)
            && node.minor.is_some_and(|minor| tracks.contains(minor))
        {
            bail!(
                "{} deletes --{} at every start on this track",
                node.profile.name,
                self.flag
            );
        }
        let Some(wanted) = &self.if_value else {
            return Ok(true);
        };
        let setting = daemon.setting(&self.flag);
        if let Value::Unknown(_) = setting.value {
            bail!("the value at {} cannot be known", setting.origin);
        }
        let wanted = daemon.meaning_of(wanted).unwrap_or_else(|_| wanted.clone());
        let kind = flag_kind(self.component, &self.flag);
        Ok(setting.value.normalised(kind) == Value::Known(wanted).normalised(kind))
    }
}

impl Patch {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        let patch: Self = toml_file::parse(path, bytes)?;
        ensure!(
            (1..=MOST_EDITS).contains(&patch.steps.len()),
            "{}: a patch has 1 to {MOST_EDITS} edits",
            path.display()
        );
        ensure!(
            !patch.roles.is_empty(),
            "{}: roles is empty; leave it out to mean both",
            path.display()
        );
        ensure!(
            !patch.distributions.as_ref().is_some_and(Vec::is_empty),
            "{}: distributions is empty; leave it out to mean all",
            path.display()
        );
        Ok(patch)
    }

    /// As `parse`, and each of its distributions must have a profile here. A misspelt one would match no node.
    pub fn parse_for(host: &Host, path: &Path, bytes: &[u8]) -> Result<Self> {
        let patch = Self::parse(path, bytes)?;
        let Some(named) = &patch.distributions else {
            return Ok(patch);
        };
        let known = Profile::names(host)?;
        let Some(unknown) = named.iter().find(|name| !known.contains(name)) else {
            return Ok(patch);
        };
        let place = match memchr::memmem::find(bytes, b"\ndistributions") {
            Some(line_end) => Place::at(path, bytes, line_end + 1),
            None => Place::file(path),
        };
        bail!(
            "{place}: {unknown:?} is no known distribution; choose from {}, or add its profile",
            known.join(", ")
        )
    }

    pub fn is_for(&self, profile: &Profile) -> bool {
        let named = self.distributions.as_ref();
        named.is_none_or(|named| named.contains(&profile.name))
    }

    /// Every flag that it writes or looks at.
    pub fn flags(&self) -> Vec<(Component, &str)> {
        let mut flags = Vec::new();
        for step in &self.steps {
            for op in &step.ops {
                if let Op::Rename(_, new) = op {
                    flags.push((step.component, new.as_str()));
                }
            }
            flags.push((step.component, &step.flag));
            if let Some((component, flag)) = &step.unless {
                flags.push((*component, flag));
            }
        }
        flags
    }

    pub(super) fn footprint(&self) -> Footprint<'_> {
        let mut footprint = Footprint::default();
        for step in &self.steps {
            for op in &step.ops {
                if let Op::Rename(_, new) = op {
                    footprint.add(step.component, new, Use::Other);
                }
                footprint.add(step.component, &step.flag, Use::of(op));
            }
            if step.if_value.is_some() {
                footprint.add(step.component, &step.flag, Use::Other);
            }
            if let Some((component, flag)) = &step.unless {
                footprint.add(*component, flag, Use::Read);
            }
        }
        footprint
    }

    /// Whether it has nothing to change, and nothing to complain of.
    pub(super) fn holds(&self, node: &Node) -> bool {
        let is_done = |step: &Step| step.ops_to_do(node).is_ok_and(|ops| ops.is_empty());
        self.steps.iter().all(is_done)
    }

    /// The edits that change something, and the node after them. Its scope is the caller's to check.
    pub fn applied<'n>(&self, node: &'n Node) -> Result<(Vec<Edit>, Cow<'n, Node>)> {
        let mut edits = Vec::new();
        let mut node = Cow::Borrowed(node);
        for step in &self.steps {
            let ops = step.ops_to_do(&node)?;
            if !ops.is_empty() {
                node.to_mut().edit_args_by_all(step.component, &ops)?;
                edits.extend(ops.into_iter().map(|op| Edit::Args(step.component, op)));
            }
        }
        Ok((edits, node))
    }
}
