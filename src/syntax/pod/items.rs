//! Changes, adds and removes items of `command` and `args`, and no other byte.

use std::net::Ipv4Addr;
use std::ops::Range;

use super::Manifest;
use crate::syntax::yaml::{self, Replacement, Scalar};

/// One argument as it should be.
#[derive(Clone, Debug)]
pub struct WantedItem {
    /// Which of the present arguments it is. A new one is none of them.
    pub was: Option<usize>,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum ListStyle {
    /// Each item after a dash.
    Block,
    /// Between brackets, as in JSON.
    Flow,
}

impl Manifest {
    /// The manifest with these arguments, of which the kept ones are in their old order. Nothing, if it would not
    /// read back as exactly that.
    pub fn with_arguments(&self, wanted: &[WantedItem]) -> Option<Self> {
        let first = self.items.len() - self.arguments()?.len();
        let mut is_kept = vec![false; self.items.len()];
        is_kept[..first].fill(true);
        let mut splices = Vec::new();
        let mut previous = first.checked_sub(1);
        for item in wanted {
            let Some(was) = item.was else {
                splices.push(self.insertion(previous?, &item.text)?);
                continue;
            };
            let index = first + was;
            is_kept[index] = true;
            previous = Some(index);
            if self.items[index].text != item.text {
                splices.push(self.replacement(index, &item.text)?);
            }
        }
        for index in (0..self.items.len()).filter(|&index| !is_kept[index]) {
            splices.push(Replacement::cut(self.removal(index, &is_kept)?));
        }

        let edited = Self::parse(
            &self.path,
            yaml::spliced(&self.bytes, splices)?.into(),
            self.name,
        )
        .ok()?;
        let arguments = edited.arguments()?.iter().map(|item| &item.text);
        let is_as_asked = arguments.eq(wanted.iter().map(|item| &item.text));
        if !is_as_asked || edited.other_values() != self.other_values() {
            return None;
        }
        Some(edited)
    }

    fn other_values(&self) -> Vec<&str> {
        let mut starts: Vec<usize> = self.items.iter().map(|item| item.span.start).collect();
        starts.sort_unstable();
        let mut scalars = self.document.scalars();
        scalars.retain(|scalar| starts.binary_search(&scalar.span.start).is_err());
        scalars.iter().map(|scalar| scalar.text.as_str()).collect()
    }

    fn replacement(&self, index: usize, text: &str) -> Option<Replacement> {
        let item = &self.items[index];
        let spelt = spell(text, self.written(item), self.style(item)?);
        Some(Replacement::new(item.span.clone(), spelt))
    }

    /// A new item, written like the one that it follows.
    fn insertion(&self, after: usize, text: &str) -> Option<Replacement> {
        let neighbour = &self.items[after];
        let style = self.style(neighbour)?;
        let spelt = spell(text, self.written(neighbour), style);
        let lead = str::from_utf8(self.lead(neighbour)).ok()?;
        let line_end = self.line_end(neighbour);
        if style == ListStyle::Block {
            let at = self.end_of_line(neighbour);
            return Some(Replacement::new(at..at, format!("{line_end}{lead}{spelt}")));
        }
        let at = neighbour.span.end;
        if lead.trim().is_empty() {
            Some(Replacement::new(
                at..at,
                format!(",{line_end}{lead}{spelt}"),
            ))
        } else {
            Some(Replacement::new(at..at, format!(", {spelt}")))
        }
    }

    fn removal(&self, index: usize, is_kept: &[bool]) -> Option<Range<usize>> {
        let item = &self.items[index];
        if self.style(item)? == ListStyle::Block {
            let start = item.span.start - self.lead(item).len();
            let end = self.end_of_line(item) + self.line_end(item).len();
            return Some(start..end.min(self.bytes.len()));
        }
        let list = if index < self.command_length {
            0..self.command_length
        } else {
            self.command_length..self.items.len()
        };
        // One comma goes with it: the one after it, unless it is at the end of what stays.
        let comma = if is_kept[index..list.end].contains(&true) {
            item.span.end..self.items[index + 1].span.start
        } else if index > list.start {
            self.items[index - 1].span.end..item.span.start
        } else {
            item.span.clone()
        };
        let holds_comment = comma != item.span && self.bytes[comma.clone()].contains(&b'#');
        if holds_comment {
            return None;
        }
        Some(comma.start.min(item.span.start)..comma.end.max(item.span.end))
    }

    /// Nothing for an item after a tag, an anchor or a block scalar's header.
    fn style(&self, item: &Scalar) -> Option<ListStyle> {
        if self.lead(item).trim_ascii() == b"-" {
            return Some(ListStyle::Block);
        }
        match self.bytes[..item.span.start].trim_ascii_end().last() {
            Some(b'[' | b',') => Some(ListStyle::Flow),
            _ => None,
        }
    }

    /// What stands before the item on its line.
    fn lead(&self, item: &Scalar) -> &[u8] {
        let before = &self.bytes[..item.span.start];
        &before[memchr::memrchr(b'\n', before).map_or(0, |at| at + 1)..]
    }

    /// Where the item's last line ends, after any comment.
    fn end_of_line(&self, item: &Scalar) -> usize {
        let after = &self.bytes[item.span.end..];
        item.span.end + memchr::memchr2(b'\r', b'\n', after).unwrap_or(after.len())
    }

    /// The end of the item's line or, on an unterminated last line, of the one before.
    fn line_end(&self, item: &Scalar) -> &'static str {
        let line_start = item.span.start - self.lead(item).len();
        let is_windows = match &self.bytes[self.end_of_line(item)..] {
            [] => self.bytes[..line_start].ends_with(b"\r\n"),
            rest => rest.starts_with(b"\r\n"),
        };
        if is_windows { "\r\n" } else { "\n" }
    }
}

/// `text` in the quotes of `model`, or in double quotes where it needs them.
fn spell(text: &str, model: &[u8], style: ListStyle) -> String {
    let is_printable = !text.contains(char::is_control);
    match model.first() {
        Some(b'\'') if is_printable => format!("'{}'", text.replace('\'', "''")),
        Some(first) if *first != b'"' && is_printable && may_be_plain(text, style) => text.into(),
        _ => serde_json::Value::from(text).to_string(),
    }
}

fn may_be_plain(text: &str, style: ListStyle) -> bool {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && yaml::plain(text).is_string();
    let is_flag = text.starts_with("--") || text.starts_with("-v");
    let is_string = is_word || is_flag || text.parse::<Ipv4Addr>().is_ok();
    let ends_early = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);
    let ends_item = style == ListStyle::Flow && text.contains([',', '[', ']', '{', '}', '?', ':']);
    is_string && !ends_early && !ends_item
}
