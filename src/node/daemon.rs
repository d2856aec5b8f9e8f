//! One component on this node, and the settings that its sources give it. The fixes see sources only
//! through this.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::config::Config;
use super::sources::{Damage, DamageKind, Source, StaticPod, SystemdUnit};
use super::{Files, StartedBy};
use crate::kube::Component;
use crate::syntax::Place;
use crate::syntax::args::{Args, ArgsFile, Flag, Op, Syntax, Value};

#[derive(Clone, Debug)]
pub struct Daemon {
    pub component: Component,
    pub supervisor: StartedBy,
    /// In order of precedence: the last one wins.
    sources: Vec<Source>,
    syntax: Rc<Syntax>,
    /// What the sources hold. It is empty if one of them could not be read.
    pub(super) args: Args,
    /// The config files that the arguments name.
    pub(super) config: Rc<Config>,
    read_failure: Option<Damage>,
}

/// What a daemon would go by at its next start.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    pub value: Value,
    /// The line that has the last word or, for an unset value, the file that a new one would go to.
    pub origin: Place,
}

/// One of the places where a setting is given a value.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// False if the value depends on a command or a variable.
    pub known: bool,
    /// Whether an environment variable stands for the flag.
    pub is_variable: bool,
}

impl<'a> From<&'a Flag> for Assignment<'a> {
    fn from(flag: &'a Flag) -> Self {
        Self {
            name: &flag.name,
            value: flag.value(),
            known: flag.known,
            is_variable: flag.is_variable,
        }
    }
}

impl Daemon {
    pub(super) fn read(
        component: Component,
        supervisor: StartedBy,
        sources: Vec<Source>,
        syntax: Syntax,
        files: &Files,
    ) -> Self {
        let mut daemon = Self {
            component,
            supervisor,
            sources,
            syntax: Rc::new(syntax),
            args: Args { files: Vec::new() },
            config: Rc::default(),
            read_failure: None,
        };
        for source in &daemon.sources {
            match source.read(files, &daemon.syntax) {
                Ok(part) => daemon.args.files.extend(part),
                Err(damage) => {
                    daemon.args.files.clear();
                    daemon.read_failure = Some(damage);
                    break;
                }
            }
        }
        daemon
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the flags alone say. `setting` gives the value in force.
    pub fn flag(&self, name: &str) -> Setting {
        Setting {
            name: name.into(),
            value: self.args.get(name),
            origin: self.args.place(name),
        }
    }

    /// The value that the flag's own occurrences give. Unlike `flag`, this disregards a later word of unknown meaning,
    /// such as `$(cat more-flags)`.
    pub fn written(&self, name: &str) -> Value {
        self.args.written(name)
    }

    /// The value in force, from the written flag or the config files, if it is known and not empty.
    pub fn value(&self, name: &str) -> Option<String> {
        match self.over_config(name, self.written(name)) {
            Value::Known(value) if !value.is_empty() => Some(value),
            _ => None,
        }
    }

    pub fn origin(&self, name: &str) -> Place {
        match self.in_force_from_config(name) {
            Some(value) => value.origin.clone(),
            None => self.args.place(name),
        }
    }

    /// The origin of the last flag that matches.
    pub fn origin_where(&self, matches: impl Fn(Assignment) -> bool) -> Place {
        self.args.place_where(|flag| matches(flag.into()))
    }

    /// The origin of each of `assignments`.
    pub fn origins(&self) -> Vec<Place> {
        let mut places = self.args.places();
        places.extend(
            self.config_values_in_force()
                .map(|value| value.origin.clone()),
        );
        places
    }

    /// The name of each flag that is given, once, in the order of the sources.
    pub fn names(&self) -> Vec<&str> {
        self.args.names()
    }

    /// Each occurrence of each flag.
    pub fn flags(&self) -> impl Iterator<Item = Assignment<'_>> {
        self.args.flags().map(Assignment::from)
    }

    /// Each flag, and then each value that is in force from the config files.
    pub fn assignments(&self) -> impl Iterator<Item = Assignment<'_>> {
        let fields = self.config_values_in_force().map(|value| Assignment {
            name: value.field.flag,
            value: &value.text,
            known: true,
            is_variable: false,
        });
        self.args.flags().map(Assignment::from).chain(fields)
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether its sources give it nothing at all.
    pub fn is_empty(&self) -> bool {
        self.args.is_empty()
    }

    /// What the daemon gets if `value` is written, or why its sources cannot hold that.
    pub fn meaning_of(&self, value: &str) -> Result<String> {
        self.syntax.meaning_of(value)
    }

    /// A source that could not be read at all.
    pub fn read_failure(&self) -> Option<&Damage> {
        self.read_failure.as_ref()
    }

    /// A source that could not be read, or that is empty and should not be.
    pub fn damage(&self) -> Option<Damage> {
        if self.read_failure.is_some() {
            return self.read_failure.clone();
        }
        let path = self.dedicated_file()?;
        if !self.is_empty() {
            return None;
        }
        let text = self.dedicated_text()?;
        let kind = if text.windows(2).any(|pair| pair == b"\r-") {
            DamageKind::OneComment
        } else {
            DamageKind::Empty
        };
        Some(Damage {
            path: path.into(),
            kind,
        })
    }

    pub fn static_pod(&self) -> Option<&StaticPod> {
        match &self.sources[..] {
            [Source::StaticPod(pod)] => Some(pod),
            _ => None,
        }
    }

    pub(super) fn unit(&self) -> Option<&SystemdUnit> {
        match &self.sources[..] {
            [Source::SystemdUnit(unit)] => Some(unit),
            _ => None,
        }
    }

    pub fn is_static_pod(&self) -> bool {
        self.static_pod().is_some()
    }

    /// The file that holds all of its arguments and nothing else, if it has one.
    pub fn dedicated_file(&self) -> Option<&Path> {
        self.sources.iter().find_map(Source::dedicated_file)
    }

    pub fn dedicated_text(&self) -> Option<&[u8]> {
        let path = self.dedicated_file()?;
        let file = self.args.files.iter().find(|file| file.path == path)?;
        Some(file.bytes())
    }

    /// Whether the file is one that its settings were read from, or could not be read from.
    pub(super) fn reads(&self, path: &Path, files: &Files) -> bool {
        if self.reads_as_config(path, files) {
            return true;
        }
        match &self.read_failure {
            Some(damage) => files.are_one(&damage.path, path),
            None => self
                .args
                .files
                .iter()
                .any(|file| files.are_one(&file.path, path)),
        }
    }

    pub(super) fn reads_as_config(&self, path: &Path, files: &Files) -> bool {
        self.config.paths().any(|own| files.are_one(own, path))
    }

    /// The files that its settings come from.
    pub fn source_files(&self) -> Vec<PathBuf> {
        let args_files = self.args.files.iter().map(|file| file.path.as_path());
        args_files
            .chain(self.config.paths())
            .map(Path::to_owned)
            .collect()
    }

    /// Where a flag stands, to end the advice "write each flag as --name=value".
    pub fn flag_position(&self) -> &'static str {
        self.sources.last().map_or("", Source::flag_position)
    }

    /// Whether its `--advertise-address` is known to be this node's own, and in the serving certificate.
    pub fn advertises_own_address(&self) -> bool {
        self.sources.iter().any(Source::advertises_own_address)
    }

    /// The daemon as it would be after `op`.
    pub fn edited(&self, op: &Op) -> Result<Self> {
        self.edited_by_all(std::slice::from_ref(op))
    }

    /// Whether `op` is possible and would change nothing.
    pub fn already_has(&self, op: &Op) -> bool {
        if self.involves_config(op) {
            return self.is_in_force(op);
        }
        self.args.already_has(op)
    }

    pub fn edited_by_all(&self, ops: &[Op]) -> Result<Self> {
        let mut daemon = self.clone();
        // Edits to the flags alone cost least when they are done together.
        let mut done = 0;
        for (index, op) in ops.iter().enumerate() {
            if daemon.involves_config(op) {
                daemon.args = daemon.args.edited_by_all(&ops[done..index])?;
                daemon = daemon.edited_with_config(op)?;
                done = index + 1;
            }
        }
        daemon.args = daemon.args.edited_by_all(&ops[done..])?;
        Ok(daemon)
    }

    /// The daemon as it would be if `text` were all of its arguments. Variables such as `${SNAP_DATA}` stay as they
    /// are written, so that a value can be copied from it.
    pub fn with_text(&self, name: &Path, text: &[u8]) -> Self {
        let mut syntax = Syntax::clone(&self.syntax);
        for (variable, value) in &mut syntax.vars {
            *value = format!("${{{variable}}}");
        }
        let file = ArgsFile::parse(name.into(), Rc::new(syntax), text.into());
        Self {
            config: Rc::default(),
            read_failure: None,
            ..self.with_args(Args { files: vec![file] })
        }
    }

    pub(super) fn with_args(&self, args: Args) -> Self {
        Self {
            component: self.component,
            supervisor: self.supervisor.clone(),
            sources: self.sources.clone(),
            syntax: self.syntax.clone(),
            args,
            config: self.config.clone(),
            read_failure: self.read_failure.clone(),
        }
    }

    /// Whether all of its settings can be made out.
    pub fn is_readable(&self) -> bool {
        self.read_failure.is_none()
            && self.syntax_error().is_none()
            && self.config.faults.is_empty()
            && self.hidden_command().is_none()
    }

    /// Where and why the daemon's own reader gives up.
    pub fn syntax_error(&self) -> Option<(Place, &'static str)> {
        self.args.files.iter().find_map(ArgsFile::error)
    }
}
