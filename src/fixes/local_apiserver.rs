use anyhow::Result;

use super::{Attention, Context, Edit, Finding, Fix};
use crate::kube::{Component, Role};
use crate::node::settings::Server;
use crate::node::{Endpoint, Kubeconfig, Node};
use crate::probe::Probe;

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

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let found = match (
        context.settings.kubelet.server,
        node.role,
        context.probe(node),
    ) {
        (Some(Server::Local), Role::Worker, _) => Some(Finding::note(
            "kubelet.server = \"local\" has no effect on a worker, which has no API server",
            "",
        )),
        (Some(server), Role::ControlPlane, _) => {
            switch(node, context, server).unwrap_or_else(|why| Some(Finding::refusal(why, "")))
        }
        (None, Role::ControlPlane, Some(probe)) => hairpin(probe),
        _ => None,
    };
    Vec::from_iter(found)
}

fn is_local(server: &Endpoint, local: &Endpoint) -> bool {
    server == local || server.is_loopback() && local.is_loopback() && server.port == local.port
}

fn switch(node: &Node, context: &Context, wanted: Server) -> Result<Option<Finding>> {
    let local = node.local_apiserver()?;
    let (word, target) = match (wanted, node.admin_kubeconfig()) {
        (Server::Local, _) => ("local", local),
        (Server::Shared, admin) => match admin? {
            Some(admin) if !is_local(&admin.server, &local) => ("shared", admin.server),
            _ => {
                let problem = "kubelet.server = \"shared\" has no effect, as no admin kubeconfig names a shared endpoint";
                return Ok(Some(Finding::note(problem, "")));
            }
        },
    };
    let paths = node
        .kubeconfig_path(Component::Kubelet)
        .into_iter()
        .chain(node.profile.bootstrap_kubeconfig.clone());
    let mut files: Vec<Kubeconfig> = paths
        .filter_map(|path| node.kubeconfig(&path).transpose())
        .collect::<Result<_>>()?;
    if files.is_empty() {
        return Ok(Some(Finding::unchecked(
            "the kubelet's API server",
            "the kubelet has no kubeconfig yet",
        )));
    }
    files.retain(|file| !is_local(&file.server, &target));
    let Some(first) = files.first() else {
        return Ok(None);
    };

    let (certificate, path) = node.serving_certificate()?;
    let dialled = files
        .iter()
        .map(|file| file.tls_server_name().unwrap_or(&target.host));
    if let Some(name) = dialled.into_iter().find(|name| !certificate.covers(name)) {
        let problem = format!(
            "the certificate {} does not cover {name}, so the kubelet would refuse it",
            path.display()
        );
        return Ok(Some(Finding::refusal(
            problem,
            format!("issue the certificate again with {name} among its names"),
        )));
    }
    if let Some(Err(why)) = context
        .probe(node)
        .filter(|_| !context.force)
        .map(|probe| probe.kubelet_may_use(first, &target))
    {
        let problem = format!("the kubelet's identity does not work at {target}: {why:#}");
        let remedy =
            "bring that API server up; during kubeadm init or join, run `hook repair --force`";
        return Ok(Some(Finding::refusal(problem, remedy).at(first.place())));
    }
    let remedy = format!("point the kubelet at {}", target.url());
    let edits = files
        .iter()
        .map(|file| Ok(Edit::write(&file.path, file.with_server(&target)?, &remedy)));
    let edits = edits.collect::<Result<_>>()?;
    let problem = format!(
        "the kubelet uses {}, but kubelet.server is \"{word}\"",
        first.server.url()
    );
    Ok(Some(
        Finding::change(problem, remedy, edits).at(first.place()),
    ))
}

fn hairpin(probe: Probe) -> Option<Finding> {
    let (kubeconfig, local) = (
        probe.0.kubelet_kubeconfig().ok()??,
        probe.0.local_apiserver().ok()?,
    );
    if is_local(&kubeconfig.server, &local) {
        return None;
    }
    let why = probe
        .kubelet_may_use(&kubeconfig, &kubeconfig.server)
        .err()?;
    if probe.kubelet_may_use(&kubeconfig, &local).is_err() {
        return Some(Finding::unchecked(
            "the kubelet's API server, as neither it nor the local one answers",
            why,
        ));
    }
    let problem = format!(
        "{} does not answer from this node while its own API server at {local} does, as behind a load balancer that \
         cannot send a node's traffic back to it; the kubelet cannot register or report",
        kubeconfig.server
    );
    Some(
        Finding::manual(
            problem,
            "set kubelet.server = \"local\", then run `hook repair`",
        )
        .at(kubeconfig.place()),
    )
}
