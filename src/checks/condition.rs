//! The conditions in the tables of rules. One that rests on a value that cannot be known never holds.
//!
//! `name` is given and not empty; `name=value`; `name~item` has this item or key; `name<other` and `name<=other`
//! compare numbers or durations. `!` negates, and `name(default)` stands in where the setting is not given. `~a|b` has
//! either item, `name^text` has one that starts so, and the default `from1.27` is true from that version on.

use super::in_force::InForce;
use crate::kube::{go, parse_bool};
use crate::syntax::args::{Value, item_key, items};

#[derive(Clone, Copy)]
pub struct Condition {
    is_negated: bool,
    subject: Operand,
    test: Test,
}

#[derive(Clone, Copy)]
enum Test {
    IsGiven,
    Is(&'static str),
    Has(&'static str),
    HasOneThatStarts(&'static str),
    Below(Operand),
    AtMost(Operand),
}

#[derive(Clone, Copy)]
struct Operand {
    name: &'static str,
    default: &'static str,
}

impl Operand {
    fn parse(text: &'static str) -> Self {
        let (name, default) = text.split_once('(').unwrap_or((text, ""));
        Self {
            name,
            default: default.trim_end_matches(')'),
        }
    }

    fn value(self, settings: &InForce) -> Option<String> {
        match self.default.strip_prefix("from") {
            Some(first) => settings.known_or(
                self.name,
                &(settings.minor >= first.parse().ok()).to_string(),
            ),
            None => settings.known_or(self.name, self.default),
        }
    }

    fn describe(self, settings: &InForce) -> String {
        match settings.value(self.name) {
            Value::Known(value) => settings.with_value(self.name, &value),
            _ if self.default.is_empty() => format!("no {}", settings.spelled(self.name)),
            _ => format!(
                "{} at its default of {}",
                settings.spelled(self.name),
                self.default
            ),
        }
    }
}

impl Condition {
    /// The conditions in a cell, which spaces part.
    pub fn all(cell: &'static str) -> impl Iterator<Item = Self> {
        cell.split_whitespace().map(Self::parse)
    }

    pub fn all_hold(cell: &'static str, settings: &InForce) -> bool {
        Self::all(cell).all(|condition| condition.result(settings) == Some(!condition.is_negated))
    }

    fn parse(word: &'static str) -> Self {
        let text = word.trim_start_matches('!');
        let (subject, test) = if let Some((subject, other)) = text.split_once("<=") {
            (subject, Test::AtMost(Operand::parse(other)))
        } else if let Some((subject, other)) = text.split_once('<') {
            (subject, Test::Below(Operand::parse(other)))
        } else if let Some((subject, start)) = text.split_once('^') {
            (subject, Test::HasOneThatStarts(start))
        } else if let Some((subject, item)) = text.split_once('~') {
            (subject, Test::Has(item))
        } else if let Some((subject, value)) = text.split_once('=') {
            (subject, Test::Is(value))
        } else {
            (text, Test::IsGiven)
        };
        Self {
            is_negated: word.starts_with('!'),
            subject: Operand::parse(subject),
            test,
        }
    }

    /// Before any negation.
    fn result(self, settings: &InForce) -> Option<bool> {
        let value = self.subject.value(settings)?;
        Some(match self.test {
            Test::IsGiven => !value.is_empty(),
            Test::Is(_) if value.is_empty() => false,
            Test::Is(wanted @ ("true" | "false")) => parse_bool(&value)? == (wanted == "true"),
            Test::Is(wanted) => match number(wanted) {
                Some(wanted) => number(&value)? == wanted,
                None => value == wanted,
            },
            Test::Has(wanted) => {
                items(&value).any(|item| wanted.split('|').any(|one| one == item_key(item)))
            }
            Test::HasOneThatStarts(start) => items(&value).any(|item| item.starts_with(start)),
            Test::Below(other) => number(&value)? < number(&other.value(settings)?)?,
            Test::AtMost(other) => number(&value)? <= number(&other.value(settings)?)?,
        })
    }

    pub fn names(self) -> Vec<&'static str> {
        self.operands().iter().map(|one| one.name).collect()
    }

    /// The value of each setting that it reads, in words.
    pub fn describe(self, settings: &InForce) -> Vec<String> {
        let operands = self.operands().into_iter();
        operands.map(|one| one.describe(settings)).collect()
    }

    fn operands(self) -> Vec<Operand> {
        match self.test {
            Test::Below(other) | Test::AtMost(other) => vec![self.subject, other],
            _ => vec![self.subject],
        }
    }
}

/// An integer, a float, or a duration in nanoseconds.
pub fn number(text: &str) -> Option<f64> {
    match go::int(text, 64).or_else(|| go::duration(text)) {
        Some(whole) => Some(whole as f64),
        None => go::float(text),
    }
}
