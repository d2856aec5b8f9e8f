//! All of a node's patches: where they come from, and whether they contradict each other or a fix.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Attention, Edit, FIXES, Finding, Patch, new_faults};
use crate::host::Host;
use crate::kube::Tracks;
use crate::node::settings::Settings;
use crate::node::toml_file::built_in;
use crate::node::{Node, Profile};
use crate::syntax::args::Place;

const BUILT_IN: [(&str, &str); 1] = [built_in!("fixes/patches", "insecure-master")];
const MOST_PATCHES: usize = 100;

pub struct Loaded {
    pub id: String,
    /// A built-in patch has none.
    pub path: Option<PathBuf>,
    pub needs: Attention,
    pub patch: Result<Patch>,
}

/// A patch's id, which is its file's stem.
pub fn id_of(path: &Path) -> Result<String> {
    let id = path
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let plain = id.starts_with(char::is_alphanumeric)
        && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    ensure!(
        plain,
        "{}: name a patch with letters, digits, - _ and . alone",
        path.display()
    );
    let taken = FIXES
        .iter()
        .map(|fix| fix.id)
        .chain(["join", "args"])
        .any(|taken| taken == id);
    ensure!(
        !taken,
        "{}: {id} is the name of a built-in fix; rename the file",
        path.display()
    );
    Ok(id)
}

/// In order of id. An operator's patch replaces a shipped one of the same id, and that a built-in one.
pub fn load(host: &Host, profile: Option<&Profile>) -> Result<Vec<Loaded>> {
    let mut all = BTreeMap::new();
    for (id, json) in BUILT_IN {
        let patch = serde_json::from_slice(json.as_bytes()).map_err(Into::into);
        all.insert(
            id.to_owned(),
            Loaded {
                id: id.into(),
                path: None,
                needs: Attention::Unattended,
                patch,
            },
        );
    }
    let snap = profile.and_then(|profile| profile.snap.as_ref());
    let shipped = snap.map(|snap| {
        (
            format!("/snap/{snap}/current/nodehooks/patches.d").into(),
            Attention::Unattended,
        )
    });
    for (folder, needs) in shipped
        .into_iter()
        .chain([(host.config_folder().join("patches.d"), Attention::Setting)])
    {
        let paths = host.disk.list_by_extension(&folder, "toml")?;
        ensure!(
            paths.len() <= MOST_PATCHES,
            "{} holds more than the limit of {MOST_PATCHES} patches",
            folder.display()
        );
        for path in paths {
            // A snap is read-only, whatever its modes say.
            let bytes = if needs == Attention::Unattended {
                host.disk.read(&path)
            } else {
                host.disk.read_trusted(&path)
            };
            let patch = id_of(&path)
                .and(bytes)
                .and_then(|bytes| Patch::parse(&path, &bytes.unwrap_or_default()));
            let id = path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            all.insert(
                id.clone(),
                Loaded {
                    id,
                    path: Some(path),
                    needs,
                    patch,
                },
            );
        }
    }
    Ok(all.into_values().collect())
}

impl Loaded {
    pub fn source(&self) -> String {
        self.path.as_ref().map_or_else(
            || format!("the built-in patch {}", self.id),
            |path| path.display().to_string(),
        )
    }

    fn for_node(&self, node: &Node) -> Option<&Patch> {
        let on_track = |patch: &&Patch| {
            node.minor.map_or(patch.tracks == Tracks::ALL, |minor| {
                patch.tracks.contains(minor)
            })
        };
        self.patch
            .as_ref()
            .ok()
            .filter(|patch| patch.roles.contains(&node.role))
            .filter(on_track)
    }

    /// What this patch has to say of the node. `all` are the patches that it must agree with.
    pub fn find(&self, node: &Node, all: &[&Self], settings: &Settings) -> Option<Finding> {
        let patch = match (&self.patch, self.for_node(node)) {
            (Err(why), _) => return Some(Finding::manual(why, "")),
            (Ok(_), Some(patch)) if node.is_set_up() => patch,
            (Ok(patch), _) if node.minor.is_none() && patch.roles.contains(&node.role) => {
                return Some(Finding::unchecked(
                    &self.source(),
                    "the Kubernetes version is unknown",
                ));
            }
            _ => return None,
        };
        let mut others = all
            .iter()
            .filter(|loaded| loaded.id != self.id)
            .filter_map(|loaded| Some((loaded, loaded.for_node(node)?)));
        let edits = others
            .try_for_each(|(loaded, other)| agree(patch, other, &loaded.source(), node))
            .and_then(|()| checked_edits(patch, node, settings));
        let finding = match edits {
            Ok(edits) if edits.is_empty() => return None,
            Ok(edits) => Finding::edits(&patch.summary, edits).needing(self.needs),
            Err(why) => Finding::manual(
                format!("the patch cannot be applied: {why:#}"),
                "mend or remove the patch",
            ),
        };
        Some(Finding {
            place: self.path.as_ref().map(Place::file),
            ..finding
        })
    }
}

/// Two patches contradict each other if their order matters, or if one undoes the other.
pub fn agree(patch: &Patch, other: &Patch, other_source: &str, node: &Node) -> Result<()> {
    let Some((component, flag)) = patch
        .flags()
        .find(|flag| other.flags().any(|other| other == *flag))
    else {
        return Ok(());
    };
    let both = |first: &Patch, second: &Patch| {
        let (_, after) = second.applied(&first.applied(node).ok()?.1).ok()?;
        let meanings: Vec<_> = after
            .readable_args()
            .map(|(_, args)| args.meaning())
            .collect();
        Some((meanings, first.applied(&after).ok()?.0.is_empty()))
    };
    // A patch that fails on its own is reported on its own.
    if let (Some(one), Some(other)) = (both(patch, other), both(other, patch))
        && (one != other || !one.1)
    {
        bail!("it contradicts {other_source} about {component}'s --{flag}");
    }
    Ok(())
}

/// The patch's edits, unless a second run or a built-in fix would take them back.
pub fn checked_edits(patch: &Patch, node: &Node, settings: &Settings) -> Result<Vec<Edit>> {
    let (edits, after) = patch.applied(node)?;
    if edits.is_empty() {
        return Ok(edits);
    }
    ensure!(
        patch.applied(&after)?.0.is_empty(),
        "its edits contradict each other"
    );
    if let Some((fix, fault)) = new_faults(node, &after, settings).first() {
        bail!("it contradicts the fix {fix}: {}", fault.problem);
    }
    Ok(edits)
}
