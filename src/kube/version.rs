//! Minor versions, and ranges of them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The N of Kubernetes 1.N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Minor(pub u8);

impl Minor {
    /// Reads a full version, such as `v1.28.3` or `1.35.0-rc.1`.
    pub fn of_release(version: &str) -> Option<Self> {
        let rest = version.trim_start_matches('v').strip_prefix("1.")?;
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok().map(Self)
    }
}

impl FromStr for Minor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let version = text.trim().trim_start_matches('v');
        match version.strip_prefix("1.").map(str::parse) {
            Some(Ok(minor)) => Ok(Self(minor)),
            _ => Err(format!("{text:?} is not a track; write it like 1.28")),
        }
    }
}

impl TryFrom<String> for Minor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Minor> for String {
    fn from(minor: Minor) -> Self {
        minor.to_string()
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// An inclusive range of minor versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Tracks {
    first: u8,
    last: u8,
}

impl Tracks {
    pub const ALL: Self = Self {
        first: 0,
        last: u8::MAX,
    };

    pub fn contains(self, minor: Minor) -> bool {
        (self.first..=self.last).contains(&minor.0)
    }

    /// Each track, or nothing if the range is open at either end.
    pub fn each(self) -> Option<impl Iterator<Item = Minor>> {
        if self.first == Self::ALL.first || self.last == Self::ALL.last {
            return None;
        }
        Some((self.first..=self.last).map(Minor))
    }

    fn clause(text: &str) -> Result<Self, String> {
        if let Some((first, last)) = text.split_once("..") {
            return Ok(Self {
                first: first.parse::<Minor>()?.0,
                last: last.parse::<Minor>()?.0,
            });
        }
        let version = text.trim_start_matches(['<', '>', '=']);
        let Minor(n) = version.parse()?;
        match &text[..text.len() - version.len()] {
            ">=" => Ok(Self {
                first: n,
                ..Self::ALL
            }),
            ">" => Ok(Self {
                first: n.saturating_add(1),
                ..Self::ALL
            }),
            "<=" => Ok(Self {
                last: n,
                ..Self::ALL
            }),
            "<" => Ok(Self {
                last: n.saturating_sub(1),
                ..Self::ALL
            }),
            "" | "=" | "==" => Ok(Self { first: n, last: n }),
            other => Err(format!(
                "{other:?} is not a comparison; use >=, >, <=, < or ="
            )),
        }
    }
}

impl Default for Tracks {
    fn default() -> Self {
        Self::ALL
    }
}

impl FromStr for Tracks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut tracks = Self::ALL;
        for clause in text.split(',') {
            let clause = Self::clause(clause.trim())?;
            tracks = Self {
                first: tracks.first.max(clause.first),
                last: tracks.last.min(clause.last),
            };
        }
        if tracks.first > tracks.last {
            return Err(format!(
                "no track satisfies all of {text:?}; write a range like \">=1.26, <1.30\""
            ));
        }
        Ok(tracks)
    }
}

impl TryFrom<String> for Tracks {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Tracks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.first, self.last) {
            (0, u8::MAX) => f.write_str("all"),
            (0, last) => write!(f, "<=1.{last}"),
            (first, u8::MAX) => write!(f, ">=1.{first}"),
            (first, last) if first == last => write!(f, "1.{first}"),
            (first, last) => write!(f, "1.{first}..1.{last}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_read_as_people_write_them() {
        for (text, shown) in [
            (">=1.26, <1.30", "1.26..1.29"),
            (">= 1.26", ">=1.26"),
            (">1.9,<=v1.10", "1.10"),
            ("1.24..1.35", "1.24..1.35"),
            ("<1.21", "<=1.20"),
        ] {
            assert_eq!(text.parse::<Tracks>().unwrap().to_string(), shown);
        }
        for text in ["", "1.26, 1.27", "=>1.26", "26", ">=1.26.3", "1.30..1.24"] {
            assert!(text.parse::<Tracks>().is_err(), "{text}");
        }
    }

    #[test]
    fn releases_give_their_minor() {
        assert_eq!(Minor::of_release("v1.35.0-rc.1"), Some(Minor(35)));
        assert_eq!(Minor::of_release("latest"), None);
    }
}
