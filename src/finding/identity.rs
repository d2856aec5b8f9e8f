//! What makes two edits the same edit. Holds and the history store this, so none of it may change.

use serde::{Deserialize, Serialize};

use super::{Edit, LocalProxy, Purpose};
use crate::kube::Component;
use crate::node::Endpoint;
use crate::syntax::args::Op;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct EditId {
    component: Option<Component>,
    /// A flag's name, a kind of syntax fault, or the path of a file that is edited whole.
    setting: String,
    operation: String,
    /// Of what the edit writes, or of the line that it corrects. Either may be a secret.
    digest: String,
}

const RESTORE: &str = "restore-last-good";

impl Edit {
    /// For the history.
    pub fn stored_words(&self) -> String {
        match self {
            Self::Args(component, Op::Unset(flag)) => format!("{component}: {}", Op::remove(flag)),
            Self::Args(component, op) => format!("{component}: {op}"),
            Self::File { path, purpose, .. } => format!("{}: {purpose}", path.display()),
            Self::Service(_) => "Service default/kubernetes: set sessionAffinity to None".into(),
        }
    }

    pub fn id(&self) -> EditId {
        match self {
            Self::Args(component, op) => of_op(*component, op),
            Self::File { path, purpose, .. } => of_file(&path.to_string_lossy(), purpose),
            Self::Service(_) => EditId::new(None, "sessionAffinity", "set", b"None"),
        }
    }
}

impl EditId {
    pub fn is_of_a_restore(&self) -> bool {
        self.operation == RESTORE
    }

    fn new(component: Option<Component>, setting: &str, operation: &str, value: &[u8]) -> Self {
        Self {
            component,
            setting: setting.into(),
            operation: operation.into(),
            digest: crate::secrets::digest(value),
        }
    }
}

fn of_op(component: Component, op: &Op) -> EditId {
    let id =
        |setting, operation, value: &[u8]| EditId::new(Some(component), setting, operation, value);
    match op {
        Op::Set(name, value) => id(name, "set", value.as_bytes()),
        Op::Repeat(name, value) => id(name, "repeat", value.as_bytes()),
        Op::Remove(name) | Op::Unset(name) => id(name, "remove", b""),
        Op::Rename(name, new) => id(name, "rename", new.as_bytes()),
        Op::SetItem(name, item) => id(name, "set-item", item.as_bytes()),
        Op::RemoveItem(name, key) => id(name, "remove-item", key.as_bytes()),
        Op::Substitute(name, old, _) => id(name, "substitute", old.as_bytes()),
        Op::FixSyntax(fix) => id(fix.fault.key(), "fix-syntax", &fix.content()),
    }
}

fn of_file(path: &str, purpose: &Purpose) -> EditId {
    let id = |operation, value: &str| EditId::new(None, path, operation, value.as_bytes());
    match purpose {
        Purpose::FollowServer(server) => id("follow-server", &endpoint_value(server)),
        Purpose::SwitchKubeletServer(server) => id("switch-server", &endpoint_value(server)),
        Purpose::PointAtCurrentRevision => id("current-revision", ""),
        Purpose::SetUpLocalProxy(proxy) => id("set-up-local-proxy", &proxy_value(proxy)),
        Purpose::RemoveLocalProxy => id("remove-local-proxy", ""),
        Purpose::ForwardStockPort(to) => id("forward-stock-port", &to.to_string()),
        Purpose::ReleaseStockPort => id("release-stock-port", ""),
        Purpose::RestoreFromBeforeJoin => id("restore-before-join", ""),
        Purpose::RestoreLastGood => id(RESTORE, ""),
        Purpose::ByHand => id("edit-by-hand", ""),
        Purpose::SetField(field) => id("set-field", field),
        Purpose::RemoveField(field) => id("remove-field", field),
    }
}

fn endpoint_value(endpoint: &Endpoint) -> String {
    format!("{} {}", endpoint.host, endpoint.port)
}

fn proxy_value(proxy: &LocalProxy) -> String {
    let mut lines = vec![proxy.address.to_string()];
    if let Some(haproxy) = &proxy.haproxy {
        lines.push(haproxy.port.to_string());
        lines.extend(haproxy.backends.iter().map(endpoint_value));
    }
    lines.join("\n")
}
