//! Judges settings where people write them: an installer's file, or one daemon's, with no node around it.
//!
//! Each document becomes a `Draft` of the daemons that it would lead to. The usual fixes and checks judge that, and each
//! finding goes back to the line that it comes from.

mod documents;
mod draft;
pub mod dropped;
mod given;
mod kubeadm;
mod launch;
pub mod rancher;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;

use self::documents::{Part, SourceText};
use self::draft::Draft;
use crate::judge::Found;
use crate::kube::{self, Component, Minor};
use crate::syntax::pod::Manifest;
use crate::syntax::yaml::{Malformed, Yaml};

const KINDS: &str = "kubeadm's InitConfiguration, JoinConfiguration and ClusterConfiguration; a KubeletConfiguration, \
    KubeProxyConfiguration or KubeSchedulerConfiguration; a static pod of the control plane; containerd's config; a \
    MicroK8s launch configuration; k3s' or RKE2's config.yaml; or a ConfigMap around one";
/// Each daemon's config file, with its kind and the group of its apiVersion.
const CONFIGS: [(Component, &str, &str); 3] = [
    (
        Component::Kubelet,
        "KubeletConfiguration",
        "kubelet.config.k8s.io/",
    ),
    (
        Component::Proxy,
        "KubeProxyConfiguration",
        "kubeproxy.config.k8s.io/",
    ),
    (
        Component::Scheduler,
        "KubeSchedulerConfiguration",
        "kubescheduler.config.k8s.io/",
    ),
];
/// A file that does not parse is taken for one of ours if it has one of these.
const SIGNS: [&str; 6] = [
    "kubeadm.k8s.io/",
    ".config.k8s.io/",
    "-arg",
    "extraKube",
    "- kube-",
    "- etcd",
];

#[derive(Serialize)]
pub struct JudgedFile {
    pub file: PathBuf,
    pub kinds: Vec<String>,
    pub track: Minor,
    pub track_from: TrackFrom,
    #[serde(skip)]
    pub findings: Vec<Found>,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum TrackFrom {
    #[strum(to_string = "as --track asks")]
    Option,
    #[strum(to_string = "its own version")]
    Own,
    #[strum(to_string = "the newest known; --track chooses another")]
    Newest,
}

/// Whether kubeadm's patches may change what it writes from a file that names none.
#[derive(Clone, Copy, PartialEq)]
pub enum Patches {
    OnlyIfNamed,
    Possible,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kubeadm,
    Config(Component, &'static str),
    Pod(Component),
    Containerd,
    Launch,
    Rancher,
}

pub fn judge_file(
    name: &Path,
    bytes: &[u8],
    asked: Option<Minor>,
    patches: Patches,
) -> Result<JudgedFile> {
    let source = SourceText::read(name, bytes)?;
    let mut findings = Vec::new();
    let mut parts = Vec::new();
    for part in source.parts() {
        match part.map_err(anyhow::Error::downcast::<Malformed>) {
            Ok(part) => parts.push(part),
            Err(Ok(malformed)) if SIGNS.iter().any(|it| source.text.contains(it)) => {
                findings.push(documents::syntax_finding(malformed))
            }
            Err(Ok(malformed)) => bail!(malformed),
            Err(Err(error)) => return Err(error),
        }
    }
    let known: Vec<(Kind, &Part)> = parts
        .iter()
        .filter_map(|part| Some((kind_of(part)?, part)))
        .collect();
    if known.is_empty() && findings.is_empty() {
        bail!(
            "{} holds nothing that nodehooks knows. It knows {KINDS}",
            name.display()
        );
    }

    let (track, track_from) = choose_track(
        asked,
        known
            .iter()
            .find_map(|(kind, part)| own_version(*kind, part)),
    );
    let mut kinds = Vec::new();
    for (kind, part) in known {
        let draft = match kind {
            Kind::Kubeadm => kubeadm::draft(part, &parts, track, patches),
            Kind::Config(component, _) => Draft::of_config(component, part),
            Kind::Containerd => Draft::of_config(Component::Containerd, part),
            Kind::Pod(component) => Draft::of_pod(component, part),
            Kind::Launch => launch::draft(part, track),
            Kind::Rancher => rancher::draft_of_file(part, track),
        };
        findings.extend(source.sure_of(draft.judge(track, None)?));
        kinds.push(name_of(kind, part));
    }
    Ok(JudgedFile {
        file: name.into(),
        kinds,
        track,
        track_from,
        findings,
    })
}

fn choose_track(asked: Option<Minor>, own: Option<Minor>) -> (Minor, TrackFrom) {
    match (asked, own) {
        (Some(asked), _) => (asked, TrackFrom::Option),
        (None, Some(own)) => (own, TrackFrom::Own),
        (None, None) => (kube::NEWEST, TrackFrom::Newest),
    }
}

/// By its kind or by its apiVersion, so that a typo in one of them is found.
fn kind_of(part: &Part) -> Option<Kind> {
    if part.is_containerds() {
        return Some(Kind::Containerd);
    }
    let [kind, version] =
        ["kind", "apiVersion"].map(|key| part.root.at(&[key]).text().unwrap_or_default());
    let is_config = |(_, name, group): &&(Component, &str, &str)| {
        kind == *name || (version.starts_with(group) && kind != "CredentialProviderConfig")
    };
    if let Some((component, name, _)) = CONFIGS.iter().find(is_config) {
        return Some(Kind::Config(*component, name));
    }
    if kubeadm::is_its(kind, version) {
        return Some(Kind::Kubeadm);
    }
    let containers = part.root.at(&["spec", "containers"]).items();
    let runs = |component: &Component| {
        let is_it = |name: &Yaml| {
            name.text()
                .is_some_and(|it| it.rsplit('/').next() == Some(component.name()))
        };
        containers.iter().any(|it| {
            is_it(it.at(&["name"])) || it.at(&["command"]).items().first().is_some_and(is_it)
        })
    };
    if let Some(component) = Component::all().find(runs) {
        return Some(Kind::Pod(component));
    }
    if !kind.is_empty() {
        return None;
    }
    if launch::is_its(&part.root) {
        return Some(Kind::Launch);
    }
    rancher::is_its(&part.root).then_some(Kind::Rancher)
}

fn manifest(part: &Part, component: Component) -> Option<Manifest> {
    Manifest::parse(&part.file, part.text.as_bytes().into(), component.name()).ok()
}

fn own_version(kind: Kind, part: &Part) -> Option<Minor> {
    match kind {
        // Also in a label such as stable-1.33.
        Kind::Kubeadm => {
            let version = part.root.at(&["kubernetesVersion"]).text()?;
            Minor::of_release(&version[version.find("1.")?..])
        }
        Kind::Pod(component) => Minor::of_release(manifest(part, component)?.version()?),
        _ => None,
    }
}

fn name_of(kind: Kind, part: &Part) -> String {
    match kind {
        Kind::Kubeadm => part.root.at(&["kind"]).text().unwrap_or("kubeadm").into(),
        Kind::Config(_, name) => name.into(),
        Kind::Pod(component) => format!("static pod of {component}"),
        Kind::Containerd => "containerd's config".into(),
        Kind::Launch => "MicroK8s launch configuration".into(),
        Kind::Rancher => "k3s or RKE2 config".into(),
    }
}
