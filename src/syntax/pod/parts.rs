//! A manifest's values in two parts: those that a restore puts back, and those that it leaves.

use std::collections::BTreeMap;

use super::Manifest;
use crate::syntax::yaml::{Shape, Yaml};

/// Each value is under the keys and positions that lead to it, as in `spec.containers.0.image`.
#[derive(Default)]
pub struct ManifestParts {
    pub arguments_and_mounts: BTreeMap<String, String>,
    pub rest: BTreeMap<String, String>,
}

impl Manifest {
    pub fn parts(&self) -> ManifestParts {
        let mut parts = ManifestParts::default();
        collect(&self.document, &mut Vec::new(), &mut parts);
        parts
    }

    pub fn image(&self) -> Option<&str> {
        self.container().at(&["image"]).text()
    }
}

fn collect(value: &Yaml, path: &mut Vec<String>, parts: &mut ManifestParts) {
    if matches!(value.shape, Shape::Scalar(_)) {
        let keys: Vec<&str> = path.iter().map(String::as_str).collect();
        let part = match keys[..] {
            ["spec", "volumes", ..]
            | [
                "spec",
                "containers",
                _,
                "command" | "args" | "volumeMounts",
                ..,
            ] => &mut parts.arguments_and_mounts,
            _ => &mut parts.rest,
        };
        part.insert(path.join("."), value.text().unwrap_or_default().into());
    }
    for (position, item) in value.items().iter().enumerate() {
        path.push(position.to_string());
        collect(item, path, parts);
        path.pop();
    }
    for (key, entry) in value.entries() {
        path.push(key.into());
        collect(&entry.value, path, parts);
        path.pop();
    }
}
