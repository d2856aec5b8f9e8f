//! Kubeconfigs: which a node has, and the server and credentials of each one's current context.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use base64::Engine;

use super::Node;
use crate::kube::{self, Component};
use crate::syntax::args::Place;
use crate::syntax::yaml::{self, Scalar, Yaml};

/// A host and a port. An IPv6 host is kept without brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn new(host: impl ToString, port: u16) -> Self {
        Self {
            host: host.to_string(),
            port,
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.address().is_some_and(|address| address.is_loopback())
    }

    pub fn url(&self) -> String {
        format!("https://{self}")
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text
            .parse::<std::net::SocketAddr>()
            .ok()
            .map(|socket| Self::new(socket.ip(), socket.port()));
        let named = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = host.to_lowercase();
            // Digits and dots alone are a mistyped address, not a name.
            let name = kube::is_dns_name(host.trim_end_matches('.'))
                && host.contains(|c: char| c.is_ascii_lowercase());
            Some(Self::new(host, port.parse().ok().filter(|_| name)?))
        };
        let endpoint = parsed.or_else(named).filter(|endpoint| endpoint.port != 0);
        endpoint.ok_or_else(|| {
            "expected HOST:PORT, such as \"10.0.0.10:6443\" or \"[fd00::10]:6443\"".into()
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

pub struct Kubeconfig {
    pub path: PathBuf,
    pub server: Endpoint,
    bytes: Rc<[u8]>,
    yaml: Yaml,
    url: Scalar,
}

impl Kubeconfig {
    fn parse(path: &Path, bytes: Rc<[u8]>) -> Result<Self> {
        let yaml = Yaml::parse(path, &bytes)?;
        let url = current(&yaml, "cluster").at(&["server"]).scalar().cloned();
        let url = url.with_context(|| {
            format!(
                "{}: current-context leads to no cluster with a server",
                path.display()
            )
        })?;
        let authority = authority(&url.text);
        let server = authority
            .parse()
            .or_else(|_| format!("{authority}:443").parse())
            .map_err(|_| {
                anyhow!(
                    "{}: the server is not a URL like https://HOST:PORT",
                    Place::at(path, &bytes, url.span.start)
                )
            })?;
        Ok(Self {
            path: path.into(),
            server,
            bytes,
            yaml,
            url,
        })
    }

    pub fn place(&self) -> Place {
        Place::at(&self.path, &self.bytes, self.url.span.start)
    }

    pub fn tls_server_name(&self) -> Option<&str> {
        current(&self.yaml, "cluster")
            .at(&["tls-server-name"])
            .text()
    }

    /// Whether kubectl would run a program for the credentials.
    pub fn runs_a_program(&self) -> bool {
        current(&self.yaml, "user")
            .entries()
            .any(|(key, _)| key == "exec" || key == "auth-provider")
    }

    /// The file with the current context's server moved, and no other byte changed.
    pub fn with_server(&self, server: &Endpoint) -> Result<Vec<u8>> {
        let url = self
            .url
            .text
            .replacen(authority(&self.url.text), &server.to_string(), 1);
        yaml::replace(&self.path, &self.bytes, &[(&self.url, url)])
    }

    /// A certificate or key of the current `cluster` or `user`, whether it is embedded or in a file.
    pub fn pem(&self, node: &Node, section: &str, key: &str) -> Result<Option<Vec<u8>>> {
        let section = current(&self.yaml, section);
        if let Some(data) = section.at(&[&format!("{key}-data")]).text() {
            let data = data.replace(char::is_whitespace, "");
            let decoded = base64::engine::general_purpose::STANDARD.decode(data).ok();
            return decoded
                .map(Some)
                .with_context(|| format!("{}: {key}-data is not base64", self.path.display()));
        }
        let file = section
            .at(&[key])
            .text()
            .map(|file| self.path.with_file_name("").join(file));
        file.map(|file| Ok(node.files.require(&file)?.to_vec()))
            .transpose()
    }
}

fn authority(url: &str) -> &str {
    url.split_once("://")
        .map_or(url, |(_, rest)| rest)
        .split('/')
        .next()
        .unwrap_or_default()
}

/// The `cluster` or `user` of the current context.
fn current<'a>(yaml: &'a Yaml, kind: &str) -> &'a Yaml {
    let named = |kind: &str, name: Option<&str>| {
        let entry = yaml
            .at(&[&format!("{kind}s")])
            .items()
            .iter()
            .find(|entry| entry.at(&["name"]).text() == name);
        entry.map_or(&Yaml::Null, |entry| entry.at(&[kind]))
    };
    named(
        kind,
        named("context", yaml.at(&["current-context"]).text())
            .at(&[kind])
            .text(),
    )
}

impl Node {
    /// Nothing, if the file is missing.
    pub fn kubeconfig(&self, path: &Path) -> Result<Option<Kubeconfig>> {
        self.files
            .read(path)?
            .map(|bytes| Kubeconfig::parse(path, bytes))
            .transpose()
    }

    pub fn kubeconfig_path(&self, component: Component) -> Option<PathBuf> {
        self.path_flag(component, "kubeconfig")
            .or_else(|| self.profile.kubeconfigs.get(&component).cloned())
    }

    /// Every kubeconfig that the component reads.
    pub fn kubeconfigs_of(&self, component: Component) -> impl Iterator<Item = PathBuf> {
        let flags = [
            "bootstrap-kubeconfig",
            "authentication-kubeconfig",
            "authorization-kubeconfig",
        ];
        let bootstrap = self
            .profile
            .bootstrap_kubeconfig
            .clone()
            .filter(|_| component == Component::Kubelet);
        let others = flags
            .into_iter()
            .filter_map(move |flag| self.path_flag(component, flag));
        self.kubeconfig_path(component)
            .into_iter()
            .chain(bootstrap)
            .chain(others)
    }

    /// The paths of the daemons' kubeconfigs and the administrator's, each once. Some may not exist.
    pub fn kubeconfig_paths(&self) -> Vec<PathBuf> {
        let daemons = self
            .args
            .keys()
            .flat_map(|&component| self.kubeconfigs_of(component));
        let mut paths: Vec<PathBuf> = daemons
            .chain(self.profile.admin_kubeconfigs.iter().cloned())
            .collect();
        paths.sort_unstable_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
        paths.dedup_by(|one, other| one.as_os_str() == other.as_os_str());
        paths
    }

    pub fn kubelet_kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        self.kubeconfig_path(Component::Kubelet)
            .map_or(Ok(None), |path| self.kubeconfig(&path))
    }

    pub fn admin_kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        self.profile
            .admin_kubeconfigs
            .iter()
            .find_map(|path| self.kubeconfig(path).transpose())
            .transpose()
    }

    /// Where this control plane's own API server answers. kubeadm's certificate leaves out the loopback address.
    pub fn local_apiserver(&self) -> Result<Endpoint> {
        let args = self.args(Component::ApiServer)?;
        let bound = args
            .value("bind-address")
            .filter(|address| address.parse().is_ok_and(|a: IpAddr| !a.is_unspecified()));
        let advertised = args
            .value("advertise-address")
            .filter(|_| self.static_apiserver.is_some());
        Ok(Endpoint::new(
            bound.or(advertised).unwrap_or("127.0.0.1".into()),
            self.apiserver_port(),
        ))
    }

    pub fn serving_certificate(&self) -> Result<(super::Certificate, PathBuf)> {
        let place = self.args(Component::ApiServer)?.place("tls-cert-file");
        let path = self.path_flag(Component::ApiServer, "tls-cert-file");
        let path = path.with_context(|| {
            format!(
                "{} names no certificate in --tls-cert-file",
                place.file.display()
            )
        })?;
        Ok((super::Certificate::read(self, &path)?, path))
    }
}
