//! Text from a node's files must not steer a terminal, so the characters that could are spelt out.

/// Controls, and the marks that reorder or break a line without being seen.
fn steers(c: char) -> bool {
    let is_control = c.is_control() && !matches!(c, '\t' | '\n');
    let is_direction_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let is_override = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    is_control
        || is_direction_mark
        || is_override
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn spelt_out(text: &str, spell: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            shown += &spell(c);
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Tabs and line ends stay.
pub fn text(text: &str) -> String {
    spelt_out(text, |c| c.escape_default().to_string())
}

/// For text that must not pass for a line of its own.
pub fn line(line: &str) -> String {
    text(line).replace('\n', "\\n")
}

/// The same document to a parser.
pub fn json(document: &str) -> String {
    spelt_out(document, |c| format!("\\u{:04x}", u32::from(c)))
}
