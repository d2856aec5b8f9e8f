//! The dialects, and what each can hold.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::word::{self, Lexed, Vars};
use super::{bash, kubelite, pod, systemd};
use crate::kube::{self, Component, FlagKind, flag_kind, usual_flag_kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    Kubelite,
    Bash,
    EnvironmentFile,
    /// An environment file whose variables each stand for one flag, as etcd's do.
    #[serde(skip)]
    FlagVariables,
    /// `Environment=` in a drop-in. It is read, and never edited: the unit is the administrator's.
    #[serde(skip)]
    Unit,
    /// The items of a static pod's `command` and `args`.
    #[serde(skip)]
    Pod,
}

/// How one file is read and written.
#[derive(Clone, Debug)]
pub struct Syntax {
    pub dialect: Dialect,
    /// Whose flags these are. A file that no Kubernetes component reads has none.
    pub component: Option<Component>,
    /// In the systemd dialects, the variable that holds the arguments, or the prefix of those that do.
    pub variable: String,
    /// Whether a new flag goes here, though other files come after it.
    pub takes_new_flags: bool,
    pub vars: Vars,
    /// Whether new flags are written `--name="value"`, and free of variables, as k8sd needs them.
    pub quote_values: bool,
    /// Whether a tool reads the file without a shell, and so needs one plain flag on each line.
    pub plain_lines: bool,
    /// Whether the daemon dies of an empty argument. Only the kubelet does.
    pub empty_is_fatal: bool,
    /// Whether the daemon refuses `_` for `-` in a flag's name.
    pub underscore_is_fatal: bool,
}

impl Syntax {
    pub fn plain(dialect: Dialect) -> Self {
        Self {
            dialect,
            component: None,
            variable: String::new(),
            takes_new_flags: false,
            vars: Vars::new(),
            quote_values: false,
            plain_lines: false,
            empty_is_fatal: false,
            underscore_is_fatal: false,
        }
    }

    pub(super) fn flag_kind(&self, name: &str) -> Option<FlagKind> {
        match self.component {
            Some(component) => flag_kind(component, name),
            None => usual_flag_kind(name),
        }
    }

    pub(super) fn lex(&self, bytes: &[u8]) -> Lexed {
        let mut lexed = match self.dialect {
            Dialect::Kubelite => kubelite::lex(bytes, &self.vars),
            // Its words come from the manifest's items.
            Dialect::Pod => Lexed::default(),
            Dialect::Bash => bash::lex(bytes, &self.vars),
            Dialect::EnvironmentFile => systemd::lex_environment(bytes, &self.variable),
            Dialect::FlagVariables => systemd::lex_flag_variables(bytes, &self.variable),
            Dialect::Unit => systemd::lex_unit(bytes, &self.variable),
        };
        if let Some(at) = word::find_all(bytes, b"\0").next() {
            lexed.error = Some((
                at,
                "the file holds NUL bytes, as one does that was saved as UTF-16 or torn by a crash",
            ));
        }
        lexed
    }

    /// What the daemon gets if `value` is written, or why the dialect cannot hold it.
    pub fn meaning_of(&self, value: &str) -> Result<String> {
        let (forbidden, reader) = match self.dialect {
            Dialect::Pod => return pod::meaning_of(value),
            Dialect::Kubelite => (" \"'`", "kubelite"),
            // Escapes would suit bash, but the snaps' own tools read these files without a shell.
            Dialect::Bash => ("\"`\\", "a shell-read args file"),
            Dialect::EnvironmentFile | Dialect::FlagVariables | Dialect::Unit => {
                (" \"'`\\", "a systemd environment file")
            }
        };
        let is_forbidden =
            |c: char| c.is_control() || forbidden.contains(c) || (c.is_whitespace() && c != ' ');
        if let Some(c) = value.chars().find(|&c| is_forbidden(c)) {
            bail!("{reader} cannot hold a value with {c:?} in it");
        }
        let mut parts = value.split('$');
        let mut meaning = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = match part.strip_prefix('{') {
                Some(braced) => braced.split_once('}').unwrap_or_default(),
                None => part.split_at(word::name_len(part.as_bytes())),
            };
            match self.vars.get(name) {
                Some(expanded) if !self.quote_values => meaning.extend([expanded, rest]),
                _ => bail!(
                    "{reader} cannot hold a value with '$' in it, other than the distribution's variables"
                ),
            }
        }
        Ok(meaning)
    }

    /// `value` as it must be written outside quotes.
    pub(super) fn protect(&self, value: &str) -> String {
        let plain = |c: char| c.is_alphanumeric() || "-_=/.,:@%+".contains(c);
        let only_variables = self
            .meaning_of(value)
            .is_ok_and(|meaning| meaning.chars().all(plain));
        if self.dialect == Dialect::Bash && !only_variables {
            format!("\"{value}\"")
        } else {
            value.to_owned()
        }
    }

    pub(super) fn spell(&self, name: &str, value: &str) -> String {
        if self.dialect == Dialect::FlagVariables {
            format!("{}={value}", kube::variable_of_flag(&self.variable, name))
        } else if self.quote_values {
            format!("--{name}=\"{value}\"")
        } else {
            format!("--{name}={}", self.protect(value))
        }
    }
}
