//! All of a node's patches: where they come from, and whether they contradict each other or a fix.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::footprint::Footprint;
use super::{FIXES, Patch};
use crate::finding::{Attention, Edit, Fault, Finding};
use crate::host::Host;
use crate::kube::{Component, Tracks};
use crate::node::{Daemon, Node, Profile};
use crate::secrets;
use crate::syntax::Place;
use crate::syntax::args::{Meaning, Op, Value, item_key, items};

const BUILT_IN: [(&str, &str); 1] = [(
    "insecure-master",
    include_str!("patches/insecure-master.toml"),
)];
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
    let id = stem(path);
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

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// In order of id. An operator's patch replaces a shipped one of the same id, and that a built-in one.
pub fn load(host: &Host, profile: Option<&Profile>) -> Result<Vec<Loaded>> {
    let mut all = Vec::new();
    for (id, text) in BUILT_IN {
        all.push(Loaded {
            id: id.into(),
            path: None,
            needs: Attention::Unattended,
            patch: Patch::parse(Path::new(id), text.as_bytes()),
        });
    }
    if let Some(snap) = profile.and_then(|profile| profile.snap.as_ref()) {
        let folder = format!("/snap/{snap}/current/nodehooks/patches.d");
        for path in list(host, Path::new(&folder))? {
            // A snap is read-only, whatever its modes say.
            let bytes = host.disk.read(&path);
            all.push(Loaded::of_file(host, path, bytes, Attention::Unattended));
        }
    }
    for path in list(host, &host.config_folder().join("patches.d"))? {
        let bytes = host.disk.read_trusted(&path);
        all.push(Loaded::of_file(host, path, bytes, Attention::Setting));
    }
    let mut by_id = BTreeMap::new();
    for loaded in all {
        by_id.insert(loaded.id.clone(), loaded);
    }
    Ok(by_id.into_values().collect())
}

/// The components that the shipped patches and the operator's write or look at.
pub fn components_of_files(patches: &[Loaded]) -> Vec<Component> {
    let mut components = Vec::new();
    for loaded in patches {
        if let (Some(_), Ok(patch)) = (&loaded.path, &loaded.patch) {
            components.extend(patch.flags().into_iter().map(|(component, _)| component));
        }
    }
    components
}

fn list(host: &Host, folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = host.disk.list_toml(folder)?;
    ensure!(
        paths.len() <= MOST_PATCHES,
        "{} holds more than the limit of {MOST_PATCHES} patches",
        folder.display()
    );
    Ok(paths)
}

impl Loaded {
    fn of_file(
        host: &Host,
        path: PathBuf,
        bytes: Result<Option<Vec<u8>>>,
        needs: Attention,
    ) -> Self {
        let parse = || {
            id_of(&path)?;
            Patch::parse_for(host, &path, &bytes?.unwrap_or_default())
        };
        Self {
            id: stem(&path),
            patch: parse(),
            path: Some(path),
            needs,
        }
    }

    pub fn source(&self) -> String {
        match &self.path {
            Some(path) => path.display().to_string(),
            None => format!("the built-in patch {}", self.id),
        }
    }

    /// The patch, if it is readable and meant for this node's distribution, role and track.
    fn for_node(&self, node: &Node) -> Option<&Patch> {
        let patch = self.patch.as_ref().ok()?;
        let on_track = match node.minor {
            Some(minor) => patch.tracks.contains(minor),
            None => patch.tracks == Tracks::ALL,
        };
        if on_track && patch.roles.contains(&node.role) && patch.is_for(&node.profile) {
            Some(patch)
        } else {
            None
        }
    }

    /// What this patch has to say of the node.
    pub fn find(&self, node: &Node, peers: &Peers) -> Option<Finding> {
        let bad_patch = || Fault::BadPatch(self.id.clone());
        let patch = match &self.patch {
            Ok(patch) => patch,
            Err(why) => return Some(Finding::manual(why, "").about(bad_patch())),
        };
        if !patch.is_for(&node.profile) {
            return None;
        }
        if self.for_node(node).is_none() || !node.is_set_up() {
            if node.minor.is_none() && patch.roles.contains(&node.role) {
                let why = "the Kubernetes version is unknown";
                return Some(Finding::unchecked(&self.source(), why));
            }
            return None;
        }
        let agreed_edits = peers
            .agree_with(self, node)
            .and_then(|()| checked_edits(patch, node));
        let mut finding = match agreed_edits {
            Ok(edits) if edits.is_empty() => return None,
            Ok(edits) => Finding::change(headline(patch), remedy(node, &edits), edits)
                .about(Fault::PatchNotApplied(self.id.clone()))
                .needing(self.needs),
            Err(why) => not_applicable(&self.id, format!("{why:#}")),
        };
        finding.place = self.path.as_ref().map(Place::file);
        Some(finding)
    }
}

pub fn not_applicable(id: &str, why: String) -> Finding {
    let problem = format!("the patch cannot be applied: {why}");
    Finding::manual(problem, "correct or remove the patch").about(Fault::BadPatch(id.into()))
}

fn headline(patch: &Patch) -> &str {
    match patch.summary.trim() {
        "" => "the patch is not applied",
        summary => summary,
    }
}

/// The edits, each with what the node has now.
fn remedy(node: &Node, edits: &[Edit]) -> String {
    let described = |edit: &Edit| {
        if let Edit::Args(component, op) = edit
            && let Some(present) = present_value(node, *component, op)
        {
            return format!("{op} (found {present}) for {component}");
        }
        edit.describe()
    };
    let descriptions: Vec<String> = edits.iter().map(described).collect();
    descriptions.join("; ")
}

/// Fit to show.
fn present_value(node: &Node, component: Component, op: &Op) -> Option<String> {
    let (Op::Set(flag, _)
    | Op::SetItem(flag, _)
    | Op::Remove(flag)
    | Op::Unset(flag)
    | Op::Rename(flag, _)) = op
    else {
        return None;
    };
    let value = match node.daemon(component).ok()?.setting(flag).value {
        Value::Known(value) => value,
        Value::Unset => return Some("unset".into()),
        Value::Unknown(_) => return Some("unknown".into()),
    };
    let shown = match op {
        Op::SetItem(_, wanted) => {
            let same_key = items(&value).filter(|item| item_key(item) == item_key(wanted));
            same_key.last()
        }
        _ => Some(value.as_str()),
    };
    Some(match shown {
        None => "unset".into(),
        Some("") => "empty".into(),
        Some(shown) => secrets::value(flag, shown),
    })
}

/// The patches that must agree with each other on a node.
pub struct Peers<'a>(Vec<Peer<'a>>);

struct Peer<'a> {
    loaded: &'a Loaded,
    patch: &'a Patch,
    footprint: OnceCell<Footprint<'a>>,
    /// On the node as it now is.
    holds: OnceCell<bool>,
}

impl<'a> Peer<'a> {
    fn footprint(&self) -> &Footprint<'a> {
        self.footprint.get_or_init(|| self.patch.footprint())
    }

    fn holds(&self, node: &Node) -> bool {
        *self.holds.get_or_init(|| self.patch.holds(node))
    }
}

impl<'a> Peers<'a> {
    pub fn among(all: &[&'a Loaded], node: &Node) -> Self {
        let mut peers = Vec::new();
        for loaded in all {
            if let Some(patch) = loaded.for_node(node) {
                peers.push(Peer {
                    loaded,
                    patch,
                    footprint: OnceCell::new(),
                    holds: OnceCell::new(),
                });
            }
        }
        Self(peers)
    }

    pub fn node_has_changed(&mut self) {
        for peer in &mut self.0 {
            peer.holds.take();
        }
    }

    /// Only a pair that could disagree is tried out, because that takes six rounds of edits.
    fn agree_with(&self, loaded: &Loaded, node: &Node) -> Result<()> {
        let Some(own) = self.0.iter().find(|peer| std::ptr::eq(peer.loaded, loaded)) else {
            return Ok(());
        };
        let own_holds = own.holds(node);
        for other in &self.0 {
            let cannot_disagree = (own_holds && other.holds(node))
                || own.footprint().commutes_with(other.footprint())
                || own.patch.steps == other.patch.steps;
            if !cannot_disagree {
                agree(own.patch, other.patch, &other.loaded.source(), node)?;
            }
        }
        Ok(())
    }
}

/// What comes of applying one patch and then another.
#[derive(PartialEq)]
struct Sequence {
    meanings: Vec<Meaning>,
    first_still_holds: bool,
}

impl Sequence {
    fn of(first: &Patch, second: &Patch, node: &Node) -> Result<Self> {
        let (_, between) = first.applied(node)?;
        let (_, after) = second.applied(&between)?;
        let (edits_again, _) = first.applied(&after)?;
        Ok(Self {
            meanings: after.daemons().map(Daemon::meaning).collect(),
            first_still_holds: edits_again.is_empty(),
        })
    }
}

/// Two patches contradict each other if their order matters, or if one undoes the other.
pub fn agree(patch: &Patch, other: &Patch, other_source: &str, node: &Node) -> Result<()> {
    let other_flags = other.flags();
    let shared = patch
        .flags()
        .into_iter()
        .find(|flag| other_flags.contains(flag));
    let Some((component, flag)) = shared else {
        return Ok(());
    };
    // A patch that fails on its own is reported on its own.
    if let Ok(forward) = Sequence::of(patch, other, node)
        && let Ok(backward) = Sequence::of(other, patch, node)
        && (forward != backward || !forward.first_still_holds)
    {
        bail!("it contradicts {other_source} about {component}'s --{flag}");
    }
    Ok(())
}

/// The patch's edits, unless a second run would take them back.
pub fn checked_edits(patch: &Patch, node: &Node) -> Result<Vec<Edit>> {
    let (edits, after) = patch.applied(node)?;
    if edits.is_empty() {
        return Ok(edits);
    }
    let (edits_again, _) = patch.applied(&after)?;
    ensure!(edits_again.is_empty(), "its edits contradict each other");
    Ok(edits)
}
