//! Values as Go and the Kubernetes libraries read them. Each parser gives nothing for a text that the daemon refuses.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use super::Minor;

/// A signed integer of this many bits. A prefix gives the base: `0x`, `0b`, and `0o` or `0` for octal.
pub fn int(text: &str, bits: u32) -> Option<i64> {
    let (sign, digits) = split_sign(text);
    let value = i128::from(sign) * i128::from(uint(digits, 64)?);
    let limit = 1 << (bits - 1);
    (-limit..limit).contains(&value).then_some(value as i64)
}

/// Like `int`, without a sign.
pub fn uint(text: &str, bits: u32) -> Option<u64> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', _, ..] => (16, &text[2..]),
        [b'0', b'o' | b'O', _, ..] => (8, &text[2..]),
        [b'0', b'b' | b'B', _, ..] => (2, &text[2..]),
        [b'0', ..] => (8, text),
        [b'_', ..] => return None,
        _ => (10, text),
    };
    if digits.contains('+') || digits.contains("__") || digits.ends_with('_') {
        return None;
    }
    let value = u64::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    (u128::from(value) < 1 << bits).then_some(value)
}

pub fn float(text: &str) -> Option<f64> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let (sign, unsigned) = split_sign(&plain);
    if let Some(hexadecimal) = unsigned.strip_prefix("0x") {
        let (mantissa, exponent) = hexadecimal.split_once('p')?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
        let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
        return Some(f64::from(sign) * digits as f64 * 2f64.powi(exponent));
    }
    let is_digit = |letter: char| letter.is_ascii_digit();
    let joins_digits =
        |at: usize| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if !text.match_indices('_').all(|(at, _)| joins_digits(at)) {
        return None;
    }
    let value: f64 = plain.parse().ok()?;
    let overflows = value.is_infinite() && !unsigned.starts_with("inf");
    (!overflows).then_some(value)
}

/// A duration such as `1h30m`, in nanoseconds.
pub fn duration(text: &str) -> Option<i64> {
    let (sign, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0.0;
    loop {
        let (number, after) = rest.split_at(rest.find(|letter| !is_decimal(letter))?);
        let (unit, after) = after.split_at(after.find(is_decimal).unwrap_or(after.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * scale;
        if after.is_empty() {
            break;
        }
        rest = after;
    }
    (total <= i64::MAX as f64).then(|| i64::from(sign) * total.round() as i64)
}

/// A resource quantity such as `500Mi` or `100m`, as a number that is exact enough to compare.
pub fn quantity(text: &str) -> Option<f64> {
    if text.is_empty() {
        return None;
    }
    let (sign, rest) = split_sign(text);
    let end = rest.find(|letter| !is_decimal(letter));
    let (number, suffix) = rest.split_at(end.unwrap_or(rest.len()));
    let number = match number {
        // Kubernetes reads a bare suffix as zero.
        "" | "." => 0.0,
        _ => number.parse().ok()?,
    };
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let scale = if let Some(index) = binary.iter().position(|known| *known == suffix) {
        1024f64.powi(index as i32 + 1)
    } else if let Some(index) = decimal.iter().position(|known| *known == suffix) {
        1000f64.powi(index as i32 - 3)
    } else {
        10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
    };
    Some(f64::from(sign) * number * scale)
}

/// An address as Kubernetes' own code reads it: `010.0.0.1` is `10.0.0.1`, and so is `::ffff:10.0.0.1`.
pub fn ip(text: &str) -> Option<IpAddr> {
    let mut plain = String::new();
    for group in text.split_inclusive(['.', ':']) {
        let mut group = group;
        while matches!(group.as_bytes(), [b'0', next, ..] if next.is_ascii_hexdigit()) {
            group = &group[1..];
        }
        plain.push_str(group);
    }
    Some(plain.parse::<IpAddr>().ok()?.to_canonical())
}

/// An address as a flag of Go's address type reads it, which refuses leading zeros from 1.23.
pub fn flag_ip(text: &str, minor: Option<Minor>) -> Option<IpAddr> {
    let text = text.trim();
    if minor >= Some(Minor(23)) && !text.contains(':') {
        return text.parse().ok();
    }
    ip(text)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cidr {
    pub address: IpAddr,
    /// How many bits are left for hosts.
    pub host_bits: u32,
}

pub fn cidr(text: &str) -> Option<Cidr> {
    let (address, prefix) = text.split_once('/')?;
    if prefix.starts_with('+') {
        return None;
    }
    let width: u32 = if address.contains(':') { 128 } else { 32 };
    Some(Cidr {
        address: ip(address)?,
        host_bits: width.checked_sub(prefix.parse().ok()?)?,
    })
}

/// `80-90`, `80+10` or `80`. The daemons also take an empty text, for their default.
pub fn port_range(text: &str) -> Option<RangeInclusive<u16>> {
    let text = text.trim();
    let (low, high): (u16, u16) = match (text.split_once('-'), text.split_once('+')) {
        (Some(_), Some(_)) => return None,
        (Some((low, high)), None) => (low.parse().ok()?, high.parse().ok()?),
        (None, Some((low, more))) => {
            let low: u16 = low.parse().ok()?;
            (low, low.checked_add(more.parse().ok()?)?)
        }
        (None, None) => (text.parse().ok()?, text.parse().ok()?),
    };
    (low <= high).then_some(low..=high)
}

/// The two halves of `host:port` or `[host]:port`. Either may be empty, and neither is judged.
pub fn host_and_port(text: &str) -> Option<(&str, &str)> {
    let (host, port) = text.rsplit_once(':')?;
    let host = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.strip_suffix(']')?,
        None if host.contains(':') => return None,
        None => host,
    };
    let has_bracket = host.contains(['[', ']']) || port.contains(['[', ']']);
    (!has_bracket).then_some((host, port))
}

/// A URL that names a server and nothing more, as etcd's must.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerUrl<'a> {
    pub is_https: bool,
    pub host: &'a str,
    pub port: u16,
}

pub fn server_url(text: &str) -> Option<ServerUrl<'_>> {
    let (scheme @ ("http" | "https"), server) = text.trim().split_once("://")? else {
        return None;
    };
    let (host, port) = host_and_port(server)?;
    Some(ServerUrl {
        is_https: scheme == "https",
        host,
        port: port.parse().ok()?,
    })
}

impl ServerUrl<'_> {
    /// Nothing for a name other than `localhost`.
    pub fn address(&self) -> Option<IpAddr> {
        ip(if self.host == "localhost" {
            "127.0.0.1"
        } else {
            self.host
        })
    }
}

fn split_sign(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn is_decimal(letter: char) -> bool {
    letter.is_ascii_digit() || letter == '.'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_take_their_base_from_a_prefix() {
        for text in [
            "64",
            "+64",
            "0x40",
            "0X_40",
            "0100",
            "0o100",
            "0b1000000",
            "6_4",
        ] {
            assert_eq!(int(text, 32), Some(64), "{text}");
        }
        for text in [
            "", "-", "08", "0x", "_1", "1_", "1__0", "1.0", " 1", "-+1", "1k", "0é",
        ] {
            assert_eq!(int(text, 32), None, "{text}");
        }
        assert_eq!(int("-2147483648", 32), Some(i32::MIN.into()));
        assert_eq!(int("2147483648", 32), None);
        assert_eq!(uint("65535", 16), Some(65535));
        assert_eq!(uint("65536", 16), None);
        assert_eq!(uint("-0", 16), None);
    }

    #[test]
    fn floats_may_be_hexadecimal() {
        for text in ["1.5", "15e-1", "0x1.8p0", "1.5_0"] {
            assert_eq!(float(text), Some(1.5), "{text}");
        }
        for text in ["", "1,5", "1_.5", "5%", "1e999", "0x1"] {
            assert_eq!(float(text), None, "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(duration("1m30s"), Some(90_000_000_000));
        assert_eq!(duration("-.5us"), Some(-500));
        assert_eq!(duration("0"), Some(0));
        for text in [
            "", "10", "00", "1d", "s", ".s", "1 s", "1m30", "1S", "3000000h",
        ] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn quantities_compare_across_suffixes() {
        assert_eq!(quantity("1.5Gi"), quantity("1536Mi"));
        assert_eq!(quantity("1e3"), quantity("1k"));
        assert!(quantity("1G") < quantity("1Gi"));
        assert!(quantity("-100m") < quantity("0"));
        for text in ["", "1MB", "1K", "1gi", "1 Gi", "10%", "1.2.3", "1e"] {
            assert_eq!(quantity(text), None, "{text}");
        }
    }

    #[test]
    fn leading_zeros_depend_on_the_reader() {
        let address = "10.0.0.1".parse().ok();
        assert_eq!(ip("010.0.00.1"), address);
        assert_eq!(ip("::ffff:10.0.0.1"), address);
        assert_eq!(flag_ip("010.0.0.1", Some(Minor(22))), address);
        assert_eq!(flag_ip("010.0.0.1", None), address);
        assert_eq!(flag_ip("010.0.0.1", Some(Minor(23))), None);
        for text in ["", "10.0.0", "10.0.0.256", "[::1]", "fe80::1%eth0"] {
            assert_eq!(ip(text), None, "{text}");
        }
    }

    #[test]
    fn ranges_and_listeners() {
        assert_eq!(cidr("10.0.0.1/8").unwrap().host_bits, 24);
        assert_eq!(cidr("fd00::/108").unwrap().host_bits, 20);
        assert_eq!(cidr("10.0.0.0/33"), None);
        assert_eq!(cidr("10.0.0.0"), None);
        assert_eq!(port_range("80+10"), Some(80..=90));
        assert_eq!(port_range("80"), Some(80..=80));
        for text in ["80:90", "90-80", "1-65536", "65535+1", "1-2+3"] {
            assert_eq!(port_range(text), None, "{text}");
        }
        assert_eq!(host_and_port("[::1]:80"), Some(("::1", "80")));
        assert_eq!(host_and_port(":80"), Some(("", "80")));
        assert_eq!(host_and_port("::1:80"), None);
    }
}
