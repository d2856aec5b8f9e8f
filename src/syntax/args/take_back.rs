//! Takes an edit out of an args file, flag by flag.

use anyhow::{Context, Result, ensure};

use super::edit::{checked, edit_files};
use super::file::{ArgsFile, Flag};
use super::syntax::Dialect;
use super::value::{Value, item_key, items};
use super::{Args, Op, word};
use crate::kube::FlagKind;

/// Maps whose keys are never secret.
const PLAIN_KEYS: [&str; 3] = ["feature-gates", "node-labels", "runtime-config"];

/// Lists that are empty by default. In any other, the items that we gave stand in for the default.
const ADDITIVE_LISTS: [&str; 3] = [
    "enable-admission-plugins",
    "disable-admission-plugins",
    "register-with-taints",
];

/// One file while the edit from `before` to `after` is taken out of it.
struct Reversal<'a> {
    before: &'a Args,
    after: &'a Args,
    now: Args,
    conflicts: Vec<String>,
}

impl Args {
    /// This one file without the edit from `before` to `after`, and the names of the settings that stay because
    /// someone has changed them since.
    pub fn without_edit(&self, before: &Self, after: &Self) -> (Self, Vec<String>) {
        let mut reversal = Reversal {
            before,
            after,
            now: self.clone(),
            conflicts: Vec::new(),
        };
        let mut names = before.names();
        let added = after.names().into_iter();
        names.extend(added.filter(|name| before.written(name) == Value::Unset));
        for name in names {
            if reversal.flag(name).is_err() {
                reversal.conflicts.push(format!("--{name}"));
            }
        }
        reversal.drop_empty_assignment();
        match reversal.now.with_probes_moved(self) {
            Ok(now) => (now, reversal.conflicts),
            Err(_) => (self.clone(), vec!["the pod's probes".into()]),
        }
    }

    fn normalised(&self, name: &str) -> Value {
        self.written(name).normalised(self.flag_kind(name))
    }

    fn occurrences(&self, name: &str) -> usize {
        self.flags().filter(|flag| flag.name == name).count()
    }

    fn items_of(&self, name: &str) -> Result<Vec<String>> {
        match self.normalised(name) {
            Value::Unset => Ok(Vec::new()),
            value => {
                let text = value.known().context("the value cannot be known")?;
                Ok(items(text).map(str::to_owned).collect())
            }
        }
    }

    /// Each occurrence's value as it is written, with its variables and without its quotes.
    fn written_values(&self, name: &str) -> Vec<String> {
        let file = &self.files[0];
        let spans = file.named(name).filter_map(|flag| file.value_span(flag));
        spans
            .map(|span| String::from_utf8_lossy(&file.bytes[span.range]).into_owned())
            .collect()
    }

    fn written_item(&self, name: &str, item: &str) -> String {
        let syntax = &self.files[0].syntax;
        let means_item = |part: &&str| syntax.meaning_of(part).is_ok_and(|meant| meant == item);
        let values = self.written_values(name).join(",");
        items(&values).find(means_item).unwrap_or(item).to_owned()
    }
}

impl Reversal<'_> {
    fn flag(&mut self, name: &str) -> Result<()> {
        let old = self.before.normalised(name);
        let ours = self.after.normalised(name);
        let current = self.now.normalised(name);
        if old == ours || current == old {
            return Ok(());
        }
        let kind = self.now.flag_kind(name);
        let has_keys = |value: &Value| value.known().is_some_and(|text| !text.is_empty());
        let edited_keys = kind == Some(FlagKind::Map) && has_keys(&old) && has_keys(&ours);
        if current == ours && !edited_keys {
            self.now = self.with_old_value(name)?;
            return Ok(());
        }
        if kind == Some(FlagKind::Map) {
            return self.map(name);
        }
        ensure!(kind == Some(FlagKind::List), "it has a third value");
        self.now = self.with_old_items(name)?;
        Ok(())
    }

    fn with_old_value(&self, name: &str) -> Result<Args> {
        let old = self.before.normalised(name);
        if old == Value::Unset {
            return self.now.edited(&Op::remove(name));
        }
        // The value alone, so that the flag stays spelt as it is now.
        if self.now.written(name) != Value::Unset
            && let [value] = &self.before.written_values(name)[..]
            && let Ok(edited) = self.now.edited(&Op::set(name, value))
            && edited.normalised(name) == old
        {
            return Ok(edited);
        }
        let source = &self.before.files[0];
        let mut edited = self.now.edited(&Op::remove(name))?;
        for flag in source.named(name) {
            let spelt = source.spelling(flag)?;
            edited = edit_files(&edited, |file| vec![file.append_spelt(spelt.into())])?;
        }
        if edited.normalised(name) != old {
            // The quotes around it are no longer those that it was written for.
            let value = old.known().context("the value cannot be known")?;
            edited = self.now.edited(&Op::set(name, value))?;
        }
        let is_back = edited.normalised(name) == old;
        checked(&self.now, edited, &[name], is_back)
    }

    fn map(&mut self, name: &str) -> Result<()> {
        let old = self.before.items_of(name)?;
        let ours = self.after.items_of(name)?;
        let current = self.now.items_of(name)?;
        let mut keys: Vec<&str> = old.iter().chain(&ours).map(|item| item_key(item)).collect();
        keys.sort_unstable();
        keys.dedup();
        for key in keys {
            let [old, ours, current] =
                [&old, &ours, &current].map(|all| all.iter().find(|item| item_key(item) == key));
            if old == ours || current == old {
                continue;
            }
            if current != ours {
                self.conflicts.push(if PLAIN_KEYS.contains(&name) {
                    format!("{key} in --{name}")
                } else {
                    format!("a key in --{name}")
                });
                continue;
            }
            let op = match old {
                Some(item) => Op::SetItem(name.into(), self.before.written_item(name, item)),
                None => Op::RemoveItem(name.into(), key.into()),
            };
            self.now = self.now.edited(&op)?;
        }
        Ok(())
    }

    fn with_old_items(&self, name: &str) -> Result<Args> {
        let old = self.before.items_of(name)?;
        let ours = self.after.items_of(name)?;
        let current = self.now.items_of(name)?;
        let kept_the_flag = !old.is_empty() && !ours.is_empty() && !current.is_empty();
        ensure!(
            kept_the_flag || ADDITIVE_LISTS.contains(&name),
            "the list replaces a default"
        );
        let wanted = list_without_edit(&old, &ours, &current).context("it has a third value")?;

        let mut edited = self.now.clone();
        if wanted.iter().all(|item| current.contains(item)) {
            for item in current.iter().filter(|item| !wanted.contains(item)) {
                edited = edited.edited(&Op::RemoveItem(name.into(), item_key(item).into()))?;
            }
        } else {
            // Some lists are not cut at commas, and take one occurrence for each item.
            let is_joined = self.before.occurrences(name) == 1 && self.now.occurrences(name) <= 1;
            ensure!(is_joined, "the item has no sure place");
            let spell = |item: &String| {
                if current.contains(item) {
                    self.now.written_item(name, item)
                } else {
                    self.before.written_item(name, item)
                }
            };
            let spelt: Vec<String> = wanted.iter().map(spell).collect();
            edited = edited.edited(&Op::set(name, &spelt.join(",")))?;
        }
        ensure!(edited.items_of(name)? == wanted, "two items share a key");
        Ok(edited)
    }

    /// An empty assignment that we leave behind would override the unit's own.
    fn drop_empty_assignment(&mut self) {
        let file = &self.now.files[0];
        let is_ours = !self.before.files[0].assigns() && self.after.files[0].assigns();
        if file.syntax.dialect != Dialect::EnvironmentFile || !is_ours {
            return;
        }
        let empty = format!("{}=\"\"", file.syntax.variable);
        let found =
            word::lines(&file.bytes).find(|(_, line)| line.trim_ascii() == empty.as_bytes());
        if let Some((start, line)) = found {
            let end = file.bytes.len().min(start + line.len() + 1);
            let edited = file.spliced(vec![(start..end, Vec::new())]);
            if !edited.assigns() {
                self.now.files[0] = edited;
            }
        }
    }
}

impl ArgsFile {
    fn spelling(&self, flag: &Flag) -> Result<&str> {
        let span = self.span(flag.word).start..self.span(flag.last_word()).end;
        Ok(str::from_utf8(&self.bytes[span])?)
    }
}

/// `current` without the items that we added, and with those that we removed. Nothing, where that is not sure.
fn list_without_edit(old: &[String], ours: &[String], current: &[String]) -> Option<Vec<String>> {
    let (kept, added): (Vec<_>, Vec<_>) = ours.iter().partition(|item| old.contains(item));
    let (was_kept, removed): (Vec<_>, Vec<_>) = old.iter().partition(|item| ours.contains(item));
    let we_reordered = kept != was_kept;
    let has_any = |items: &[&String]| items.iter().any(|item| current.contains(item));
    let we_replaced = !added.is_empty() && !removed.is_empty();
    if we_reordered || (we_replaced && !has_any(&added) && !has_any(&removed)) {
        return None;
    }
    let mut wanted = current.to_vec();
    wanted.retain(|item| !added.contains(&item));
    let mut next_place = 0;
    for item in old {
        if let Some(place) = wanted.iter().position(|other| other == item) {
            next_place = place + 1;
        } else if removed.contains(&item) {
            let same_key = |other: &String| item_key(other) == item_key(item);
            if wanted
                .iter()
                .any(|other| same_key(other) && !old.contains(other))
            {
                return None;
            }
            wanted.insert(next_place, item.clone());
            next_place += 1;
        }
    }
    Some(wanted)
}
