//! `hook edit`: a private copy in the user's editor, which becomes a change once it is sound.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::{Changing, Common, requested};
use crate::finding::{Edit, Finding, Purpose, edited};
use crate::host::{Disk, Host};
use crate::judge::judge;
use crate::kube::Component;
use crate::node::Node;
use crate::report::Report;
use crate::run;

pub fn run(common: &Common, host: &Host, what: &str, changing: &Changing) -> Result<u8> {
    let node = Node::read(&host.disk, run::detect(host)?, None)?;
    let path = source_named(&node, what)?;
    node.check_writable(&path)?;
    let original = node.files.read(&path)?;
    // Only its owner can enter it, as the file may hold secrets.
    let folder = tempfile::Builder::new()
        .prefix("nodehooks-edit-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let copy = folder.path().join(path.file_name().unwrap_or_default());
    fs_err::write(&copy, original.as_deref().unwrap_or_default())?;

    let mut report = match edit_until_sound(&node, &path, &copy, changing) {
        Ok(text) => requested::run(host, changing, "hook edit", &|node| {
            ensure!(
                node.files.read(&path)? == original,
                "{} has changed while you were editing it; nothing was changed",
                path.display()
            );
            if *text == *original.as_deref().unwrap_or_default() {
                return Ok(Vec::new());
            }
            let edits = vec![Edit::write(&path, text.to_vec(), Purpose::ByHand)];
            requested::findings(node, &edited(node, &edits)?, edits, changing)
        }),
        Err(error) => Report::failed(&error),
    };
    let is_edited =
        fs_err::read(&copy).is_ok_and(|text| text != original.as_deref().unwrap_or_default());
    if is_edited && (report.exit_status() >= 2 || report.dry_run) {
        let _kept = folder.keep();
        let sentence = format!("Your edit is kept in {}", copy.display());
        match &mut report.error {
            Some(error) => *error += &format!(". {sentence}"),
            None => report.say("args", &Finding::note(sentence, "")),
        }
    }
    common.report(&report);
    Ok(report.exit_status())
}

/// A component stands for its config file, its manifest or its args file, in that order.
fn source_named(node: &Node, what: &str) -> Result<PathBuf> {
    // systemd reads a unit only when it is told to, and it is the administrator's.
    let is_editable = |path: &PathBuf| {
        !path.components().any(|it| it.as_os_str() == "systemd")
            && path != Path::new("/etc/environment")
    };
    let sources_of = |component| {
        let mut paths = node
            .files_of(component)
            .unwrap_or_else(|_| node.watched_paths(component));
        paths.retain(is_editable);
        paths
    };
    if let Ok(component) = Component::from_str(what, false) {
        let Some(daemon) = node.find_daemon(component) else {
            return node.daemon(component).map(|_| PathBuf::new());
        };
        let manifest = daemon.static_pod().map(|it| it.manifest.clone());
        let args_file = daemon
            .dedicated_file()
            .map(Path::to_owned)
            .or(sources_of(component).pop());
        return daemon
            .config()
            .main
            .clone()
            .or(manifest)
            .or(args_file)
            .with_context(|| {
                format!("{component} has no file to edit here; for its unit, use `systemctl edit`")
            });
    }
    let wanted = if node.files.disk.is_live() {
        std::path::absolute(what)?
    } else {
        what.into()
    };
    let sources: Vec<PathBuf> = node
        .daemons()
        .flat_map(|it| sources_of(it.component))
        .collect();
    if let Some(path) = sources.iter().find(|it| node.files.are_one(it, &wanted)) {
        return Ok(path.clone());
    }
    let mut names: Vec<String> = node.daemons().map(|it| it.component.to_string()).collect();
    names.extend(
        sources
            .iter()
            .filter(|it| node.files.disk.exists(it))
            .map(|it| it.display().to_string()),
    );
    bail!(
        "{what} is no component, and none of the files that give one its settings; choose from {}",
        names.join(", ")
    )
}

fn edit_until_sound(
    node: &Node,
    path: &Path,
    copy: &Path,
    changing: &Changing,
) -> Result<Rc<[u8]>> {
    loop {
        open_editor(copy)?;
        let text: Rc<[u8]> = Disk::new(None)
            .read(copy)?
            .context("the editor has deleted the copy; nothing was changed")?
            .into();
        let mut after = node.clone();
        after.replace_file(path, Some(text.clone()))?;
        let faults: Vec<String> = judge(node, &after)
            .fatal()
            .map(|(_, fault)| fault.with_remedy())
            .collect();
        if faults.is_empty() || changing.force {
            return Ok(text);
        }
        let faults = faults.join("\n");
        if !wants_to_edit_again(&faults)? {
            bail!("{faults}; nothing was changed (--force goes ahead)");
        }
    }
}

fn open_editor(copy: &Path) -> Result<()> {
    let named = ["VISUAL", "EDITOR"]
        .iter()
        .filter_map(|it| std::env::var(it).ok())
        .find(|it| !it.is_empty());
    let editor = named.unwrap_or("vi".into());
    // The variable may hold options too, so the shell reads it.
    let command = duct::cmd!("sh", "-c", format!("{editor} \"$1\""), "sh", copy)
        .env_remove("LD_LIBRARY_PATH");
    ensure!(
        command.unchecked().run()?.status.success(),
        "the editor `{editor}` has failed; nothing was changed. $VISUAL or $EDITOR names another"
    );
    Ok(())
}

fn wants_to_edit_again(faults: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(false);
    }
    log::error!("{faults}");
    eprint!("Edit again? [Y/n] ");
    let mut answer = String::new();
    Ok(std::io::stdin().read_line(&mut answer)? > 0
        && !answer.trim().to_lowercase().starts_with('n'))
}
