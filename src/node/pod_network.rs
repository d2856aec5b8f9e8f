//! The CNI config and programs by which containerd gives a pod its network.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::Node;
use super::containerd::{ContainerdConfig, CriSetting};
use crate::kube::Component::Containerd;
use crate::syntax::Place;
use crate::syntax::yaml::Yaml;

pub const USUAL_PROGRAM_FOLDERS: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

pub struct PodNetwork {
    pub config_folder: PathBuf,
    pub program_folders: Vec<PathBuf>,
    /// The first by name. containerd does not fall back on a second.
    pub config: Option<PathBuf>,
    /// The programs that this config names, or what is wrong with it.
    pub programs: Result<Vec<String>, (Place, String)>,
}

impl PodNetwork {
    pub fn uses_any(&self, names: &[&str]) -> bool {
        self.programs
            .iter()
            .flatten()
            .any(|it| names.contains(&it.as_str()))
    }
}

impl Node {
    /// Nothing, unless the runtime is containerd and its folders can be known.
    pub fn pod_network(&self) -> Option<PodNetwork> {
        let daemon = self.daemon(Containerd).ok().filter(|it| it.is_readable())?;
        let (config_folder, mut program_folders) = ContainerdConfig::agreed(self, daemon, folders)?;
        if program_folders.is_empty() {
            program_folders.push(USUAL_PROGRAM_FOLDERS[0].into());
            // Some of Debian's own builds have another default.
            if self
                .files
                .disk
                .exists(Path::new("/usr/share/doc/containerd"))
            {
                program_folders.push(USUAL_PROGRAM_FOLDERS[1].into());
            }
        }
        let is_config = |path: &PathBuf| {
            let extension = path.extension().unwrap_or_default();
            ["conf", "conflist", "json"]
                .iter()
                .any(|it| extension == *it)
                && !self.files.disk.is_folder(path)
        };
        let config = self
            .files
            .disk
            .list(&config_folder)
            .ok()?
            .into_iter()
            .find(is_config);
        let programs = match &config {
            Some(path) => match self.files.peek(path).ok()?? {
                // An image may only keep the place for the CNI's own pod.
                bytes if bytes.trim_ascii() == b"{}" && !self.files.disk.is_live() => {
                    Ok(Vec::new())
                }
                bytes => programs_in(path, &bytes),
            },
            None => Ok(Vec::new()),
        };
        Some(PodNetwork {
            config_folder,
            program_folders,
            config,
            programs,
        })
    }
}

fn folders(config: ContainerdConfig) -> (PathBuf, Vec<PathBuf>) {
    let given = |key| config.get(CriSetting::CNI, &[key]).map(|it| it.value());
    let several = given("bin_dirs").map(Yaml::items).unwrap_or_default();
    let programs = given("bin_dir")
        .into_iter()
        .chain(several)
        .filter_map(Yaml::text);
    let programs = programs.map(PathBuf::from).collect();
    (
        given("conf_dir")
            .and_then(Yaml::text)
            .unwrap_or("/etc/cni/net.d")
            .into(),
        programs,
    )
}

fn programs_in(path: &Path, bytes: &[u8]) -> Result<Vec<String>, (Place, String)> {
    let config: Json = serde_json::from_slice(bytes).map_err(|error| {
        let place = Place {
            file: path.into(),
            line: Some(error.line().max(1)),
        };
        (place, "is not valid JSON".to_owned())
    })?;
    let fail = |what: &str| (Place::file(path), what.to_owned());
    let plugins = if path.extension().is_some_and(|it| it == "conflist") {
        let plugins = config["plugins"].as_array().filter(|it| !it.is_empty());
        plugins.ok_or(fail("lists no plugins"))?
    } else {
        std::slice::from_ref(&config)
    };
    let mut programs = Vec::new();
    for plugin in plugins {
        programs.push(
            plugin["type"]
                .as_str()
                .ok_or(fail("has a plugin without a type"))?
                .to_owned(),
        );
        // Other plugins may have the one for addresses built in.
        if matches!(
            plugin["type"].as_str(),
            Some("bridge" | "ptp" | "macvlan" | "ipvlan")
        ) {
            programs.extend(
                plugin["ipam"]["type"]
                    .as_str()
                    .filter(|it| !it.is_empty())
                    .map(String::from),
            );
        }
    }
    Ok(programs)
}
