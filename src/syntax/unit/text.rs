//! The words of a unit's setting: quotes, escapes and specifiers.

use std::ops::Range;

/// A byte of a value, with the source that it came from.
pub type Sourced = (u8, Range<usize>);

/// Gives the value of `%X`, where it is known.
pub type Specifiers<'a> = &'a dyn Fn(u8) -> Option<String>;

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub bytes: Vec<Sourced>,
    /// Where it stands in its file, with its quotes.
    pub span: Range<usize>,
    /// The offset of each specifier whose value is not known, and which stays as it is written.
    pub unknown: Vec<usize>,
}

impl Text {
    pub fn plain(&self) -> Vec<u8> {
        self.bytes.iter().map(|(byte, _)| *byte).collect()
    }

    pub fn lossy(&self) -> String {
        String::from_utf8_lossy(&self.plain()).into_owned()
    }

    pub fn is_known(&self) -> bool {
        self.unknown.is_empty()
    }

    pub fn push(&mut self, bytes: &[u8], source: &Range<usize>) {
        self.bytes
            .extend(bytes.iter().map(|&byte| (byte, source.clone())));
    }

    pub(super) fn with_specifiers(&self, specifiers: Specifiers) -> Self {
        let mut filled = Self {
            span: self.span.clone(),
            ..Self::default()
        };
        let mut rest = self.bytes.as_slice();
        while let [first, after @ ..] = rest {
            rest = after;
            let ((b'%', start), [(letter, end), after @ ..]) = (first, after) else {
                filled.bytes.push(first.clone());
                continue;
            };
            rest = after;
            let source = start.start..end.end;
            if *letter == b'%' {
                filled.push(b"%", &source);
            } else if let Some(value) = specifiers(*letter) {
                filled.push(value.as_bytes(), &source);
            } else {
                filled.push(&[b'%', *letter], &source);
                if letter.is_ascii_alphanumeric() {
                    filled.unknown.push(source.start);
                }
            }
        }
        filled
    }
}

/// What a setting does with a backslash that starts no escape.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BadEscape {
    Kept,
    Refused,
}

pub(super) struct Words {
    pub read: Vec<Text>,
    /// The start of the word at which systemd gives up.
    pub stopped_at: Option<usize>,
}

pub(super) fn words(mut rest: &[Sourced], bad_escape: BadEscape) -> Words {
    let mut read = Vec::new();
    loop {
        let blanks = rest.iter().take_while(|(byte, _)| is_blank(*byte)).count();
        rest = &rest[blanks..];
        let Some((_, first)) = rest.first() else {
            return Words {
                read,
                stopped_at: None,
            };
        };
        let Some((word, length)) = first_word(rest, bad_escape) else {
            return Words {
                read,
                stopped_at: Some(first.start),
            };
        };
        read.push(word);
        rest = &rest[length..];
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// The word, and how much of `value` it takes up.
fn first_word(value: &[Sourced], bad_escape: BadEscape) -> Option<(Text, usize)> {
    let mut word = Text::default();
    let mut quote = None;
    let mut at = 0;
    while let Some((byte, source)) = value.get(at) {
        if quote.is_none() && is_blank(*byte) {
            break;
        }
        at += 1;
        if *byte == b'\\' {
            let ahead: Vec<u8> = value[at..].iter().take(9).map(|next| next.0).collect();
            let (meant, length) = match escape(&ahead) {
                Some(escape) => escape,
                None if bad_escape == BadEscape::Refused => return None,
                None => match ahead.first() {
                    Some(&next) => (vec![b'\\', next], 1),
                    None => (vec![b'\\'], 0),
                },
            };
            at += length;
            word.push(&meant, &(source.start..value[at - 1].1.end));
        } else if quote == Some(*byte) {
            quote = None;
        } else if quote.is_none() && matches!(byte, b'"' | b'\'') {
            quote = Some(*byte);
        } else {
            word.bytes.push((*byte, source.clone()));
        }
    }
    if quote.is_some() {
        return None;
    }
    word.span = value[0].1.start..value[at - 1].1.end;
    Some((word, at))
}

/// What the text after a backslash stands for, and how much of it the escape takes up.
fn escape(ahead: &[u8]) -> Option<(Vec<u8>, usize)> {
    let number = |digits: Range<usize>, radix| {
        let digits = str::from_utf8(ahead.get(digits)?).ok()?;
        let number = u32::from_str_radix(digits, radix).ok()?;
        (number != 0).then_some(number)
    };
    let byte = |digits, radix| Some((vec![u8::try_from(number(digits, radix)?).ok()?], 3));
    let character = |length| {
        let character = char::from_u32(number(1..length, 16)?)?;
        Some((character.to_string().into_bytes(), length))
    };
    let meant = match *ahead.first()? {
        b'a' => 7,
        b'b' => 8,
        b'f' => 12,
        b'v' => 11,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b's' => b' ',
        same @ (b'\\' | b'"' | b'\'') => same,
        b'x' => return byte(1..3, 16),
        b'0'..=b'7' => return byte(0..3, 8),
        b'u' => return character(5),
        b'U' => return character(9),
        _ => return None,
    };
    Some((vec![meant], 1))
}
