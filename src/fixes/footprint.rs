//! What a patch does to each flag, in just enough detail to tell that two patches cannot get in each other's way.

use std::collections::BTreeMap;

use crate::kube::Component;
use crate::syntax::args::{Op, item_key};

#[derive(Debug, PartialEq)]
pub enum Use<'a> {
    /// Only looks at whether it is set.
    Read,
    /// Sets or removes it, whatever it was.
    Whole(&'a Op),
    /// Sets these keys, whatever they were.
    Items(BTreeMap<&'a str, &'a str>),
    /// The result depends on what it was.
    Other,
}

impl<'a> Use<'a> {
    pub fn of(op: &'a Op) -> Self {
        match op {
            Op::Set(..) | Op::Remove(_) => Self::Whole(op),
            Op::SetItem(_, item) => {
                let mut items = BTreeMap::new();
                items.insert(item_key(item), item.as_str());
                Self::Items(items)
            }
            _ => Self::Other,
        }
    }

    fn commutes_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Other, _) => false,
            (Self::Items(items), Self::Items(others)) => items
                .iter()
                .all(|(key, item)| others.get(key).is_none_or(|other| other == item)),
            _ => self == other,
        }
    }
}

#[derive(Default)]
pub struct Footprint<'a>(BTreeMap<(Component, &'a str), Use<'a>>);

impl<'a> Footprint<'a> {
    pub fn add(&mut self, component: Component, flag: &'a str, new: Use<'a>) {
        let Some(old) = self.0.get_mut(&(component, flag)) else {
            self.0.insert((component, flag), new);
            return;
        };
        if !new.commutes_with(old) {
            *old = Use::Other;
        } else if let (Use::Items(items), Use::Items(more)) = (old, new) {
            items.extend(more);
        }
    }

    /// If so, the two patches give the same result in either order, on any node.
    pub fn commutes_with(&self, other: &Self) -> bool {
        self.0.iter().all(|(flag, own)| {
            let others = other.0.get(flag);
            others.is_none_or(|others| own.commutes_with(others))
        })
    }
}
