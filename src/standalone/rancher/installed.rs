//! Finds the lists on a node that has k3s or RKE2: in its config, the drop-ins of that, and its unit.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Item, LISTS, NAMED_FILES, add_daemons, items_in};
use crate::finding::Finding;
use crate::host::{Disk, Host, command};
use crate::kube::{Component, Minor};
use crate::node::{Files, Profile, is_enabled, unit_files};
use crate::standalone::documents::{Part, SourceText, syntax_finding};
use crate::standalone::draft::Draft;
use crate::standalone::{JudgedFile, choose_track};
use crate::syntax::unit::ServiceSection;
use crate::syntax::yaml::Malformed;
use crate::syntax::{Place, args};

const UNITS: [(&str, &str); 4] = [
    ("k3s", "k3s"),
    ("k3s", "k3s-agent"),
    ("rke2", "rke2-server"),
    ("rke2", "rke2-agent"),
];

/// What its unit says.
#[derive(Default)]
struct Command {
    is_agent: bool,
    program: Option<String>,
    /// Each flag that has a value.
    items: Vec<Item>,
}

/// Nothing, unless the node has one of the two and no distribution that a profile describes.
pub fn judge_node(host: &Host, asked: Option<Minor>) -> Result<Option<JudgedFile>> {
    let Some((name @ ("k3s" | "RKE2"), _)) =
        Profile::unsupported(host).filter(|_| Profile::is_absent(host))
    else {
        return Ok(None);
    };
    let (disk, program) = (&host.disk, name.to_lowercase());
    let command = command_of(disk, &program);
    let named = command
        .items
        .iter()
        .rfind(|it| matches!(&*it.key, "config" | "c"));
    let main = named.map_or(format!("/etc/rancher/{program}/config.yaml"), |it| {
        it.text.clone()
    });
    let mut paths = disk.list(Path::new(&format!("{main}.d")))?;
    paths.retain(|it| {
        it.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
    });
    paths.insert(0, PathBuf::from(&main));

    let mut findings = Vec::new();
    let mut parts = Vec::new();
    for path in paths {
        let source = SourceText::read(&path, &disk.read(&path)?.unwrap_or_default())?;
        // It reads only the first document.
        match source
            .parts()
            .into_iter()
            .find(|it| !it.as_ref().is_ok_and(|it| it.root.is_null()))
        {
            Some(Ok(part)) => parts.push(part),
            Some(Err(error)) => findings.push(syntax_finding(error.downcast::<Malformed>()?)),
            None => {}
        }
    }
    let files: Vec<&Part> = parts.iter().collect();
    let mut draft = Draft::default();
    let mut items = items_in(&files, &mut draft.findings);
    items.extend(command.items.clone());
    let is_of_a_worker = |key: &str| {
        LISTS.iter().any(|(component, it)| {
            *it == key && matches!(component, Component::Kubelet | Component::Proxy)
        })
    };
    // RKE2 makes an audit policy that is missing.
    let is_made = |it: &Item| it.key == NAMED_FILES[0].0 && !disk.exists(Path::new(&it.text));
    let data = items
        .iter()
        .rfind(|it| it.key == "data-dir")
        .map_or(format!("/var/lib/rancher/{program}"), |it| it.text.clone());
    items.retain(|it| !is_made(it) && (!command.is_agent || is_of_a_worker(&it.key)));

    let (track, track_from) = choose_track(asked, version(disk, &data, command.program));
    add_daemons(&mut draft, &items, &files, track);
    findings.extend(draft.judge(track, Some(disk))?);
    let problem = format!(
        "on {name} only the *-arg lists and the files that they name were looked at, and nothing else: not the daemons, and not the Node"
    );
    findings.push(("daemons", Finding::note(problem, "")));
    Ok(Some(JudgedFile {
        file: main.into(),
        kinds: vec![format!("{name} config")],
        track,
        track_from,
        findings,
    }))
}

fn command_of(disk: &Disk, program: &str) -> Command {
    let files = Files::new(disk.clone());
    let units = UNITS
        .iter()
        .filter(|(it, _)| *it == program)
        .map(|(_, name)| format!("{name}.service"));
    let mut units: Vec<String> = units
        .filter(|it| unit_files(&files, it).is_ok_and(|found| !found.is_empty()))
        .collect();
    // RKE2 ships both of its units.
    units.sort_by_cached_key(|it| !is_enabled(&files, it));
    let Some(name) = units.first() else {
        return Command::default();
    };
    let section = ServiceSection::read(&unit_files(&files, name).unwrap_or_default(), &|letter| {
        (letter == b'N').then(|| name.trim_end_matches(".service").into())
    });
    let Some(start) = section.commands.last() else {
        return Command::default();
    };
    let file = &start.position.file;
    let mut command = Command {
        program: Some(start.program.lossy()),
        ..Command::default()
    };
    let mut words = start.arguments.iter().peekable();
    while let Some(word) = words.next() {
        let text = word.lossy();
        command.is_agent |= text == "agent";
        let (key, value) = match text.split_once('=') {
            _ if !text.starts_with('-') => continue,
            Some((key, value)) => (key, Some(value.to_owned())),
            None => (
                &*text,
                words
                    .next_if(|it| text.ends_with("-arg") || !it.lossy().starts_with('-'))
                    .map(|it| it.lossy()),
            ),
        };
        let place = Place::at(&file.path, &file.bytes, word.span.start);
        command.items.extend(value.map(|text| Item {
            key: key.trim_start_matches('-').into(),
            text,
            place,
        }));
    }
    // This variable outranks the flag.
    let variable = format!("{}_CONFIG_FILE", program.to_uppercase());
    for line in &section.environment_files {
        let text = disk.text(&line.pattern.lossy()).unwrap_or_default();
        let values = args::variables(text.as_bytes()).filter(|(name, ..)| *name == variable);
        command.items.extend(values.map(|(_, text, _)| Item {
            key: "config".into(),
            text,
            place: line.position.place(),
        }));
    }
    command
}

/// From the program or, where that cannot be run, from the folder that RKE2 last started from.
fn version(disk: &Disk, data: &str, program: Option<String>) -> Option<Minor> {
    let said = program
        .filter(|_| disk.is_live())
        .and_then(|it| command::read(&it, &["--version"], 5).ok());
    let text = said.or_else(|| {
        Some(
            disk.resolve(&Path::new(data).join("bin"))
                .ok()?
                .display()
                .to_string(),
        )
    })?;
    Minor::of_release(
        text.split_once("v1.")
            .map(|(_, rest)| format!("1.{rest}"))?
            .as_str(),
    )
}
