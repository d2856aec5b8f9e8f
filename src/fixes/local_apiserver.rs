use anyhow::{Result, bail};

use super::apiserver_endpoint::uncovered;
use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding, Purpose};
use crate::kube::{Component, Role};
use crate::node::settings::Server;
use crate::node::{Endpoint, Kubeconfig, Node};
use crate::probe::{Access, NoReply, Probe};

pub const FIX: Fix = Fix {
    id: "local-apiserver",
    summary: "Point a control plane's kubelet at its own API server, or back",
    explanation: "Behind some load balancers a control-plane node cannot reach itself, so its kubelet never \
        registers. `kubelet.server = \"local\"` points the kubelet's kubeconfig at this node's own API server, and \
        \"shared\" points it back at the administrator's endpoint. With neither, the endpoint stays. The switch is \
        made only when the serving certificate covers the address and the kubelet's own identity works there; \
        --force skips that probe, for use before the API server is up.",
    needs: Attention::Setting,
    find,
};

const SETTING: &str = "kubelet.server";

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let found = match (node.role, context.settings.kubelet.server) {
        (Role::Worker, Some(Server::Local)) => Some(Finding::note(
            "kubelet.server = \"local\" has no effect on a worker, which has no API server",
            "",
        )),
        (Role::Worker, _) => None,
        (Role::ControlPlane, Some(wanted)) => match switch(node, context, wanted) {
            Ok(found) => found,
            Err(why) => Some(Finding::refusal(why, "").about(Fault::SettingRefused(SETTING))),
        },
        (Role::ControlPlane, None) => context.probe(node).and_then(|probe| hairpin(node, probe)),
    };
    Vec::from_iter(found)
}

fn is_local(server: &Endpoint, local: &Endpoint) -> bool {
    server == local || server.is_loopback() && local.is_loopback() && server.port == local.port
}

/// Nothing, if a shared endpoint is wanted and no admin kubeconfig names one.
fn target(node: &Node, wanted: Server) -> Result<Option<Endpoint>> {
    let local = node.local_apiserver()?;
    if wanted == Server::Local {
        return Ok(Some(local));
    }
    let shared = node.admin_kubeconfig()?.map(|admin| admin.server);
    Ok(shared.filter(|shared| !is_local(shared, &local)))
}

fn kubelet_kubeconfigs(node: &Node) -> Result<Vec<Kubeconfig>> {
    let own = node.kubeconfig_path(Component::Kubelet);
    let mut files = Vec::new();
    for path in own.iter().chain(&node.profile.bootstrap_kubeconfig) {
        files.extend(node.kubeconfig(path)?);
    }
    Ok(files)
}

fn switch(node: &Node, context: &Context, wanted: Server) -> Result<Option<Finding>> {
    let Some(target) = target(node, wanted)? else {
        let problem = "kubelet.server = \"shared\" has no effect, as no admin kubeconfig names a shared endpoint";
        return Ok(Some(Finding::note(problem, "")));
    };
    let mut files = kubelet_kubeconfigs(node)?;
    if files.is_empty() {
        let why = "the kubelet has no kubeconfig yet";
        return Ok(Some(Finding::unchecked("the kubelet's API server", why)));
    }
    files.retain(|file| !is_local(&file.server, &target));
    let Some(first) = files.first() else {
        return Ok(None);
    };

    for file in &files {
        let dialled = file.tls_server_name().unwrap_or(&target.host);
        if let Some(refusal) = uncovered(node, dialled, "so the kubelet would refuse it")? {
            return Ok(Some(refusal));
        }
    }
    if !context.force
        && let Some(probe) = context.probe(node)
        && let Err(why) = works_as_well(probe, first, &target)
    {
        let problem = format!("the kubelet's identity does not work at {target}: {why:#}");
        let remedy =
            "bring that API server up; during kubeadm init or join, run `hook repair --force`";
        let refusal = Finding::refusal(problem, remedy).about(Fault::SettingRefused(SETTING));
        return Ok(Some(refusal.at(first.place())));
    }

    let purpose = Purpose::SwitchKubeletServer(target.clone());
    let mut edits = Vec::new();
    for file in &files {
        edits.push(Edit::write(
            &file.path,
            file.with_server(&target)?,
            purpose.clone(),
        ));
    }
    let word = match wanted {
        Server::Local => "local",
        Server::Shared => "shared",
    };
    let problem = format!(
        "the kubelet uses {}, but kubelet.server is \"{word}\"",
        first.server.url()
    );
    let finding =
        Finding::change(problem, purpose, edits).about(Fault::SettingNotFollowed(SETTING));
    Ok(Some(finding.at(first.place())))
}

/// A denial proves the way and the identity. It speaks against a switch only if the present server allows more.
fn works_as_well(probe: Probe, kubeconfig: &Kubeconfig, target: &Endpoint) -> Result<()> {
    if let Access::Denied(why) = probe.kubelet_access(kubeconfig, target)?
        && probe
            .kubelet_may_use(kubeconfig, &kubeconfig.server)
            .is_ok()
    {
        bail!("{why}");
    }
    Ok(())
}

fn hairpin(node: &Node, probe: Probe) -> Option<Finding> {
    let kubeconfig = node.kubelet_kubeconfig().ok()??;
    let local = node.local_apiserver().ok()?;
    if is_local(&kubeconfig.server, &local)
        || node
            .proxy_for(Component::Kubelet, &kubeconfig.server)
            .is_some()
    {
        return None;
    }
    // A denial is an answer too: the balancer has carried the request.
    let why = probe
        .kubelet_access(&kubeconfig, &kubeconfig.server)
        .err()?;
    if let NoReply::CannotAsk(_) = why {
        return None;
    }
    if probe.kubelet_access(&kubeconfig, &local).is_err() {
        return Some(Finding::unchecked(
            "the kubelet's API server, as neither it nor the local one answers",
            why,
        ));
    }
    let problem = format!(
        "{} does not answer from this node ({why}) while its own API server at {local} does, so the kubelet cannot register or report",
        kubeconfig.server
    );
    let go_local = "set kubelet.server = \"local\", then run `hook repair`";
    // A balancer that cannot send a node's traffic back to it drops the packets.
    let remedy = match why {
        NoReply::Silent => format!(
            "bring that endpoint back; if other nodes reach it, it is a load balancer that cannot send a node's traffic back to it, so {go_local}"
        ),
        _ => format!("bring that endpoint back; or, to do without it on this node, {go_local}"),
    };
    Some(
        Finding::manual(problem, remedy)
            .about(Fault::UnreachableSharedServer)
            .at(kubeconfig.place()),
    )
}
