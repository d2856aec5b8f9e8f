//! Kubeconfigs: which a node has, and the server and credentials of each one's current context.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use base64::Engine;

use super::{Endpoint, Node};
use crate::kube::Component;
use crate::syntax::Place;
use crate::syntax::yaml::{self, Scalar, Yaml};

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
        let url = in_current_context(&yaml, "cluster")
            .at(&["server"])
            .scalar()
            .cloned();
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

    /// A plain value of the current `cluster` or `user`.
    pub fn setting(&self, section: &str, key: &str) -> Option<&str> {
        let text = in_current_context(&self.yaml, section).at(&[key]).text();
        text.filter(|text| !text.is_empty())
    }

    pub fn tls_server_name(&self) -> Option<&str> {
        self.setting("cluster", "tls-server-name")
    }

    pub fn is_plain_http(&self) -> bool {
        self.url.text.starts_with("http://")
    }

    /// A file outranks a token that is written out.
    pub fn token(&self, node: &Node) -> Result<Option<String>> {
        let Some(file) = self.setting("user", "tokenFile") else {
            return Ok(self.setting("user", "token").map(String::from));
        };
        let token = node
            .files
            .require(&self.path.with_file_name("").join(file))?;
        Ok(Some(String::from_utf8_lossy(&token).trim().into()))
    }

    /// Whether a client would run a program for the credentials.
    pub fn runs_a_program(&self) -> bool {
        let user = in_current_context(&self.yaml, "user");
        !user.at(&["exec"]).is_null() || !user.at(&["auth-provider"]).is_null()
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
        let section = in_current_context(&self.yaml, section);
        if let Some(data) = section.at(&[&format!("{key}-data")]).text() {
            let data = data.replace(char::is_whitespace, "");
            let decoded = base64::engine::general_purpose::STANDARD.decode(data).ok();
            return decoded
                .map(Some)
                .with_context(|| format!("{}: {key}-data is not base64", self.path.display()));
        }
        let Some(file) = section.at(&[key]).text() else {
            return Ok(None);
        };
        // A relative path starts at the kubeconfig's folder.
        let path = self.path.with_file_name("").join(file);
        Ok(Some(node.files.require(&path)?.to_vec()))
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
pub fn in_current_context<'a>(yaml: &'a Yaml, kind: &str) -> &'a Yaml {
    let named = |kind: &str, name: Option<&str>| {
        let entry = yaml
            .at(&[&format!("{kind}s")])
            .items()
            .iter()
            .find(|entry| entry.at(&["name"]).text() == name);
        entry.map_or(&yaml::NOTHING, |entry| entry.at(&[kind]))
    };
    let context = named("context", yaml.at(&["current-context"]).text());
    named(kind, context.at(&[kind]).text())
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
    pub fn kubeconfigs_of(&self, component: Component) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.kubeconfig_path(component));
        if component == Component::Kubelet {
            paths.extend(self.profile.bootstrap_kubeconfig.clone());
        }
        for flag in [
            "bootstrap-kubeconfig",
            "authentication-kubeconfig",
            "authorization-kubeconfig",
        ] {
            paths.extend(self.path_flag(component, flag));
        }
        paths
    }

    /// The paths of the daemons' kubeconfigs and the administrator's, each once. Some may not exist.
    pub fn kubeconfig_paths(&self) -> Vec<PathBuf> {
        let mut paths = self.profile.admin_kubeconfigs.clone();
        for daemon in self.daemons() {
            paths.extend(self.kubeconfigs_of(daemon.component));
        }
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    pub fn kubelet_kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        match self.kubeconfig_path(Component::Kubelet) {
            Some(path) => self.kubeconfig(&path),
            None => Ok(None),
        }
    }

    /// Whether any of these components finds another API server, or other credentials, on the other node.
    pub fn dials_elsewhere_than(&self, other: &Self, components: &[Component]) -> bool {
        let kubeconfig =
            |node: &Self, component| node.files.read(&node.kubeconfig_path(component)?).ok()?;
        let master = |node: &Self, component| node.flag(component, "master");
        components.iter().any(|&it| {
            kubeconfig(self, it) != kubeconfig(other, it) || master(self, it) != master(other, it)
        })
    }

    /// The first of them that exists.
    pub fn admin_kubeconfig(&self) -> Result<Option<Kubeconfig>> {
        for path in &self.profile.admin_kubeconfigs {
            if let Some(kubeconfig) = self.kubeconfig(path)? {
                return Ok(Some(kubeconfig));
            }
        }
        Ok(None)
    }

    /// Where this control plane's own API server answers, under a name that its certificate should have.
    pub fn local_apiserver(&self) -> Result<Endpoint> {
        let apiserver = self.daemon(Component::ApiServer)?;
        let port = self.apiserver_port();
        if let Some(bound) = apiserver.value("bind-address")
            && bound
                .parse::<IpAddr>()
                .is_ok_and(|address| !address.is_unspecified())
        {
            return Ok(Endpoint::new(bound, port));
        }
        if apiserver.advertises_own_address()
            && let Some(advertised) = apiserver.value("advertise-address")
        {
            return Ok(Endpoint::new(advertised, port));
        }
        Ok(Endpoint::new("127.0.0.1", port))
    }

    pub fn serving_certificate(&self) -> Result<(super::Certificate, PathBuf)> {
        let place = self.daemon(Component::ApiServer)?.origin("tls-cert-file");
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
