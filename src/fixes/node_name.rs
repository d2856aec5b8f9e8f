use super::{Context, Fix};
use crate::finding::{Attention, Edit, Fault, Finding};
use crate::kube::Component::{Kubelet, Proxy};
use crate::kube::is_dns_name;
use crate::node::{Daemon, DamageKind, Name, Node};
use crate::syntax::Place;
use crate::syntax::args::{Op, Value};

pub const FIX: Fix = Fix {
    id: "node-name",
    summary: "kube-proxy goes by the kubelet's node name",
    explanation: "When kube-proxy has another node name than the kubelet, it finds no local endpoints, and Services \
        with a Local traffic policy silently drop traffic. The fix moves kube-proxy to the kubelet's name, never the \
        reverse, because renaming the kubelet means a new Node and a new certificate.",
    needs: Attention::Unattended,
    find,
};

const FLAG: &str = "hostname-override";
const BREAKS: &str = "so Services with a Local traffic policy drop traffic";

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    if !node.is_set_up() {
        return vec![Finding::unchecked(
            "the node's name",
            "there are no args files yet",
        )];
    }
    if let Some(damage) = damage(node) {
        return vec![damage];
    }
    if let Some(provider) = node.naming_provider() {
        return Vec::from_iter(named_by_provider(node, &provider));
    }
    let kubelet = match node.name(Kubelet) {
        Ok(name) => name,
        Err(why) => return vec![unknown_name(node, &why)],
    };
    if !is_dns_name(&kubelet.text) {
        let problem = format!(
            "Kubernetes rejects {:?} as a node's name, so the kubelet cannot register",
            kubelet.text
        );
        let remedy = "give the host, or the kubelet's --hostname-override, a name of letters, digits, - and . alone";
        let finding = Finding::manual(problem, remedy).about(Fault::InvalidName(kubelet.text));
        return vec![match kubelet.overridden {
            Some(place) => finding.at(place).fatal(node, Kubelet),
            None => finding.at(Place::file("/etc/hostname")),
        }];
    }
    let mut found = Vec::from_iter(align_proxy(node, &kubelet));
    if context.reports {
        found.extend(credential(node, &kubelet));
    }
    found
}

/// A missing or empty file is damage, and not a daemon without an override.
fn damage(node: &Node) -> Option<Finding> {
    for component in [Kubelet, Proxy] {
        if let Some(damage) = node.find_daemon(component).and_then(Daemon::damage) {
            // These are faults of what starts the daemon, if of anything, and args-syntax reports them.
            if matches!(
                damage.kind,
                DamageKind::Broken { .. }
                    | DamageKind::Requires { .. }
                    | DamageKind::Unknown { .. }
            ) {
                return Some(Finding::unchecked("the node's name", damage.describe()));
            }
            let problem = format!(
                "{component}'s node name cannot be known: {}",
                damage.describe()
            );
            let finding = Finding::manual(problem, "restore the file");
            return Some(finding.about(Fault::DamagedSource(component)));
        }
    }
    None
}

fn unknown_name(node: &Node, why: &anyhow::Error) -> Finding {
    let written = |component| Some(node.daemon(component).ok()?.flag(FLAG).value);
    let is_alone = node.find_daemon(Proxy).is_none();
    if is_alone && matches!(written(Kubelet), Some(Value::Unknown(_))) {
        return Finding::unchecked("the node's name", why);
    }
    let agree = match (written(Kubelet), written(Proxy)) {
        (Some(Value::Unset), None) => true,
        (Some(Value::Unset), Some(Value::Unset)) => node.flag(Proxy, "config").is_none(),
        (Some(Value::Unknown(kubelet)), Some(Value::Unknown(proxy))) => {
            !kubelet.is_empty() && kubelet == proxy
        }
        _ => false,
    };
    if agree {
        return Finding::unchecked(
            "the node's name, which the daemons take from the same source",
            why,
        );
    }
    Finding::manual(
        format!("the kubelet's node name cannot be known: {why:#}"),
        "write the name out as plain text",
    )
    .about(Fault::UnknownName(Kubelet))
}

fn align_proxy(node: &Node, kubelet: &Name) -> Option<Finding> {
    let daemon = node.daemon(Proxy).ok()?;
    let proxy = match node.name(Proxy) {
        Ok(name) => name,
        Err(why) => return Some(unknown_proxy_name(daemon, kubelet, &why)),
    };
    let flag_is_needless = kubelet.overridden.is_none()
        && daemon
            .written(FLAG)
            .known()
            .is_some_and(|name| !name.is_empty())
        && node
            .name_without_flag(Proxy)
            .is_ok_and(|name| name.text == kubelet.text);
    let (fault, problem) = if proxy.text != kubelet.text {
        let problem = format!(
            "kube-proxy goes by {:?} but the kubelet by {:?}, {BREAKS}",
            proxy.text, kubelet.text
        );
        (
            Fault::NamesDiffer {
                kubelet: kubelet.text.clone(),
                proxy: proxy.text,
            },
            problem,
        )
    } else if flag_is_needless {
        let problem = format!(
            "kube-proxy alone is pinned to {:?}, and would part from the kubelet if the host were renamed",
            proxy.text
        );
        (Fault::ProxyAlonePinned(proxy.text), problem)
    } else {
        return None;
    };
    if let Value::Unknown(_) = node.daemon(Kubelet).ok()?.written("cloud-provider") {
        let problem = format!(
            "{problem}, unless the kubelet's --cloud-provider, which cannot be known, names the node"
        );
        let finding = Finding::manual(problem, "write --cloud-provider out as plain text");
        return Some(finding.about(Fault::UnknownCloudProvider));
    }
    let finding = if flag_is_needless {
        let remedy = format!("drop kube-proxy's --{FLAG}");
        Finding::change(problem, remedy, vec![Edit::Args(Proxy, Op::remove(FLAG))])
    } else {
        let remedy = format!("give kube-proxy --{FLAG}={}", kubelet.text);
        let op = Op::set(FLAG, &kubelet.text);
        Finding::change(problem, remedy, vec![Edit::Args(Proxy, op)])
    };
    let place = proxy
        .overridden
        .or(kubelet.overridden.clone())
        .unwrap_or_else(|| daemon.origin(FLAG));
    Some(finding.about(fault).at(place))
}

fn unknown_proxy_name(proxy: &Daemon, kubelet: &Name, why: &anyhow::Error) -> Finding {
    let name = &kubelet.text;
    let setting = proxy.flag(FLAG);
    // Whatever its config file or the host name say, the flag wins.
    let finding = if kubelet.overridden.is_some() && setting.value == Value::Unset {
        let problem = format!("the kubelet is {name:?} and kube-proxy's name cannot be known");
        Finding::edit(problem, Proxy, Op::set(FLAG, name)).at(setting.origin)
    } else {
        let problem = format!("kube-proxy's node name cannot be known: {why:#}");
        let remedy = format!("set kube-proxy's --{FLAG} to {name} as plain text");
        Finding::manual(problem, remedy)
    };
    finding.about(Fault::UnknownName(Proxy))
}

/// The provider's answer is in a metadata service, which is never asked. The kubelet's certificate is the only witness.
fn named_by_provider(node: &Node, provider: &str) -> Option<Finding> {
    let place = node.daemon(Proxy).ok()?.origin(FLAG);
    let certified = node.credential_name().ok().flatten().map(|(name, _)| name);
    let expected = match provider {
        "vsphere" => certified.or(node.hostname.clone()),
        _ => certified,
    };
    let proxy = node.name(Proxy).ok().map(|name| name.text);
    if proxy.is_some() && proxy == expected {
        return None;
    }
    let problem = format!(
        "the in-tree {provider} provider names this node, and kube-proxy's name ({}) is not the one in the kubelet's \
         certificate ({}); if it is not the Node's name, Services with a Local traffic policy drop traffic",
        proxy.as_deref().unwrap_or("unknown"),
        expected.as_deref().unwrap_or("there is none")
    );
    let remedy =
        format!("find this node in `kubectl get nodes`, and give kube-proxy that name in --{FLAG}");
    Some(
        Finding::manual(problem, remedy)
            .about(Fault::ProxyNameUncertified(proxy))
            .at(place),
    )
}

fn credential(node: &Node, kubelet: &Name) -> Option<Finding> {
    let (certified, place) = match node.credential_name() {
        Ok(found) => found.filter(|(name, _)| *name != kubelet.text)?,
        Err(why) => {
            return Some(Finding::unchecked(
                "the name in the kubelet's credential",
                why,
            ));
        }
    };
    let name = &kubelet.text;
    let problem = format!("the kubelet goes by {name:?} but its certificate is for {certified:?}");
    let remedy =
        format!("issue a certificate for system:node:{name}, or name the node {certified} again");
    let finding = if node.has_node_authorizer() {
        Finding::manual(
            format!("{problem}, so the Node authorizer refuses it"),
            remedy,
        )
    } else {
        Finding::note(
            format!("{problem}, which matters once the Node authorizer is turned on"),
            remedy,
        )
    };
    let fault = Fault::CertifiedForAnotherName {
        name: name.clone(),
        certified,
    };
    Some(finding.about(fault).at(place))
}
