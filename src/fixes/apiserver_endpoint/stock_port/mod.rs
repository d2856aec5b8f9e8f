//! A distribution's own tools dial its stock port whatever `--secure-port` says, so that port must go on answering.

mod units;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::{Context as _, Result, ensure};

use self::units::Forwarding;
use super::own_files::leave_exactly;
use super::serves;
use crate::finding::{Attention, Edit, Fault, Finding, Purpose};
use crate::fixes::Context;
use crate::kube::Component::ApiServer;
use crate::node::{Node, stock_port};
use crate::probe::network;

const PROGRAMS: [&str; 2] = [
    "/lib/systemd/systemd-socket-proxyd",
    "/usr/lib/systemd/systemd-socket-proxyd",
];

pub fn is_forwarded(node: &Node) -> bool {
    let socket = stock_port::unit_file(stock_port::SOCKET);
    node.files.disk.exists(&socket)
}

/// The edits that go with a move of the API server to `port`.
pub fn edits_for(node: &Node, port: u16, notes: &mut Vec<Finding>) -> Result<Vec<Edit>> {
    let stock_port = node.profile.apiserver_port;
    if !node.profile.keep_apiserver_port || port == stock_port {
        return release(node);
    }
    let mut services = node.services();
    let (apiserver, _) = services
        .find(|(_, components)| components.contains(&ApiServer))
        .context("no service runs the API server")?;
    let forwarding = Forwarding {
        stock_port,
        listener: SocketAddr::new(bind_address(node)?, port),
        apiserver,
        program: find_program(node, notes)?,
    };
    let purpose = Purpose::ForwardStockPort(forwarding.listener);
    leave_exactly(
        node,
        stock_port::all_files(&node.profile),
        &forwarding.files(),
        &purpose,
    )
}

/// For a node whose port this run does not move.
pub fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let mut found = Vec::new();
    if let Err(why) = check(node, context, &mut found) {
        found.push(Finding::manual(why, "").about(Fault::StockPortSilent));
    }
    found
}

fn check(node: &Node, context: &Context, found: &mut Vec<Finding>) -> Result<()> {
    if serves(node) && node.daemon(ApiServer).is_err() {
        return Ok(());
    }
    let stock_port = node.profile.apiserver_port;
    let Some(port) = moved_port(node) else {
        let edits = release(node)?;
        if !edits.is_empty() {
            let problem = format!(
                "the units that forward port {stock_port} are set up, but no API server here has left that port"
            );
            let finding = Finding::change(problem, "take them away", edits);
            let finding = finding.about(Fault::UnwantedStockPortUnits);
            found.push(finding.needing(Attention::Person));
        }
        return Ok(());
    };
    if context.may_probe && !is_forwarded(node) && !network::port_is_free(stock_port) {
        let problem = format!(
            "the API server's port is {port}, and port {stock_port} is in use, so nodehooks does not forward it"
        );
        found.push(Finding::note(problem, ""));
        return Ok(());
    }

    let problem = format!(
        "the API server's port is {port}, but {}'s own tools dial port {stock_port}, which does not lead there",
        node.profile.name
    );
    let edits = edits_for(node, port, found)?;
    if !edits.is_empty() {
        let finding = Finding::change(problem, format!("forward port {stock_port}"), edits);
        let finding = finding.about(Fault::StockPortSilent);
        found.push(finding.needing(Attention::Person));
    } else if context.may_probe && !network::port_is_free(port) && network::port_is_free(stock_port)
    {
        let remedy = format!(
            "run `systemctl daemon-reload` and `systemctl restart {}`",
            stock_port::WAITER
        );
        found.push(Finding::manual(problem, remedy).about(Fault::StockPortSilent));
    }
    Ok(())
}

/// The API server's port, if it is known to have left a stock port that must go on answering.
fn moved_port(node: &Node) -> Option<u16> {
    if !node.profile.keep_apiserver_port || !serves(node) || node.is_static_pod(ApiServer) {
        return None;
    }
    let port: u16 = node.flag(ApiServer, "secure-port")?.parse().ok()?;
    (port != node.profile.apiserver_port).then_some(port)
}

fn bind_address(node: &Node) -> Result<IpAddr> {
    let Some(text) = node.flag(ApiServer, "bind-address") else {
        return Ok(Ipv4Addr::UNSPECIFIED.into());
    };
    let address: IpAddr = text
        .parse()
        .context("the API server's --bind-address must be an IP address")?;
    Ok(address.to_canonical())
}

fn find_program(node: &Node, notes: &mut Vec<Finding>) -> Result<&'static str> {
    let disk = &node.files.disk;
    let exists = |path: &&str| disk.exists(Path::new(path));
    if let Some(path) = PROGRAMS.into_iter().find(exists) {
        return Ok(path);
    }
    ensure!(
        !disk.is_live(),
        "{} needs port {} to answer while the API server is on another, and that takes systemd-socket-proxyd, which \
         is in neither /lib/systemd nor /usr/lib/systemd; install it, or keep the stock port",
        node.profile.name,
        node.profile.apiserver_port
    );
    let problem = "systemd-socket-proxyd is missing from this file tree";
    notes.push(Finding::note(problem, "install systemd there"));
    Ok(PROGRAMS[0])
}

fn release(node: &Node) -> Result<Vec<Edit>> {
    leave_exactly::<String>(
        node,
        stock_port::all_files(&node.profile),
        &[],
        &Purpose::ReleaseStockPort,
    )
}
