//! The node name that the kubelet and kube-proxy each arrive at.

use anyhow::{Context, Result, bail};

use super::{Node, Setting};
use crate::kube::Component;
use crate::syntax::args::{Place, Value};
use crate::syntax::yaml::Yaml;

pub struct Name {
    /// Trimmed and in lower case, as Kubernetes uses it.
    pub text: String,
    /// Where it is overridden. Without this it is the host name.
    pub overridden: Option<Place>,
}

impl Name {
    fn new(text: &str, overridden: Option<Place>) -> Self {
        Self {
            text: text.trim().to_lowercase(),
            overridden,
        }
    }
}

impl Node {
    /// Fails where the name cannot be known.
    pub fn name(&self, component: Component) -> Result<Name> {
        let daemon = self.daemon(component)?;
        let Setting { value, origin, .. } = daemon.setting("hostname-override");
        match value {
            Value::Known(name) if !name.is_empty() => Ok(Name::new(&name, Some(origin))),
            Value::Known(_) | Value::Unset => self.name_without_flag(component),
            Value::Unknown(_) => match daemon.syntax_error() {
                Some((place, why)) => bail!("{place}: {why}"),
                None => bail!(
                    "{origin}: --hostname-override lacks a value, or depends on a command or variable that only the \
                     daemon's start would resolve"
                ),
            },
        }
    }

    /// The name that the component would use if it had no `--hostname-override`.
    pub fn name_without_flag(&self, component: Component) -> Result<Name> {
        if component == Component::Proxy
            && let Some(name) = self.name_in_proxy_config()?
        {
            return Ok(name);
        }
        let hostname = self
            .hostname
            .as_deref()
            .context("/etc/hostname is missing or empty")?;
        Ok(Name::new(hostname, None))
    }

    fn name_in_proxy_config(&self) -> Result<Option<Name>> {
        let proxy = self.daemon(Component::Proxy)?;
        if let Value::Unknown(_) = proxy.written("config") {
            bail!(
                "{}: the path in --config depends on a command or variable",
                proxy.origin("config")
            );
        }
        let Some(path) = self.path_flag(Component::Proxy, "config") else {
            return Ok(None);
        };
        let bytes = self.files.require(&path)?;
        let config = Yaml::parse(&path, &bytes)?;
        match config.at(&["hostnameOverride"]).scalar() {
            Some(name) if !name.text.is_empty() => {
                let place = Place::at(&path, &bytes, name.span.start);
                Ok(Some(Name::new(&name.text, Some(place))))
            }
            _ => Ok(None),
        }
    }

    /// The in-tree cloud provider that names the node, whatever `--hostname-override` says.
    pub fn naming_provider(&self) -> Option<String> {
        self.flag(Component::Kubelet, "cloud-provider")
            .filter(|name| matches!(&**name, "aws" | "openstack" | "vsphere"))
    }

    /// The node that the kubelet's client certificate is for, if it has one.
    pub fn credential_name(&self) -> Result<Option<(String, Place)>> {
        let Some(path) = self.kubeconfig_path(Component::Kubelet) else {
            return Ok(None);
        };
        let Some(kubeconfig) = self.kubeconfig(&path)? else {
            return Ok(None);
        };
        let Some(pem) = kubeconfig.pem(self, "user", "client-certificate")? else {
            return Ok(None);
        };
        let subject = super::Certificate::from_pem(&path, &pem)?.common_name;
        Ok(subject
            .strip_prefix("system:node:")
            .map(|name| (name.to_owned(), Place::file(path))))
    }
}
