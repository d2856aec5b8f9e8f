//! An edit that a person has asked for, made as a change.

use anyhow::{Result, ensure};

use super::Changing;
use crate::finding::{Edit, Finding};
use crate::host::Host;
use crate::judge::judge;
use crate::node::Node;
use crate::plan::Request;
use crate::report::Report;
use crate::run::{self, Job, Trigger};

/// No fix runs beside it.
pub fn run(
    host: &Host,
    changing: &Changing,
    command: &str,
    find: &dyn Fn(&Node) -> Result<Vec<Finding>>,
) -> Report {
    let request = Request {
        id: Request::ARGS,
        find,
    };
    run::repair(
        host,
        &Job {
            only: Some(&[]),
            request: Some(&request),
            ..changing.job(command, Trigger::Person)
        },
    )
}

/// It fails if the edits bring in a fatal fault. Any other is a note.
pub fn findings(
    node: &Node,
    after: &Node,
    edits: Vec<Edit>,
    changing: &Changing,
) -> Result<Vec<Finding>> {
    let mut found = vec![Finding::edits("the edit that you asked for", edits)];
    for (fix, fault) in judge(node, after).brought_in {
        ensure!(
            changing.force || fault.fatal_to.is_none(),
            "{}; nothing was changed (--force goes ahead)",
            fault.without_place()
        );
        let note = Finding::note(
            format!("{fix} now finds that {}", fault.problem),
            fault.remedy,
        );
        found.push(Finding {
            place: fault.place,
            ..note
        });
    }
    Ok(found)
}
