//! A file that says which args file each component reads, as MicroK8s' `args/kubelite` does.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use serde::Deserialize;

use super::{ArgsFileSource, Damage, Source};
use crate::kube::Component;
use crate::node::profile::DaemonSpec;
use crate::node::{Files, Node, Profile};
use crate::syntax::Place;
use crate::syntax::args::{Args, ArgsFile, Dialect, Syntax, Value};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgsIndex {
    /// The shell reads it.
    file: PathBuf,
    /// The flag that names each component's file.
    flags: BTreeMap<Component, String>,
    /// The rest of the flags that its reader has. Without them, no flag is judged.
    #[serde(rename = "other-flags")]
    other_flags: Option<Vec<String>>,
}

impl Node {
    /// The flags in the index that its reader does not have.
    pub fn foreign_index_flags(&self) -> Vec<(String, Place)> {
        let Some(index) = &self.profile.layout(self.minor).args_index else {
            return Vec::new();
        };
        let Some(other_flags) = &index.other_flags else {
            return Vec::new();
        };
        let Ok(args) = index.read(&self.profile, &self.files) else {
            return Vec::new();
        };
        let mut names = args.names();
        names.retain(|name| {
            !index
                .flags
                .values()
                .chain(other_flags)
                .any(|own| own == name)
        });
        let with_place = |name: &str| (name.to_owned(), args.place(name));
        names.into_iter().map(with_place).collect()
    }
}

impl ArgsIndex {
    /// Points each daemon at the file that the index names for it. Without the index or the flag, its file stays.
    pub(in crate::node) fn redirect(
        &self,
        daemons: &mut [DaemonSpec],
        profile: &Profile,
        files: &Files,
    ) {
        let index = self.read(profile, files);
        for daemon in daemons {
            let Some(flag) = self.flags.get(&daemon.component) else {
                continue;
            };
            for source in &mut daemon.sources {
                let Source::ArgsFile(source) = source else {
                    continue;
                };
                match &index {
                    Ok(index) => follow(source, index, flag, profile, files),
                    Err(damage) => source.index_damage = Some(damage.clone()),
                }
            }
        }
    }

    fn read(&self, profile: &Profile, files: &Files) -> Result<Args, Damage> {
        let content = files.read(&self.file);
        let content = content.map_err(|error| Damage::unreadable(&self.file, &error))?;
        let mut syntax = Syntax::plain(Dialect::Bash);
        syntax.vars.extend(profile.snap_variables());
        let file = ArgsFile::parse(
            self.file.clone(),
            Rc::new(syntax),
            content.unwrap_or_default(),
        );
        match file.error() {
            Some((place, why)) => Err(Damage::broken(place, why, "correct the file")),
            None => Ok(Args { files: vec![file] }),
        }
    }
}

fn follow(source: &mut ArgsFileSource, index: &Args, flag: &str, profile: &Profile, files: &Files) {
    match index.written(flag) {
        Value::Known(named) if !named.is_empty() => {
            let working_folder = profile.snap_data().unwrap_or_else(|| "/".into());
            let path: PathBuf = working_folder.join(named).components().collect();
            // The usual file keeps its usual name, by which the history knows it.
            if path != source.path && !files.are_one(&path, &source.path) {
                source.path = path;
            }
        }
        Value::Known(_) | Value::Unset => {}
        Value::Unknown(_) => {
            let why = format!("the path in --{flag} depends on a command or a variable");
            source.index_damage = Some(Damage::unknown(index.place(flag), why));
        }
    }
}
