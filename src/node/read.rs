//! Reads a node: its version, role, host name and args files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::profile::{Environment, Profile};
use super::{Files, Node, Unreadable};
use crate::host::{Disk, Snap, command};
use crate::kube::{Component, Minor, Role};
use crate::syntax::args::{Args, ArgsFile, Dialect, Syntax};
use crate::syntax::yaml::Yaml;

type DropIn = (PathBuf, Rc<[u8]>);

impl Node {
    /// With `track`, as if that version were installed.
    pub fn read(disk: &Disk, profile: Rc<Profile>, track: Option<Minor>) -> Result<Self> {
        let files = Files::new(disk.clone());
        let manifest = profile
            .apiserver_manifest
            .as_deref()
            .filter(|path| disk.exists(path));
        let worker = match &profile.worker_if {
            Some(marker) => disk
                .metadata(marker)
                .with_context(|| cannot_look(marker))?
                .is_some(),
            None => profile.apiserver_manifest.is_some() && manifest.is_none(),
        };
        let pod = manifest
            .map(|path| static_pod(&files, path).map_err(|error| Unreadable::new(path, &error)));
        let image_tag = pod.as_ref().and_then(|pod| pod.as_ref().ok()?.1.clone());
        let version = installed_version(disk, &profile)?.or(image_tag);
        let mut node = Self {
            minor: track.or(version.as_deref().and_then(Minor::of_release)),
            version,
            revision: profile.snap_data().and_then(|link| disk.link_name(&link)),
            role: if worker {
                Role::Worker
            } else {
                Role::ControlPlane
            },
            hostname: hostname(disk),
            args: BTreeMap::new(),
            static_apiserver: pod.map(|pod| pod.map(|(args, _)| Rc::new(args))),
            files,
            profile,
        };
        node.read_args();
        Ok(node)
    }

    /// The node as it is on disk now.
    pub fn read_again(&self) -> Result<Self> {
        Self::read(&self.files.disk, self.profile.clone(), None)
    }

    pub(super) fn read_args(&mut self) {
        let components = self.profile.layout(self.minor).services.values().flatten();
        let read: Vec<_> = components
            .map(|&component| (component, self.read_component(component).map(Rc::new)))
            .collect();
        self.args.extend(read);
    }

    fn read_component(&self, component: Component) -> Result<Args, Unreadable> {
        let syntax = self.syntax(component);
        let Some(folder) = &self.profile.args_folder else {
            let drop_ins = self.drop_ins()?;
            let files = self
                .profile
                .environment
                .iter()
                .filter_map(|layer| self.read_layer(layer, &syntax, &drop_ins).transpose());
            return Ok(Args {
                files: files.collect::<Result<_, _>>()?,
            });
        };
        let path = folder.join(component.name());
        match self.files.read(&path) {
            Ok(Some(bytes)) => Ok(Args {
                files: vec![ArgsFile::parse(path, Rc::new(syntax), bytes)],
            }),
            Ok(None) => Err(Unreadable {
                reason: format!("{} is missing", path.display()),
                path,
                missing: true,
            }),
            Err(error) => Err(Unreadable::new(&path, &error)),
        }
    }

    /// The kubelet's drop-ins, the one that has the last word first. A later folder hides a file of the same name.
    fn drop_ins(&self) -> Result<Vec<DropIn>, Unreadable> {
        let listed = |folder: &PathBuf| {
            self.files
                .disk
                .list_by_extension(folder, "conf")
                .unwrap_or_default()
        };
        let paths = self.profile.drop_ins.iter().flat_map(listed);
        let mut by_name = BTreeMap::new();
        by_name.extend(paths.map(|path| {
            (
                path.file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
                path,
            )
        }));
        // A link to /dev/null masks a drop-in.
        let unmasked = |path: &PathBuf| {
            !self
                .files
                .disk
                .resolve(path)
                .is_ok_and(|target| target == Path::new("/dev/null"))
        };
        by_name
            .into_values()
            .rev()
            .filter(unmasked)
            .map(|path| Ok((path.clone(), self.optional(&path)?)))
            .collect()
    }

    fn optional(&self, path: &Path) -> Result<Rc<[u8]>, Unreadable> {
        Ok(self
            .files
            .read(path)
            .map_err(|error| Unreadable::new(path, &error))?
            .unwrap_or_default())
    }

    /// One part of the command line: from its environment file, which is optional, or else from a drop-in.
    fn read_layer(
        &self,
        layer: &Environment,
        syntax: &Syntax,
        drop_ins: &[DropIn],
    ) -> Result<Option<ArgsFile>, Unreadable> {
        let parse = |path: &PathBuf, dialect, bytes| {
            let syntax = Syntax {
                dialect,
                variable: layer.variable.clone(),
                ..syntax.clone()
            };
            ArgsFile::parse(path.clone(), Rc::new(syntax), bytes)
        };
        // Debian's and Red Hat's packages name different files, and neither need exist.
        let is_named = |path: &PathBuf| {
            drop_ins
                .iter()
                .any(|(_, unit)| names_environment_file(unit, path))
        };
        let path = layer
            .files
            .iter()
            .min_by_key(|path| (!is_named(path), !self.files.disk.exists(path)));
        let file = path
            .map(|path| Ok(parse(path, syntax.dialect, self.optional(path)?)))
            .transpose()?;
        let units = drop_ins
            .iter()
            .map(|(path, unit)| parse(path, Dialect::Unit, unit.clone()));
        Ok(file
            .clone()
            .into_iter()
            .chain(units)
            .find(ArgsFile::assigns)
            .or(file))
    }

    /// How this component's file is read on this track.
    pub fn syntax(&self, component: Component) -> Syntax {
        let mut syntax = Syntax::plain(self.profile.layout(self.minor).dialect);
        syntax.component = Some(component);
        syntax.vars.extend(self.profile.snap_variables());
        syntax.quote_values = self.profile.quote_values;
        syntax.empty_is_fatal = component == Component::Kubelet;
        syntax.underscore_is_fatal =
            component != Component::Kubelet && self.minor.is_some_and(|minor| minor <= Minor(22));
        syntax
    }
}

fn names_environment_file(unit: &[u8], path: &Path) -> bool {
    let unit = String::from_utf8_lossy(unit);
    let mut named = unit
        .lines()
        .filter_map(|line| line.trim().strip_prefix("EnvironmentFile="));
    named.any(|name| Path::new(name.trim_start_matches('-')) == path)
}

fn cannot_look(path: &Path) -> String {
    format!("cannot look for {}; run as root", path.display())
}

fn installed_version(disk: &Disk, profile: &Profile) -> Result<Option<String>> {
    let version = match &profile.snap {
        Some(snap) => {
            let description = disk.read(format!("/snap/{snap}/current/meta/snap.yaml").as_ref())?;
            description.and_then(|description| Snap::field(&description, "version"))
        }
        None if disk.is_live() => {
            let shown = command::read("kubelet", &["--version"], 5)
                .inspect_err(|error| log::debug!("{error:#}"));
            shown
                .ok()
                .and_then(|shown| shown.split_whitespace().last().map(str::to_owned))
        }
        None => None,
    };
    Ok(version.map(|version| version.trim_start_matches('v').to_owned()))
}

fn hostname(disk: &Disk) -> Option<String> {
    if disk.is_live() {
        return Some(
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
        );
    }
    let bytes = disk.read(Path::new("/etc/hostname")).ok()??;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
}

/// The API server's flags and image tag, from kubeadm's manifest.
fn static_pod(files: &Files, path: &Path) -> Result<(Args, Option<String>)> {
    let manifest = Yaml::parse(path, &files.require(path)?)?;
    let container = manifest.at(&["spec", "containers"]).items().first();
    let container = container.with_context(|| format!("{} lists no container", path.display()))?;
    let words = ["command", "args"]
        .into_iter()
        .flat_map(|key| container.at(&[key]).items())
        .filter_map(Yaml::text);
    let lines: Vec<&str> = words.skip(1).collect();
    let syntax = Rc::new(Syntax {
        component: Some(Component::ApiServer),
        ..Syntax::plain(Dialect::Kubelite)
    });
    let file = ArgsFile::parse(path.into(), syntax, lines.join("\n").as_bytes().into());
    let image = container
        .at(&["image"])
        .text()
        .and_then(|image| image.split('@').next());
    let tag = image
        .and_then(|image| image.rsplit_once(":v"))
        .map(|(_, tag)| tag.to_owned());
    Ok((Args { files: vec![file] }, tag))
}
