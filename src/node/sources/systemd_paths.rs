//! Which files systemd reads for a unit, and in which order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Damage;
use crate::node::Files;
use crate::syntax::unit::UnitFile;

/// An earlier folder hides a file of the same name in a later one.
const FOLDERS: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
];

/// The unit and then its drop-ins, or none if there is no unit. A masked unit is read as it will be once it is
/// unmasked, because its next start is the one that counts.
pub fn unit_files(files: &Files, name: &str) -> Result<Vec<Rc<UnitFile>>, Damage> {
    let mut folders: Vec<&Path> = FOLDERS.iter().map(Path::new).collect();
    // Where /lib leads to /usr/lib, the files go by the latter.
    if files.disk.link_name(Path::new("/lib")).as_deref() == Some("lib") {
        folders.retain(|folder| !folder.starts_with("/lib"));
    }
    let mut found = Vec::new();
    for folder in &folders {
        if let Some(unit) = read_unless_masked(files, folder.join(name))? {
            found.push(unit);
            break;
        }
    }
    if found.is_empty() {
        return Ok(found);
    }
    let mut by_name = BTreeMap::new();
    for folder in drop_in_folders(&folders, name) {
        let listed = files.disk.list_by_extension(&folder, "conf");
        for path in listed.map_err(|error| Damage::unreadable(&folder, &error))? {
            let name = path.file_name().unwrap_or_default().to_owned();
            by_name.entry(name).or_insert(path);
        }
    }
    for path in by_name.into_values() {
        found.extend(read_unless_masked(files, path)?);
    }
    Ok(found)
}

/// For `a-b.service`: `a-b.service.d` and `a-.service.d` in each folder, and then `service.d` in each.
fn drop_in_folders(folders: &[&Path], unit: &str) -> Vec<PathBuf> {
    let mut names = vec![format!("{unit}.d")];
    for (dash, _) in unit.rmatch_indices('-') {
        names.push(format!("{}.service.d", &unit[..=dash]));
    }
    let mut found = Vec::new();
    for folder in folders {
        found.extend(names.iter().map(|name| folder.join(name)));
    }
    found.extend(folders.iter().map(|folder| folder.join("service.d")));
    found
}

fn read_unless_masked(files: &Files, path: PathBuf) -> Result<Option<Rc<UnitFile>>, Damage> {
    match files.read(&path) {
        Ok(Some(bytes)) if !bytes.is_empty() => Ok(Some(Rc::new(UnitFile { path, bytes }))),
        Ok(_) => Ok(None),
        Err(_) if is_null(files, &path) => Ok(None),
        Err(error) => Err(Damage::unreadable(&path, &error)),
    }
}

/// Whether a boot starts it.
pub fn is_enabled(files: &Files, unit: &str) -> bool {
    let folder = Path::new("/etc/systemd/system");
    let link = files
        .disk
        .metadata(&folder.join("multi-user.target.wants").join(unit));
    matches!(link, Ok(Some(file)) if file.is_file()) && !is_null(files, &folder.join(unit))
}

pub fn is_null(files: &Files, path: &Path) -> bool {
    let target = files.disk.resolve(path);
    target.is_ok_and(|target| target == Path::new("/dev/null"))
}

pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

/// The paths that exist and match, in name order.
pub fn matching(files: &Files, pattern: &str) -> Result<Vec<PathBuf>, Damage> {
    let mut paths = vec![PathBuf::from("/")];
    for step in pattern.split('/').filter(|step| !step.is_empty()) {
        if !has_wildcard(step) {
            paths.iter_mut().for_each(|path| path.push(step));
            continue;
        }
        let step: Vec<char> = step.chars().collect();
        let is_match = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_hidden = name.starts_with('.') && step[0] != '.';
            !is_hidden && matches(&step, &name.chars().collect::<Vec<_>>())
        };
        for folder in std::mem::take(&mut paths) {
            let listed = files.list(&folder);
            let entries = listed.map_err(|error| Damage::unreadable(&folder, &error))?;
            paths.extend(entries.into_iter().filter(is_match));
        }
    }
    paths.retain(|path| !matches!(files.peek(path), Ok(None)));
    Ok(paths)
}

fn matches(pattern: &[char], name: &[char]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        (['*', rest @ ..], _) => (0..=name.len()).any(|taken| matches(rest, &name[taken..])),
        (_, []) => false,
        (['[', rest @ ..], [first, name @ ..]) if rest.contains(&']') => {
            let set = rest.split(|&c| c == ']').next().unwrap_or_default();
            is_in_set(set, *first) && matches(&rest[set.len() + 1..], name)
        }
        ([wanted, rest @ ..], [first, name @ ..]) => {
            (*wanted == '?' || wanted == first) && matches(rest, name)
        }
    }
}

fn is_in_set(set: &[char], character: char) -> bool {
    let (members, wanted) = match set {
        ['!' | '^', members @ ..] => (members, false),
        members => (members, true),
    };
    let mut rest = members;
    loop {
        let (range, after) = match rest {
            [low, '-', high, after @ ..] => (*low..=*high, after),
            [one, after @ ..] => (*one..=*one, after),
            [] => return !wanted,
        };
        if range.contains(&character) {
            return wanted;
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_as_in_the_shell() {
        for (pattern, name, expected) in [
            ("*.env", "a.env", true),
            ("*.env", "a.env~", false),
            ("?[0-9x]*", "a5", true),
            ("[!a-c]", "b", false),
            ("[a", "[a", true),
        ] {
            let [wanted, given] = [pattern, name].map(|text| text.chars().collect::<Vec<_>>());
            assert_eq!(matches(&wanted, &given), expected, "{pattern} {name}");
        }
    }

    #[test]
    fn a_drop_in_for_every_service_gives_way_to_any_other() {
        let folders = drop_in_folders(&[Path::new("etc"), Path::new("usr")], "a-b.service");
        let expected = [
            "etc/a-b.service.d",
            "etc/a-.service.d",
            "usr/a-b.service.d",
            "usr/a-.service.d",
            "etc/service.d",
            "usr/service.d",
        ];
        assert_eq!(folders, expected.map(PathBuf::from));
    }
}
