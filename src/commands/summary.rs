//! `hook summary`. It needs no node.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Common;
use crate::report::summary::{NodeDocument, Summary};

pub const EXAMPLES: &str = "\
Examples:
  for node in cp1 w1 w2; do ssh $node sudo hook check --json > $node.json; done
  hook summary *.json

It exits as the worst node did, and with at least 2 if a file cannot be read.";

const STDIN: &str = "-";

pub fn show(common: &Common, paths: &[PathBuf]) -> u8 {
    let mut summary = Summary::new();
    for path in paths {
        match files_at(path) {
            Ok(files) => files.iter().for_each(|file| add_file(&mut summary, file)),
            Err(error) => summary.add_unreadable(&path.to_string_lossy(), &error),
        }
    }
    let summary = summary.sorted();
    common.print(&summary, || summary.text());
    summary.exit_status()
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if path == STDIN || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let file = entry?.path();
        let extension = file.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("json") {
            files.push(file);
        }
    }
    ensure!(!files.is_empty(), "the folder holds no .json file");
    files.sort_unstable();
    Ok(files)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    if path != STDIN {
        return Ok(std::fs::read(path)?);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn add_file(summary: &mut Summary, path: &Path) {
    let file = if path == STDIN {
        "stdin".into()
    } else {
        path.to_string_lossy()
    };
    let mut documents = Vec::new();
    if let Err(error) = read(path).and_then(|bytes| NodeDocument::read_all(&bytes, &mut documents))
    {
        summary.add_unreadable(&file, &error);
    }
    for (document, number) in documents.iter().zip(1..) {
        if documents.len() == 1 {
            summary.add(&file, &file, document);
        } else {
            summary.add(&file, &format!("{file}#{number}"), document);
        }
    }
}
