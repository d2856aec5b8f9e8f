//! A variable that a unit expands into its command. Its value comes from an environment file, which is edited, or else
//! from a drop-in, which is the administrator's and is only read. Neither need exist.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Damage;
use crate::node::Files;
use crate::syntax::args::{ArgsFile, Dialect, Syntax};

pub const FLAG_POSITION: &str = "in the variable's value";

#[derive(Clone, Debug, PartialEq)]
pub struct SystemdVariable {
    pub name: String,
    /// Alternatives, of which the unit reads one.
    pub environment_files: Vec<PathBuf>,
    pub drop_in_folders: Vec<PathBuf>,
}

struct DropIn {
    path: PathBuf,
    bytes: Rc<[u8]>,
}

impl SystemdVariable {
    pub fn read(&self, files: &Files, syntax: &Syntax) -> Result<Option<ArgsFile>, Damage> {
        let parse = |path: &Path, dialect, bytes| {
            let syntax = Syntax {
                dialect,
                variable: self.name.clone(),
                ..syntax.clone()
            };
            ArgsFile::parse(path.into(), Rc::new(syntax), bytes)
        };
        let drop_ins = self.drop_ins(files)?;
        let environment_file = match self.environment_file(files, &drop_ins) {
            Some(path) => Some(parse(path, syntax.dialect, read_or_empty(files, path)?)),
            None => None,
        };
        if environment_file.as_ref().is_some_and(ArgsFile::assigns) {
            return Ok(environment_file);
        }
        for drop_in in drop_ins {
            let unit = parse(&drop_in.path, Dialect::Unit, drop_in.bytes);
            if unit.assigns() {
                return Ok(Some(unit));
            }
        }
        // It gives no flag yet, but a new one would go there.
        Ok(environment_file)
    }

    /// Debian's and Red Hat's packages name different files. One that a drop-in names is best, then one that exists.
    fn environment_file(&self, files: &Files, drop_ins: &[DropIn]) -> Option<&PathBuf> {
        self.environment_files.iter().min_by_key(|path| {
            let is_named = drop_ins.iter().any(|drop_in| drop_in.names(path));
            (!is_named, !files.disk.exists(path))
        })
    }

    /// The one that has the last word comes first. A later folder hides a file of the same name.
    fn drop_ins(&self, files: &Files) -> Result<Vec<DropIn>, Damage> {
        let mut by_name = BTreeMap::new();
        for folder in &self.drop_in_folders {
            let paths = files.disk.list_by_extension(folder, "conf");
            for path in paths.unwrap_or_default() {
                by_name.insert(path.file_name().unwrap_or_default().to_owned(), path);
            }
        }
        let mut drop_ins = Vec::new();
        for path in by_name.into_values().rev() {
            let target = files.disk.resolve(&path);
            let is_masked = target.is_ok_and(|target| target == Path::new("/dev/null"));
            if !is_masked {
                let bytes = read_or_empty(files, &path)?;
                drop_ins.push(DropIn { path, bytes });
            }
        }
        Ok(drop_ins)
    }
}

impl DropIn {
    fn names(&self, environment_file: &Path) -> bool {
        String::from_utf8_lossy(&self.bytes)
            .lines()
            .filter_map(|line| line.trim().strip_prefix("EnvironmentFile="))
            .any(|name| Path::new(name.trim_start_matches('-')) == environment_file)
    }
}

fn read_or_empty(files: &Files, path: &Path) -> Result<Rc<[u8]>, Damage> {
    match files.read(path) {
        Ok(content) => Ok(content.unwrap_or_default()),
        Err(error) => Err(Damage::unreadable(path, &error)),
    }
}
