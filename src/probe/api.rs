//! Questions to the API server.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::Probe;
use super::http::{Client, NoReply, Reply};
use crate::kube::Component;
use crate::node::{Endpoint, Kubeconfig};

/// A write waits for the datastore and for any admission webhook.
const TIME_FOR_A_WRITE: Duration = Duration::from_secs(6);
pub(super) const KUBERNETES_SERVICE: &str = "/api/v1/namespaces/default/services/kubernetes";
pub const SERVICE_PATCH_COMMAND: &str =
    "kubectl --namespace default patch service kubernetes --type merge --patch";

/// The merge patch that gives a Service this affinity and its configuration.
pub fn affinity_patch(affinity: &str, config: &Value) -> String {
    json!({"spec": {"sessionAffinity": affinity, "sessionAffinityConfig": config}}).to_string()
}

/// What a server that answers, and that knows the identity, lets it do.
pub enum Access {
    Allowed,
    /// With the server's words.
    Denied(String),
}

impl Access {
    pub(super) fn shown_by(reply: Reply) -> Result<Self, NoReply> {
        // Only a client with the right to read it is told that its Node or its lease does not exist yet.
        let is_not_registered =
            reply.status == 404 && (reply.body.contains("nodes") || reply.body.contains("leases"));
        if reply.is_ok() || is_not_registered {
            return Ok(Self::Allowed);
        }
        if reply.is_denial() {
            return Ok(Self::Denied(reply.complaint()));
        }
        Err(NoReply::Unreachable(reply.complaint()))
    }
}

impl Probe<'_> {
    /// Proves TLS and the identity, which `/readyz` alone would not.
    pub fn kubelet_access(
        self,
        kubeconfig: &Kubeconfig,
        server: &Endpoint,
    ) -> Result<Access, NoReply> {
        let client = Client::as_daemon(self.0, Component::Kubelet, kubeconfig, server)?;
        Access::shown_by(client.get(&self.access_path(kubeconfig))?)
    }

    pub(super) fn access_path(self, kubeconfig: &Kubeconfig) -> String {
        match self.node_name_for(kubeconfig) {
            Some(name) => format!("/api/v1/nodes/{name}"),
            None => "/api".to_owned(),
        }
    }

    /// As `kubelet_access`, and its rights too.
    pub fn kubelet_may_use(self, kubeconfig: &Kubeconfig, server: &Endpoint) -> Result<()> {
        match self.kubelet_access(kubeconfig, server)? {
            Access::Allowed => Ok(()),
            Access::Denied(why) => bail!("{why}"),
        }
    }

    /// The Node that this kubeconfig should be able to read. A bootstrap token has no right to any.
    fn node_name_for(self, kubeconfig: &Kubeconfig) -> Option<String> {
        let node = self.0;
        if node.kubeconfig_path(Component::Kubelet)? != kubeconfig.path {
            return None;
        }
        if let Ok(Some((certified, _))) = node.credential_name() {
            return Some(certified);
        }
        Some(node.name(Component::Kubelet).ok()?.text)
    }

    fn admin_get(self, path: &str) -> Result<Value> {
        Client::as_admin(self.0)?.get(path)?.json()
    }

    /// Applies a merge patch to Service default/kubernetes, through this node's own API server.
    pub fn patch_kubernetes_service(self, patch: &str) -> Result<()> {
        let client = Client::as_admin(self.0)?.waiting(TIME_FOR_A_WRITE);
        client.merge_patch(KUBERNETES_SERVICE, patch)?.text()?;
        Ok(())
    }

    /// One value of a ConfigMap in kube-system. The kubelet may read kubeadm's too.
    pub fn config_map(self, name: &str, key: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/kube-system/configmaps/{name}");
        let map = self
            .admin_get(&path)
            .or_else(|error| match self.0.kubelet_kubeconfig() {
                Ok(Some(own)) => Client::as_user(self.0, &own, &own.server)?
                    .get(&path)?
                    .json(),
                _ => Err(error),
            })?;
        Ok(map["data"][key]
            .as_str()
            .with_context(|| format!("it has no {key}"))?
            .into())
    }

    /// The `spec` of Service default/kubernetes.
    pub fn kubernetes_service(self) -> Result<Value> {
        Ok(self.admin_get(KUBERNETES_SERVICE)?["spec"].take())
    }

    /// Where Service default/kubernetes sends pods.
    pub fn kubernetes_endpoints(self) -> Result<Vec<Endpoint>> {
        let endpoints = self.admin_get("/api/v1/namespaces/default/endpoints/kubernetes")?;
        let mut found = Vec::new();
        for subset in list(&endpoints["subsets"]) {
            let Some(Ok(port)) = subset["ports"][0]["port"].as_u64().map(u16::try_from) else {
                continue;
            };
            for address in list(&subset["addresses"]) {
                if let Some(ip) = address["ip"].as_str() {
                    found.push(Endpoint::new(ip, port));
                }
            }
        }
        Ok(found)
    }

    /// The names of the nodes that no label marks as a control plane.
    pub fn workers(self) -> Result<Vec<String>> {
        let nodes = self.admin_get("/api/v1/nodes?limit=500")?;
        let mut workers = Vec::new();
        for metadata in list(&nodes["items"]).map(|node| &node["metadata"]) {
            let mut labels = metadata["labels"].as_object().into_iter().flatten();
            if !labels.any(|(key, _)| key.replace('-', "").ends_with("controlplane")) {
                workers.extend(metadata["name"].as_str().map(String::from));
            }
        }
        Ok(workers)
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
