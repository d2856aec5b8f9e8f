//! For args files and environment files.

use super::{TakenBack, Versions, lines};
use crate::syntax::args::{Args, ArgsFile};

/// An environment file has one reading for each variable that it holds. Nothing, if the file cannot be read as flags.
pub fn take_back(readings: &[&ArgsFile], versions: Versions) -> Option<TakenBack> {
    let is_unreadable = |reading: &&ArgsFile| {
        let all = [versions.before, versions.after, versions.now];
        all.iter()
            .any(|&bytes| reading.reparsed(bytes.into()).error().is_some())
    };
    if readings.is_empty() || readings.iter().any(is_unreadable) {
        return None;
    }
    let mut result = TakenBack {
        bytes: versions.now.into(),
        conflicts: Vec::new(),
    };
    for reading in readings {
        take_back_reading(reading, versions, &mut result);
    }

    // A line merge also brings back each line's place and spelling. It is blind to meaning, so it must agree.
    if result.conflicts.is_empty()
        && let Some(merged) = lines::merged(versions)
    {
        let agrees = |reading: &&ArgsFile| {
            read(reading, &merged).meaning() == read(reading, &result.bytes).meaning()
        };
        if readings.iter().all(agrees) {
            result.bytes = merged;
        }
    }
    Some(result)
}

fn take_back_reading(reading: &ArgsFile, versions: Versions, result: &mut TakenBack) {
    let before = read(reading, versions.before);
    let after = read(reading, versions.after);
    let corrected = before.corrected();
    let we_corrected = corrected.fixes.len() > after.corrected().fixes.len();
    // The flags of a faulty file are not the ones that were meant.
    let meant = if we_corrected {
        &*corrected.args
    } else {
        &before
    };

    let (edited, conflicts) = read(reading, &result.bytes).without_edit(meant, &after);
    result.bytes = edited.files[0].bytes().to_vec();
    result.conflicts.extend(conflicts);
    if !we_corrected {
        return;
    }
    let corrections = Versions {
        before: versions.before,
        after: meant.files[0].bytes(),
        now: &result.bytes,
    };
    match lines::merged(corrections) {
        Some(merged) => result.bytes = merged,
        None if meant.meaning() == before.meaning() => {}
        None => result.conflicts.push("the corrected lines".into()),
    }
}

fn read(reading: &ArgsFile, bytes: &[u8]) -> Args {
    Args {
        files: vec![reading.reparsed(bytes.into())],
    }
}
