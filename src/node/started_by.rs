//! What starts a daemon.

use crate::host::services::Service;

#[derive(Clone, Debug, PartialEq)]
pub enum StartedBy {
    Systemd(Service),
    Snapd(Service),
    /// The kubelet, with its own service, runs the daemon as a static pod.
    Kubelet(Service),
}

impl StartedBy {
    /// The service whose restart makes the daemon read its sources again. A static pod has none: it outlives a restart
    /// of the kubelet.
    pub fn service_to_restart(&self) -> Option<&Service> {
        match self {
            Self::Systemd(service) | Self::Snapd(service) => Some(service),
            Self::Kubelet(_) => None,
        }
    }
}
