//! `hook check` of files on their own, and of a node that has k3s or RKE2.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Selection;
use crate::host::{Host, read_limited};
use crate::kube::Minor;
use crate::plan;
use crate::report::Report;
use crate::standalone::{self, JudgedFile, Patches, rancher};

/// Nothing, if no file is named and the node is one for the usual check.
pub fn check(
    host: &Host,
    paths: &[PathBuf],
    track: Option<Minor>,
    selection: &Selection,
) -> Result<Option<Report>> {
    let mut judged: Vec<Result<JudgedFile>> = paths.iter().map(|path| judge(path, track)).collect();
    if paths.is_empty() {
        judged.extend(rancher::judge_node(host, track).transpose());
    }
    if judged.is_empty() {
        return Ok(None);
    }
    plan::check_ids(&selection.only, "--only", &[])?;
    plan::check_ids(&selection.skip, "--skip", &[])?;
    let is_among = |id: &str, list: &[String]| list.iter().any(|it| it == id);
    let wants = |id: &str| {
        (selection.only.is_empty() || is_among(id, &selection.only))
            && !is_among(id, &selection.skip)
    };

    let mut report = Report::new(false);
    report.track = track;
    let mut errors = Vec::new();
    for file in judged {
        match file {
            Ok(file) => report.add_file(file, wants),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    report.error = (!errors.is_empty()).then(|| errors.join("\n"));
    Ok(Some(report))
}

/// It is this machine's, whatever `--root` says, and may be a pipe.
fn judge(path: &std::path::Path, track: Option<Minor>) -> Result<JudgedFile> {
    let source = if path.as_os_str() == "-" {
        "/dev/stdin".as_ref()
    } else {
        path
    };
    let file =
        std::fs::File::open(source).with_context(|| format!("cannot read {}", path.display()))?;
    standalone::judge_file(
        path,
        &read_limited(file, 0, &path.display())?,
        track,
        Patches::OnlyIfNamed,
    )
}
