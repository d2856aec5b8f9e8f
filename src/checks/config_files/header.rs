//! What a daemon needs before it looks at any field: the format, the `kind` and the `apiVersion`.

use serde::de::IgnoredAny;

use super::{ConfigJudge, Rejection};
use crate::kube::{Component, Minor, SchemaField};
use crate::syntax::Place;
use crate::syntax::yaml::{Document, MapEntry};

/// Before this, a drop-in needs only some `kind`.
const FIRST_TO_CHECK_DROP_INS: Minor = Minor(32);

impl ConfigJudge<'_> {
    /// The version by which the daemon decodes this file, without its group, or nothing if it refuses the file.
    pub(super) fn api_version(&mut self, document: &Document) -> Option<&'static str> {
        let component = self.daemon.component;
        let (group, kind) = match component {
            Component::Kubelet => ("kubelet.config.k8s.io/", "KubeletConfiguration"),
            Component::Proxy => ("kubeproxy.config.k8s.io/", "KubeProxyConfiguration"),
            _ => ("kubescheduler.config.k8s.io/", "KubeSchedulerConfiguration"),
        };
        let mut newest = "";
        let mut named = None;
        let version_entry = header_entry(document, "apiVersion");
        for field in SchemaField::named(component, "apiVersion") {
            let version = field.api_versions?;
            let is_on_track = field.tracks.contains(&self.track);
            if is_on_track {
                newest = version;
            }
            let is_possible = is_on_track || !self.is_covered;
            if is_possible && text(version_entry) == format!("{group}{version}") {
                named = Some(version);
            }
        }
        if !self.is_drop_in(document) && !self.is_whole_if_json(document) {
            return None;
        }
        let kind_entry = header_entry(document, "kind");
        let is_lax = self.is_drop_in(document) && self.track < FIRST_TO_CHECK_DROP_INS;
        if is_lax && !text(kind_entry).is_empty() {
            return Some(newest);
        }
        if text(kind_entry) != kind {
            self.reject_header(document, "kind", kind);
            return None;
        }
        if named.is_none() {
            self.reject_header(document, "apiVersion", &format!("{group}{newest}"));
        }
        named
    }

    /// A file that starts with a brace is read as JSON, which allows less than YAML does.
    fn is_whole_if_json(&mut self, document: &Document) -> bool {
        if !document.bytes.trim_ascii_start().starts_with(b"{") {
            return true;
        }
        let Err(error) = serde_json::from_slice::<IgnoredAny>(&document.bytes) else {
            return true;
        };
        self.reject_on_any_track(Rejection {
            place: Place {
                file: document.path.clone(),
                line: Some(error.line()),
            },
            setting: document.path.display().to_string(),
            rule: "syntax",
            problem: "this is not valid JSON".into(),
            remedy: "correct the line; JSON has no comments, and no comma before a closing bracket"
                .into(),
        });
        false
    }

    fn reject_header(&mut self, document: &Document, key: &'static str, wanted: &str) {
        let (place, problem) = match header_entry(document, key) {
            Some(entry) => (
                document.place(entry),
                format!("this {key} is not one that {} reads here", self.track),
            ),
            None => (
                document.place_of(&document.root),
                format!("this config file has no {key}"),
            ),
        };
        self.reject(Rejection {
            place,
            setting: document.path.display().to_string(),
            rule: key,
            problem,
            remedy: format!("write `{key}: {wanted}`"),
        });
    }
}

/// These two keys are found in any case.
fn header_entry<'a>(document: &'a Document, key: &str) -> Option<&'a MapEntry> {
    let mut entries = document.root.entries().into_values();
    entries.rfind(|entry| entry.key.eq_ignore_ascii_case(key))
}

fn text(entry: Option<&MapEntry>) -> &str {
    entry
        .and_then(|entry| entry.value.string())
        .unwrap_or_default()
}
