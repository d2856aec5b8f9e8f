//! The text under which release 0.1.0 stores a hold on an edit, and looks for one. A snap revert brings that release
//! back, so every byte here is frozen. That is why this file borrows no wording from the messages, nor their way of
//! hiding secrets.

use super::{Edit, LocalProxy, Purpose};
use crate::kube::Component;
use crate::node::Endpoint;
use crate::syntax::args::{Op, SyntaxFault};

const HIDDEN: &str = "<hidden>";

impl Edit {
    pub fn format_1_name(&self) -> String {
        match self {
            Self::Args(component, op) => format!("{}: {}", component_name(*component), op_name(op)),
            Self::File { path, purpose, .. } => {
                format!("{}: {}", path.display(), purpose_name(purpose))
            }
            Self::Service(_) => "Service default/kubernetes: set sessionAffinity to None".into(),
        }
    }
}

fn component_name(component: Component) -> &'static str {
    match component {
        Component::Kubelet => "kubelet",
        Component::Proxy => "kube-proxy",
        Component::ApiServer => "kube-apiserver",
        Component::ControllerManager => "kube-controller-manager",
        Component::Scheduler => "kube-scheduler",
    }
}

fn op_name(op: &Op) -> String {
    match op {
        Op::Set(flag, value) => format!("set --{flag}={}", shown(flag, value)),
        Op::Repeat(flag, value) => format!("add --{flag}={}", shown(flag, value)),
        Op::Remove(flag) | Op::Unset(flag) => format!("remove --{flag}"),
        Op::Rename(flag, new) => format!("rename --{flag} to --{new}"),
        Op::SetItem(flag, item) => format!("set {} in --{flag}", shown(flag, item)),
        Op::RemoveItem(flag, key) => format!("remove {} from --{flag}", shown(flag, key)),
        Op::Substitute(flag, old, new) => format!("replace {old} by {new} in --{flag}"),
        Op::FixSyntax(fix) => syntax_fix_name(fix.fault).into(),
    }
}

pub(super) fn syntax_fix_name(fault: SyntaxFault) -> &'static str {
    match fault {
        SyntaxFault::ByteOrderMark => "remove the byte order mark",
        SyntaxFault::CarriageReturn => "use Unix line ends",
        SyntaxFault::Comment => "move the comment to its own line",
        SyntaxFault::DoubleSpace => "use one space",
        SyntaxFault::Glued => "give the flag its own line",
        SyntaxFault::Redirection => "quote the value",
        SyntaxFault::Underscore => "spell the name with -",
        SyntaxFault::Boolean => "join the flag and its value with =",
        // Format 1 had no such fix, so none of its holds matches this.
        SyntaxFault::NotPlain => "make the line plain",
    }
}

fn purpose_name(purpose: &Purpose) -> String {
    match purpose {
        Purpose::FollowServer(server) => format!("point it at https://{}", endpoint_name(server)),
        Purpose::SwitchKubeletServer(server) => {
            format!("point the kubelet at https://{}", endpoint_name(server))
        }
        Purpose::PointAtCurrentRevision => "point the file's paths at current".into(),
        Purpose::SetUpLocalProxy(proxy) => proxy_name(proxy),
        Purpose::RemoveLocalProxy => "delete it".into(),
        // Format 1 has no such edits.
        Purpose::ForwardStockPort(_) | Purpose::ReleaseStockPort | Purpose::RestoreLastGood => {
            purpose.to_string()
        }
        Purpose::RestoreFromBeforeJoin => "restore the file from before the join".into(),
    }
}

fn proxy_name(proxy: &LocalProxy) -> String {
    let mut name = format!("put {} on lo", proxy.address);
    if let Some(haproxy) = &proxy.haproxy {
        let backends: Vec<String> = haproxy.backends.iter().map(endpoint_name).collect();
        name += &format!(
            ", with HAProxy on port {} in front of {}",
            haproxy.port,
            backends.join(", ")
        );
    }
    name
}

fn endpoint_name(Endpoint { host, port }: &Endpoint) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

fn shown(flag: &str, value: &str) -> String {
    if is_secret(flag) {
        return HIDDEN.into();
    }
    let mut parts = value.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        shown += "://";
        let first_word = part.split(' ').next().unwrap_or_default();
        match first_word.rfind('@') {
            Some(at) => shown.extend([HIDDEN, &part[at..]]),
            None => shown += part,
        }
    }
    shown
}

fn is_secret(flag: &str) -> bool {
    const ENDINGS: [&str; 8] = [
        "token",
        "password",
        "passwd",
        "secret",
        "key-data",
        "api-key",
        "access-key",
        "url-header",
    ];
    let flag = flag.to_ascii_lowercase().replace('_', "-");
    ENDINGS.iter().any(|ending| flag.ends_with(ending))
        || matches!(flag.as_str(), "user" | "users" | "authorization")
}
