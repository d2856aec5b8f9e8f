//! The command of a static pod's first container, as kubeadm writes it. It is read, and never edited.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::{Damage, Editing, HandEdit};
use crate::node::Files;
use crate::syntax::args::{ArgsFile, Dialect, Syntax};
use crate::syntax::yaml::Yaml;

pub const EDITING: Editing = Editing::ByHand(HandEdit {
    source: "static pod",
    owner: "kubeadm",
    kept_in: "apiServer.extraArgs",
});
pub const FLAG_POSITION: &str = "as one item of the command";

#[derive(Clone, Debug, PartialEq)]
pub struct StaticPod {
    pub manifest: PathBuf,
}

impl StaticPod {
    pub fn read(&self, files: &Files, syntax: &Syntax) -> Result<ArgsFile, Damage> {
        let lines = self
            .arguments(files)
            .map_err(|error| Damage::unreadable(&self.manifest, &error))?;
        let syntax = Syntax {
            dialect: Dialect::Kubelite,
            vars: Default::default(),
            ..syntax.clone()
        };
        let bytes = lines.as_bytes().into();
        Ok(ArgsFile::parse(
            self.manifest.clone(),
            Rc::new(syntax),
            bytes,
        ))
    }

    /// The version in the image's tag.
    pub fn version(&self, files: &Files) -> Option<String> {
        let manifest = self.parse(files).ok()?;
        let image = self.container(&manifest).ok()?.at(&["image"]).text()?;
        let without_digest = image.split('@').next()?;
        let (_, version) = without_digest.rsplit_once(":v")?;
        Some(version.to_owned())
    }

    /// One on each line, without the program's name.
    fn arguments(&self, files: &Files) -> Result<String> {
        let manifest = self.parse(files)?;
        let container = self.container(&manifest)?;
        let command = container.at(&["command"]).items();
        let args = container.at(&["args"]).items();
        let words = command.iter().chain(args).filter_map(Yaml::text);
        Ok(words.skip(1).collect::<Vec<_>>().join("\n"))
    }

    fn parse(&self, files: &Files) -> Result<Yaml> {
        Yaml::parse(&self.manifest, &files.require(&self.manifest)?)
    }

    fn container<'a>(&self, manifest: &'a Yaml) -> Result<&'a Yaml> {
        let first = manifest.at(&["spec", "containers"]).items().first();
        first.with_context(|| format!("{} lists no container", self.manifest.display()))
    }
}
