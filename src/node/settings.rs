//! Settings: `config.toml`, and on top of it what `snap set nodehooks` last accepted.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Deserializer};

use super::{Endpoint, toml_file};
use crate::host::Host;

/// In `$SNAP_DATA`, so that it reverts with the snap's options and goes with the snap. The pre-start run is outside
/// the snap and cannot ask snapd.
pub const SNAP_OPTIONS_FILE: &str = "/var/snap/nodehooks/current/settings.json";
pub const TOP_LEVEL_KEYS: [&str; 5] = ["mode", "restore", "skip", "kubelet", "apiserver"];
const MOST_LIST_ITEMS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub mode: Option<HookMode>,
    pub restore: Option<RestoreMode>,
    #[serde(deserialize_with = "list")]
    pub skip: Option<Vec<String>>,
    pub kubelet: Kubelet,
    pub apiserver: ApiServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HookMode {
    Repair,
    Audit,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RestoreMode {
    Manual,
    Auto,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubelet {
    pub server: Option<Server>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Server {
    Local,
    Shared,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct ApiServer {
    pub advertise_address: Option<IpAddr>,
    #[serde(deserialize_with = "port")]
    pub port: Option<u16>,
    #[serde(deserialize_with = "list")]
    pub backends: Option<Vec<Endpoint>>,
}

impl ApiServer {
    pub fn wants_proxy(&self) -> bool {
        self.backends
            .as_ref()
            .is_some_and(|backends| !backends.is_empty())
    }
}

impl Settings {
    /// The settings in force. `offered` takes the place of the snap options that were last accepted.
    pub fn load(host: &Host, offered: Option<&Self>) -> Result<Self> {
        let snap_options = match offered {
            Some(offered) => offered.clone(),
            None => Self::of_accepted_snap_options(host)?,
        };
        Ok(snap_options.over(Self::of_config_file(host)?))
    }

    pub fn of_config_file(host: &Host) -> Result<Self> {
        let path = host.config_folder().join("config.toml");
        match host.disk.read_trusted(&path)? {
            Some(bytes) => toml_file::parse(&path, &bytes),
            None => Ok(Self::default()),
        }
    }

    pub fn of_accepted_snap_options(host: &Host) -> Result<Self> {
        // A confined distribution may not look there, and has no such options.
        if host.snap.as_ref().is_some_and(|snap| snap.strict) {
            return Ok(Self::default());
        }
        match host.disk.read_trusted(Path::new(SNAP_OPTIONS_FILE))? {
            Some(json) => Self::of_snap_options(&json).context(SNAP_OPTIONS_FILE),
            None => Ok(Self::default()),
        }
    }

    /// Reads what `snapctl get -d` prints. `snap set KEY=` counts as unset.
    pub fn of_snap_options(json: &[u8]) -> Result<Self> {
        use serde_json::{Map, Value, json};
        let mut settings = Self::default();
        for (key, value) in serde_json::from_slice::<Map<String, Value>>(json)? {
            let options: Vec<(String, Value)> = match value {
                Value::Object(table) => table
                    .into_iter()
                    .map(|(name, value)| (format!("{key}.{name}"), value))
                    .collect(),
                value => vec![(key, value)],
            };
            // One at a time, so that an error can name its key.
            for (key, value) in options {
                if value.is_null() || value == "" {
                    continue;
                }
                let nested = key
                    .rsplit('.')
                    .fold(value, |inner, name| json!({ name: inner }));
                settings = Self::deserialize(nested)
                    .map_err(|error| anyhow!("{key}: {error}"))?
                    .over(settings);
            }
        }
        Ok(settings)
    }

    /// These settings, with the gaps filled from `base`.
    fn over(self, base: Self) -> Self {
        Self {
            mode: self.mode.or(base.mode),
            restore: self.restore.or(base.restore),
            skip: self.skip.or(base.skip),
            kubelet: Kubelet {
                server: self.kubelet.server.or(base.kubelet.server),
            },
            apiserver: ApiServer {
                advertise_address: self
                    .apiserver
                    .advertise_address
                    .or(base.apiserver.advertise_address),
                port: self.apiserver.port.or(base.apiserver.port),
                backends: self.apiserver.backends.or(base.apiserver.backends),
            },
        }
    }
}

/// A list, or one string with commas, which is how people type it after `snap set`.
fn list<'de, D: Deserializer<'de>, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    use serde::de::Error;
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a list of strings, or one string with commas"
    )]
    enum WrittenList {
        List(Vec<String>),
        Text(String),
    }
    let text = match WrittenList::deserialize(deserializer)? {
        WrittenList::List(items) => items.join(","),
        WrittenList::Text(text) => text,
    };
    let parse = |item: &str| {
        item.parse()
            .map_err(|why| Error::custom(format!("{:?}: {why}", crate::secrets::value("", item))))
    };
    let items: Vec<T> = crate::syntax::args::items(&text)
        .map(parse)
        .collect::<Result<_, _>>()?;
    if items.len() > MOST_LIST_ITEMS {
        return Err(Error::custom(format!(
            "more items than the limit of {MOST_LIST_ITEMS}"
        )));
    }
    Ok(Some(items))
}

fn port<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u16>, D::Error> {
    const EXPECTED: &str = "expected a port from 1 to 65535";
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a port from 1 to 65535")]
    enum WrittenPort {
        Number(NonZeroU16),
        Text(String),
    }
    let port = match WrittenPort::deserialize(deserializer)? {
        WrittenPort::Number(port) => port,
        WrittenPort::Text(text) => text
            .parse()
            .map_err(|_| serde::de::Error::custom(EXPECTED))?,
    };
    Ok(Some(port.get()))
}
