//! The node name that the kubelet and kube-proxy each arrive at.

use anyhow::{Context, Result, bail};

use super::{Node, Setting};
use crate::kube::Component;
use crate::syntax::Place;
use crate::syntax::args::Value;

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
        let Setting { value, origin, .. } = daemon.flag("hostname-override");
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
        let config = self.daemon(Component::Proxy)?.config();
        if let Some(fault) = config.faults.first() {
            bail!("{}", fault.problem);
        }
        let name = config.value("hostname-override");
        Ok(name.map(|name| Name::new(&name.text, Some(name.origin.clone()))))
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
