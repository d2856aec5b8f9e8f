//! The name of a service.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Service {
    /// As its supervisor names it: `microk8s.daemon-kubelite`, `kubelet`.
    pub name: String,
    pub unit: String,
}

impl Service {
    pub fn of_systemd(name: &str) -> Self {
        Self {
            name: name.into(),
            unit: format!("{name}.service"),
        }
    }

    /// It is named after its component, and has no unit.
    pub fn of_static_pod(name: &str) -> Self {
        Self {
            name: name.into(),
            unit: String::new(),
        }
    }

    pub fn is_static_pod(&self) -> bool {
        self.unit.is_empty()
    }

    /// Where a person can read its output.
    pub fn log_hint(&self) -> String {
        if self.is_static_pod() {
            format!("/var/log/pods/kube-system_{}-*", self.name)
        } else {
            format!("`journalctl -u {}`", self.unit)
        }
    }

    pub fn of_snap(snap: &str, app: &str) -> Self {
        Self {
            name: format!("{snap}.{app}"),
            unit: format!("snap.{snap}.{app}.service"),
        }
    }
}
