//! A snap worker's kubeconfigs dial the distribution's own proxy, whatever `--secure-port` says.

use std::rc::Rc;

use anyhow::Result;

use super::left_behind;
use crate::fixes::{Context, Finding};
use crate::node::Node;
use crate::syntax::args::{Args, ArgsFile, Dialect, Place, Syntax};
use crate::syntax::yaml::Yaml;

pub fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let check = || -> Result<Vec<Finding>> {
        let Some(proxy) = &node.profile.worker_proxy else {
            return Ok(Vec::new());
        };
        // A worker that joined before there was a proxy dials the API server itself.
        let Some(bytes) = node.files.read(&proxy.servers)? else {
            return Ok(Vec::new());
        };
        let port = proxy_port(node)?;
        let mut found = port.map_or(Vec::new(), |port| {
            left_behind(node, context, port, "the worker proxy")
        });
        if Yaml::parse(&proxy.servers, &bytes)?
            .at(&keys(&proxy.servers_key))
            .items()
            .is_empty()
        {
            let problem = "the worker proxy has no servers, so it exits and this node cannot reach the API server";
            let remedy = format!(
                "add a control plane's HOST:PORT under {}",
                proxy.servers_key
            );
            found.push(Finding::manual(problem, remedy).at(Place::file(&proxy.servers)));
        }
        Ok(found)
    };
    check().unwrap_or_else(|why| vec![Finding::manual(why, "")])
}

fn keys(dotted: &str) -> Vec<&str> {
    dotted.split('.').collect()
}

pub fn proxy_port(node: &Node) -> Result<Option<u16>> {
    let Some(proxy) = &node.profile.worker_proxy else {
        return Ok(None);
    };
    let Some(bytes) = node.files.read(&proxy.listener)? else {
        return Ok(None);
    };
    let address = match proxy.listener_key.strip_prefix("--") {
        Some(flag) => {
            let file = ArgsFile::parse(
                proxy.listener.clone(),
                Rc::new(Syntax::plain(Dialect::Bash)),
                bytes,
            );
            Args { files: vec![file] }
                .value(flag)
                .or(Some(format!(":{}", node.profile.apiserver_port)))
        }
        None => Yaml::parse(&proxy.listener, &bytes)?
            .at(&keys(&proxy.listener_key))
            .text()
            .map(str::to_owned),
    };
    Ok(address.and_then(|address| address.rsplit_once(':')?.1.parse().ok()))
}
