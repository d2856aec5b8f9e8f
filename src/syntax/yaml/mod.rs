//! A config file, a manifest or a kubeconfig, in YAML or JSON, read as Kubernetes reads it: the first document, with aliases and merge
//! keys followed, and the last of two equal keys winning.

mod malformed;
mod read;
mod replace;
mod splice;
#[cfg(test)]
mod tests;
mod toml;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value as Json;

pub use self::toml::toml_mistake;
pub use malformed::Malformed;
pub use read::plain;
pub use replace::{Replacement, replace, spliced};

use crate::syntax::Place;

#[derive(Clone, Debug)]
pub struct Document {
    pub path: PathBuf,
    pub bytes: Rc<[u8]>,
    pub root: Rc<Yaml>,
}

#[derive(Clone, Debug)]
pub struct Yaml {
    pub span: Range<usize>,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Scalar(Scalar),
    List(Vec<Yaml>),
    /// As written, so a key may come twice.
    Map(Vec<MapEntry>),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// Without its quotes and escapes.
    pub text: String,
    /// Null, a boolean, a number or a string.
    pub value: Json,
    /// For one that an alias stands for, that of the alias.
    pub span: Range<usize>,
}

/// What stands under a key that is not there.
pub static NOTHING: Yaml = Yaml {
    span: 0..0,
    shape: Shape::Scalar(Scalar {
        text: String::new(),
        value: Json::Null,
        span: 0..0,
    }),
};

#[derive(Clone, Debug)]
pub struct MapEntry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Yaml,
    style: MapStyle,
    /// Where the entry before it ends.
    previous_end: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum MapStyle {
    Block,
    Flow,
}

/// Each value that is not a map with entries, under the keys that lead to it.
pub type Leaves = BTreeMap<Vec<String>, Json>;

impl Document {
    pub fn entry(&self, keys: &[&str]) -> Option<&MapEntry> {
        self.root.entry(keys.iter().copied())
    }

    pub fn place(&self, entry: &MapEntry) -> Place {
        Place::at(&self.path, &self.bytes, entry.key_span.start)
    }

    pub fn place_of(&self, value: &Yaml) -> Place {
        Place::at(&self.path, &self.bytes, value.span.start)
    }

    /// Of each field in a map at any depth, by its keys with dots between them.
    pub fn places(&self) -> Vec<(String, Place)> {
        let line_feeds: Vec<usize> = memchr::memchr_iter(b'\n', &self.bytes).collect();
        let mut places = Vec::new();
        let mut maps = vec![(String::new(), &*self.root)];
        while let Some((prefix, map)) = maps.pop() {
            for (key, entry) in map.entries() {
                let line = Some(1 + line_feeds.partition_point(|&at| at < entry.key_span.start));
                let file = self.path.clone();
                places.push((format!("{prefix}{key}"), Place { file, line }));
                maps.push((format!("{prefix}{key}."), &entry.value));
            }
        }
        places
    }

    pub fn has_merge_key(&self) -> bool {
        self.bytes.windows(3).any(|three| three == b"<<:")
    }

    pub fn leaves(&self) -> Leaves {
        let mut leaves = Leaves::new();
        self.root.collect_leaves(&mut Vec::new(), &mut leaves);
        leaves
    }
}

impl Yaml {
    pub fn entry<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Option<&MapEntry> {
        let mut found: Option<&MapEntry> = None;
        for key in keys {
            let map = found.map_or(self, |entry| &entry.value);
            found = Some(
                map.written_entries()
                    .iter()
                    .rfind(|entry| entry.key == key)?,
            );
        }
        found
    }

    /// The value under these keys, or null.
    pub fn at(&self, keys: &[&str]) -> &Self {
        self.entry(keys.iter().copied())
            .map_or(&NOTHING, |entry| &entry.value)
    }

    pub fn items(&self) -> &[Self] {
        match &self.shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    /// The entries that count, by key.
    pub fn entries(&self) -> BTreeMap<&str, &MapEntry> {
        let written = self.written_entries().iter();
        written.map(|entry| (entry.key.as_str(), entry)).collect()
    }

    pub fn written_entries(&self) -> &[MapEntry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.shape, Shape::Scalar(scalar) if scalar.value.is_null())
    }

    pub fn is_map(&self) -> bool {
        matches!(self.shape, Shape::Map(_))
    }

    /// Nothing for null.
    pub fn scalar(&self) -> Option<&Scalar> {
        match &self.shape {
            Shape::Scalar(scalar) if !scalar.value.is_null() => Some(scalar),
            _ => None,
        }
    }

    /// Every scalar value that counts, at any depth.
    pub fn scalars(&self) -> Vec<&Scalar> {
        let values = self.entries().into_values().map(|entry| &entry.value);
        let inner = self.items().iter().chain(values).flat_map(Self::scalars);
        self.scalar().into_iter().chain(inner).collect()
    }

    /// Of any scalar that is not empty, numbers too.
    pub fn text(&self) -> Option<&str> {
        Some(self.scalar()?.text.as_str()).filter(|text| !text.is_empty())
    }

    /// Only of what Kubernetes takes for a string.
    pub fn string(&self) -> Option<&str> {
        self.scalar()?.value.as_str()
    }

    pub fn to_json(&self) -> Json {
        match &self.shape {
            Shape::Scalar(scalar) => scalar.value.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Map(entries) => {
                let pair = |entry: &MapEntry| (entry.key.clone(), entry.value.to_json());
                entries.iter().map(pair).collect()
            }
        }
    }

    fn collect_leaves(&self, keys: &mut Vec<String>, leaves: &mut Leaves) {
        if self.written_entries().is_empty() && !keys.is_empty() {
            leaves.insert(keys.clone(), self.to_json());
        }
        for (key, entry) in self.entries() {
            keys.push(key.into());
            entry.value.collect_leaves(keys, leaves);
            keys.pop();
        }
    }
}

impl MapEntry {
    /// A value that is left out has no place of its own.
    fn end(&self) -> usize {
        if self.value.span.is_empty() {
            self.key_span.end
        } else {
            self.value.span.end
        }
    }
}
