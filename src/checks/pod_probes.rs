//! A static pod's own probes against its flags. The daemon starts and answers, and the kubelet kills it minutes later.

use std::net::IpAddr;

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::{Component, go, parse_bool};
use crate::node::{Daemon, Node};
use crate::syntax::args::items;
use crate::syntax::pod::{HttpProbe, Listener};

pub const CHECK: Check = Check {
    id: "pod-probes",
    summary: "Find a static pod that fails its own probes",
    explanation: "The kubelet kills a container again and again if its liveness or startup probe asks at another \
        port or address than the flags give, without TLS, or anonymously under --anonymous-auth=false. The check \
        covers the httpGet probes of a pod with one container.",
    basis: Basis::Files,
    find,
};

struct Mismatch {
    flag: &'static str,
    /// What the probe does, and what the flag says.
    words: String,
    remedy: &'static str,
}

fn find(node: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    for daemon in node.daemons().filter(|daemon| daemon.is_readable()) {
        let Some(manifest) = daemon.manifest().filter(|it| it.has_one_container()) else {
            continue;
        };
        let component = daemon.component;
        let probes = manifest.http_probes();
        let mut killing = probes.iter().filter(|probe| probe.kills());
        let Some((probe, mismatch)) =
            killing.find_map(|probe| Some((probe, mismatch(daemon, probe)?)))
        else {
            continue;
        };
        let problem = format!(
            "the pod's {} {}, so the kubelet kills {component} every few minutes",
            probe.name, mismatch.words
        );
        let fault = Fault::of_setting(component, mismatch.flag, "probe");
        let finding = Finding::manual(problem, mismatch.remedy).about(fault);
        found.push(finding.at(probe.place.clone()).fatal(node, component));
    }
    found
}

fn mismatch(daemon: &Daemon, probe: &HttpProbe) -> Option<Mismatch> {
    let Listener { port, bound, .. } = daemon.listener();
    let asked = probe.port?;
    let mismatch = |flag, words, remedy| {
        Some(Mismatch {
            flag,
            words,
            remedy,
        })
    };
    if daemon.component == Component::Etcd {
        let urls = ["listen-metrics-urls", "listen-client-urls"]
            .map(|name| daemon.value(name).unwrap_or_default())
            .join(",");
        if items(&urls)
            .filter_map(go::server_url)
            .any(|url| url.port == asked && url.is_https == probe.is_https)
        {
            return None;
        }
        let words = format!(
            "asks at port {asked}, where --listen-metrics-urls does not listen in that way"
        );
        return mismatch(
            "listen-metrics-urls",
            words,
            "give both the same port and scheme",
        );
    }
    let port = port?;
    if asked != port {
        // Older versions have a second port, without TLS.
        if !probe.is_https {
            return None;
        }
        let words = format!("asks at port {asked}, and --secure-port is {port}");
        return mismatch("secure-port", words, "give both the same port");
    }
    if !probe.is_https {
        let words = format!("speaks plain HTTP to port {port}, which has TLS");
        return mismatch("secure-port", words, "give the probe `scheme: HTTPS`");
    }
    if let (Some(bound), Some(Ok(host))) = (bound, probe.host.map(str::parse::<IpAddr>))
        && bound != host
    {
        let words = format!("asks at {host}, and --bind-address is {bound}");
        return mismatch("bind-address", words, "give both the same address");
    }
    let refuses_anonymous = daemon
        .value("anonymous-auth")
        .as_deref()
        .and_then(parse_bool)
        == Some(false);
    if daemon.component == Component::ApiServer && refuses_anonymous && !probe.has_headers {
        let remedy = "allow anonymous requests to the health paths alone in an --authentication-config, or make the \
            probes tcpSocket ones first";
        return mismatch(
            "anonymous-auth",
            "is anonymous, which --anonymous-auth=false refuses".into(),
            remedy,
        );
    }
    None
}
