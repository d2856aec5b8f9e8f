//! Whether the controller manager has come to lead, or to follow. Only the leader acts on many of its settings.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Probe;
use super::http::Client;
use crate::host::clock::Uptime;
use crate::kube::Component::ControllerManager;
use crate::kube::parse_bool;

/// A new leader has started its controllers by then, or has died of one.
const CONTROLLERS_START: Duration = Duration::from_secs(10);

impl Probe<'_> {
    /// `started` is when this node's process did.
    pub fn controller_manager_leads_or_follows(self, started: Uptime) -> bool {
        let flag = |name| self.0.flag(ControllerManager, name);
        if flag("leader-elect").as_deref().and_then(parse_bool) == Some(false) {
            return true;
        }
        let namespace = flag("leader-elect-resource-namespace").unwrap_or("kube-system".into());
        let name = flag("leader-elect-resource-name").unwrap_or(ControllerManager.name().into());
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
        let Ok(lease) = self.get_as_controller_manager(&path) else {
            return false;
        };
        let started = SystemTime::now() - Uptime::now().since(started);
        is_settled(&lease["spec"], started, SystemTime::now())
    }

    /// No identity is surer to have the right to read the lease.
    fn get_as_controller_manager(self, path: &str) -> Result<Value> {
        let node = self.0;
        let file = node.kubeconfig_path(ControllerManager);
        let identity = node.kubeconfig(&file.context("it has no kubeconfig")?)?;
        let identity = identity.context("its kubeconfig is missing")?;
        Client::as_daemon(node, ControllerManager, &identity, &identity.server)?
            .get(path)?
            .json()
    }
}

/// A lease that was renewed since our process started is held by that process, or by a living one elsewhere.
fn is_settled(lease: &Value, started: SystemTime, now: SystemTime) -> bool {
    let (Some(acquired), Some(renewed)) = (time(&lease["acquireTime"]), time(&lease["renewTime"]))
    else {
        return false;
    };
    let is_held = lease["holderIdentity"]
        .as_str()
        .is_some_and(|holder| !holder.is_empty());
    is_held && renewed > started && now >= acquired + CONTROLLERS_START
}

/// To the second.
pub(super) fn time(written: &Value) -> Option<SystemTime> {
    let seconds = written.as_str()?.split(['.', 'Z']).next()?;
    let time: x509_cert::der::DateTime = format!("{seconds}Z").parse().ok()?;
    Some(time.to_system_time())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_of_the_process_before_or_a_new_one_is_not_settled() {
        let written = |second: u32| json!(format!("2026-01-02T03:04:{second:02}.123456Z"));
        let at = |second| time(&written(second)).unwrap();
        for (holder, acquired, renewed, settled) in [
            ("before", 0, 19, false),
            ("elsewhere", 0, 49, true),
            ("here", 45, 49, false),
            ("here", 35, 49, true),
            ("", 21, 21, false),
        ] {
            let lease = json!({
                "holderIdentity": holder,
                "acquireTime": written(acquired),
                "renewTime": written(renewed),
            });
            assert_eq!(is_settled(&lease, at(20), at(50)), settled, "{lease}");
        }
    }
}
