//! Questions to the API server.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Probe, body};
use crate::kube::Component;
use crate::node::{Endpoint, Kubeconfig};

pub const SERVICE_PATCH_COMMAND: &str =
    "kubectl --namespace default patch service kubernetes --type merge --patch";

/// The merge patch that gives a Service this affinity and its configuration.
pub fn affinity_patch(affinity: &str, config: &Value) -> String {
    json!({"spec": {"sessionAffinity": affinity, "sessionAffinityConfig": config}}).to_string()
}

impl Probe<'_> {
    /// Proves TLS, the identity and its rights, which `/readyz` alone would not.
    pub fn kubelet_may_use(self, kubeconfig: &Kubeconfig, server: &Endpoint) -> Result<()> {
        // A bootstrap token has no right to any Node.
        let bootstrap =
            Some(&kubeconfig.path) != self.0.kubeconfig_path(Component::Kubelet).as_ref();
        let certified = self
            .0
            .credential_name()
            .ok()
            .flatten()
            .map(|(name, _)| name);
        let name = certified
            .or_else(|| Some(self.0.name(Component::Kubelet).ok()?.text))
            .filter(|_| !bootstrap);
        let output = self.get(
            kubeconfig,
            server,
            &name.map_or("/api".into(), |name| format!("/api/v1/nodes/{name}")),
        )?;
        // Only a client with the right to read it is told that its Node does not exist yet.
        if output.stderr.contains("(NotFound): nodes") {
            Ok(())
        } else {
            body(output).map(drop)
        }
    }

    fn admin(self) -> Result<(Kubeconfig, Endpoint)> {
        let admin = self
            .0
            .admin_kubeconfig()?
            .context("this node has no admin kubeconfig")?;
        Ok((admin, self.0.local_apiserver()?))
    }

    fn admin_get(self, path: &str) -> Result<Value> {
        let (admin, local) = self.admin()?;
        Ok(serde_json::from_slice(
            body(self.get(&admin, &local, path)?)?.as_bytes(),
        )?)
    }

    /// The `spec` of Service default/kubernetes.
    pub fn kubernetes_service(self) -> Result<Value> {
        Ok(self.admin_get("/api/v1/namespaces/default/services/kubernetes")?["spec"].take())
    }

    pub fn patch_kubernetes_service(self, patch: &str) -> Result<()> {
        let (admin, local) = self.admin()?;
        // Without this, kubectl leaves a discovery cache in root's home.
        let cache = tempfile::tempdir()?;
        let (url, cache) = (local.url(), cache.path().to_string_lossy());
        let mut arguments: Vec<&str> = SERVICE_PATCH_COMMAND.split(' ').skip(1).collect();
        arguments.extend([patch, "--server", &url, "--cache-dir", &cache]);
        arguments.extend(
            admin
                .tls_server_name()
                .into_iter()
                .flat_map(|name| ["--tls-server-name", name]),
        );
        body(self.kubectl_as(&admin, &arguments, &[])?)
            .map(drop)
            .context("cannot patch Service default/kubernetes")
    }

    /// Where Service default/kubernetes sends pods.
    pub fn kubernetes_endpoints(self) -> Result<Vec<Endpoint>> {
        let endpoints = self.admin_get("/api/v1/namespaces/default/endpoints/kubernetes")?;
        let listed = list(&endpoints["subsets"]).flat_map(|subset| {
            let port = subset["ports"][0]["port"]
                .as_u64()
                .and_then(|port| port.try_into().ok());
            list(&subset["addresses"])
                .filter_map(move |address| Some(Endpoint::new(address["ip"].as_str()?, port?)))
        });
        Ok(listed.collect())
    }

    /// The host names of the first nodes of the cluster.
    pub fn node_host_names(self) -> Result<Vec<String>> {
        let nodes = self.admin_get("/api/v1/nodes?limit=20")?;
        let addresses = list(&nodes["items"]).flat_map(|node| list(&node["status"]["addresses"]));
        let names = addresses.filter(|address| address["type"] == "Hostname");
        Ok(names
            .filter_map(|address| address["address"].as_str().map(str::to_owned))
            .collect())
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
