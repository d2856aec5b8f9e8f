//! Holds each field of a file against the schema.

use super::{ConfigJudge, Rejection, types};
use crate::checks::nearest::nearest;
use crate::kube::{Component, Minor, SchemaField};
use crate::syntax::Place;
use crate::syntax::yaml::{Document, MapEntry, Shape, Yaml};

const FIRST_TO_MERGE_AS_JSON: Minor = Minor(29);

struct Walk<'a, 'node> {
    judge: &'a mut ConfigJudge<'node>,
    document: &'a Document,
    api_version: &'a str,
    later_files: &'a [Document],
}

impl ConfigJudge<'_> {
    pub(super) fn fields(&mut self, document: &Document, version: &str, later_files: &[Document]) {
        let mut walk = Walk {
            judge: self,
            document,
            api_version: version,
            later_files,
        };
        walk.members("", &document.root);
    }
}

impl Walk<'_, '_> {
    fn component(&self) -> Component {
        self.judge.daemon.component
    }

    fn is_here(&self, field: &SchemaField) -> bool {
        field.is_in(self.judge.track, self.api_version)
    }

    /// `prefix` is empty, or a path and a dot.
    fn members(&mut self, prefix: &str, map: &Yaml) {
        self.duplicates(prefix, map);
        for (key, entry) in map.entries() {
            let path = format!("{prefix}{key}");
            if path == "apiVersion" {
                continue;
            }
            let field = SchemaField::named(self.component(), &path)
                .find(|field| self.is_here(field) && field.last_key() == key);
            match field.or_else(|| self.in_another_case(&path, key)) {
                Some(field) if self.is_decoded(field.path, &entry.value) => {
                    self.value(field.path, field.holds, &entry.value, entry.key_span.start);
                }
                Some(_) => {}
                None => self.unknown(prefix, entry),
            }
        }
    }

    /// The decoder of the merged drop-ins is the only one that does not mind case.
    fn in_another_case(&self, path: &str, key: &str) -> Option<SchemaField> {
        if !self.judge.is_drop_in(self.document)
            || self.judge.track < FIRST_TO_MERGE_AS_JSON
            || key.contains('.')
        {
            return None;
        }
        SchemaField::all(self.component())
            .find(|field| field.path.eq_ignore_ascii_case(path) && self.is_here(field))
    }

    /// Drop-ins are merged before they are decoded, so a null and an overridden value are never seen.
    fn is_decoded(&self, path: &str, value: &Yaml) -> bool {
        if !self.judge.is_drop_in(self.document) {
            return true;
        }
        let is_overridden = |later: &Document| match later.root.entry(path.split('.')) {
            Some(entry) => !entry.value.is_map() || !value.is_map(),
            None => false,
        };
        !value.is_null() && !self.later_files.iter().any(is_overridden)
    }

    fn value(&mut self, path: &str, holds: &str, value: &Yaml, offset: usize) {
        if let Some(wanted) = types::misfit(holds, value) {
            return self.judge.reject(Rejection {
                place: Place::at(&self.document.path, &self.document.bytes, offset),
                setting: path.into(),
                rule: "type",
                problem: format!("{path} cannot hold {}", types::described(value)),
                remedy: format!("write {wanted}"),
            });
        }
        if holds == "struct" {
            self.members(&format!("{path}."), value);
        } else if let (Some(inner), Shape::List(items)) = (holds.strip_prefix("[]"), &value.shape) {
            for item in items {
                self.value(path, inner, item, item.span.start);
            }
        } else if let Some(inner) = holds.strip_prefix("{}")
            // `removed-flags` reports a gate that is not a boolean.
            && path != "featureGates"
        {
            for (key, entry) in value.entries() {
                if self.is_decoded_item(path, key) {
                    self.value(path, inner, &entry.value, entry.key_span.start);
                }
            }
        }
    }

    fn is_decoded_item(&self, path: &str, key: &str) -> bool {
        let has_it = |later: &Document| later.root.entry(path.split('.').chain([key])).is_some();
        !self.judge.is_drop_in(self.document) || !self.later_files.iter().any(has_it)
    }

    /// Only the scheduler minds. A merge key gives a key twice without either being written twice.
    fn duplicates(&mut self, prefix: &str, map: &Yaml) {
        if self.component() != Component::Scheduler || self.document.has_merge_key() {
            return;
        }
        let counting = map.entries();
        for entry in map.written_entries() {
            if counting[entry.key.as_str()].key_span != entry.key_span {
                let path = shown(prefix, &entry.key);
                self.judge.reject(Rejection {
                    place: self.document.place(entry),
                    problem: format!("{path} is given twice"),
                    remedy: "keep one".into(),
                    setting: path,
                    rule: "twice",
                });
            }
        }
    }

    fn unknown(&mut self, prefix: &str, entry: &MapEntry) {
        let component = self.component();
        let path = shown(prefix, &entry.key);
        let place = self.document.place(entry);
        let remedy = self.advice(prefix, &entry.key);
        let track = self.judge.track;
        if component == Component::Scheduler {
            return self.judge.reject(Rejection {
                place,
                problem: format!("{path} is not a field of {} in {track}", self.api_version),
                remedy,
                setting: path,
                rule: "unknown",
            });
        }
        let problem = if self.judge.is_covered {
            format!("{path} is not a field in {track}, so {component} ignores it")
        } else {
            format!("{path} is not a field in {track}, so {component} may ignore it")
        };
        self.judge.note(place, problem, remedy);
    }

    fn advice(&self, prefix: &str, key: &str) -> String {
        if key.contains('\u{a0}') {
            return "replace the no-break space in this line by a plain space".into();
        }
        let mut siblings = Vec::new();
        let mut elsewhere = None;
        for field in SchemaField::all(self.component()) {
            let is_sibling = field.path.strip_prefix(prefix) == Some(field.last_key());
            if !self.is_here(&field) {
                let first = *field.tracks.start();
                if is_sibling && field.last_key() == key && first > self.judge.track {
                    return format!("take it out until {first}, which has it");
                }
            } else if is_sibling {
                siblings.push(field.last_key());
            } else if field.last_key() == key || field.path == key {
                elsewhere = elsewhere.or(Some(field.path));
            }
        }
        match (elsewhere, nearest(key, siblings.into_iter())) {
            (Some(path), _) => format!("indent it as {path}, or take it out"),
            (None, Some(name)) => format!("write {name}, or take it out"),
            (None, None) => "take it out".into(),
        }
    }
}

/// A key that looks like no field's name may be a stray secret.
fn shown(prefix: &str, key: &str) -> String {
    let is_name = |byte: u8| byte.is_ascii_alphabetic() || b"-_.".contains(&byte);
    let others = key.bytes().filter(|&byte| !is_name(byte)).count();
    if key.len() <= 48 && others <= 1 && key.bytes().all(|byte| byte.is_ascii_graphic()) {
        format!("{prefix}{key}")
    } else {
        "this key".into()
    }
}
