//! The node name that the kubelet and kube-proxy each arrive at.

use anyhow::{Context, Result, bail};

use super::Node;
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
        let args = self.args(component)?;
        match args.get("hostname-override") {
            Value::Known(name) if !name.is_empty() => {
                Ok(Name::new(&name, Some(args.place("hostname-override"))))
            }
            Value::Unknown(_) => match args.files.iter().find_map(|file| file.error()) {
                Some((place, why)) => bail!("{place}: {why}"),
                None => bail!(
                    "{}: --hostname-override lacks a value, or depends on a command or variable that only the \
                     daemon's start would resolve",
                    args.place("hostname-override")
                ),
            },
            _ => self.name_without_flag(component),
        }
    }

    /// The name that the component would use if it had no `--hostname-override`.
    pub fn name_without_flag(&self, component: Component) -> Result<Name> {
        if component == Component::Proxy {
            let args = self.args(component)?;
            if let Value::Unknown(_) = args.written("config") {
                bail!(
                    "{}: the path in --config depends on a command or variable",
                    args.place("config")
                );
            }
            if let Some(path) = self.path_flag(component, "config") {
                let bytes = self.files.require(&path)?;
                let config = Yaml::parse(&path, &bytes)?;
                if let Some(name) = config
                    .at(&["hostnameOverride"])
                    .scalar()
                    .filter(|name| !name.text.is_empty())
                {
                    return Ok(Name::new(
                        &name.text,
                        Some(Place::at(&path, &bytes, name.span.start)),
                    ));
                }
            }
        }
        Ok(Name::new(
            self.hostname
                .as_deref()
                .context("/etc/hostname is missing or empty")?,
            None,
        ))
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
