//! The report for a person at a terminal.

use std::io::IsTerminal;

use super::{FindingStatus, Report, RestartStatus, Wiring, layout};
use crate::host::with_own_name;
use crate::observe::DaemonState;
use crate::syntax::Place;
use crate::terminal;

#[derive(Clone, Copy)]
pub struct Style {
    coloured: bool,
}

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

impl Style {
    pub const PLAIN: Self = Self { coloured: false };

    pub fn for_stdout() -> Self {
        let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            coloured: !unwanted && std::io::stdout().is_terminal(),
        }
    }

    /// Each part of a report passes through here, so the only escapes in it are ours.
    fn paint(self, colour: &str, text: &str) -> String {
        let text = terminal::line(text);
        if self.coloured && !colour.is_empty() {
            format!("\x1b[{colour}m{text}\x1b[0m")
        } else {
            text
        }
    }
}

impl Report {
    /// Everything but the error, which belongs on stderr.
    pub fn text(&self, style: Style) -> String {
        let mut lines = Vec::new();
        if let Some(node) = &self.node {
            let (name, version) = (
                node.name.as_deref().unwrap_or("(name unknown)"),
                node.version.as_deref(),
            );
            let mut heading = format!(
                "{name}: {} {} {}",
                node.distribution,
                version.unwrap_or("(version unknown)"),
                node.role
            );
            if let Some(track) = self.track {
                heading += &format!(", judged for {track}");
            }
            lines.push(style.paint(BOLD, &heading));
        }
        for file in &self.files {
            let heading = format!(
                "{}: {}; judged for {}, {}",
                file.file.display(),
                file.kinds.join(", "),
                file.track,
                file.track_from
            );
            lines.push(style.paint(BOLD, &heading.replace(": ;", ":")));
        }
        lines.extend(self.daemon_lines(style));
        lines.extend(self.ready.map(|is_ready| match is_ready {
            true => format!("node: {}", style.paint(GREEN, "Ready")),
            false => format!("node: {}", style.paint(RED, "NotReady")),
        }));
        lines.extend(self.finding_lines(style, |unchecked| !unchecked));
        lines.extend(self.diff.split_terminator('\n').map(|line| {
            let header = line.starts_with("--- /") || line.starts_with("+++ /");
            let colour = match line.as_bytes().first() {
                _ if header => BOLD,
                Some(b'-') => RED,
                Some(b'+') => GREEN,
                _ => CYAN,
            };
            style.paint(colour, line)
        }));
        lines.extend(self.restarts.iter().map(|restart| {
            let what = match restart.status {
                RestartStatus::Done => "done",
                RestartStatus::Planned => "would be done",
                RestartStatus::Skipped => "needed, and skipped under --root",
                RestartStatus::Owed => "pending; `hook repair` finishes it",
                RestartStatus::Withheld => "withheld",
                RestartStatus::Queued => "queued by snapd, so not watched",
                RestartStatus::Failed => "failed",
            };
            format!(
                "{} {}: {}",
                style.paint(BOLD, "restart"),
                style.paint("", &restart.service),
                with_own_name(what)
            )
        }));
        lines.extend(
            self.log
                .iter()
                .map(|line| style.paint(DIM, &format!("    | {line}"))),
        );
        lines.extend(
            self.holds
                .iter()
                .map(|hold| style.paint("", &format!("held    {}: {}", hold.fix, hold.edit))),
        );
        let wiring = match (self.dry_run, self.wiring) {
            (true, _) => "would change",
            (false, Some(Wiring::None)) => "removed",
            (false, _) => "wrote",
        };
        lines.extend(
            self.wiring_changed
                .iter()
                .map(|path| style.paint("", &format!("wiring  {wiring} {}", path.display()))),
        );
        lines.extend(self.finding_lines(style, |unchecked| unchecked));
        lines.extend(self.skipped_checks(style));
        lines.extend(self.summary());
        lines.into_iter().map(|line| line + "\n").collect()
    }

    pub fn error_text(&self) -> Option<String> {
        // A parser's error has lines of its own.
        let error = crate::secrets::sentence(self.error.as_ref()?);
        let lines = error.lines().flat_map(layout::lines);
        Some(Vec::from_iter(lines).join("\n       "))
    }

    /// For a start's own log: what was done and what is wrong, and nothing on a healthy node.
    pub fn brief(&self) -> String {
        let findings = self
            .findings
            .iter()
            .filter(|finding| finding.status != FindingStatus::Note);
        findings
            .map(|finding| finding.lines(Style::PLAIN) + "\n")
            .collect()
    }

    /// One line for each state that some daemon is in.
    fn daemon_lines(&self, style: Style) -> Vec<String> {
        let daemons = self
            .daemons
            .iter()
            .map(|it| (it.state, it.component.name()));
        let others = self
            .services
            .iter()
            .filter(|it| it.state != DaemonState::SwitchedOff);
        let all: Vec<(DaemonState, &str)> = daemons
            .chain(others.map(|it| (it.state, it.service.as_str())))
            .collect();
        let mut states: Vec<DaemonState> = Vec::new();
        for (state, _) in &all {
            if !states.contains(state) {
                states.push(*state);
            }
        }
        let line = |state: DaemonState| {
            let names: Vec<&str> = all
                .iter()
                .filter(|(it, _)| *it == state)
                .map(|(_, name)| *name)
                .collect();
            let colour = match state {
                DaemonState::Running => GREEN,
                _ if state.is_dead() => RED,
                _ => YELLOW,
            };
            format!(
                "{}: {}",
                style.paint(colour, state.words()),
                style.paint("", &names.join(", "))
            )
        };
        states.into_iter().map(line).collect()
    }

    fn finding_lines(
        &self,
        style: Style,
        wanted: fn(bool) -> bool,
    ) -> impl Iterator<Item = String> {
        self.findings
            .iter()
            .filter(move |finding| !finding.skipped && wanted(finding.unchecked))
            .map(move |finding| finding.lines(style))
    }

    fn skipped_checks(&self, style: Style) -> Option<String> {
        let skipped = self.findings.iter().filter(|finding| finding.skipped);
        let text = match skipped.count() {
            0 => return None,
            1 => "1 check needs a live node, and was skipped.".into(),
            count => format!("{count} checks need a live node, and were skipped."),
        };
        Some(style.paint(DIM, &text))
    }

    /// It vouches only for what was seen.
    fn all_clear(&self) -> &'static str {
        let is_as_meant = |state| matches!(state, DaemonState::Running | DaemonState::SwitchedOff);
        if !self.files.is_empty() {
            "Nothing to fix in what was read."
        } else if !self.daemons.iter().all(|daemon| is_as_meant(daemon.state)) {
            "Nothing to fix, but not every daemon was seen running."
        } else if self.ready == Some(false) {
            "Nothing to fix, but the Node is not Ready yet."
        } else {
            "Nothing to fix."
        }
    }

    fn summary(&self) -> Option<String> {
        let plural = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        let files = plural(self.changed.len(), "file");
        let changed = match (self.changed.is_empty(), self.dry_run) {
            (true, _) => String::new(),
            (false, true) => format!("Dry run: {files} would change. "),
            (false, false) => format!("{files} changed. "),
        };
        Some(match self.open_findings() {
            _ if self.error.is_some() || (self.node.is_none() && self.files.is_empty()) => {
                return None;
            }
            _ if self.still_down => format!("{changed}The service is still down."),
            _ if self.rolled_back && changed.is_empty() => {
                "Rolled back. The node's files are as they were.".into()
            }
            0 if changed.is_empty()
                && self
                    .findings
                    .iter()
                    .all(|f| f.status == FindingStatus::Note) =>
            {
                self.all_clear().into()
            }
            0 if changed.is_empty() => return None,
            0 => changed.trim_end().into(),
            open => format!("{changed}{} left to attend to.", plural(open, "finding")),
        })
    }
}

impl super::ReportedFinding {
    /// A headline, then the place, then what to do.
    fn lines(&self, style: Style) -> String {
        let (word, colour) = match self.status {
            FindingStatus::Fixed => ("fixed  ", GREEN),
            FindingStatus::Fixable => ("fixable", YELLOW),
            FindingStatus::Manual => ("manual ", RED),
            FindingStatus::Note => ("note   ", DIM),
        };
        let headline = format!("{}: {}", self.fix, self.headline);
        let mut lines: Vec<String> = layout::lines(&headline)
            .into_iter()
            .map(str::to_owned)
            .collect();
        if let Some(file) = &self.file {
            let place = Place {
                file: file.clone(),
                line: self.line,
            };
            lines.push(format!("In {place}"));
        }
        for detail in &self.details {
            let mut indent = "";
            for part in layout::lines(detail) {
                lines.push(format!("{indent}{part}"));
                indent = "    ";
            }
        }
        if !self.remedy.is_empty() {
            let advice = format!("{} {}", with_own_name(&self.lead), self.remedy);
            lines.extend(layout::lines(&advice).into_iter().map(str::to_owned));
        }
        let shade = if self.unchecked { DIM } else { "" };
        let painted: Vec<String> = lines.iter().map(|line| style.paint(shade, line)).collect();
        format!(
            "{} {}",
            style.paint(colour, word),
            painted.join("\n        ")
        )
    }
}
