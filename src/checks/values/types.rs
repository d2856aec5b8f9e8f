//! What each type of flag can read.

use super::formats;
use crate::kube::{FlagType, Minor, go};
use crate::syntax::args::items;

/// What to write instead, if a flag of this type cannot read the text. Booleans are for the fix args-syntax.
pub fn wanted(
    flag_type: FlagType,
    flag: &str,
    text: &str,
    minor: Option<Minor>,
) -> Option<&'static str> {
    let is_pair = |item: &str| item.contains('=');
    let (is_read, wanted) = match flag_type {
        FlagType::Int => (go::int(text, 64).is_some(), "a whole number, with no unit"),
        FlagType::Int32 => (
            go::int(text, 32).is_some(),
            "a whole number up to 2147483647, with no unit",
        ),
        FlagType::Uint => (go::uint(text, 64).is_some(), "a whole number from 0"),
        FlagType::Level => (text.parse::<i32>().is_ok(), "a number, like 2"),
        FlagType::Float | FlagType::Float32 => (go::float(text).is_some(), "a number, like 0.5"),
        FlagType::Duration => (go::duration(text).is_some(), formats::DURATION),
        FlagType::Quantity => (go::quantity(text).is_some(), formats::QUANTITY),
        FlagType::Ip => (is_address(flag, text, minor), "an IP address, not a name"),
        FlagType::IpPort => (
            text.is_empty() || go::ip(text).is_some() || formats::is_address_and_port(text),
            formats::ADDRESS_AND_PORT,
        ),
        FlagType::Cidrs => (
            items(text).all(|item| go::cidr(item).is_some()),
            formats::CIDR,
        ),
        FlagType::PortRange => (
            text.trim().is_empty() || go::port_range(text).is_some(),
            "a range of ports up to 65535, like 30000-32767",
        ),
        FlagType::Strings => (csv(text).is_some(), "a list with commas and no quotes"),
        FlagType::Int32Slice => (
            text.split(',').all(|item| go::int(item, 32).is_some()),
            "a list of whole numbers with commas",
        ),
        FlagType::MapStringString => match flag {
            "node-labels" | "runtime-config" => return None,
            "eviction-hard" | "eviction-soft" => (
                items(text).all(|item| item.contains('<')),
                "each threshold with <, like memory.available<100Mi",
            ),
            "oidc-required-claim" => (is_pair(text), "claim=value"),
            _ => (items(text).all(is_pair), "each item as key=value"),
        },
        FlagType::StringToString => (is_pair(text), "each item as key=value"),
        FlagType::ColonSeparatedMultimap if flag == "manifest-url-header" => (
            items(text).all(|item| item.contains(':')),
            "each header as name:value",
        ),
        FlagType::Taints => (text.is_empty() || formats::are_taints(text), formats::TAINT),
        FlagType::ReservedMemory => (
            text.is_empty() || text.split(';').all(formats::is_memory_reservation),
            "a NUMA node with its amounts, like 0:memory=1Gi",
        ),
        FlagType::ModuleSpec => (
            items(text).all(formats::is_module_level),
            "each item as pattern=level, like kubelet*=4",
        ),
        FlagType::NamedCertKey => (
            text.split(':')
                .next()
                .unwrap_or_default()
                .matches(',')
                .count()
                == 1,
            "a certificate and its key, like a.crt,a.key",
        ),
        FlagType::Urls => (
            text.is_empty() || text.split(',').all(formats::is_etcd_url),
            "each URL like https://10.0.0.5:2379, with a port and no path",
        ),
        FlagType::Severity => (
            text.parse::<i32>().is_ok()
                || ["INFO", "WARNING", "ERROR", "FATAL"].contains(&&*text.to_ascii_uppercase()),
            "INFO, WARNING, ERROR or FATAL",
        ),
        _ => return None,
    };
    if is_read { None } else { Some(wanted) }
}

fn is_address(flag: &str, text: &str, minor: Option<Minor>) -> bool {
    // Only the API server's own flag is sure to be read by Go's strict parser.
    match flag {
        _ if text.is_empty() => true,
        "advertise-address" => go::flag_ip(text, minor).is_some(),
        _ => go::ip(text.trim()).is_some(),
    }
}

/// The items of a list flag, which is one line of CSV.
pub fn csv(text: &str) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    if text.is_empty() {
        return Some(fields);
    }
    let mut is_quoted = false;
    let parts_fields = |letter| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    };
    for field in text.lines().next()?.split(parts_fields) {
        match field.strip_prefix('"') {
            Some(quoted) => fields.push(quoted.strip_suffix('"')?.replace("\"\"", "\"")),
            None if field.contains('"') => return None,
            None => fields.push(field.into()),
        }
    }
    Some(fields)
}
