//! Look-ups in a file that do not read all of it again. Each table is built at its first use.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::file::{ArgsFile, Flag};
use super::value::{Value, item_key, items};
use super::word;

/// A flag's items by their keys.
pub(super) type Items = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Positions in `flags`, by name and then in the order of the file.
    by_name: OnceCell<Vec<usize>>,
    last_unknown_stray: OnceCell<Option<usize>>,
    line_feeds: OnceCell<Vec<usize>>,
    items: RefCell<BTreeMap<String, Option<Rc<Items>>>>,
}

impl ArgsFile {
    /// Each occurrence of a flag, in the order of the file.
    pub(super) fn named<'a>(
        &'a self,
        name: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Flag> + use<'a> {
        let name_at = |position: usize| self.flags[position].name.as_str();
        let by_name = self.index.by_name.get_or_init(|| {
            let mut positions: Vec<usize> = (0..self.flags.len()).collect();
            positions.sort_unstable_by_key(|&position| (name_at(position), position));
            positions
        });
        let start = by_name.partition_point(|&position| name_at(position) < name);
        let end = by_name.partition_point(|&position| name_at(position) <= name);
        by_name[start..end]
            .iter()
            .map(|&position| &self.flags[position])
    }

    /// The last word that is no flag's, and whose meaning cannot be known.
    pub(super) fn last_unknown_stray(&self) -> Option<usize> {
        let is_unknown = |word: &usize| !self.lexed.words[*word].known;
        let find = || self.strays.iter().copied().rfind(is_unknown);
        *self.index.last_unknown_stray.get_or_init(find)
    }

    /// Counted from 1.
    pub(super) fn line_number(&self, offset: usize) -> usize {
        let find = || word::find_all(&self.bytes, b"\n").collect();
        let line_feeds = self.index.line_feeds.get_or_init(find);
        1 + line_feeds.partition_point(|&at| at < offset)
    }

    /// The items that this file gives a flag, if they are known.
    pub(super) fn items_of(&self, name: &str) -> Option<Rc<Items>> {
        let mut known = self.index.items.borrow_mut();
        let find = || by_key(&Value::of(self.named(name).collect()));
        known.entry(name.into()).or_insert_with(find).clone()
    }
}

/// The first item of each key.
pub(super) fn by_key(value: &Value) -> Option<Rc<Items>> {
    let mut by_key = Items::new();
    for item in items(value.known()?) {
        let key = item_key(item).into();
        by_key.entry(key).or_insert_with(|| item.into());
    }
    Some(Rc::new(by_key))
}
