//! The kubelet's and kube-proxy's part of a join: the node keeps what is its own, and takes the rest from the cluster.

use std::net::IpAddr;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;
use serde_json::Value as Json;

use super::{Attention, Edit, Finding, FindingKind, edited, new_faults};
use crate::kube::Component::{self, Kubelet, Proxy};
use crate::kube::Role;
use crate::node::Node;
use crate::node::settings::Settings;
use crate::secrets;
use crate::syntax::args::{Args, ArgsFile, Op, Syntax, Value, item_key, items};

const LABELS: &str = "node-labels";
/// Never taken from the cluster.
const OWN: [&str; 5] = [
    "hostname-override",
    "node-ip",
    "provider-id",
    "register-with-taints",
    LABELS,
];

/// What we need of a cluster agent's v1 or v2 response. Its tokens and keys are not kept.
pub struct Response {
    kubelet_args: String,
    address: Option<String>,
    cluster_cidr: Option<String>,
    node_authorizer: bool,
}

impl Response {
    pub fn parse(source: &str, bytes: &[u8]) -> Result<Self> {
        // Read untyped, because serde's errors about types quote the value.
        let json: Json = serde_json::from_slice(
            String::from_utf8_lossy(bytes)
                .trim_start_matches('\u{feff}')
                .as_bytes(),
        )
        .map_err(|error| {
            anyhow!("{source} is not a whole JSON document in UTF-8 ({error}); fetch it again")
        })?;
        let field = |name: &str| match &json[name] {
            Json::String(text) if !text.trim().is_empty() => Ok(Some(text.clone())),
            Json::String(_) | Json::Null => Ok(None),
            _ => Err(anyhow!(
                "{source}: {name} is not a string; pass the agent's response unchanged"
            )),
        };
        if let Some(error) = field("error")? {
            bail!("the cluster refused the join: {}", secrets::text(&error));
        }
        let (kubelet_args, cluster_cidr) = (field("kubelet_args")?, field("cluster_cidr")?);
        let networks = cluster_cidr
            .iter()
            .flat_map(|list| list.split(','))
            .all(|text| text.parse::<IpNet>().is_ok());
        ensure!(
            networks,
            "{source}: cluster_cidr is not a list of networks; mend --cluster-cidr on the control plane"
        );
        Ok(Self {
            kubelet_args: kubelet_args.with_context(|| {
                format!("{source} has no kubelet_args; pass the agent's response")
            })?,
            address: field("hostname_override")?,
            cluster_cidr,
            node_authorizer: field("api_authz_mode")?
                .is_some_and(|modes| items(&modes).any(|mode| mode == "Node")),
        })
    }
}

/// Reads a kubelet file that is not on disk, and keeps its variables as they are written.
fn kubelet_file(node: &Node, name: &Path, bytes: &[u8]) -> Result<Args> {
    let mut syntax: Syntax = node.syntax(Kubelet);
    syntax
        .vars
        .iter_mut()
        .for_each(|(name, value)| *value = format!("${{{name}}}"));
    let args = Args {
        files: vec![ArgsFile::parse(name.into(), Rc::new(syntax), bytes.into())],
    };
    Ok(args.corrected().args.into_owned())
}

fn copy(from: &Args, name: &str) -> Result<Op> {
    match from.written(name) {
        Value::Known(value) => Ok(Op::set(name, &value)),
        Value::Unset => Ok(Op::remove(name)),
        Value::Unknown(_) => bail!(
            "{}: --{name} depends on a command or variable; write it out",
            from.place(name)
        ),
    }
}

fn worker_labels(node: &Node) -> Vec<Op> {
    let swap = node.profile.join.iter().flat_map(|join| {
        [
            Op::SetItem(LABELS.into(), join.worker_label.clone()),
            Op::RemoveItem(LABELS.into(), join.control_plane_label.clone()),
        ]
    });
    swap.collect()
}

/// One change from the edits that have an effect.
fn merge(node: &Node, problem: &str, wanted: Vec<(Component, Op)>) -> Result<Option<Finding>> {
    let (mut edits, mut after) = (Vec::new(), node.clone());
    for (component, op) in wanted {
        let before = after.args(component)?.meaning();
        after.edit_args(component, &op)?;
        edits.extend(
            (after.args(component)?.meaning() != before).then_some(Edit::Args(component, op)),
        );
    }
    Ok((!edits.is_empty()).then(|| Finding::edits(problem, edits)))
}

/// A fault that the edit would bring, which stops the kubelet and which no hook cures.
fn lasting_harm(node: &Node, op: &Op) -> Result<Option<String>> {
    let after = edited(node, &[Edit::Args(Kubelet, op.clone())])?;
    let mut faults = new_faults(node, &after, &Settings::default())
        .into_iter()
        .map(|(_, fault)| fault);
    let cured = |fault: &Finding| {
        fault.kind == FindingKind::Fixable && fault.needs == Attention::Unattended
    };
    Ok(faults
        .find(|fault| fault.fatal_to.is_some() && !cured(fault))
        .map(|fault| fault.problem))
}

fn only_here<'a>(own: &'a Args, cluster: &Args) -> Vec<&'a str> {
    own.names()
        .into_iter()
        .filter(|name| !OWN.contains(name) && cluster.written(name) == Value::Unset)
        .collect()
}

fn listed(names: &[&str]) -> Option<Finding> {
    let problem = format!(
        "these kubelet flags are this node's alone, and stay: --{}",
        names.join(", --")
    );
    (!names.is_empty()).then(|| Finding::note(problem, ""))
}

pub fn from_response(node: &Node, response: &Response, worker: bool) -> Result<Vec<Finding>> {
    let profile = node.profile.join.as_ref();
    let profile = profile.with_context(|| {
        format!(
            "{} does not join through a cluster agent",
            node.profile.name
        )
    })?;
    let own = node.args(Kubelet)?;
    let cluster = kubelet_file(
        node,
        "the response's kubelet_args".as_ref(),
        response.kubelet_args.as_bytes(),
    )?;
    if let Some(fault) = cluster.files[0].ambiguities().first() {
        bail!(
            "{}: {}; mend the kubelet's file on the control plane",
            fault.place,
            fault.problem
        );
    }
    ensure!(
        !cluster.is_empty(),
        "the response's kubelet_args holds no flags; mend the file on the control plane"
    );

    let set_below = |name: &&str| worker && *name == "client-ca-file";
    let imported = cluster
        .names()
        .into_iter()
        .filter(|name| !OWN.contains(name) && !set_below(name));
    let (mut kubelet, mut found) = (Vec::new(), Vec::new());
    for name in imported {
        let op = copy(&cluster, name)?;
        match lasting_harm(node, &op)? {
            Some(why) => found.push(Finding::manual(
                format!("the cluster's --{name} is not taken: {why}"),
                "mend it on the control plane, and set it here",
            )),
            None => kubelet.push(op),
        }
    }
    if cluster.value("node-ip").is_some()
        && own
            .written("node-ip")
            .known()
            .map_or(own.written("node-ip") == Value::Unset, str::is_empty)
    {
        // In a v1 response this may be a host name.
        match response
            .address
            .as_ref()
            .filter(|address| address.parse::<IpAddr>().is_ok())
        {
            Some(address) => kubelet.push(Op::set("node-ip", address)),
            None => found.push(Finding::note(
                "the cluster sets --node-ip, but the response has no address for this node",
                "",
            )),
        }
    }
    let mut proxy = Vec::from_iter(
        response
            .cluster_cidr
            .as_ref()
            .map(|cidr| Op::set("cluster-cidr", cidr)),
    );
    if !proxy.is_empty() && node.flag(Proxy, "config").is_some() {
        let problem = "kube-proxy has a config file, so it ignores --cluster-cidr";
        found.push(
            Finding::manual(problem, "give clusterCIDR in that file the same value")
                .at(node.args(Proxy)?.place("config")),
        );
    }
    if worker {
        kubelet.push(Op::set("client-ca-file", &profile.remote_ca));
        kubelet.extend(worker_labels(node));
        proxy.push(Op::remove("master"));
    }
    let wanted = kubelet
        .into_iter()
        .map(|op| (Kubelet, op))
        .chain(proxy.into_iter().map(|op| (Proxy, op)));
    found.extend(merge(
        node,
        "the node's flags are not yet the cluster's",
        wanted.collect(),
    )?);
    let kept: Vec<&str> = only_here(own, &cluster)
        .into_iter()
        .filter(|name| !set_below(name))
        .collect();
    found.extend(listed(&kept));
    found.extend(refused_identity(
        node,
        response.node_authorizer,
        node.name(Kubelet).ok().map(|name| name.text),
    ));
    Ok(found)
}

/// After, or during, a stock join, which overwrites the kubelet's file: merges back what `saved` held.
pub fn from_saved(
    node: &Node,
    saved: &[u8],
    copy_of_it: &Path,
    under_way: bool,
) -> Result<Vec<Finding>> {
    let Some(stock) = node.args(Kubelet).ok().filter(|stock| !stock.is_empty()) else {
        // The stock join writes in place, so until it has ended, an empty file is one that it is still writing.
        let path = node
            .profile
            .args_folder
            .as_ref()
            .filter(|_| !under_way)
            .map(|folder| folder.join(Kubelet.name()));
        let (problem, remedy) = (
            "the stock join left the kubelet without arguments",
            "restore the file from before the join",
        );
        return Ok(Vec::from_iter(path.map(|path| {
            Finding::change(
                problem,
                remedy,
                vec![Edit::write(path, saved.into(), remedy)],
            )
        })));
    };
    if stock.files.iter().all(|file| **file.bytes() == *saved) {
        return Ok(Vec::new());
    }
    let own = kubelet_file(node, copy_of_it, saved)?;
    let mut kept = only_here(&own, stock);
    // Where the node had no --node-ip, the stock join has put in the address that the cluster saw.
    let names = OWN.into_iter().filter(|name| {
        *name != LABELS && (*name != "node-ip" || own.written(name) != Value::Unset)
    });
    let worker_key = node
        .profile
        .join
        .as_ref()
        .map(|join| item_key(&join.worker_label));
    let labelled_worker = items(&stock.value(LABELS).unwrap_or_default())
        .any(|label| Some(item_key(label)) == worker_key);
    let swap = if labelled_worker || node.role == Role::Worker {
        worker_labels(node)
    } else {
        Vec::new()
    };
    let labels = copy(&own, LABELS).and_then(|_| {
        copy(
            &swap
                .iter()
                .try_fold(own.clone(), |own, op| own.edited(op))?,
            LABELS,
        )
    });
    // One flag that cannot come back must not keep the others out.
    let (mut ops, mut found) = (Vec::new(), Vec::new());
    for op in names
        .chain(kept.iter().copied())
        .map(|name| copy(&own, name))
        .chain([labels])
    {
        match op.and_then(|op| stock.edited(&op).map(|_| op)) {
            Ok(op) => ops.push(op),
            Err(why) => found.push(Finding::manual(
                why,
                format!("put the flag back by hand, from {}", copy_of_it.display()),
            )),
        }
    }
    kept.retain(|name| {
        ops.iter()
            .any(|op| matches!(op, Op::Set(set, _) if set == name))
    });

    let wanted = ops.into_iter().map(|op| (Kubelet, op)).collect();
    found.extend(merge(
        node,
        "the stock join overwrote this node's own flags",
        wanted,
    )?);
    found.extend(listed(&kept));
    let modes = node
        .flag(Component::ApiServer, "authorization-mode")
        .unwrap_or_default();
    let name = own
        .value("hostname-override")
        .or(node.hostname.clone())
        .map(|name| name.to_lowercase());
    found.extend(refused_identity(
        node,
        items(&modes).any(|mode| mode == "Node"),
        name,
    ));
    Ok(found)
}

fn refused_identity(node: &Node, node_authorizer: bool, name: Option<String>) -> Option<Finding> {
    let name = name.filter(|_| node_authorizer)?;
    let (certified, place) = node
        .credential_name()
        .ok()?
        .filter(|(certified, _)| *certified != name)?;
    let problem = format!(
        "the cluster uses the Node authorizer, and the kubelet keeps the name {name:?} while its certificate is for \
         {certified:?}, so it will be refused"
    );
    let remedy = format!(
        "issue the kubelet a certificate for system:node:{name}, or give it the certificate's name with \
         `hook args set kubelet --force -- --hostname-override={certified}` and `hook repair`"
    );
    Some(Finding::manual(problem, remedy).at(place))
}
