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
}

impl ArgsFileSource {
    pub fn read(&self, files: &Files, syntax: &Rc<Syntax>) -> Result<ArgsFile, Damage> {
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
