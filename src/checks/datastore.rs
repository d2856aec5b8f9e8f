//! dqlite's two lists of members. They are its data, so they are checked and never written.

use super::{Basis, Check};
use crate::finding::{Fault, Finding};
use crate::kube::Component::{ApiServer, Dqlite};
use crate::node::Node;
use crate::syntax::Place;
use crate::syntax::yaml::Malformed;

pub const CHECK: Check = Check {
    id: "dqlite-members",
    summary: "Find a list of dqlite's members that it cannot read",
    explanation: "dqlite exits if info.yaml or cluster.yaml does not parse, or if only one of them exists. \
        nodehooks never records, edits or restores these files.",
    basis: Basis::Files,
    find,
};

fn find(node: &Node) -> Vec<Finding> {
    let Some(folder) = node.dqlite_folder() else {
        return Vec::new();
    };
    let component = node
        .find_daemon(Dqlite)
        .map_or(ApiServer, |daemon| daemon.component);
    let guide = node
        .profile
        .recovery_guide
        .as_ref()
        .map(|it| format!("; see {it}"))
        .unwrap_or_default();
    let mut found = Vec::new();
    for (file, other) in [("info.yaml", "cluster.yaml"), ("cluster.yaml", "info.yaml")] {
        let path = folder.join(file);
        let (place, problem, remedy) = match node
            .dqlite_members(file)
            .map_err(anyhow::Error::downcast::<Malformed>)
        {
            Ok(None) if node.files.disk.exists(&folder.join(other)) => (
                Place::file(&path),
                format!("{file} is missing beside {other}"),
                "put it back",
            ),
            Ok(_) => continue,
            Err(Ok(Malformed {
                place,
                problem,
                remedy,
            })) => (place, problem, remedy),
            Err(Err(why)) => {
                found.push(Finding::unchecked("dqlite's members", why));
                continue;
            }
        };
        let finding = Finding::manual(
            format!("{problem}, so the datastore does not start"),
            format!("{remedy}{guide}"),
        );
        found.push(
            finding
                .about(Fault::of_setting(component, path.display(), "members"))
                .at(place)
                .fatal(node, component),
        );
    }
    found
}
