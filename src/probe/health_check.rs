//! The signs of a service's health, by the names under which the state file keeps them.

use crate::host::services::Service;
use crate::kube::Component;
use crate::node::{Node, local_proxy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthCheck {
    Answers(Component),
    /// The kubelet kills a static pod whose own probes fail.
    PodProbes(Component),
    /// The kubelet's own `/healthz` passes with a useless kubeconfig.
    KubeletCredentials,
    /// It passes with a wrong `staticPodPath` too.
    KubeletRunsPods,
    ThroughProxy,
}

impl HealthCheck {
    pub fn of_component(node: &Node, component: Component) -> Vec<Self> {
        let mut checks = vec![Self::Answers(component)];
        if node.is_static_pod(component) {
            checks.push(Self::PodProbes(component));
        }
        if component == Component::Kubelet {
            checks.extend([Self::KubeletRunsPods, Self::KubeletCredentials]);
        }
        checks
    }

    pub fn of_service(node: &Node, service: &Service) -> Vec<Self> {
        if *service == local_proxy::haproxy_service() {
            return vec![Self::ThroughProxy];
        }
        let components = node.in_start_order(service).into_iter();
        components
            .flat_map(|component| Self::of_component(node, component))
            .collect()
    }

    /// Nothing for our own proxy.
    pub fn component(self) -> Option<Component> {
        match self {
            Self::Answers(component) | Self::PodProbes(component) => Some(component),
            Self::KubeletCredentials | Self::KubeletRunsPods => Some(Component::Kubelet),
            Self::ThroughProxy => None,
        }
    }

    /// Stored in the state file, so it must not change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answers(component) => component.name(),
            Self::PodProbes(_) => "pod-probes",
            Self::KubeletCredentials => "kubelet-to-apiserver",
            Self::KubeletRunsPods => "static-pods",
            Self::ThroughProxy => "apiserver-through-proxy",
        }
    }

    /// Whether the check of that name passes only while the service has a process.
    pub fn shows_life(name: &str) -> bool {
        let pass_without_one = [Self::KubeletCredentials, Self::KubeletRunsPods];
        !pass_without_one.iter().any(|check| check.name() == name)
    }
}
