//! The static pods that kubeadm writes from a ClusterConfiguration.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::extra_arguments;
use crate::finding::Finding;
use crate::kube::Component::{self, ApiServer, ControllerManager, Etcd, Scheduler};
use crate::kube::Minor;
use crate::standalone::documents::{Part, UNKNOWN};
use crate::standalone::draft::{Argument, Draft};
use crate::standalone::given;
use crate::syntax::Place;
use crate::syntax::yaml::Yaml;

const PKI: &str = "/etc/kubernetes/pki";
/// kubeadm mounts each of these that the host has.
const AUTHORITIES: [&str; 5] = [
    "/etc/ssl/certs",
    "/etc/pki",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];
const SECTIONS: [(Component, &str); 4] = [
    (ApiServer, "apiServer"),
    (ControllerManager, "controllerManager"),
    (Scheduler, "scheduler"),
    (Etcd, "etcd.local"),
];

pub struct PodDraft {
    pub component: Component,
    /// Its path in the ClusterConfiguration.
    pub section: &'static str,
    pub flags: Vec<Argument>,
    /// By their volume's name: each path in the container, and whether it is read-only.
    pub mounts: BTreeMap<String, (String, bool)>,
    tag: String,
    probe: Option<Json>,
    place: Place,
}

/// `init` is the InitConfiguration beside it.
pub fn all(
    cluster: &Part,
    init: Option<&Part>,
    track: Minor,
    found: &mut Vec<Finding>,
) -> Vec<PodDraft> {
    let text = |keys: &[&str]| cluster.root.at(keys).text();
    let pki = text(&["certificatesDir"])
        .unwrap_or(PKI)
        .trim_end_matches('/');
    let is_external = cluster.root.at(&["etcd", "external"]).is_map();
    let mut pods = Vec::new();
    for (component, section) in SECTIONS
        .into_iter()
        .filter(|(it, _)| *it != Etcd || !is_external)
    {
        let own = cluster.root.at(&Vec::from_iter(section.split('.')));
        let tag = match component {
            Etcd => own
                .at(&["imageTag"])
                .text()
                .unwrap_or(etcd_of(track))
                .to_owned(),
            _ => format!("v{track}.0"),
        };
        // With an older etcd it gives that one's flags.
        let track = if tag.starts_with("3.5") {
            track.min(Minor(33))
        } else {
            track
        };
        let mut extra = extra_arguments(cluster, own.at(&["extraArgs"]), found);
        let mut flags = given::flags("kubeadm", component, track, &[cluster]);
        for flag in flags.iter_mut().filter(|it| it.place.is_none()) {
            flag.word = flag.word.replace(PKI, pki).replace(
                "cluster.local",
                text(&["networking", "dnsDomain"]).unwrap_or("cluster.local"),
            );
        }
        if component == ApiServer {
            flags.retain(|it| {
                !(is_external && it.place.is_none() && it.name().starts_with("etcd-"))
            });
            adjust_authorization(&mut flags, &mut extra, track);
        }
        let flags = given::overlaid(flags, extra);
        let mut mounts = own_mounts(component, pki, &flags);
        for volume in own.at(&["extraVolumes"]).items() {
            let [name, path] =
                ["name", "mountPath"].map(|key| volume.at(&[key]).text().unwrap_or_default());
            // A template's path may be any.
            let path = path.split(UNKNOWN).next().map(|it| {
                if it == path {
                    it
                } else {
                    it.rsplit_once('/').map_or("/", |(it, _)| it)
                }
            });
            mounts.insert(
                name.into(),
                (
                    path.filter(|it| !it.is_empty()).unwrap_or("/").into(),
                    volume.at(&["readOnly"]).to_json() == true,
                ),
            );
        }
        let place = cluster.place_of(if own.is_null() { &cluster.root } else { own });
        pods.push(PodDraft {
            component,
            section,
            probe: probe(component, &flags, init),
            flags,
            mounts,
            tag,
            place,
        });
    }
    pods
}

fn etcd_of(track: Minor) -> &'static str {
    match track.0 {
        ..=21 => "3.4.13",
        22..=33 => "3.5.21",
        _ => "3.6.4",
    }
}

fn adjust_authorization(given: &mut Vec<Argument>, extra: &mut [Argument], track: Minor) {
    const MODE: &str = "authorization-mode";
    if track >= Minor(30) {
        let has_config = extra.iter().any(|it| it.name() == "authorization-config");
        given.retain(|it| !has_config || it.name() != MODE);
        return;
    }
    // It leaves out the modes that it does not know.
    for flag in extra.iter_mut().filter(|it| it.name() == MODE) {
        flag.word += UNKNOWN;
    }
}

fn value_of<'a>(flags: &'a [Argument], name: &str) -> Option<&'a str> {
    flags.iter().rfind(|it| it.name() == name)?.value()
}

fn own_mounts(
    component: Component,
    pki: &str,
    flags: &[Argument],
) -> BTreeMap<String, (String, bool)> {
    let mut mounts = BTreeMap::new();
    let mut add = |name: &str, path: &str, is_read_only| {
        drop(mounts.insert(name.to_owned(), (path.to_owned(), is_read_only)))
    };
    if matches!(component, ApiServer | ControllerManager) {
        add("k8s-certs", pki, true);
        AUTHORITIES.iter().for_each(|it| add(it, it, true));
    }
    match component {
        ApiServer => {
            for flag in flags
                .iter()
                .filter(|it| matches!(it.name(), "etcd-cafile" | "etcd-certfile" | "etcd-keyfile"))
            {
                let folder = Path::new(flag.value().unwrap_or(pki))
                    .parent()
                    .and_then(Path::to_str);
                add(
                    flag.name(),
                    folder
                        .filter(|it| {
                            !it.is_empty() && !it.starts_with(pki) && flag.value().is_some()
                        })
                        .unwrap_or(pki),
                    true,
                );
            }
        }
        ControllerManager => {
            add(
                "kubeconfig",
                "/etc/kubernetes/controller-manager.conf",
                true,
            );
            add(
                "flexvolume-dir",
                value_of(flags, "flex-volume-plugin-dir")
                    .unwrap_or("/usr/libexec/kubernetes/kubelet-plugins/volume/exec"),
                false,
            );
        }
        Scheduler => add("kubeconfig", "/etc/kubernetes/scheduler.conf", true),
        _ => {
            add(
                "etcd-data",
                value_of(flags, "data-dir").unwrap_or("/"),
                false,
            );
            add("etcd-certs", &format!("{pki}/etcd"), false);
        }
    }
    mounts
}

/// Its port does not follow `secure-port`. The API server's is in the InitConfiguration, and is unknown without one.
fn probe(component: Component, flags: &[Argument], init: Option<&Part>) -> Option<Json> {
    let port = match (component, init) {
        (ControllerManager, _) => 10257,
        (Scheduler, _) => 10259,
        (ApiServer, Some(init)) => init
            .root
            .at(&["localAPIEndpoint", "bindPort"])
            .text()
            .map_or(Some(6443), |it| it.parse().ok())?,
        (ApiServer, None) => value_of(flags, "secure-port")
            .and_then(|it| it.parse::<u16>().ok())
            .unwrap_or(6443),
        _ => return None,
    };
    let advertised = init
        .filter(|_| component == ApiServer)
        .map(|it| it.root.at(&["localAPIEndpoint", "advertiseAddress"]));
    let host = advertised
        .and_then(Yaml::text)
        .filter(|it| *it != "0.0.0.0");
    Some(json!({"httpGet": {"host": host, "path": "/livez", "port": port, "scheme": "HTTPS"}}))
}

impl PodDraft {
    pub fn add_to(mut self, draft: &mut Draft) {
        let mounts = self.mounts.values().enumerate();
        let volumes: Json = mounts
            .clone()
            .map(
                |(name, (path, _))| json!({"name": format!("v{name}"), "hostPath": {"path": path}}),
            )
            .collect();
        let mounts: Json = mounts.map(|(name, (path, is_read_only))| json!({"name": format!("v{name}"), "mountPath": path, "readOnly": is_read_only})).collect();
        // Its own port is the one that the probe asks at.
        if let Some(probe) = &self.probe
            && let Some(flag) = self
                .flags
                .iter_mut()
                .find(|it| it.name() == "secure-port" && it.place.is_none())
        {
            flag.word = format!("--secure-port={}", probe["httpGet"]["port"]);
        }
        let container = json!({"image": format!("{}:{}", self.component, self.tag), "livenessProbe": self.probe, "volumeMounts": mounts});
        draft.add_pod(self.component, self.flags, &container, &volumes, self.place);
    }
}
