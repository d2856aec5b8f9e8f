//! A service's command, as systemd reads it from the unit, its drop-ins and its environment files. Only the environment
//! files are edited: the unit is the administrator's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::systemd_paths::{has_wildcard, is_null, matching, unit_files};
use super::{Damage, DamageKind, SystemdVariable, is_enabled};
use crate::host::is_run_time_path;
use crate::kube::Component;
use crate::node::Files;
use crate::node::read::hostname;
use crate::syntax::Place;
use crate::syntax::args::{ArgsFile, EnvironmentFile, Syntax, UnitEnvironment};
use crate::syntax::unit::{EnvironmentFileLine, ExecStart, ServiceSection, UnitFile};

/// Where systemd looks for a program that is named without a folder.
const PROGRAM_FOLDERS: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];
const CORRECT_IT: &str = "correct the unit, and run `systemctl daemon-reload`";

#[derive(Clone, Debug, PartialEq)]
pub struct SystemdUnit {
    /// With `.service`.
    pub name: String,
    pub component: Component,
    pub writable_folders: Vec<PathBuf>,
    /// The distribution's own variables. They are read in place of a unit that does not exist.
    pub usual_variables: Vec<SystemdVariable>,
}

/// By name. A unit that does not exist is nothing.
pub type LoadedUnits = BTreeMap<String, Result<Option<Rc<LoadedUnit>>, Damage>>;

/// What a unit runs.
pub struct LoadedUnit {
    section: ServiceSection,
    command: ExecStart,
}

impl SystemdUnit {
    pub fn read(&self, files: &Files, syntax: &Syntax) -> Result<Vec<ArgsFile>, Damage> {
        let Some(unit) = self.load(files)? else {
            return self.read_usual_variables(files, syntax);
        };
        let is_usual_file = |name: &str, path: &Path| {
            let mut usual = self.usual_variables.iter();
            usual.any(|usual| usual.name == name && usual.environment_files.contains(&path.into()))
        };
        let mut environment = UnitEnvironment {
            section: &unit.section,
            files: Vec::new(),
            lacks_a_file: false,
            is_usual_file: &is_usual_file,
        };
        for line in &unit.section.environment_files {
            self.add_files(files, line, &mut environment)?;
        }
        Ok(environment.expand(&unit.command, syntax))
    }

    /// The daemon's binary, if the unit runs that itself.
    pub fn program(&self, files: &Files) -> Option<PathBuf> {
        let unit = self.load(files).ok()??;
        let program = PathBuf::from(unit.command.program.lossy());
        if program.is_absolute() {
            return Some(program);
        }
        let mut candidates = PROGRAM_FOLDERS
            .iter()
            .map(|folder| Path::new(folder).join(&program));
        candidates.find(|path| files.disk.exists(path))
    }

    /// The unit's own variables with their places, and then its environment files.
    pub fn environment(&self, files: &Files) -> (Vec<(String, String, Place)>, Vec<PathBuf>) {
        let Ok(Some(unit)) = self.load(files) else {
            return Default::default();
        };
        let own = unit.section.variables.iter().map(|it| {
            (
                it.name.clone(),
                it.value.lossy(),
                Place::at(&it.file.path, &it.file.bytes, it.value.span.start),
            )
        });
        let lines = unit.section.environment_files.iter();
        let paths =
            lines.flat_map(|line| paths_of(files, &line.pattern.lossy()).unwrap_or_default());
        (own.collect(), paths.collect())
    }

    pub fn exists(&self, files: &Files) -> bool {
        !matches!(self.load(files), Ok(None))
    }

    pub fn working_folder(&self, files: &Files) -> Option<PathBuf> {
        let unit = self.load(files).ok()??;
        // After a dash, a missing folder is no error.
        Some(match unit.section.working_folder.trim_start_matches('-') {
            "~" => "/root".into(),
            folder => Path::new("/").join(folder),
        })
    }

    /// Whether an administrator has written or enabled it. A package may ship one that nobody uses.
    pub fn is_in_use(&self, files: &Files) -> bool {
        let own = files
            .disk
            .metadata(&Path::new("/etc/systemd/system").join(&self.name));
        matches!(own, Ok(Some(file)) if file.is_file()) || is_enabled(files, &self.name)
    }

    fn read_usual_variables(
        &self,
        files: &Files,
        syntax: &Syntax,
    ) -> Result<Vec<ArgsFile>, Damage> {
        if self.usual_variables.is_empty() {
            return Err(Damage {
                path: Path::new("/etc/systemd/system").join(&self.name),
                kind: DamageKind::Missing,
            });
        }
        let mut parts = Vec::new();
        for variable in &self.usual_variables {
            parts.extend(variable.read(files, syntax)?);
        }
        Ok(parts)
    }

    fn load(&self, files: &Files) -> Result<Option<Rc<LoadedUnit>>, Damage> {
        if let Some(loaded) = files.units.borrow().get(&self.name) {
            return loaded.clone();
        }
        let loaded = unit_files(files, &self.name).and_then(|found| self.parse(files, &found));
        files
            .units
            .borrow_mut()
            .insert(self.name.clone(), loaded.clone());
        loaded
    }

    fn parse(
        &self,
        files: &Files,
        found: &[Rc<UnitFile>],
    ) -> Result<Option<Rc<LoadedUnit>>, Damage> {
        let Some(unit) = found.first() else {
            return Ok(None);
        };
        let mut section = ServiceSection::read(found, &|letter| self.specifier(files, letter));
        if let Some((position, why)) = &section.error {
            return Err(Damage::broken(position.place(), why, CORRECT_IT));
        }
        if let Some(second) = section.commands.get(1) {
            let problem = "this is a second ExecStart=, so systemd refuses the unit";
            let remedy = "put an empty ExecStart= before it, and run `systemctl daemon-reload`";
            return Err(Damage::broken(second.position.place(), problem, remedy));
        }
        let Some(command) = section.commands.pop() else {
            let problem = "no ExecStart= is in force under [Service], so systemd refuses the unit";
            return Err(Damage::broken(Place::file(&unit.path), problem, CORRECT_IT));
        };
        if !command.program.is_known() || !is_binary_of(self.component, &command.program.lossy()) {
            let why = format!(
                "ExecStart= runs {} through a shell or a wrapper, so its arguments cannot be known",
                self.component
            );
            return Err(Damage::unknown(command.position.place(), why));
        }
        Ok(Some(Rc::new(LoadedUnit { section, command })))
    }

    fn specifier(&self, files: &Files, letter: u8) -> Option<String> {
        let value = match letter {
            b'H' => return hostname(&files.disk),
            b'l' => return Some(hostname(&files.disk)?.split('.').next()?.into()),
            b'n' => &self.name,
            b'N' | b'p' => self.name.trim_end_matches(".service"),
            b'i' | b'I' => "",
            b'C' => "/var/cache",
            b'E' => "/etc",
            b'L' => "/var/log",
            b'S' => "/var/lib",
            b't' => "/run",
            _ => return None,
        };
        Some(value.into())
    }

    fn add_files(
        &self,
        files: &Files,
        line: &EnvironmentFileLine,
        environment: &mut UnitEnvironment,
    ) -> Result<(), Damage> {
        let place = || line.position.place();
        if !line.pattern.is_known() {
            let why = "the path in EnvironmentFile= has a specifier whose value cannot be known";
            return Err(Damage::unknown(place(), why));
        }
        let pattern = line.pattern.lossy();
        let paths = paths_of(files, &pattern)?;
        let mut is_missing = true;
        for path in paths {
            let content = match files.read(&path) {
                Ok(content) => content,
                Err(_) if is_null(files, &path) => return Ok(()),
                // systemd passes over an optional one that is no file.
                Err(_) if line.is_optional && files.disk.is_folder(&path) => continue,
                Err(error) => return Err(Damage::unreadable(&path, &error)),
            };
            is_missing &= content.is_none();
            let mut folders = self.writable_folders.iter();
            environment.files.push(EnvironmentFile {
                is_writable: folders.any(|folder| path.starts_with(folder)),
                bytes: content.unwrap_or_default(),
                path,
            });
        }
        if !is_missing {
            return Ok(());
        }
        if line.is_optional && files.disk.is_live() {
            return Ok(());
        }
        // Another unit writes such a file at each boot.
        if is_run_time_path(pattern.as_ref()) {
            environment.lacks_a_file = true;
        } else if !line.is_optional {
            let kind = DamageKind::Requires {
                line: place().line,
                missing: pattern.into(),
            };
            let path = place().file;
            return Err(Damage { path, kind });
        }
        Ok(())
    }
}

fn paths_of(files: &Files, pattern: &str) -> Result<Vec<PathBuf>, Damage> {
    if has_wildcard(pattern) {
        return matching(files, pattern);
    }
    Ok(vec![Path::new(pattern).components().collect()])
}

/// `kubelet` and `kubelet-v1.31` are the kubelet; `kubelet-wrapper` and `kubelet.sh` are not.
fn is_binary_of(component: Component, program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    let is_of_a_version = |c: char| c.is_ascii_digit() || "-_.v".contains(c);
    name.strip_prefix(component.name())
        .is_some_and(|suffix| suffix.chars().all(is_of_a_version))
}
