//! Reaches the running kubelet as the API server would: at its address, under its name.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::kubectl::Kubectl;
use super::{Probe, network};
use crate::kube::{Component, Role};
use crate::node::{Certificate, Endpoint};

const KUBELET: Component = Component::Kubelet;

pub struct Reached {
    pub at: SocketAddr,
    /// The name that it runs under.
    pub name: String,
}

impl Probe<'_> {
    pub fn reach_kubelet(self) -> Result<Reached> {
        let node = self.0;
        let port = node
            .flag(KUBELET, "port")
            .and_then(|port| port.parse().ok())
            .unwrap_or(10250);
        let at = SocketAddr::new(self.kubelet_address()?, port);
        let connection = TcpStream::connect_timeout(&at, Duration::from_secs(1));
        let connection =
            connection.with_context(|| format!("the kubelet does not answer at {at}"))?;

        // The cluster's CA does not sign a kubelet's own certificate, so that file is its own authority. After a
        // rename on disk it still holds the old name.
        let path = self.kubelet_certificate();
        let certificate = Certificate::read(node, &path)?;
        let on_disk = node
            .name(KUBELET)
            .ok()
            .map(|name| name.text)
            .filter(|name| certificate.covers(name));
        let presented = on_disk
            .or(certificate.names.first().cloned())
            .unwrap_or(at.ip().to_string());

        let admin = node
            .admin_kubeconfig()
            .ok()
            .flatten()
            .filter(|_| node.role == Role::ControlPlane);
        let identity = admin
            .or(node.kubelet_kubeconfig()?)
            .context("this node has no kubeconfig")?;
        let (url, authority) = (Endpoint::new(presented, port).url(), path.to_string_lossy());
        let tunnel = format!("http://{}", tunnel_to(connection)?);
        let metrics = Kubectl::as_user(node, &identity).and_then(|kubectl| {
            kubectl
                .get("/metrics")
                .args(["--server", &url, "--certificate-authority", &authority])
                .through_proxy(tunnel)
                .read()
        });
        let metrics =
            metrics.with_context(|| format!("the kubelet at {at} did not give its metrics"))?;
        let name = metrics.lines().find_map(|line| {
            line.strip_prefix("kubelet_node_name{node=\"")?
                .split('"')
                .next()
        });
        Ok(Reached {
            at,
            name: name
                .context("the kubelet's metrics do not hold its name yet")?
                .into(),
        })
    }

    /// The name of the kubelet in process `pid`, from the kubelet itself or else from its command line. kubelite has
    /// no flags there.
    pub fn running_kubelet_name(self, pid: Option<u32>) -> Option<String> {
        if let Ok(reached) = self.reach_kubelet() {
            return Some(reached.name);
        }
        let command = fs_err::read_to_string(format!("/proc/{}/cmdline", pid?))
            .ok()?
            .replace("_override", "-override");
        let words: Vec<&str> = command.split(['\0', '=']).collect();
        let name = words
            .windows(2)
            .rfind(|pair| pair[0] == "--hostname-override")
            .map(|pair| pair[1]);
        // A wrapper script that is still waiting has no flags either.
        let is_kubelet = words.contains(&"--kubeconfig");
        let name = name.filter(|name| !name.is_empty()).or(self
            .0
            .hostname
            .as_deref()
            .filter(|_| is_kubelet))?;
        Some(name.trim().to_lowercase())
    }

    /// Only ever an address of this machine.
    fn kubelet_address(self) -> Result<IpAddr> {
        let local = network::own_addresses()?;
        let flags = ["node-ip", "address"]
            .into_iter()
            .filter_map(|name| self.0.flag(KUBELET, name));
        let wanted: Vec<IpAddr> = flags
            .filter_map(|value| value.split(',').next()?.parse().ok())
            .collect();
        let first = local
            .iter()
            .find(|address| address.is_ipv4())
            .or(local.first());
        Ok(wanted
            .iter()
            .find(|address| local.contains(address))
            .or(first)
            .copied()
            .unwrap_or(Ipv4Addr::LOCALHOST.into()))
    }

    fn kubelet_certificate(self) -> PathBuf {
        let node = self.0;
        let default = &node.profile.kubelet_certificate;
        let folder = node
            .path_flag(KUBELET, "cert-dir")
            .unwrap_or_else(|| default.with_file_name(""));
        let rotated = Some(folder.join("kubelet-server-current.pem"))
            .filter(|path| node.files.disk.exists(path));
        node.path_flag(KUBELET, "tls-cert-file")
            .or(rotated)
            .unwrap_or_else(|| folder.join("kubelet.crt"))
    }
}

/// kubectl cannot dial one host and name another in the Host header, except through a proxy. This one serves a single
/// CONNECT, whatever it names, over `connection`.
fn tunnel_to(connection: TcpStream) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || -> io::Result<()> {
        let (client, _) = listener.accept()?;
        drop(listener);
        let mut requests = BufReader::new(client.try_clone()?);
        while requests.skip_until(b'\n')? > "\r\n".len() {}
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut answers = connection.try_clone()?;
        std::thread::spawn(move || io::copy(&mut answers, &mut &client));
        io::copy(&mut requests, &mut &connection)?;
        connection.shutdown(std::net::Shutdown::Both)
    });
    Ok(address)
}
