//! A unit's command with its variables filled in, as a row of parts. A `$VARIABLE` from an environment file is a part
//! that can be edited there. Everything else is only read.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::file::ArgsFile;
use super::syntax::{Dialect, Syntax};
use super::systemd;
use super::word::{Doubt, Lexed, Word};
use crate::kube::{self, FlagKind};
use crate::syntax::unit::{
    ExecStart, ServiceSection, Text, UnitFile, UnitVariable, is_variable_name,
};

/// The variables that systemd may set for a service by itself.
const SET_BY_SYSTEMD: &str = "PATH LANG USER LOGNAME HOME SHELL TERM INVOCATION_ID NOTIFY_SOCKET PIDFILE \
    RUNTIME_DIRECTORY STATE_DIRECTORY CACHE_DIRECTORY LOGS_DIRECTORY CONFIGURATION_DIRECTORY CREDENTIALS_DIRECTORY";

pub struct EnvironmentFile {
    pub path: PathBuf,
    /// Empty if it is optional and absent.
    pub bytes: Rc<[u8]>,
    pub is_writable: bool,
}

pub struct UnitEnvironment<'a> {
    pub section: &'a ServiceSection,
    /// The last one wins.
    pub files: Vec<EnvironmentFile>,
    /// Whether the service may get a file that cannot be seen from here.
    pub lacks_a_file: bool,
    /// Whether the distribution keeps this variable in this file.
    pub is_usual_file: &'a dyn Fn(&str, &Path) -> bool,
}

/// Where a variable gets its value.
enum VariableLookup<'a> {
    InFile(Box<ArgsFile>),
    InUnit(&'a UnitVariable),
    Unassigned,
    /// By `UnsetEnvironment=`.
    Removed,
    Unknown,
}

/// What one word of the command becomes.
struct Expansion {
    span: Range<usize>,
    part: Part,
}

enum Part {
    /// Words that count as standing on the command line.
    Inline(Vec<Word>),
    Variable(Box<ArgsFile>),
}

impl Expansion {
    fn words(&self) -> &[Word] {
        match &self.part {
            Part::Inline(words) => words,
            Part::Variable(file) => &file.lexed.words,
        }
    }

    fn make_inline(&mut self) {
        let mut words = self.words().to_vec();
        for word in &mut words {
            word.span = self.span.clone();
        }
        self.part = Part::Inline(words);
    }
}

impl UnitEnvironment<'_> {
    pub fn expand(&self, command: &ExecStart, syntax: &Syntax) -> Vec<ArgsFile> {
        let expand = |word: &Text| Expansion {
            span: word.span.clone(),
            part: self.expand_word(command, word, syntax),
        };
        let mut expansions: Vec<Expansion> = command.arguments.iter().map(expand).collect();
        keep_values_with_their_flags(&mut expansions, syntax);

        let mut parts = self.faulty_parts(&expansions, syntax);
        let mut inline = Vec::new();
        for expansion in expansions {
            match expansion.part {
                Part::Inline(words) => inline.extend(words),
                Part::Variable(file) => {
                    if !inline.is_empty() {
                        let words = std::mem::take(&mut inline);
                        parts.push(read_only(&command.position.file, words, syntax));
                    }
                    parts.push(*file);
                }
            }
        }
        if !inline.is_empty() || parts.is_empty() {
            parts.push(read_only(&command.position.file, inline, syntax));
        }
        parts.splice(0..0, self.flag_variables(syntax));
        if let Some(receiver) = parts.iter_mut().rfind(|part| self.can_take_flags(part)) {
            Rc::make_mut(&mut receiver.syntax).takes_new_flags = true;
        }
        parts
    }

    /// The unit's own come first, as its environment files override them.
    fn flag_variables(&self, syntax: &Syntax) -> Vec<ArgsFile> {
        let Some(prefix) = syntax.component.and_then(kube::variable_prefix) else {
            return Vec::new();
        };
        let syntax = Rc::new(Syntax {
            dialect: Dialect::FlagVariables,
            variable: prefix.into(),
            underscore_is_fatal: false,
            ..syntax.clone()
        });
        let mut parts = Vec::new();
        for UnitVariable { file, name, value } in &self.section.variables {
            if let Some(mut word) =
                systemd::flag_word(prefix, name, &value.lossy(), value.span.clone())
            {
                word.known = value.is_known();
                parts.push(read_only(file, vec![word], &syntax));
            }
        }
        for file in &self.files {
            parts.push(ArgsFile::parse(
                file.path.clone(),
                syntax.clone(),
                file.bytes.clone(),
            ));
        }
        parts
    }

    fn can_take_flags(&self, part: &ArgsFile) -> bool {
        let is_its_file = |file: &EnvironmentFile| file.is_writable && file.path == part.path;
        !part.syntax.variable.is_empty() && self.files.iter().any(is_its_file)
    }

    /// Parts without words, for the faults that the command's own parts would not show.
    fn faulty_parts(&self, expansions: &[Expansion], syntax: &Syntax) -> Vec<ArgsFile> {
        let mut parts = Vec::new();
        for position in &self.section.dropped_flags {
            let mut part = read_only(&position.file, Vec::new(), syntax);
            part.lexed
                .doubts
                .push((position.offset, Doubt::NoAssignment));
            parts.push(part);
        }
        for file in self.files.iter().filter(|file| file.bytes.contains(&0)) {
            let shows_it = |expansion: &Expansion| match &expansion.part {
                Part::Variable(part) => part.path == file.path,
                Part::Inline(_) => false,
            };
            if !expansions.iter().any(shows_it) {
                parts.push(reading(file, "", syntax));
            }
        }
        parts
    }

    fn expand_word(&self, command: &ExecStart, word: &Text, syntax: &Syntax) -> Part {
        let text = word.lossy();
        let whole = |text, known| {
            let span = word.span.clone();
            Part::Inline(vec![Word { span, text, known }])
        };
        if !command.expands_variables {
            return whole(text, word.is_known());
        }
        let name = match text.strip_prefix('$') {
            Some(name) if !name.starts_with(['{', '$']) => name,
            _ => {
                let filled = self.with_variables(&text, syntax);
                return whole(filled.text, filled.known && word.is_known());
            }
        };
        if !word.is_known() {
            return whole(text, false);
        }
        match self.look_up(name, syntax) {
            VariableLookup::InFile(file) => Part::Variable(file),
            VariableLookup::InUnit(variable) => {
                let words = systemd::words_of(variable);
                Part::Variable(read_only(&variable.file, words, syntax).into())
            }
            VariableLookup::Unassigned => match self.file_to_assign(name) {
                Some(file) => Part::Variable(reading(file, name, syntax).into()),
                None => Part::Inline(Vec::new()),
            },
            VariableLookup::Removed => Part::Inline(Vec::new()),
            VariableLookup::Unknown => whole(text, false),
        }
    }

    /// Fills in each `${NAME}` and `$$`. A `$NAME` inside a word stays as it is.
    fn with_variables(&self, text: &str, syntax: &Syntax) -> Word {
        let mut word = Word {
            span: 0..0,
            text: String::new(),
            known: true,
        };
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            word.text += before;
            let braced = after
                .strip_prefix('{')
                .and_then(|name| name.split_once('}'));
            let Some((name, after)) = braced else {
                word.text.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            rest = after;
            // Releases of systemd differ on forms such as ${NAME:-default}.
            let value = if is_variable_name(name) {
                self.look_up(name, syntax).value()
            } else {
                None
            };
            word.known &= value.is_some();
            word.text += &value.unwrap_or_else(|| format!("${{{name}}}"));
        }
        word.text += rest;
        word
    }

    fn look_up(&self, name: &str, syntax: &Syntax) -> VariableLookup<'_> {
        if !is_variable_name(name) {
            return VariableLookup::Removed;
        }
        let found = self.assignment(name, syntax);
        let removes = |unset: &String| match unset.split_once('=') {
            Some((unset, value)) => unset == name && found.value().as_deref() == Some(value),
            None => unset == name,
        };
        if self.section.unset.iter().any(removes) {
            return VariableLookup::Removed;
        }
        found
    }

    fn assignment(&self, name: &str, syntax: &Syntax) -> VariableLookup<'_> {
        for file in self.files.iter().rev().filter(|file| file.mentions(name)) {
            let reading = reading(file, name, syntax);
            if reading.assigns() {
                return VariableLookup::InFile(reading.into());
            }
        }
        let mut variables = self.section.variables.iter();
        if let Some(variable) = variables.rfind(|variable| variable.name == name) {
            return VariableLookup::InUnit(variable);
        }
        let may_come_from_elsewhere = self.lacks_a_file
            || self.section.passed.iter().any(|passed| passed == name)
            || SET_BY_SYSTEMD.split(' ').any(|own| own == name);
        if may_come_from_elsewhere {
            VariableLookup::Unknown
        } else {
            VariableLookup::Unassigned
        }
    }

    /// For a variable that nothing assigns: the distribution's own file, or one that speaks of it, or the last.
    fn file_to_assign(&self, name: &str) -> Option<&EnvironmentFile> {
        let writable = self.files.iter().filter(|file| file.is_writable);
        writable.max_by_key(|file| ((self.is_usual_file)(name, &file.path), file.mentions(name)))
    }
}

impl EnvironmentFile {
    fn mentions(&self, name: &str) -> bool {
        let mut found = super::word::find_all(&self.bytes, name.as_bytes());
        found.next().is_some()
    }
}

impl VariableLookup<'_> {
    /// The whole value, where it is known.
    fn value(&self) -> Option<String> {
        match self {
            Self::InFile(file) if file.lexed.error.is_none() && file.lexed.doubts.is_empty() => {
                Some(String::from_utf8_lossy(&file.lexed.value).into_owned())
            }
            Self::InUnit(variable) if variable.value.is_known() => Some(variable.value.lossy()),
            Self::Unassigned | Self::Removed => Some(String::new()),
            Self::InFile(_) | Self::InUnit(_) | Self::Unknown => None,
        }
    }
}

/// In `--node-ip $ADDRESS`, neither half means anything alone, so both count as standing on the command line.
fn keep_values_with_their_flags(expansions: &mut [Expansion], syntax: &Syntax) {
    let awaits_value = |word: &Word| match word.text.strip_prefix("--") {
        Some(name) => !name.contains('=') && syntax.flag_kind(name) != Some(FlagKind::Switch),
        None => word.text == "-v",
    };
    let with_words: Vec<usize> = (0..expansions.len())
        .filter(|&index| !expansions[index].words().is_empty())
        .collect();
    for pair in with_words.windows(2) {
        let (flag, value) = (pair[0], pair[1]);
        if expansions[flag].words().last().is_some_and(awaits_value)
            && !expansions[value].words()[0].text.starts_with("--")
        {
            // An empty variable between them must not get a new flag.
            expansions[flag..=value]
                .iter_mut()
                .for_each(Expansion::make_inline);
        }
    }
}

fn reading(file: &EnvironmentFile, variable: &str, syntax: &Syntax) -> ArgsFile {
    let syntax = Syntax {
        dialect: Dialect::EnvironmentFile,
        variable: variable.into(),
        ..syntax.clone()
    };
    ArgsFile::parse(file.path.clone(), Rc::new(syntax), file.bytes.clone())
}

fn read_only(file: &UnitFile, words: Vec<Word>, syntax: &Syntax) -> ArgsFile {
    let syntax = Syntax {
        dialect: Dialect::Unit,
        ..syntax.clone()
    };
    let lexed = Lexed {
        words,
        ..Lexed::default()
    };
    ArgsFile::of_words(
        file.path.clone(),
        Rc::new(syntax),
        file.bytes.clone(),
        lexed,
    )
}
