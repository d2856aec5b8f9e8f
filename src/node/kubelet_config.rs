//! The feature gates in the kubelet's config file, which is read and never edited.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Node, Setting};
use crate::kube::Component;
use crate::syntax::args::{Place, Value};
use crate::syntax::yaml::Yaml;

impl Node {
    pub fn kubelet_config_path(&self) -> Option<PathBuf> {
        self.path_flag(Component::Kubelet, "config")
            .or_else(|| self.profile.kubelet_config.clone())
    }

    /// One setting for each gate, with its value as a flag would spell it.
    pub fn kubelet_config_gates(&self) -> Result<Vec<Setting>> {
        let Some(path) = self.kubelet_config_path() else {
            return Ok(Vec::new());
        };
        let Some(bytes) = self.files.read(&path)? else {
            return Ok(Vec::new());
        };
        let config = Yaml::parse(&path, &bytes)?;
        let mut gates = Vec::new();
        for (name, value) in config.at(&["featureGates"]).entries() {
            let Some(scalar) = value.scalar() else {
                if matches!(value, Yaml::Null) {
                    gates.push(gate_without_value(name, &path, &bytes));
                }
                continue;
            };
            // YAML has more ways than Go to spell a boolean.
            let text = match scalar.text.to_lowercase().as_str() {
                "yes" | "y" | "on" => "true",
                "no" | "n" | "off" => "false",
                _ => &scalar.text,
            };
            gates.push(Setting {
                name: name.into(),
                value: Value::Known(text.into()),
                origin: Place::at(&path, &bytes, scalar.span.start),
            });
        }
        Ok(gates)
    }
}

/// The kubelet reads it as false.
fn gate_without_value(name: &str, path: &Path, bytes: &[u8]) -> Setting {
    let is_its_line = |line: &[u8]| line.trim_ascii().starts_with(format!("{name}:").as_bytes());
    let index = bytes.split(|&byte| byte == b'\n').position(is_its_line);
    Setting {
        name: name.into(),
        value: Value::Known("false".into()),
        origin: Place {
            file: path.into(),
            line: index.map(|index| index + 1),
        },
    }
}
