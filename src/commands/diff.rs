//! `hook diff`.

use anyhow::Result;
use serde_json::{Value, json};

use super::Common;
use crate::host::{Host, with_own_name};
use crate::kube::Component;
use crate::node::{Difference, Node};
use crate::report::SCHEMA;
use crate::run;
use crate::store::Store;
use crate::store::last_good::{self, LastGood, Lookup, Standard};

/// Exits 1 if any setting differs, or a record cannot be read.
pub fn show(common: &Common, host: &Host, only: Option<Component>) -> Result<u8> {
    let store = Store::open(host)?;
    let profile = run::detect(host)?;
    let known = store.kubelet_version(&profile);
    let node = Node::read_knowing(&host.disk, profile, None, known)?;
    let mut components: Vec<Component> = node.daemons().map(|it| it.component).collect();
    components.retain(|component| component.runs_on(node.role));
    if let Some(only) = only {
        components = vec![only];
    }

    let mut documents = Vec::new();
    let mut text = String::new();
    let mut differs = false;
    let mut is_unreadable = false;
    for component in components {
        let mut document =
            json!({"component": component, "recorded": null, "void": null, "differences": []});
        match last_good::look_up(&store, &node, component, Standard::Good) {
            Lookup::Absent => text += &format!("{component}: no good start is on record\n"),
            Lookup::Unreadable(error) => {
                text += &format!("{component}: {error}\n");
                document["void"] = error.into();
                is_unreadable = true;
            }
            Lookup::Void(why) => {
                text += &format!("{component}: the record is void, because {why}\n");
                document["void"] = why.into();
            }
            Lookup::Found(record) => {
                let differences = record.differences(&node);
                differs |= !differences.is_empty();
                text += &describe(&record, &node, &differences);
                document["recorded"] = json!({"time": record.time, "version": record.version});
                document["differences"] = differences.iter().map(as_json).collect();
            }
        }
        documents.push(document);
    }
    if differs {
        text += &with_own_name("`hook restore --dry-run` shows how they would be put back.\n");
    }
    common.print(&json!({"schema": SCHEMA, "daemons": documents}), || text);
    Ok(u8::from(differs || is_unreadable))
}

fn describe(record: &LastGood, node: &Node, differences: &[Difference]) -> String {
    let mut when = record.time.clone();
    if let Some(version) = &record.version
        && record.version != node.version_of(record.component)
    {
        when += &format!(", on {version}");
    }
    let relation = if differences.is_empty() {
        "unchanged"
    } else {
        "changed"
    };
    let mut text = format!(
        "{}: {relation} since its last good start ({when})\n",
        record.component
    );
    for difference in differences {
        text += &format!("    {}\n", difference.with_place());
    }
    text
}

fn as_json(difference: &Difference) -> Value {
    let place = difference.place.as_ref();
    json!({
        "setting": difference.name,
        "was": difference.was,
        "now": difference.now,
        "file": place.map(|place| &place.file),
        "line": place.and_then(|place| place.line),
    })
}
