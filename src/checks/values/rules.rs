//! The rules that rules.tsv names.

use super::formats::{self, ADDRESS_AND_PORT, CIDR, DURATION, QUANTITY, TAINT};
use crate::checks::condition::number;
use crate::checks::in_force::has_track;
use crate::kube::table;
use crate::kube::{Minor, go, letters_of, parse_bool};

const CHOICES: &str = include_str!("choices.tsv");

/// More choices than this are not spelled out in a finding.
const MOST_SHOWN: usize = 9;

pub struct Rule {
    pub text: &'static str,
    name: &'static str,
    argument: &'static str,
    minor: Option<Minor>,
}

impl Rule {
    pub fn new(text: &'static str, minor: Option<Minor>) -> Self {
        let (name, argument) = text.split_once(' ').unwrap_or((text, ""));
        Self {
            text,
            name,
            argument,
            minor,
        }
    }

    /// Whether it rests on a list that grows with each release, and that ends before this version.
    pub fn may_be_out_of_date(&self) -> bool {
        matches!(self.argument, "@plugins" | "@controllers" | "@apis")
            && self.minor.is_none_or(|minor| minor > crate::kube::NEWEST)
    }

    /// What to write instead, if the rule refuses the text.
    pub fn wanted(&self, text: &str) -> Option<String> {
        match self.name {
            "range" => self.bounds_missed(text),
            "one-of" => self.choice_missed(text),
            "controller" if text == "*" => None,
            "controller" => self.choice_missed(text.strip_prefix('-').unwrap_or(text)),
            "api-version" if text.split('/').next() == Some("v1") => None,
            "api-version" => {
                // A third part names one resource.
                let parts: Vec<&str> = text.split('/').take(2).collect();
                self.choice_missed(&parts.join("/"))
            }
            "previous-version" => {
                let previous = Minor(self.minor?.0 - 1).to_string();
                (text != previous).then_some(previous)
            }
            "starts-with" => self.prefix_missed(text),
            "host-bits" => self.size_missed(text),
            _ => self.format_missed(text).map(String::from),
        }
    }

    fn bounds_missed(&self, text: &str) -> Option<String> {
        // What is no number at all has the wrong type, which is another finding.
        let value = number(text)?;
        let mut wanted = Vec::new();
        for range in self.argument.split(' ') {
            let (low, high) = range.split_once("..").unwrap_or((range, range));
            if number(low).is_none_or(|low| low <= value)
                && number(high).is_none_or(|high| value <= high)
            {
                return None;
            }
            wanted.push(match (low, high) {
                ("1ns", "") => "a duration above 0".into(),
                (_, "") => format!("{low} or more"),
                _ if low == high => low.into(),
                _ => format!("a value from {low} to {high}"),
            });
        }
        Some(wanted.join(", or "))
    }

    fn choices(&self) -> Vec<&'static str> {
        let Some(list) = self.argument.strip_prefix('@') else {
            return self.argument.split(' ').collect();
        };
        let mut choices = Vec::new();
        for [name, tracks, words] in table(CHOICES) {
            if name == list && self.minor.is_none_or(|minor| has_track(tracks, minor)) {
                choices.extend(words.split(' '));
            }
        }
        choices
    }

    fn choice_missed(&self, text: &str) -> Option<String> {
        let mut choices = self.choices();
        if choices.iter().any(|choice| unmarked(choice) == text) {
            return None;
        }
        choices.retain(|choice| !choice.starts_with('?'));
        if choices.len() <= MOST_SHOWN {
            return Some(alternatives(&choices));
        }
        let nearest = choices.iter().max_by_key(|choice| likeness(choice, text))?;
        Some(format!(
            "a name that this version has, or take it out; the nearest is {nearest}"
        ))
    }

    fn prefix_missed(&self, text: &str) -> Option<String> {
        let mut prefixes = self.choices();
        let dotted = text.replace('/', ".");
        if prefixes
            .iter()
            .any(|prefix| dotted.starts_with(unmarked(prefix)))
        {
            return None;
        }
        prefixes.retain(|prefix| !prefix.starts_with('?'));
        Some(format!(
            "a name that starts with {}",
            alternatives(&prefixes)
        ))
    }

    /// The argument is the fewest and the most bits that a range may leave for hosts.
    fn size_missed(&self, text: &str) -> Option<String> {
        let range = go::cidr(text)?;
        let (fewest, most) = self.argument.split_once("..")?;
        let width: u32 = if range.address.is_ipv4() { 32 } else { 128 };
        let fewest: u32 = fewest.parse().unwrap_or(0);
        let most: u32 = most.parse().unwrap_or(width);
        if range.host_bits < fewest {
            Some(format!("a larger range, /{} at least", width - fewest))
        } else if range.host_bits > most {
            Some(format!("a smaller range, /{} at most", width - most))
        } else {
            None
        }
    }

    fn format_missed(&self, text: &str) -> Option<&'static str> {
        let (is_met, wanted) = match self.name {
            "not-empty" => (!text.is_empty(), "a value, or take the setting out"),
            "boolean" => (
                text.is_empty() || parse_bool(text).is_some(),
                "true or false",
            ),
            "duration" => (go::duration(text) >= Some(0), DURATION),
            "quantity" => (go::quantity(text).is_some(), QUANTITY),
            "amount" => (go::quantity(text) >= Some(0.0), QUANTITY),
            "threshold" => (
                formats::is_threshold(text),
                "a quantity above 0 like 500Mi, or a percentage up to 100%",
            ),
            "reclaim" => (
                formats::is_reclaim(text),
                "a quantity like 500Mi, or a percentage above 0%",
            ),
            "label-key" => (
                formats::is_label_key(text),
                "a key of up to 63 letters, digits, - _ and ., after a prefix like example.com/ if any",
            ),
            "label-value" => (
                formats::is_label_value(text),
                "up to 63 letters, digits, - _ and ., with a letter or digit at each end",
            ),
            "kubelet-label" => (
                formats::kubelet_may_set(text),
                "a key under node.kubernetes.io or a domain of your own, or set this one with kubectl label",
            ),
            // A config file may leave the effect out.
            "taint" => (text.ends_with(':') || formats::is_taint(text), TAINT),
            "off" => (
                parse_bool(text) != Some(true),
                "false, or take the setting out",
            ),
            "cpu-set" => (formats::is_cpu_set(text), "CPU numbers like 0-1,4"),
            "ip" => (go::ip(text).is_some(), "an IP address, not a name"),
            "node-addresses" => (
                formats::are_node_addresses(text),
                "one address, or one of each IP family",
            ),
            "listener" => (is_listener(text), ADDRESS_AND_PORT),
            "cidr" => (go::cidr(text).is_some(), CIDR),
            "cidr-or-primary" => (text == "primary" || go::cidr(text).is_some(), CIDR),
            "cidrs" => (
                formats::are_cidrs(text),
                "an address range like 10.1.0.0/16, or one of each IP family with a comma between",
            ),
            "https" => (
                formats::is_https_url(text),
                "a URL that starts with https://",
            ),
            "issuer" => (
                formats::is_https_url(text) && !text.contains(['?', '#']),
                "a URL that starts with https://, with no query or fragment",
            ),
            "socket" => (
                !text.contains("://") || text.starts_with("unix://"),
                "a socket like unix:///run/containerd/containerd.sock",
            ),
            "retention" => (
                go::uint(text, 64).is_some() || go::duration(text).is_some(),
                "a number, or a duration like 30m or 8h",
            ),
            "listen-url" => (
                go::server_url(text)
                    .map_or(!text.starts_with("http"), |url| url.address().is_some()),
                "an IP address in it, not a name, and a port up to 65535",
            ),
            "cache-size" => (formats::is_cache_size(text), "each item like pods#100"),
            "etcd-override" => (
                formats::is_etcd_override(text),
                "each item like /events#https://10.0.0.5:2379",
            ),
            "pattern" => (
                !text.starts_with(['*', '+', '?']),
                "a regular expression, like //example\\.com$",
            ),
            "path-prefix" => (
                !text.strip_suffix('*').unwrap_or(text).contains('*'),
                "a path with * only at its end",
            ),
            other => {
                debug_assert!(false, "rules.tsv names no rule {other}");
                return None;
            }
        };
        if is_met { None } else { Some(wanted) }
    }
}

/// kube-proxy adds its usual port to a bare address.
fn is_listener(text: &str) -> bool {
    let with_port = go::host_and_port(text).is_some_and(|(host, port)| {
        go::ip(host).is_some() && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    with_port || go::ip(text).is_some()
}

fn unmarked(choice: &str) -> &str {
    choice.trim_start_matches('?')
}

fn alternatives(words: &[&str]) -> String {
    match words {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => words.concat(),
    }
}

/// Grows with the pairs of letters that two names share, and shrinks with those that they do not.
fn likeness(choice: &str, text: &str) -> isize {
    let [choice, text] = [choice, text].map(|name| letters_of(name).into_bytes());
    let is_shared = |pair: &[u8]| text.windows(2).any(|other| other == pair);
    let scores = choice
        .windows(2)
        .map(|pair| if is_shared(pair) { 2 } else { -1 });
    scores.sum()
}
