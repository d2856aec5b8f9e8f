//! Finds and reads the config files that a daemon's flags name.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::Config;
use crate::host::is_run_time_path;
use crate::kube::Component::{self, Containerd, Etcd, Kubelet, Proxy};
use crate::kube::{self, Minor};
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
    /// For text that the daemon is sure to refuse.
    pub malformed: Option<Malformed>,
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

pub(super) struct ConfigReader<'a> {
    pub node: &'a Node,
    pub daemon: &'a Daemon,
    pub config: Config,
}

impl Node {
    pub(in crate::node) fn read_config(&self, daemon: &Daemon) -> Config {
        let component = daemon.component;
        let mut reader = ConfigReader {
            node: self,
            daemon,
            config: Config::default(),
        };
        match component {
            _ if daemon.read_failure().is_some() => {}
            Containerd => reader.read_with_imports(),
            Kubelet | Proxy | Etcd => reader.read_with_drop_ins(),
            _ => {}
        }
        reader.config.with_values(component)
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
    fn read_with_drop_ins(&mut self) {
        let (node, component) = (self.node, self.daemon.component);
        self.config.main = self
            .path_in(kube::config_flag(component))
            .or_else(|| node.assumed_config(self.daemon));
        if let Some(path) = self.config.main.clone() {
            self.read_file(&path, Document::parse);
        }
        if component == Kubelet
            && node.minor.is_none_or(|minor| minor >= FIRST_WITH_DROP_INS)
            && let Some(folder) = self.path_in("config-dir")
        {
            self.read_drop_ins(&folder);
            self.config.folders.push(folder);
        }
    }

    pub fn path_in(&mut self, flag: &str) -> Option<PathBuf> {
        match self.daemon.written(flag) {
            Value::Known(path) if !path.is_empty() => Some(
                self.daemon
                    .path_on_host(self.node.daemon_path(self.daemon, &path)),
            ),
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

    pub fn read_file(&mut self, path: &Path, parse: impl Fn(&Path, Rc<[u8]>) -> Result<Document>) {
        let document = match self.node.files.read(path) {
            Ok(None) => return self.miss(path),
            Ok(Some(bytes)) if bytes.is_empty() && self.daemon.component == Component::Kubelet => {
                return self.fail(
                    path,
                    ConfigFaultKind::Empty,
                    format!("{} is empty", path.display()),
                );
            }
            Ok(Some(bytes)) => parse(path, bytes),
            Err(why) => Err(why),
        };
        match document {
            Ok(document) => self.config.documents.push(document),
            Err(why) if why.is::<Malformed>() || self.node.files.disk.is_folder(path) => {
                self.config.faults.push(ConfigFault {
                    path: path.into(),
                    kind: ConfigFaultKind::Malformed,
                    problem: format!("{why:#}"),
                    malformed: why.downcast().ok(),
                });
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
            self.read_file(path, Document::parse);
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
        self.config.faults.push(ConfigFault {
            path: path.into(),
            kind,
            problem,
            malformed: None,
        });
    }
}
