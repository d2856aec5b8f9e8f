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

    pub fn of_snap(snap: &str, app: &str) -> Self {
        Self {
            name: format!("{snap}.{app}"),
            unit: format!("snap.{snap}.{app}.service"),
        }
    }
}
