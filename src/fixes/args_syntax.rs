use std::path::{Path, PathBuf};

use super::{Attention, Context, Finding, Fix};
use crate::kube::Component;
use crate::node::Node;
use crate::syntax::args::{Args, ArgsFile, Op};

pub const FIX: Fix = Fix {
    id: "args-syntax",
    summary: "Correct an args file that its daemon cannot read",
    explanation: "Each distribution reads its args files in its own way, and a slip that looks harmless stops the \
        daemon at its next start. The fix corrects what has only one reading: a byte order mark, a comment after a flag \
        or two spaces under kubelite, `--bool false`, Windows line ends or an unquoted < in a shell-read file, and a \
        flag that a script glued to an unterminated line. Anything else is left for a person.",
    needs: Attention::Unattended,
    find,
};

fn find(node: &Node, context: &Context) -> Vec<Finding> {
    let mut found = Vec::new();
    for (&component, args) in node.args.iter().filter(|_| node.is_set_up()) {
        let (path, state) = match args {
            Ok(args) if args.is_empty() && node.profile.args_folder.is_some() => {
                let bare_return = args.files[0].bytes().windows(2).any(|pair| pair == b"\r-");
                (
                    &args.files[0].path,
                    if bare_return {
                        "one comment, as its lines end in a carriage return alone"
                    } else {
                        "empty"
                    },
                )
            }
            Ok(args) => {
                found.extend(faults(node, context, component, args));
                continue;
            }
            Err(unreadable) if unreadable.missing => (&unreadable.path, "missing"),
            Err(unreadable) => {
                found.push(Finding::manual(&unreadable.reason, "").fatal(node, component));
                continue;
            }
        };
        if component.runs_on(node.role) {
            let problem = format!(
                "{} is {state}, so {component} would start without its arguments",
                path.display()
            );
            let remedy = match best_copy(node, context, component, path) {
                Some((copy, what)) => format!("restore it from {} ({what})", copy.display()),
                None => "restore it from another node of the cluster; this one has no copy".into(),
            };
            found.push(Finding::manual(problem, remedy).fatal(node, component));
        }
    }
    found
}

fn faults(node: &Node, context: &Context, component: Component, args: &Args) -> Vec<Finding> {
    let mut found = Vec::new();
    let corrected = args.corrected();
    for fix in corrected.fixes {
        let problem = format!(
            "{}, which breaks {component} at its next start",
            fix.fault.problem()
        );
        let place = fix.place.clone();
        let finding = Finding::edit(problem, component, Op::FixSyntax(fix));
        found.push(finding.at(place).fatal(node, component));
    }
    for fault in corrected.args.files.iter().flat_map(ArgsFile::ambiguities) {
        let effect = if fault.fatal {
            "which stops"
        } else {
            "which may stop"
        };
        let problem = format!("{}, {effect} {component} at its next start", fault.problem);
        let layout = if node.profile.args_folder.is_some() {
            "on a line of its own"
        } else {
            "in the variable's value"
        };
        let mut remedy = format!("write each flag as --name=value {layout}, in plain UTF-8");
        let is_torn = node
            .files
            .read(&fault.place.file)
            .is_ok_and(|bytes| bytes.is_some_and(|bytes| bytes.contains(&0)));
        if is_torn
            && let Some((copy, what)) = best_copy(node, context, component, &fault.place.file)
        {
            remedy += &format!(", or restore the file from {} ({what})", copy.display());
        }
        let finding = Finding::manual(problem, remedy).at(fault.place);
        found.push(if fault.fatal {
            finding.fatal(node, component)
        } else {
            finding.if_read(node, component)
        });
    }
    found
}

fn best_copy(
    node: &Node,
    context: &Context,
    component: Component,
    path: &Path,
) -> Option<(PathBuf, &'static str)> {
    let disk = &node.files.disk;
    let backup = Some(path.with_added_extension("backup"));
    let default = node
        .profile
        .default_args
        .as_ref()
        .zip(path.file_name())
        .map(|(folder, name)| folder.join(name));
    let mut copies = [
        ((context.saved_copy)(path), "our history"),
        (backup, "a backup"),
    ]
    .into_iter()
    .chain(
        other_revisions(node, path)
            .into_iter()
            .map(|copy| (Some(copy), "an earlier revision")),
    )
    .chain([(default, "the defaults, without this node's changes")]);
    copies.find_map(|(copy, what)| {
        let copy = copy?;
        let file = ArgsFile::parse(
            copy.clone(),
            node.syntax(component).into(),
            disk.read(&copy).ok()??.into(),
        );
        (file.error().is_none() && file.words().next().is_some()).then_some((copy, what))
    })
}

/// The same file in the snap's other revisions: the nearest earlier one first.
fn other_revisions(node: &Node, path: &Path) -> Vec<PathBuf> {
    let Some(snap) = &node.profile.snap else {
        return Vec::new();
    };
    let folder = Path::new("/var/snap").join(snap);
    let Ok(inside) = path.strip_prefix(folder.join("current")) else {
        return Vec::new();
    };
    let number = |name: &str| name.trim_start_matches('x').parse::<u32>().ok();
    let current = node.revision.as_deref().and_then(number);
    let revisions = node
        .files
        .disk
        .list(&folder)
        .unwrap_or_default()
        .into_iter();
    let mut revisions: Vec<_> = revisions
        .filter_map(|path| Some((number(path.file_name()?.to_str()?)?, path)))
        .collect();
    revisions.sort_unstable_by_key(|&(revision, _)| {
        (Some(revision) >= current, std::cmp::Reverse(revision))
    });
    revisions
        .into_iter()
        .map(|(_, folder)| folder.join(inside))
        .collect()
}
