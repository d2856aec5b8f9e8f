//! The small formats that Kubernetes defines: labels, taints, thresholds and the like.

use std::collections::BTreeSet;

use crate::kube::{go, is_dns_name};
use crate::syntax::args::items;

pub const DURATION: &str = "a duration with a unit of ms, s, m or h, like 30s or 1h30m";
pub const QUANTITY: &str = "a quantity like 100m, 500Mi or 2G";
pub const CIDR: &str = "an address range like 10.1.0.0/16";
pub const ADDRESS_AND_PORT: &str = "an IP address with a port, like 0.0.0.0:10249";
pub const TAINT: &str = "each taint once, as key=value:effect, with the effect NoSchedule, PreferNoSchedule or NoExecute";

pub fn is_label_value(text: &str) -> bool {
    let is_inner = |letter: char| matches!(letter, '-' | '_' | '.');
    text.len() <= 63
        && !text.starts_with(is_inner)
        && !text.ends_with(is_inner)
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || is_inner(letter))
}

pub fn is_label_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_name(prefix) => name,
        _ => text,
    };
    !name.is_empty() && is_label_value(name)
}

/// Kubernetes keeps its own namespaces from the kubelet, but for a few labels.
pub fn kubelet_may_set(key: &str) -> bool {
    let Some((namespace, name)) = key.split_once('/') else {
        return true;
    };
    let is_under = |domain: &str| format!(".{namespace}").ends_with(&format!(".{domain}"));
    match namespace {
        "kubernetes.io" => matches!(name, "hostname" | "os" | "arch"),
        "beta.kubernetes.io" => matches!(name, "instance-type" | "os" | "arch"),
        "topology.kubernetes.io" | "failure-domain.beta.kubernetes.io" => {
            matches!(name, "zone" | "region")
        }
        _ if is_under("kubelet.kubernetes.io") || is_under("node.kubernetes.io") => true,
        _ => !is_under("kubernetes.io") && !is_under("k8s.io"),
    }
}

pub fn is_taint(text: &str) -> bool {
    let Some((pair, effect)) = text.split_once(':') else {
        return false;
    };
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    is_label_key(key)
        && is_label_value(value)
        && matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute")
}

/// No two may have the same key and effect.
pub fn are_taints(text: &str) -> bool {
    let mut seen = BTreeSet::new();
    text.split(',').all(|taint| {
        let key = taint.split(['=', ':']).next();
        is_taint(taint) && seen.insert((key, taint.rsplit(':').next()))
    })
}

pub fn is_threshold(text: &str) -> bool {
    match percentage(text) {
        Some(share) => (0.0..=100.0).contains(&share),
        None => go::quantity(text) > Some(0.0),
    }
}

pub fn is_reclaim(text: &str) -> bool {
    match percentage(text) {
        Some(share) => share > 0.0,
        None => go::quantity(text) >= Some(0.0),
    }
}

fn percentage(text: &str) -> Option<f64> {
    go::float(text.strip_suffix('%')?.trim_end_matches('%'))
}

pub fn is_memory_reservation(text: &str) -> bool {
    let Some((node, limits)) = text.split_once(':') else {
        return false;
    };
    let is_limit = |limit: &str| {
        limit.split_once('=').is_some_and(|(resource, amount)| {
            (resource == "memory" || resource.starts_with("hugepages-"))
                && go::quantity(amount).is_some()
        })
    };
    node.parse::<i32>().is_ok() && limits.split(',').all(is_limit)
}

pub fn is_module_level(text: &str) -> bool {
    text.split_once('=')
        .is_some_and(|(pattern, level)| !pattern.is_empty() && level.parse::<u32>().is_ok())
}

pub fn is_cpu_set(text: &str) -> bool {
    text.split(',').all(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.parse::<u32>(), last.parse::<u32>()) {
            (Ok(first), Ok(last)) => first <= last,
            _ => false,
        }
    })
}

pub fn is_address_and_port(text: &str) -> bool {
    go::host_and_port(text)
        .is_some_and(|(host, port)| go::ip(host).is_some() && port.parse::<u16>().is_ok())
}

/// The kubelet passes over what is no address at all.
pub fn are_node_addresses(text: &str) -> bool {
    let addresses: Vec<_> = items(text).filter_map(go::ip).collect();
    match addresses[..] {
        [] | [_] => true,
        [first, second] => first.is_ipv4() != second.is_ipv4(),
        _ => false,
    }
}

/// One range, or one of each family.
pub fn are_cidrs(text: &str) -> bool {
    let ranges: Vec<_> = text.trim().split(',').map(go::cidr).collect();
    match ranges[..] {
        [Some(_)] => true,
        [Some(first), Some(second)] => first.address.is_ipv4() != second.address.is_ipv4(),
        _ => false,
    }
}

pub fn is_https_url(text: &str) -> bool {
    text.to_ascii_lowercase().starts_with("https:")
}

pub fn is_etcd_url(text: &str) -> bool {
    // A port that is too high stops it only where it listens there.
    let with_any_port = text
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u32>().is_ok());
    let text = with_any_port.map_or(text.into(), |(rest, _)| format!("{rest}:1"));
    text.starts_with("unix") || go::server_url(&text).is_some()
}

pub fn is_cache_size(text: &str) -> bool {
    text.split_once('#')
        .is_some_and(|(resource, size)| !resource.is_empty() && size.parse::<u64>().is_ok())
}

/// `group/resource#servers`
pub fn is_etcd_override(text: &str) -> bool {
    text.split_once('#').is_some_and(|(resource, servers)| {
        resource.matches('/').count() == 1 && !servers.contains('#')
    })
}
