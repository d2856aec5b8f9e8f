//! Whether the kubelet has a runtime to talk to, and whether containerd's config lets it serve the kubelet.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value as Json;

use super::named_files::reader::Reader;
use super::named_files::table::gate;
use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::{Component, Minor};
use crate::node::{Daemon, Node, toml_file, unit_files};
use crate::syntax::Place;
use crate::syntax::args::Value;
use crate::syntax::unit::ServiceSection;

pub const CHECK: Check = Check {
    id: "container-runtime",
    summary: "Find a container runtime that the kubelet cannot use",
    explanation: "From 1.24 to 1.26 the kubelet has no default runtime, and exits without an endpoint. Where its \
        endpoint is containerd's, containerd's config must leave the CRI plugin on, must not have registry settings \
        that exclude each other, and must name the kubelet's cgroup driver, unless the kubelet asks the runtime for it.",
    basis: Basis::Files,
    find,
};

const ENDPOINT: &str = "container-runtime-endpoint";
const FIRST_WITHOUT_DOCKER: Minor = Minor(24);
const FIRST_WITH_DEFAULT: Minor = Minor(27);
const DEFAULT_ENDPOINT: &str = "/run/containerd/containerd.sock";
const FIRST_TO_ASK_FOR_DRIVER: Minor = Minor(31);

const CRI: &str = "io.containerd.grpc.v1.cri";
const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
const MOST_FILES: usize = 64;

fn find(node: &Node) -> Vec<Finding> {
    let Ok(kubelet) = node.daemon(Component::Kubelet) else {
        return Vec::new();
    };
    if node.awaits_setup() {
        return Vec::new();
    }
    if lacks_endpoint(node, kubelet) {
        let problem =
            format!("the kubelet has no --{ENDPOINT}, and no default for it, so it exits");
        let remedy =
            format!("name the runtime's socket, such as --{ENDPOINT}=unix://{DEFAULT_ENDPOINT}");
        let finding = Finding::manual(problem, remedy).about(fault(ENDPOINT, "absent"));
        return vec![
            finding
                .at(kubelet.flag(ENDPOINT).origin)
                .fatal(node, Component::Kubelet),
        ];
    }
    let Some(socket) = socket(node, kubelet) else {
        return Vec::new();
    };
    let mut known = node.profile.containerd.iter();
    let Some(containerd) = known.find(|containerd| containerd.socket == socket) else {
        return Vec::new();
    };
    if node.profile.snap.is_none() && unit_names_another_config(node, &containerd.config) {
        let why = "containerd.service gives it another path";
        return vec![Finding::unchecked("containerd's config", why)];
    }
    let files = match read_with_imports(node, &containerd.config) {
        Ok(files) => files,
        Err(finding) => return vec![*finding],
    };
    let listens_elsewhere = files.iter().any(|file| {
        let address = file.root["grpc"]["address"].as_str().unwrap_or_default();
        address.starts_with('/') && socket_path(address) != socket
    });
    if listens_elsewhere {
        return Vec::new();
    }
    let mut found = Vec::new();
    found.extend(files.iter().filter_map(|file| cri_disabled(node, file)));
    found.extend(registry_conflict(node, &files));
    found.extend(driver_mismatch(node, kubelet, &files));
    found
}

fn fault(setting: &str, rule: &'static str) -> Fault {
    Fault::of_setting(Component::Kubelet, setting, rule)
}

fn lacks_endpoint(node: &Node, kubelet: &Daemon) -> bool {
    let Some(minor) = node.minor.filter(|minor| *minor >= FIRST_WITHOUT_DOCKER) else {
        return false;
    };
    // Without either of these, we evidently do not see its whole command.
    let is_whole = ["kubeconfig", "config"]
        .iter()
        .any(|flag| kubelet.written(flag) != Value::Unset);
    match kubelet.flag(ENDPOINT).value {
        Value::Unset => is_whole && minor < FIRST_WITH_DEFAULT,
        Value::Known(endpoint) => endpoint.is_empty(),
        Value::Unknown(_) => false,
    }
}

fn unit_names_another_config(node: &Node, stock: &Path) -> bool {
    let units = unit_files(&node.files, "containerd.service").unwrap_or_default();
    let section = ServiceSection::read(&units, &|_| None);
    let Some(command) = section.commands.first() else {
        return false;
    };
    // The flag may also be in a variable, or in a script for `sh -c`.
    let mut text = String::new();
    for part in command
        .arguments
        .iter()
        .chain(section.variables.iter().map(|variable| &variable.value))
    {
        text += &(part.lossy() + " ");
    }
    let words: Vec<&str> = text.split([' ', '=']).collect();
    let named = words
        .windows(2)
        .rfind(|pair| matches!(pair[0], "--config" | "-c"));
    named.is_some_and(|pair| Path::new(pair[1]) != stock)
}

fn socket_path(endpoint: &str) -> PathBuf {
    let path = Path::new(endpoint.strip_prefix("unix://").unwrap_or(endpoint));
    match path.strip_prefix("/var/run") {
        Ok(below) => Path::new("/run").join(below),
        Err(_) => path.into(),
    }
}

/// The socket that the kubelet dials, if that is known.
fn socket(node: &Node, kubelet: &Daemon) -> Option<PathBuf> {
    let has_docker = node.minor.is_some_and(|minor| minor < FIRST_WITHOUT_DOCKER);
    if has_docker && kubelet.value("container-runtime")? != "remote" {
        return None;
    }
    match kubelet.setting(ENDPOINT).value {
        Value::Known(endpoint) if !endpoint.is_empty() => Some(socket_path(&endpoint)),
        Value::Unknown(_) => None,
        _ if node.minor? >= FIRST_WITH_DEFAULT => Some(DEFAULT_ENDPOINT.into()),
        _ => None,
    }
}

struct ContainerdFile {
    path: PathBuf,
    bytes: Rc<[u8]>,
    root: Json,
    version: u64,
}

impl ContainerdFile {
    /// The settings of one half of the CRI plugin, which is one plugin before version 3.
    fn plugin(&self, half: &str) -> &Json {
        let name = match self.version {
            ..=1 => "cri",
            2 => CRI,
            _ => half,
        };
        &self.root["plugins"][name]
    }

    /// The line that begins with the key.
    fn place(&self, key: &str) -> Place {
        let text = String::from_utf8_lossy(&self.bytes);
        let lines = (1..).zip(text.lines());
        let mut matching = lines.filter(|(_, line)| line.trim_start().starts_with(key));
        let first = matching.next();
        Place {
            file: self.path.clone(),
            // Among several, any could be the one in force.
            line: match (first, matching.next()) {
                (Some((number, _)), None) => Some(number),
                _ => None,
            },
        }
    }
}

/// In the order in which containerd reads them. The last one wins.
fn read_with_imports(node: &Node, main: &Path) -> Result<Vec<ContainerdFile>, Box<Finding>> {
    let unchecked = |why| Finding::unchecked("containerd's config", why);
    let mut files: Vec<ContainerdFile> = Vec::new();
    let mut paths = vec![main.to_owned()];
    let mut next = 0;
    while next < paths.len().min(MOST_FILES) {
        let path = paths[next].clone();
        next += 1;
        let Some(bytes) = node.files.peek(&path).map_err(unchecked)? else {
            continue;
        };
        let root: Json = match toml_file::parse(&path, &bytes) {
            Ok(root) => root,
            // A template need not be TOML until its variables are filled in.
            Err(why) if bytes.contains(&b'$') => return Err(unchecked(why).into()),
            Err(why) => {
                let problem = format!("containerd cannot start on its config: {why}");
                let fault = fault(&path.display().to_string(), "syntax");
                return Err(Finding::manual(problem, "").about(fault).into());
            }
        };
        for pattern in strings(&root["imports"]) {
            for import in expand(node, &path.with_file_name("").join(pattern)) {
                if !paths.contains(&import) {
                    paths.push(import);
                }
            }
        }
        let inherited = files.first().map_or(1, |main| main.version);
        files.push(ContainerdFile {
            version: root["version"].as_u64().unwrap_or(inherited),
            path,
            bytes,
            root,
        });
    }
    Ok(files)
}

fn strings(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Json::as_str)
}

/// The files of an import, which may have one `*` in its last step.
fn expand(node: &Node, pattern: &Path) -> Vec<PathBuf> {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let wanted = name(pattern);
    let Some((start, end)) = wanted.split_once('*') else {
        return vec![pattern.into()];
    };
    let folder = pattern.with_file_name("");
    let mut paths = node.files.disk.list(&folder).unwrap_or_default();
    paths.retain(|path| {
        name(path)
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end))
    });
    paths
}

fn cri_disabled(node: &Node, file: &ContainerdFile) -> Option<Finding> {
    // From version 2, containerd refuses the short name outright.
    let is_cri = |name: &&str| {
        *name == "cri" || (file.version >= 2 && [CRI, CRI_IMAGES, CRI_RUNTIME].contains(name))
    };
    let name = strings(&file.root["disabled_plugins"]).find(is_cri)?;
    let problem = format!(
        "disabled_plugins has \"{name}\", so containerd does not serve the kubelet, which exits"
    );
    let remedy = format!("take \"{name}\" out of the list, and restart containerd");
    let finding = Finding::manual(problem, remedy).about(fault("disabled_plugins", "cri"));
    Some(
        finding
            .at(file.place("disabled_plugins"))
            .fatal(node, Component::Kubelet),
    )
}

/// containerd 1 replaces a plugin's settings with an import's, and 2 merges them. Both follow the last file.
fn last_to_configure<'a>(files: &'a [ContainerdFile], half: &str) -> Option<&'a ContainerdFile> {
    files.iter().rfind(|file| !file.plugin(half).is_null())
}

fn registry_conflict(node: &Node, files: &[ContainerdFile]) -> Option<Finding> {
    let file = last_to_configure(files, CRI_IMAGES)?;
    let registry = &file.plugin(CRI_IMAGES)["registry"];
    if registry["config_path"].as_str()?.is_empty() {
        return None;
    }
    let entries = |key: &str| registry[key].as_object().into_iter().flatten();
    let remedy = "move them to hosts.toml files under config_path, and restart containerd";
    let finding = if entries("mirrors").next().is_some() {
        let problem = "containerd refuses registry.mirrors beside config_path, so it does not serve the kubelet, which exits";
        Finding::manual(problem, remedy)
            .about(fault("registry.mirrors", "config_path"))
            .fatal(node, Component::Kubelet)
    } else if file.version < 3 && entries("configs").any(|(_, host)| host["tls"].is_object()) {
        let problem = "containerd 1 refuses the tls settings of registry.configs beside config_path, and 2 ignores them";
        Finding::note(problem, remedy)
    } else {
        return None;
    };
    Some(finding.at(file.place("config_path")))
}

fn driver_mismatch(node: &Node, kubelet: &Daemon, files: &[ContainerdFile]) -> Option<Finding> {
    let asks_by_default = node.minor? >= FIRST_TO_ASK_FOR_DRIVER;
    let asks = gate(
        Reader {
            node,
            daemon: kubelet,
        },
        "KubeletCgroupDriverFromCRI",
    )
    .unwrap_or(asks_by_default);
    if asks || !kubelet.config().faults.is_empty() {
        return None;
    }
    let driver = kubelet.setting("cgroup-driver");
    let kubelets = match &driver.value {
        Value::Unset => "cgroupfs",
        Value::Known(name) if name == "systemd" || name == "cgroupfs" => name,
        _ => return None,
    };
    let file = last_to_configure(files, CRI_RUNTIME)?;
    let settings = &file.plugin(CRI_RUNTIME)["containerd"];
    let runtime = settings["default_runtime_name"].as_str().unwrap_or("runc");
    let runtimes = match settings["runtimes"][runtime]["options"]["SystemdCgroup"].as_bool()? {
        true => "systemd",
        false => "cgroupfs",
    };
    if runtimes == kubelets {
        return None;
    }
    let problem = format!(
        "SystemdCgroup gives containerd the cgroup driver {runtimes}, and the kubelet's cgroupDriver is {kubelets} ({}), \
         so pods fail to start or keep restarting",
        driver.origin
    );
    let remedy = format!(
        "write SystemdCgroup = {}, and restart containerd",
        kubelets == "systemd"
    );
    let finding = Finding::manual(problem, remedy).about(fault("cgroup-driver", "differs"));
    Some(
        finding
            .at(file.place("SystemdCgroup"))
            .if_read(node, Component::Kubelet),
    )
}
