//! etcd's settings against each other, and against the API server that dials it.

use std::collections::HashSet;

use super::conflict;
use crate::checks::in_force::InForce;
use crate::finding::{Fault, Finding};
use crate::kube::Component::{ApiServer, Etcd};
use crate::kube::go::{self, ServerUrl};
use crate::kube::{self, Dependency, DependencyFlag};
use crate::syntax::args::items;

pub fn conflicts(etcd: &InForce) -> Vec<Finding> {
    let mut found = given_twice(etcd);
    found.extend(hasty_elections(etcd));
    found.extend(not_in_its_first_cluster(etcd));
    found.extend(out_of_reach(etcd));
    found
}

/// By a flag and its variable, or by an experimental flag and its successor.
fn given_twice(etcd: &InForce) -> Vec<Finding> {
    let daemon = &etcd.daemon;

    let mut found = Vec::new();
    for flag in daemon.flags().filter(|flag| !flag.is_variable) {
        let name = flag.name;
        let variable =
            kube::variable_of_flag(kube::variable_prefix(Etcd).unwrap_or_default(), name);
        let successor =
            DependencyFlag::of(Etcd, name).and_then(|row| row.replacement.strip_prefix("--"));
        let other = if daemon.flags().any(|it| it.is_variable && it.name == name)
            || daemon.pod_variable_for(name).is_some()
        {
            variable
        } else if let Some(successor) =
            successor.filter(|it| name.starts_with("experimental-") && etcd.is_flag(it))
        {
            format!("--{successor}")
        } else {
            continue;
        };
        found.push(conflict(
            etcd,
            name,
            "twice",
            &format!("both --{name} and {other}"),
            "keep one",
        ));
    }
    found
}

fn hasty_elections(etcd: &InForce) -> Option<Finding> {
    const TIMEOUT: &str = "election-timeout";
    const HEARTBEAT: &str = "heartbeat-interval";
    let (timeout, heartbeat) = (
        etcd.known_or(TIMEOUT, "1000")?,
        etcd.known_or(HEARTBEAT, "100")?,
    );
    if go::uint(&timeout, 32)? >= 5 * go::uint(&heartbeat, 32)? {
        return None;
    }
    let name = if etcd.is_flag(TIMEOUT) {
        TIMEOUT
    } else {
        HEARTBEAT
    };
    let what = format!("--{TIMEOUT}={timeout} and --{HEARTBEAT}={heartbeat}");
    Some(conflict(
        etcd,
        name,
        "timing",
        &what,
        "make the time-out at least five heartbeats",
    ))
}

/// A member that has data goes by that, and not by these flags.
fn not_in_its_first_cluster(etcd: &InForce) -> Option<Finding> {
    const CLUSTER: &str = "initial-cluster";
    const PEER: &str = "initial-advertise-peer-urls";
    let data = etcd.node.path_flag(Etcd, "data-dir")?;
    if !matches!(
        etcd.node.files.disk.metadata(&data.join("member")),
        Ok(None)
    ) {
        return None;
    }
    let (cluster, name) = (etcd.known(CLUSTER)?, etcd.known_or("name", "default")?);
    let advertised = etcd.known_or(PEER, "http://localhost:2380")?;
    let own: HashSet<&str> = items(&cluster)
        .filter_map(|member| member.strip_prefix(&name)?.strip_prefix('='))
        .collect();
    // It takes a name for the address that this resolves to.
    let has_names = items(&advertised)
        .chain(own.clone())
        .any(|url| go::server_url(url).is_none_or(|it| it.address().is_none()));
    let what = if own.is_empty() {
        format!("--name={name}, which --{CLUSTER} does not list,")
    } else if own != items(&advertised).collect() && !has_names {
        format!("--{PEER}={advertised}, which --{CLUSTER} does not give {name},")
    } else {
        return None;
    };
    let what = format!("{what} while {} holds no data", data.display());
    Some(conflict(
        etcd,
        CLUSTER,
        "own entry",
        &what,
        "make them agree",
    ))
}

/// Only at etcd's usual port, as a proxy may listen on any other.
fn out_of_reach(etcd: &InForce) -> Option<Finding> {
    const LISTEN: &str = "listen-client-urls";
    let servers = etcd.node.endpoint_of(Dependency::Datastore)?;
    let dialled =
        go::server_url(&servers).filter(|url| url.address().is_some_and(|it| it.is_loopback()))?;
    let urls = etcd.known(LISTEN)?;
    let listening: Vec<ServerUrl> = items(&urls).map(go::server_url).collect::<Option<_>>()?;
    let answers = |url: &ServerUrl| {
        let is_there = url
            .address()
            .is_none_or(|it| it.is_unspecified() || Some(it) == dialled.address());
        is_there && url.port == dialled.port && url.is_https == dialled.is_https
    };
    let is_usual = etcd
        .node
        .profile
        .served_by
        .keys()
        .any(|end| servers.ends_with(end));
    if !is_usual || listening.iter().any(answers) {
        return None;
    }
    let problem = format!(
        "etcd has {}, but the API server dials {servers}",
        etcd.with_value(LISTEN, &urls)
    );
    let finding = Finding::manual(problem, "have etcd listen where it is dialled")
        .about(Fault::of_setting(Etcd, LISTEN, "reach"));
    Some(
        finding
            .at(etcd.place(LISTEN))
            .fatal(etcd.node, ApiServer)
            .if_read(etcd.node, Etcd),
    )
}
