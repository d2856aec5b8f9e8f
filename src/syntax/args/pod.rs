//! A static pod's arguments. The editors see them as a list with one on each line, and each splice to that list is
//! carried over to the manifest's items.

use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::file::{ArgsFile, Splice};
use super::word::{self, Lexed, Partial, Word};
use super::{Args, Syntax, Value, items};
use crate::kube::{Component, go};
use crate::syntax::pod::{Listener, Manifest, WantedItem};

/// Stands for a line feed inside an item. No argument can hold one of its own.
const INNER_LINE_FEED: &str = "\0";
const UNREADABLE: &str = "the manifest cannot be read";
const NOT_IN_PLACE: &str = "the item cannot be edited in place";

impl ArgsFile {
    pub fn of_pod(path: PathBuf, syntax: Rc<Syntax>, bytes: Rc<[u8]>) -> Result<Self> {
        let name = syntax.component.map_or("", Component::name);
        let manifest = Manifest::parse(&path, bytes, name)?;
        Ok(Self::of_manifest(path, syntax, manifest))
    }

    pub(super) fn of_pod_or_error(path: PathBuf, syntax: Rc<Syntax>, bytes: Rc<[u8]>) -> Self {
        Self::of_pod(path.clone(), syntax.clone(), bytes.clone()).unwrap_or_else(|_| {
            let lexed = Lexed {
                error: Some((0, UNREADABLE)),
                ..Lexed::default()
            };
            Self::of_words(path, syntax, bytes, lexed)
        })
    }

    fn of_manifest(path: PathBuf, syntax: Rc<Syntax>, manifest: Manifest) -> Self {
        let mut list = Vec::new();
        let mut origin = Vec::new();
        let mut lexed = Lexed::default();
        let lines = word::LineIndex::new(manifest.bytes());
        let mut line = manifest.command_place().line.unwrap_or(1) as u32;
        match manifest.arguments() {
            Some(arguments) => {
                for item in arguments {
                    let start = list.len();
                    list.extend(item.text.replace('\n', INNER_LINE_FEED).bytes());
                    let partial = expand(&item.text, start, &manifest);
                    lexed.words.push(partial.finish(list.len()));
                    list.push(b'\n');
                    line = lines.number(item.span.start) as u32;
                    origin.resize(list.len(), line);
                }
            }
            None => lexed.words.push(Word {
                span: 0..0,
                text: manifest.command().join(" "),
                known: false,
            }),
        }
        origin.push(line);
        // A script that starts like a flag is still no flag.
        if manifest.arguments().is_none() {
            lexed.words[0].text.insert(0, ' ');
        }
        Self {
            origin: Some(origin.into()),
            manifest: Some(Rc::new(manifest)),
            ..Self::of_words(path, syntax, list.into(), lexed)
        }
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_deref()
    }

    pub(super) fn ensure_runs_its_component(&self) -> Result<()> {
        if let Some(manifest) = self.manifest()
            && manifest.arguments().is_none()
        {
            bail!(
                "{}: the container runs a shell or another program, so the arguments cannot be known; edit them \
                 by hand",
                manifest.command_place()
            );
        }
        Ok(())
    }

    /// The pod after `splices`, which are in order, and which turn its list into `list`.
    pub(super) fn with_list(
        &self,
        manifest: &Manifest,
        splices: &[Splice],
        list: &[u8],
        origin: Rc<[u32]>,
    ) -> Self {
        let wanted = wanted_items(&self.bytes, splices, list);
        match manifest.with_arguments(&wanted) {
            Some(edited) => self.with_manifest(edited, Some(origin)),
            None => {
                let mut refused = self.clone();
                let at = splices.first().map_or(0, |(range, _)| range.start);
                refused.lexed.error = Some((at, NOT_IN_PLACE));
                refused
            }
        }
    }

    fn with_manifest(&self, manifest: Manifest, origin: Option<Rc<[u32]>>) -> Self {
        Self {
            origin,
            ..Self::of_manifest(self.path.clone(), self.syntax.clone(), manifest)
        }
    }
}

impl Args {
    /// These arguments, with a pod's probes moved from where it listened under `before`.
    pub fn with_probes_moved(mut self, before: &Self) -> Result<Self> {
        let [file] = &self.files[..] else {
            return Ok(self);
        };
        let Some(manifest) = file.manifest() else {
            return Ok(self);
        };
        let [old, new] = [before, &self].map(|args| args.listener(file.syntax.component));
        if old != new {
            // A refusal should give the line as it was before the edit.
            if let Some(unedited) = before.files[0].manifest() {
                unedited.with_probes_moved(old, new)?;
            }
            let moved = manifest.with_probes_moved(old, new)?;
            self.files[0] = file.with_manifest(moved, file.origin.clone());
        }
        Ok(self)
    }

    pub fn listener(&self, component: Option<Component>) -> Listener {
        if component == Some(Component::Etcd) {
            // Its probes ask where it serves its metrics.
            let urls = self.value("listen-metrics-urls").unwrap_or_default();
            let url = items(&urls).next().and_then(go::server_url);
            let bound = url
                .and_then(|url| url.address())
                .filter(|address| !address.is_unspecified());
            return Listener {
                port: url.map(|url| url.port),
                bound,
                advertised: None,
            };
        }
        let default_port = match component {
            Some(Component::ControllerManager) => 10257,
            Some(Component::Scheduler) => 10259,
            _ => 6443,
        };
        let port = match self.written("secure-port") {
            Value::Unset => Some(default_port),
            value => value.known().and_then(|port| port.parse().ok()),
        };
        let address = |name| {
            let address: Option<IpAddr> = self.value(name)?.parse().ok();
            address.filter(|address| !address.is_unspecified())
        };
        Listener {
            port: port.filter(|&port| port != 0),
            bound: address("bind-address"),
            advertised: address("advertise-address"),
        }
    }
}

/// The lines of `new`. One is an old item if it ends in a line feed that the splices left alone.
fn wanted_items(old: &[u8], splices: &[Splice], new: &[u8]) -> Vec<WantedItem> {
    let mut old_ends = word::find_all(old, b"\n").enumerate().peekable();
    let mut sources = Vec::new();
    for (range, text) in splices {
        while let Some((index, _)) = old_ends.next_if(|&(_, at)| at < range.start) {
            sources.push(Some(index));
        }
        while old_ends.next_if(|&(_, at)| at < range.end).is_some() {}
        sources.extend(word::find_all(text, b"\n").map(|_| None));
    }
    sources.extend(old_ends.map(|(index, _)| Some(index)));
    let wanted = |(was, (_, line))| WantedItem {
        was,
        text: String::from_utf8_lossy(line).replace(INNER_LINE_FEED, "\n"),
    };
    sources
        .into_iter()
        .zip(word::lines(new))
        .map(wanted)
        .collect()
}

/// The kubelet makes `$` of `$$`, and leaves `$(NAME)` alone unless the container has such a variable.
fn expand(text: &str, start: usize, manifest: &Manifest) -> Partial {
    let mut partial = Partial::at(start);
    let mut rest = text;
    while let Some((plain, after)) = rest.split_once('$') {
        partial.text.extend(plain.bytes());
        partial.text.push(b'$');
        rest = after.strip_prefix('$').unwrap_or(after);
        if let Some((name, _)) = after
            .strip_prefix('(')
            .and_then(|open| open.split_once(')'))
            && manifest.may_define(name)
        {
            partial.known = false;
        }
    }
    partial.text.extend(rest.bytes());
    partial
}

/// What the daemon gets if `value` is written into an item.
pub(super) fn meaning_of(value: &str) -> Result<String> {
    let is_forbidden = |c: char| c.is_control() || (c.is_whitespace() && c != ' ');
    if let Some(c) = value.chars().find(|&c| is_forbidden(c)) {
        bail!("a static pod's command cannot hold a value with {c:?} in it");
    }
    if value.contains("$(") || value.contains("$$") {
        bail!("the kubelet would expand $( or $$ in a static pod's command; edit the item by hand");
    }
    Ok(value.into())
}
