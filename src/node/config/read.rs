//! Finds and reads the config files that a daemon's flags name.

use std::path::{Path, PathBuf};

use super::Config;
use crate::host::is_run_time_path;
use crate::kube::{Component, Minor};
use crate::node::{Daemon, Node};
use crate::syntax::args::Value;
use crate::syntax::yaml::{Document, Malformed};

const FIRST_WITH_DROP_INS: Minor = Minor(28);

/// A config file, or a folder of them, that cannot be read.
#[derive(Clone, Debug)]
pub struct ConfigFault {
    pub path: PathBuf,
    pub kind: ConfigFaultKind,
    /// Names the file, and the line if there is one.
    pub problem: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigFaultKind {
    Missing,
    Empty,
    /// A folder, or text that the daemon is sure to refuse.
    Malformed,
    /// The daemon's own reader may be more lenient than ours.
    Unreadable,
    /// The flag's value depends on a command or a variable. The path is that of the flag's file.
    UnknownPath,
}

struct ConfigReader<'a> {
    node: &'a Node,
    daemon: &'a Daemon,
    documents: Vec<Document>,
    faults: Vec<ConfigFault>,
}

impl Node {
    pub(in crate::node) fn read_config(&self, daemon: &Daemon) -> Config {
        let component = daemon.component;
        if !matches!(component, Component::Kubelet | Component::Proxy)
            || daemon.read_failure().is_some()
        {
            return Config::default();
        }
        let mut reader = ConfigReader {
            node: self,
            daemon,
            documents: Vec::new(),
            faults: Vec::new(),
        };
        let main = reader
            .path_in("config")
            .or_else(|| self.assumed_config(daemon));
        if let Some(path) = &main {
            reader.read_file(path);
        }
        let has_drop_ins = self.minor.is_none_or(|minor| minor >= FIRST_WITH_DROP_INS);
        if component == Component::Kubelet
            && has_drop_ins
            && let Some(folder) = reader.path_in("config-dir")
        {
            reader.read_drop_ins(&folder);
        }
        Config::new(component, main, reader.documents, reader.faults)
    }

    /// The profile's file, for a kubelet whose whole command we evidently do not see.
    fn assumed_config(&self, daemon: &Daemon) -> Option<PathBuf> {
        let path = self.profile.kubelet_config.as_ref()?;
        let is_unset = |name| daemon.written(name) == Value::Unset;
        let is_partial =
            daemon.component == Component::Kubelet && is_unset("config") && is_unset("kubeconfig");
        (is_partial && self.files.disk.exists(path)).then(|| path.clone())
    }
}

impl ConfigReader<'_> {
    fn path_in(&mut self, flag: &str) -> Option<PathBuf> {
        match self.daemon.written(flag) {
            Value::Known(path) if !path.is_empty() => {
                Some(self.node.daemon_path(self.daemon, &path))
            }
            Value::Known(_) | Value::Unset => None,
            Value::Unknown(_) => {
                let origin = self.daemon.origin(flag);
                let problem =
                    format!("{origin}: the path in --{flag} depends on a command or variable");
                self.fail(&origin.file, ConfigFaultKind::UnknownPath, problem);
                None
            }
        }
    }

    fn read_file(&mut self, path: &Path) {
        let document = match self.node.files.read(path) {
            Ok(None) => return self.miss(path),
            Ok(Some(bytes)) if bytes.is_empty() && self.daemon.component == Component::Kubelet => {
                return self.fail(
                    path,
                    ConfigFaultKind::Empty,
                    format!("{} is empty", path.display()),
                );
            }
            Ok(Some(bytes)) => Document::parse(path, bytes),
            Err(why) => Err(why),
        };
        match document {
            Ok(document) => self.documents.push(document),
            Err(why) if why.is::<Malformed>() || self.node.files.disk.is_folder(path) => {
                self.fail(path, ConfigFaultKind::Malformed, format!("{why:#}"));
            }
            Err(why) => self.fail(path, ConfigFaultKind::Unreadable, format!("{why:#}")),
        }
    }

    fn read_drop_ins(&mut self, folder: &Path) {
        match self.node.files.disk.metadata(folder) {
            Ok(None) => self.miss(folder),
            _ => self.walk(folder),
        }
    }

    /// As the kubelet walks: by name, into folders but not through links to them, and hidden files too.
    fn walk(&mut self, path: &Path) {
        let disk = &self.node.files.disk;
        if disk.is_folder(path) && disk.link_name(path).is_none() {
            match self.node.files.list(path) {
                Ok(entries) => entries.iter().for_each(|entry| self.walk(entry)),
                Err(why) => self.fail(path, ConfigFaultKind::Unreadable, format!("{why:#}")),
            }
        } else if path.as_os_str().as_encoded_bytes().ends_with(b".conf") {
            self.read_file(path);
        }
    }

    fn miss(&mut self, path: &Path) {
        if is_run_time_path(path) && !self.node.files.disk.is_live() {
            let problem = format!("{} is made at boot", path.display());
            return self.fail(path, ConfigFaultKind::Unreadable, problem);
        }
        self.fail(
            path,
            ConfigFaultKind::Missing,
            format!("{} is missing", path.display()),
        );
    }

    fn fail(&mut self, path: &Path, kind: ConfigFaultKind, problem: String) {
        self.faults.push(ConfigFault {
            path: path.into(),
            kind,
            problem,
        });
    }
}
