//! The summary for a person at a terminal.

use super::{Severity, SharedFault, Summary};
use crate::report::layout;
use crate::terminal;

const NAMES_SHOWN: usize = 5;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn some_of(names: &[&str]) -> String {
    if names.len() <= NAMES_SHOWN {
        return names.join(", ");
    }
    let more = names.len() - NAMES_SHOWN;
    format!("{} and {more} more", names[..NAMES_SHOWN].join(", "))
}

fn add_once<'a>(list: &mut Vec<&'a str>, item: &'a str) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl SharedFault {
    /// The lines of the last column, of which there are at least two.
    fn cell(&self) -> Vec<String> {
        let names: Vec<&str> = self.nodes.iter().map(String::as_str).collect();
        // The other nodes' lines and values may differ.
        let whose = match names[..] {
            [first, _, ..] => format!(" ({first})"),
            _ => String::new(),
        };
        let mut lines = wrapped(&self.headline);
        lines.push(format!("on: {}", some_of(&names)));
        if let Some(place) = &self.place {
            lines.push(format!("at{whose}: {place}"));
        }
        if !self.remedy.is_empty() {
            lines.extend(wrapped(&format!("fix{whose}: {}", self.remedy)));
        }
        lines
    }
}

fn wrapped(text: &str) -> Vec<String> {
    layout::lines(text).into_iter().map(String::from).collect()
}

impl Summary {
    pub fn text(&self) -> String {
        let mut lines = self.fault_lines();
        if !lines.is_empty() {
            lines.push(String::new());
        }
        lines.extend(self.unreadable_lines());
        lines.extend(self.unchecked_line());
        lines.push(self.verdict());
        lines
            .iter()
            .map(|line| terminal::line(line) + "\n")
            .collect()
    }

    fn fault_lines(&self) -> Vec<String> {
        let is_listed = |fault: &&SharedFault| fault.status != Severity::Unchecked;
        let faults: Vec<&SharedFault> = self.faults.iter().filter(is_listed).collect();
        let Some(width) = faults.iter().map(|fault| fault.fix.len()).max() else {
            return Vec::new();
        };
        let width = width.max("FIX".len());
        let row = |nodes: &str, status: &str, fix: &str, text: &str| {
            format!("{nodes:>5}  {status:7}  {fix:width$}  {text}")
        };
        let mut lines = vec![row("NODES", "STATUS", "FIX", "FAULT")];
        for fault in faults {
            let count = fault.nodes.len().to_string();
            let cell = fault.cell();
            lines.push(row(&count, fault.status.into(), &fault.fix, &cell[0]));
            lines.extend(cell[1..].iter().map(|line| row("", "", "", line)));
        }
        lines
    }

    /// One line for each reason, which names every file.
    fn unreadable_lines(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        for file in &self.unreadable {
            add_once(&mut reasons, &file.error);
        }
        let line = |reason: &str| {
            let alike = self.unreadable.iter().filter(|file| file.error == reason);
            let files: Vec<&str> = alike.map(|file| file.file.as_str()).collect();
            format!("Cannot read {}: {reason}.", files.join(", "))
        };
        reasons.into_iter().map(line).collect()
    }

    fn unchecked_line(&self) -> Option<String> {
        let mut ids = Vec::new();
        for fault in &self.faults {
            if fault.status == Severity::Unchecked {
                add_once(&mut ids, &fault.fix);
            }
        }
        if ids.is_empty() {
            return None;
        }
        Some(format!(
            "Not fully checked: {}. --json says where and why.",
            ids.join(", ")
        ))
    }

    fn verdict(&self) -> String {
        let mut counts = Vec::new();
        for (status, words) in [
            (3, "still down"),
            (2, "failed"),
            (1, "to attend to"),
            (0, "in order"),
        ] {
            let nodes = self.nodes.iter().filter(|node| node.exit_status == status);
            match nodes.count() {
                0 => {}
                count => counts.push(format!("{count} {words}")),
            }
        }
        let mut verdict = counted(self.nodes.len(), "node") + &self.tracks();
        if !counts.is_empty() {
            verdict += &format!(": {}", counts.join(", "));
        }
        if !self.unreadable.is_empty() {
            verdict += &format!("; {} not read", counted(self.unreadable.len(), "file"));
        }
        verdict + "."
    }

    /// A node that was judged on its own version says nothing about an upgrade, so a mix is spelt out.
    fn tracks(&self) -> String {
        let mut tracks = Vec::new();
        for track in self.nodes.iter().filter_map(|node| node.track.as_ref()) {
            add_once(&mut tracks, track);
        }
        let mut text = String::new();
        for track in tracks {
            let nodes = self.nodes.iter();
            let judged = nodes.filter(|node| node.track.as_deref() == Some(track));
            text += &match judged.count() {
                all if all == self.nodes.len() => format!(", judged for {track}"),
                some => format!(", {some} judged for {track}"),
            };
        }
        text
    }
}
