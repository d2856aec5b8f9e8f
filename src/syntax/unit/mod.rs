//! What a systemd unit and its drop-ins say of a service's command and its environment. Units are never edited.

#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use text::BadEscape;

use super::Place;

pub use text::{Sourced, Specifiers, Text};

/// A unit or a drop-in.
#[derive(Debug)]
pub struct UnitFile {
    pub path: PathBuf,
    pub bytes: Rc<[u8]>,
}

#[derive(Clone, Debug)]
pub struct UnitPosition {
    pub file: Rc<UnitFile>,
    pub offset: usize,
}

impl UnitPosition {
    pub fn place(&self) -> Place {
        Place::at(&self.file.path, &self.file.bytes, self.offset)
    }
}

#[derive(Debug)]
pub struct ExecStart {
    pub position: UnitPosition,
    pub program: Text,
    pub arguments: Vec<Text>,
    /// The prefix `:` turns this off.
    pub expands_variables: bool,
}

/// One `NAME=value` of an `Environment=` line.
#[derive(Debug)]
pub struct UnitVariable {
    pub file: Rc<UnitFile>,
    pub name: String,
    pub value: Text,
}

#[derive(Debug)]
pub struct EnvironmentFileLine {
    pub position: UnitPosition,
    /// It may hold wildcards.
    pub pattern: Text,
    pub is_optional: bool,
}

/// The `[Service]` section. Each list is in order, and holds only what came after its last reset.
#[derive(Debug, Default)]
pub struct ServiceSection {
    pub commands: Vec<ExecStart>,
    pub variables: Vec<UnitVariable>,
    pub environment_files: Vec<EnvironmentFileLine>,
    /// Each is `NAME` or `NAME=value`.
    pub unset: Vec<String>,
    /// The names that take their values from systemd's own environment.
    pub passed: Vec<String>,
    /// Empty, unless it is given.
    pub working_folder: String,
    /// Flags on an `Environment=` line that systemd passes over.
    pub dropped_flags: Vec<UnitPosition>,
    /// The first line that systemd cannot read, and why.
    pub error: Option<(UnitPosition, &'static str)>,
}

impl ServiceSection {
    /// The unit comes first, and then its drop-ins in the order in which they apply.
    pub fn read(files: &[Rc<UnitFile>], specifiers: Specifiers) -> Self {
        let mut section = Self::default();
        for file in files {
            let position = |offset| UnitPosition {
                file: file.clone(),
                offset,
            };
            if let Some(offset) = memchr::memchr(0, &file.bytes) {
                let why = "the file holds NUL bytes, as one does that was saved as UTF-16 or torn by a crash";
                section.error.get_or_insert((position(offset), why));
                continue;
            }
            let mut is_in_service = false;
            for line in joined_lines(&file.bytes) {
                let line = trimmed(&line);
                let Some((first, source)) = line.first() else {
                    continue;
                };
                if *first == b'[' {
                    is_in_service = plain(line) == b"[Service]";
                } else if is_in_service {
                    section.read_line(line, position(source.start), specifiers);
                }
            }
        }
        section
    }

    fn read_line(&mut self, line: &[Sourced], position: UnitPosition, specifiers: Specifiers) {
        let Some(equals) = line.iter().position(|(byte, _)| *byte == b'=') else {
            return;
        };
        let value = trimmed(&line[equals + 1..]);
        let is_reset = value.is_empty();
        let names = || {
            let words = text::words(value, BadEscape::Refused).read.into_iter();
            words.map(|word| word.with_specifiers(specifiers).lossy())
        };
        match plain(&line[..equals]).trim_ascii() {
            b"ExecStart" if is_reset => self.commands.clear(),
            b"ExecStart" => self.read_commands(value, position, specifiers),
            b"Environment" if is_reset => {
                self.variables.clear();
                self.dropped_flags.clear();
            }
            b"Environment" => self.read_variables(value, &position.file, specifiers),
            b"EnvironmentFile" if is_reset => self.environment_files.clear(),
            b"EnvironmentFile" => self.read_environment_file(value, position, specifiers),
            b"UnsetEnvironment" if is_reset => self.unset.clear(),
            b"UnsetEnvironment" => self.unset.extend(names()),
            b"PassEnvironment" if is_reset => self.passed.clear(),
            b"PassEnvironment" => self.passed.extend(names()),
            b"WorkingDirectory" => self.working_folder = Vec::from_iter(names()).join(" "),
            _ => {}
        }
    }

    fn read_commands(&mut self, value: &[Sourced], position: UnitPosition, specifiers: Specifiers) {
        let words = text::words(value, BadEscape::Kept);
        if words.stopped_at.is_some() {
            let why = "a quote in ExecStart= is never closed";
            self.error.get_or_insert((position, why));
            return;
        }
        let is_written = |word: &Text, text: &[u8]| position.file.bytes[word.span.clone()] == *text;
        let argument = |word: &Text| {
            let mut filled = word.with_specifiers(specifiers);
            if is_written(word, br"\;") {
                filled.bytes.remove(0);
            }
            filled
        };
        for command in words.read.split(|word| is_written(word, b";")) {
            let [program, rest @ ..] = command else {
                continue;
            };
            let mut program = program.with_specifiers(specifiers);
            let mut prefixes = program.plain();
            let count = prefixes.iter().take_while(|byte| b"-@:+!|".contains(byte));
            prefixes.truncate(count.count());
            program.bytes.drain(..prefixes.len());
            if prefixes.contains(&b'|') {
                // The command is handed to a shell.
                program.unknown.push(program.span.start);
            }
            // After `@`, the first word is the name that the program is given for itself.
            let own_names = usize::from(prefixes.contains(&b'@'));
            self.commands.push(ExecStart {
                position: position.clone(),
                program,
                arguments: rest.iter().skip(own_names).map(argument).collect(),
                expands_variables: !prefixes.contains(&b':'),
            });
        }
    }

    fn read_variables(&mut self, value: &[Sourced], file: &Rc<UnitFile>, specifiers: Specifiers) {
        let position = |offset| UnitPosition {
            file: file.clone(),
            offset,
        };
        let words = text::words(value, BadEscape::Refused);
        for word in words.read {
            let mut word = word.with_specifiers(specifiers);
            let text = word.lossy();
            match text.split_once('=') {
                Some((name, _)) if is_variable_name(name) => {
                    word.bytes.drain(..=name.len());
                    self.variables.push(UnitVariable {
                        file: file.clone(),
                        name: name.into(),
                        value: word,
                    });
                }
                _ if text.starts_with("--") => self.dropped_flags.push(position(word.span.start)),
                _ => {}
            }
        }
        if let Some(offset) = words.stopped_at {
            let rest = &value[value.partition_point(|(_, source)| source.start < offset)..];
            if plain(rest).windows(2).any(|pair| pair == b"--") {
                self.dropped_flags.push(position(offset));
            }
        }
    }

    fn read_environment_file(
        &mut self,
        value: &[Sourced],
        position: UnitPosition,
        specifiers: Specifiers,
    ) {
        let is_optional = value[0].0 == b'-';
        let written = Text {
            bytes: value[usize::from(is_optional)..].to_vec(),
            ..Text::default()
        };
        let pattern = written.with_specifiers(specifiers);
        // systemd passes over a relative path, and so over a quoted one.
        if pattern.plain().starts_with(b"/") || !pattern.is_known() {
            self.environment_files.push(EnvironmentFileLine {
                position,
                pattern,
                is_optional,
            });
        }
    }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

/// The lines that are not comments, each joined with those that a backslash continues it into.
fn joined_lines(bytes: &[u8]) -> Vec<Vec<Sourced>> {
    let without_mark = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut offset = bytes.len() - without_mark.len();
    let mut lines = Vec::new();
    let mut joined: Vec<Sourced> = Vec::new();
    for line in without_mark.split(|&byte| byte == b'\n') {
        let sources = (offset..).map(|at| Range {
            start: at,
            end: at + 1,
        });
        offset += line.len() + 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if matches!(line.trim_ascii_start().first(), Some(b'#' | b';')) {
            continue;
        }
        joined.extend(line.iter().copied().zip(sources));
        let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\').count();
        match joined.last_mut() {
            Some((last, _)) if backslashes % 2 == 1 => *last = b' ',
            _ => lines.push(std::mem::take(&mut joined)),
        }
    }
    lines.push(joined);
    lines
}

fn trimmed(value: &[Sourced]) -> &[Sourced] {
    let is_content = |(byte, _): &Sourced| !byte.is_ascii_whitespace();
    let start = value.iter().position(is_content).unwrap_or(0);
    let end = value
        .iter()
        .rposition(is_content)
        .map_or(0, |last| last + 1);
    &value[start..end]
}

pub fn plain(value: &[Sourced]) -> Vec<u8> {
    value.iter().map(|(byte, _)| *byte).collect()
}
