//! A file that holds one daemon's arguments and nothing else, as the snaps have. It must exist.

use std::path::PathBuf;
use std::rc::Rc;

use super::{Damage, DamageKind};
use crate::node::Files;
use crate::syntax::args::{ArgsFile, Syntax};

pub const FLAG_POSITION: &str = "on a line of its own";

#[derive(Clone, Debug, PartialEq)]
pub struct ArgsFileSource {
    pub path: PathBuf,
    /// Why the file that names this one does not tell which it is.
    pub index_damage: Option<Damage>,
}

impl ArgsFileSource {
    pub fn read(&self, files: &Files, syntax: &Rc<Syntax>) -> Result<ArgsFile, Damage> {
        if let Some(damage) = &self.index_damage {
            return Err(damage.clone());
        }
        match files.read(&self.path) {
            Ok(Some(bytes)) => Ok(ArgsFile::parse(self.path.clone(), syntax.clone(), bytes)),
            Ok(None) => Err(Damage {
                path: self.path.clone(),
                kind: DamageKind::Missing,
            }),
            Err(error) => Err(Damage::unreadable(&self.path, &error)),
        }
    }
}
