//! Reaches the running kubelet as the API server would: at its address, under its name.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::http::Client;
use super::tls::Trust;
use super::{Probe, network, sockets};
use crate::kube::{Component, Role};
use crate::node::{Certificate, Endpoint};

const KUBELET: Component = Component::Kubelet;

pub struct Reached {
    pub at: SocketAddr,
    /// The name that it runs under. Nothing, if its authorizer keeps that from us, as it does from a node's identity,
    /// or if its certificate names no host.
    pub name: Option<String>,
}

impl Probe<'_> {
    pub fn reach_kubelet(self) -> Result<Reached> {
        let (at, metrics) = self.ask_kubelet("metrics")?;
        let Some(metrics) = metrics else {
            return Ok(Reached { at, name: None });
        };
        let name =
            name_in_metrics(&metrics).context("the kubelet's metrics do not hold its name yet")?;
        Ok(Reached {
            at,
            name: Some(name.into()),
        })
    }

    /// The configuration that it runs on, with its flags and defaults filled in.
    pub fn running_kubelet_config(self) -> Result<serde_json::Value> {
        let (_, page) = self.ask_kubelet("configz")?;
        let page = page.context(
            "the kubelet cannot be asked for its configuration with this node's identity",
        )?;
        let mut answer: serde_json::Value = serde_json::from_str(&page)?;
        let config = answer
            .get_mut("kubeletconfig")
            .context("the kubelet gave no configuration")?;
        Ok(config.take())
    }

    /// Where it answered, and the page unless it cannot be asked or has denied it.
    fn ask_kubelet(self, page: &str) -> Result<(SocketAddr, Option<String>)> {
        let node = self.0;
        let port = node
            .flag(KUBELET, "port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(10250);
        let at = SocketAddr::new(self.kubelet_address()?, port);
        let server = Endpoint::new(at.ip(), port);
        sockets::connect(&server, Duration::from_secs(1))
            .with_context(|| format!("the kubelet does not answer at {at}"))?;

        // The cluster's CA does not sign a kubelet's own certificate, so that file is its own authority. After a
        // rename on disk it still holds the old name.
        let path = self.kubelet_certificate();
        let certificate = Certificate::read(node, &path)?;
        let presented = match (node.name(KUBELET), certificate.names.first()) {
            (Ok(on_disk), _) if certificate.covers(&on_disk.text) => on_disk.text,
            (_, Some(first)) => first.clone(),
            (_, None) if certificate.addresses.contains(&at.ip()) => at.ip().to_string(),
            // As on older MicroK8s. No client can verify it, and our credentials go to no server that is not verified.
            (_, None) => return Ok((at, None)),
        };

        let own = node.kubelet_kubeconfig()?;
        let identity = match node.admin_kubeconfig() {
            Ok(Some(admin)) if node.role == Role::ControlPlane => admin,
            _ => own.context("this node has no kubeconfig")?,
        };
        let trust = Trust::Authorities(node.files.require(&path)?.to_vec());
        let client = Client::as_user_trusting(node, &identity, &server, &presented, trust);
        let text = match client.and_then(|client| client.get(&format!("/{page}"))) {
            Ok(reply) if reply.is_denial() => return Ok((at, None)),
            Ok(reply) => reply.text(),
            Err(no_reply) => Err(no_reply.into()),
        };
        let text = text.with_context(|| format!("the kubelet at {at} did not give its {page}"))?;
        Ok((at, Some(text)))
    }

    /// The name of the kubelet in process `pid`, from the kubelet itself or else from its command line. kubelite has
    /// no flags there.
    pub fn running_kubelet_name(self, pid: Option<u32>) -> Option<String> {
        if let Ok(Reached {
            name: Some(name), ..
        }) = self.reach_kubelet()
        {
            return Some(name);
        }
        let command = fs_err::read_to_string(format!("/proc/{}/cmdline", pid?)).ok()?;
        let command = command.replace("_override", "-override");
        let words: Vec<&str> = command.split(['\0', '=']).collect();
        let name = match words
            .windows(2)
            .rfind(|pair| pair[0] == "--hostname-override")
        {
            Some([_, name]) if !name.is_empty() => name,
            _ if words.contains(&"--kubeconfig") => self.0.hostname.as_deref()?,
            // A wrapper script that is still waiting has no flags either.
            _ => return None,
        };
        Some(name.trim().to_lowercase())
    }

    /// Only ever an address of this machine.
    fn kubelet_address(self) -> Result<IpAddr> {
        let local = network::own_addresses()?;
        for name in ["node-ip", "address"] {
            let value = self.0.flag(KUBELET, name).unwrap_or_default();
            if let Some(Ok(address)) = value.split(',').next().map(str::parse)
                && local.contains(&address)
            {
                return Ok(address);
            }
        }
        let first_ipv4 = local.iter().find(|address| address.is_ipv4());
        let first = first_ipv4.or(local.first()).copied();
        Ok(first.unwrap_or(Ipv4Addr::LOCALHOST.into()))
    }

    fn kubelet_certificate(self) -> PathBuf {
        let node = self.0;
        let default = &node.profile.kubelet_certificate;
        let folder = node
            .path_flag(KUBELET, "cert-dir")
            .unwrap_or_else(|| default.with_file_name(""));
        let rotated = folder.join("kubelet-server-current.pem");
        match node.path_flag(KUBELET, "tls-cert-file") {
            Some(named) => named,
            None if node.files.disk.exists(&rotated) => rotated,
            None => folder.join("kubelet.crt"),
        }
    }
}

fn name_in_metrics(metrics: &str) -> Option<&str> {
    let rest = metrics
        .lines()
        .find_map(|line| line.strip_prefix("kubelet_node_name{node=\""))?;
    rest.split('"').next()
}
