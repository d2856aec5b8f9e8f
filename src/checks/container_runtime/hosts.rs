//! Each registry's `hosts.toml`. containerd reads one at each pull, and passes over the whole file if it is amiss.

use std::path::Path;

use crate::checks::config_files::types::misfit;
use crate::finding::{Fault, Finding};
use crate::kube::Component::Containerd;
use crate::node::Node;
use crate::node::containerd::{ContainerdConfig, CriSetting, Given, top_level};
use crate::syntax::Place;
use crate::syntax::yaml::{Document, Malformed};

const CAPABILITIES: [&str; 4] = ["pull", "resolve", "push", "referrers"];

pub fn faults(node: &Node, config: ContainerdConfig) -> Vec<Finding> {
    let folders = config
        .get(CriSetting::REGISTRY, &["config_path"])
        .and_then(Given::text)
        .unwrap_or_default();
    let mut found = Vec::new();
    for folder in folders.split(':').filter(|it| it.starts_with('/')) {
        for registry in node.files.disk.list(Path::new(folder)).unwrap_or_default() {
            let path = registry.join("hosts.toml");
            let Some((place, problem, remedy)) = mistake(node, &path) else {
                continue;
            };
            let finding = Finding::manual(problem, remedy).about(Fault::of_setting(
                Containerd,
                path.display(),
                "hosts",
            ));
            found.push(finding.at(place).if_read(node, Containerd));
        }
    }
    found
}

/// With its remedy.
fn mistake(node: &Node, path: &Path) -> Option<(Place, String, String)> {
    let ignored = |what: &str| {
        format!("{what}, so containerd ignores the whole file, and pulls from the registry itself")
    };
    let document = match Document::parse_toml(path, node.files.peek(path).ok()??) {
        Ok(document) => [document],
        Err(why) => {
            let Malformed {
                place,
                problem,
                remedy,
            } = why.downcast().ok()?;
            return Some((place, ignored(&problem), remedy.into()));
        }
    };
    let hosts = top_level(&document, "host")
        .into_iter()
        .flat_map(Given::children);
    let own = ["server", "capabilities", "skip_verify", "ca", "client"]
        .into_iter()
        .flat_map(|key| top_level(&document, key));
    for given in own.chain(hosts.flat_map(Given::children)) {
        let (key, value) = (given.entry.key.as_str(), given.value());
        let holds = match key {
            "server" => "text",
            "capabilities" => "[]text",
            "skip_verify" | "override_path" => "bool",
            _ => "any",
        };
        if let Some(wanted) = misfit(holds, value) {
            return Some((
                given.place(),
                ignored(&format!("{key} has the wrong type")),
                format!("write {wanted}"),
            ));
        }
        for text in value
            .scalars()
            .into_iter()
            .map(|it| &it.text)
            .filter(|it| !it.is_empty())
        {
            if key == "capabilities" && !CAPABILITIES.contains(&&*text.to_lowercase()) {
                return Some((
                    given.place(),
                    ignored("one of the capabilities is unknown"),
                    "write pull, resolve or push".into(),
                ));
            }
            let file = path.with_file_name("").join(text);
            if matches!(key, "ca" | "client") && matches!(node.files.peek(&file), Ok(None)) {
                let problem = format!(
                    "{key} names {}, which is missing, so pulls from this registry fail",
                    file.display()
                );
                return Some((
                    given.place(),
                    problem,
                    "restore it, or correct the path".into(),
                ));
            }
        }
    }
    None
}
