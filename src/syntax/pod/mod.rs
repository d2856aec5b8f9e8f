//! A static pod's manifest: the container of one component, and each item of its `command` and `args`.

mod items;
mod parts;
mod probes;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};

use super::Place;
use super::yaml::{NOTHING, Scalar, Shape, Yaml};
use crate::kube::Minor;

pub use items::WantedItem;
pub use probes::{HttpProbe, Listener};

/// A tag with a lower number is taken for its maker's own.
const OLDEST_IN_A_TAG: Minor = Minor(13);

#[derive(Debug)]
pub struct Manifest {
    path: PathBuf,
    bytes: Rc<[u8]>,
    /// The name of the component, which is also that of its container and its program.
    name: &'static str,
    pub document: Yaml,
    /// The items of `command`, and then those of `args`.
    items: Vec<Scalar>,
    /// How many of them are `command`'s.
    command_length: usize,
}

/// A folder or a file of the host, and where the container sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub in_container: PathBuf,
    /// Nothing, if the volume is not a `hostPath`.
    pub on_host: Option<PathBuf>,
    pub is_read_only: bool,
}

impl Manifest {
    /// Errors give the line and never the text, which may be a secret.
    pub fn parse(path: &Path, bytes: Rc<[u8]>, name: &'static str) -> Result<Self> {
        let document = Yaml::parse(path, &bytes)?;
        let mut manifest = Self {
            path: path.into(),
            bytes,
            name,
            document,
            items: Vec::new(),
            command_length: 0,
        };
        if !manifest.container().is_map() {
            bail!(
                "{}: the manifest lists no container; restore it",
                manifest.place_of(manifest.document.at(&["spec"]))
            );
        }
        manifest.items = manifest.strings("command")?;
        manifest.command_length = manifest.items.len();
        let args = manifest.strings("args")?;
        manifest.items.extend(args);
        Ok(manifest)
    }

    pub fn container(&self) -> &Yaml {
        let containers = self.document.at(&["spec", "containers"]).items();
        let is_named = |container: &&Yaml| container.at(&["name"]).text() == Some(self.name);
        let named = containers.iter().find(is_named);
        named.or(containers.first()).unwrap_or(&NOTHING)
    }

    /// A sidecar may answer the probes in the component's place.
    pub fn has_one_container(&self) -> bool {
        self.document.at(&["spec", "containers"]).items().len() == 1
    }

    fn strings(&self, key: &str) -> Result<Vec<Scalar>> {
        let list = self.container().at(&[key]);
        if !list.is_null() && !matches!(list.shape, Shape::List(_)) {
            bail!(
                "{}: {key} is not a list; write each argument as an item",
                self.place_of(list)
            );
        }
        let mut strings: Vec<Scalar> = Vec::new();
        for item in list.items() {
            let before_it = || match strings.last() {
                Some(previous) => self.place(previous),
                None => self.place_of(self.container()),
            };
            match &item.shape {
                Shape::Scalar(scalar) if scalar.value.is_string() => {
                    strings.push(scalar.clone());
                }
                _ if item.is_null() => bail!(
                    "{}: an item of {key} after this line is empty; delete it",
                    before_it()
                ),
                Shape::Map(_) if item.scalars().is_empty() => bail!(
                    "{}: an item of {key} after this line ends in a colon, so it is not a string and the kubelet \
                     refuses the manifest; put it in quotes",
                    before_it()
                ),
                _ => bail!(
                    "{}: an item of {key} is not a string, so the kubelet refuses the manifest; put it in quotes",
                    self.place_of(item)
                ),
            }
        }
        Ok(strings)
    }

    fn written(&self, scalar: &Scalar) -> &[u8] {
        &self.bytes[scalar.span.clone()]
    }

    fn place(&self, scalar: &Scalar) -> Place {
        Place::at(&self.path, &self.bytes, scalar.span.start)
    }

    /// The first line that holds something of `value`.
    pub fn place_of(&self, value: &Yaml) -> Place {
        let starts = value.scalars().into_iter().map(|scalar| scalar.span.start);
        Place::at(&self.path, &self.bytes, starts.min().unwrap_or(0))
    }

    pub fn bytes(&self) -> &Rc<[u8]> {
        &self.bytes
    }

    /// `command` and `args` as they are written, with the program.
    pub fn command(&self) -> Vec<String> {
        self.items.iter().map(|item| item.text.clone()).collect()
    }

    /// The component's arguments. Nothing, if the container runs something else, such as a shell.
    pub fn arguments(&self) -> Option<&[Scalar]> {
        let (first, rest) = self.items.split_first()?;
        if first.text.rsplit('/').next() == Some(self.name) {
            return Some(rest);
        }
        let runs_entry_point = self.command_length == 0 && first.text.starts_with("--");
        if runs_entry_point {
            return Some(&self.items);
        }
        None
    }

    /// The line of the program.
    pub fn command_place(&self) -> Place {
        match self.items.first() {
            Some(program) => self.place(program),
            None => self.place_of(self.container()),
        }
    }

    /// Whether the kubelet may replace `$(variable)`.
    pub fn may_define(&self, variable: &str) -> bool {
        let container = self.container();
        let is_it = |entry: &Yaml| entry.at(&["name"]).text() == Some(variable);
        container.at(&["env"]).items().iter().any(is_it)
            || !container.at(&["envFrom"]).items().is_empty()
            // Every container is told of the `kubernetes` Service.
            || variable.starts_with("KUBERNETES_SERVICE_")
            || variable.starts_with("KUBERNETES_PORT")
    }

    /// The version of Kubernetes in the image's tag.
    pub fn version(&self) -> Option<&str> {
        self.tag()?
            .strip_prefix('v')
            .filter(|_| !self.has_own_versions())
    }

    /// Whether the image's tag is a number of its maker's, which says nothing of the Kubernetes in it.
    pub fn has_own_versions(&self) -> bool {
        let Some(tag) = self.tag() else {
            return false;
        };
        let name = self.image().and_then(|image| image.rsplit('/').next());
        let is_a_release = Minor::of_release(tag).is_some_and(|minor| minor >= OLDEST_IN_A_TAG);
        !is_a_release || !name.is_some_and(|name| name.contains("kube"))
    }

    pub fn tag(&self) -> Option<&str> {
        let name_and_tag = self.image()?.split('@').next()?.rsplit('/').next()?;
        Some(name_and_tag.split_once(':')?.1)
    }

    /// Whether this is the component's pod, by its container or its program.
    pub fn runs_its_component(&self) -> bool {
        let program = self.items.first().and_then(|it| it.text.rsplit('/').next());
        program == Some(self.name) || self.container().at(&["name"]).text() == Some(self.name)
    }

    /// Each item of `volumeMounts`, with the volume that it names.
    pub fn mounted_volumes(&self) -> Vec<(&Yaml, Option<&Yaml>)> {
        let volumes = self.document.at(&["spec", "volumes"]).items().iter();
        let by_name: HashMap<_, _> = volumes.map(|it| (it.at(&["name"]).text(), it)).collect();
        let mounts = self.container().at(&["volumeMounts"]).items().iter();
        mounts
            .map(|it| (it, by_name.get(&it.at(&["name"]).text()).copied()))
            .collect()
    }

    pub fn mounts(&self) -> Vec<Mount> {
        let mut mounts = Vec::new();
        for (mount, volume) in self.mounted_volumes() {
            let Some(in_container) = mount.at(&["mountPath"]).text() else {
                continue;
            };
            let volume = volume.unwrap_or(&NOTHING);
            let mut on_host = volume.at(&["hostPath", "path"]).text().map(PathBuf::from);
            if let Some(path) = &mut on_host
                && let Some(below) = mount.at(&["subPath"]).text()
            {
                path.push(below);
            }
            mounts.push(Mount {
                in_container: in_container.into(),
                on_host,
                is_read_only: mount.at(&["readOnly"]).to_json() == true,
            });
        }
        mounts
    }
}
