//! A file that bash evaluates as the inside of an array assignment. Nothing is run: what only running could tell
//! stays unknown.

use super::word::{self, Lexed, Partial, Vars};

pub fn lex(bytes: &[u8], vars: &Vars) -> Lexed {
    // The wrappers read the file with `$(cat FILE)`, which drops the final line feeds.
    let end = bytes
        .iter()
        .rposition(|&b| b != b'\n')
        .map_or(0, |last| last + 1);
    let mut lexer = Lexer {
        bytes: &bytes[..end],
        vars,
        at: 0,
        lexed: Lexed::default(),
    };
    while let Some(byte) = lexer.peek() {
        match byte {
            b' ' | b'\t' | b'\n' => lexer.at += 1,
            b'\\' if lexer.rest().starts_with(b"\\\n") => lexer.at += 2,
            b'#' => lexer.at += lexer.rest().iter().take_while(|&&b| b != b'\n').count(),
            _ => lexer.word(),
        }
    }
    lexer.lexed
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Double,
}

struct Lexer<'a> {
    bytes: &'a [u8],
    vars: &'a Vars,
    at: usize,
    lexed: Lexed,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn next(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.at += 1;
        Some(byte)
    }

    fn fail(&mut self, at: usize, why: &'static str) {
        self.lexed.error.get_or_insert((at, why));
    }

    fn word(&mut self) {
        let mut word = Partial::at(self.at);
        let mut in_braces = false;
        let mut brace_list = false;
        while let Some(byte) = self.peek()
            && !b" \t\n".contains(&byte)
        {
            let here = self.at;
            self.at += 1;
            match byte {
                b'\'' => self.single_quoted(&mut word),
                b'"' => self.double_quoted(&mut word),
                b'$' | b'`' => self.expansion(&mut word, Quoting::Bare),
                b'\\' => match self.next() {
                    Some(b'\n') => {}
                    Some(escaped) => word.text.push(escaped),
                    None => word.push_unknown(b"\\"),
                },
                _ => {
                    match byte {
                        b'<' => self.lexed.redirections.push(here),
                        b'>' | b';' | b'&' | b'|' | b'(' | b')' => {
                            self.fail(
                                here,
                                "one of > ; & | ( ) stands outside quotes, which the shell rejects",
                            );
                        }
                        // A pattern that starts like a flag matches no file, so it stays as it is.
                        b'*' | b'?' | b'[' if !word.text.starts_with(b"--") => word.known = false,
                        b'~' if !word.text.starts_with(b"-") => word.known = false,
                        b'{' => in_braces = true,
                        b',' | b'.' if in_braces => brace_list = true,
                        b'}' if brace_list => word.known = false,
                        _ => {}
                    }
                    word.text.push(byte);
                }
            }
        }
        self.lexed.words.push(word.finish(self.at));
    }

    fn single_quoted(&mut self, word: &mut Partial) {
        let open = self.at - 1;
        while let Some(byte) = self.next() {
            if byte == b'\'' {
                return;
            }
            word.text.push(byte);
        }
        self.fail(open, "a quote is never closed");
    }

    fn double_quoted(&mut self, word: &mut Partial) {
        let open = self.at - 1;
        while let Some(byte) = self.next() {
            match (byte, self.peek()) {
                (b'"', _) => return,
                (b'$' | b'`', _) => self.expansion(word, Quoting::Double),
                (b'\\', Some(b'\n')) => self.at += 1,
                (b'\\', Some(b'$' | b'`' | b'"' | b'\\')) => word.text.extend(self.next()),
                _ => word.text.push(byte),
            }
        }
        self.fail(open, "a quote is never closed");
    }

    /// Reads what follows a `$` or a backtick.
    fn expansion(&mut self, word: &mut Partial, quoting: Quoting) {
        let start = self.at - 1;
        let rest = self.rest();
        let name = &rest[..word::name_len(rest)];
        match (self.bytes[start], self.peek()) {
            (b'`', _) => self.skip_to(b'`', None),
            (_, Some(b'{')) => {
                let name = &rest[1..=word::name_len(&rest[1..])];
                self.at += 1;
                if !name.is_empty() && rest.get(name.len() + 1) == Some(&b'}') {
                    self.at += name.len() + 1;
                    return word.push_variable(name, self.vars);
                }
                self.skip_to(b'}', Some(b'{'));
            }
            (_, Some(b'(')) => {
                self.at += 1;
                self.skip_to(b')', Some(b'('));
            }
            (_, Some(b'\'')) if quoting == Quoting::Bare => {
                self.at += 1;
                self.skip_to(b'\'', None);
            }
            (_, Some(b'"')) if quoting == Quoting::Bare => {}
            (_, Some(b'\\')) if rest.starts_with(b"\\\n") => {}
            (_, Some(next)) if b"*#$@!?-[0123456789".contains(&next) => self.at += 1,
            _ if name.is_empty() => return word.text.push(b'$'),
            // A continued line may carry the name on.
            _ if rest[name.len()..].starts_with(b"\\\n") => self.at += name.len(),
            _ => {
                self.at += name.len();
                return word.push_variable(name, self.vars);
            }
        }
        word.push_unknown(&self.bytes[start..self.at]);
    }

    /// Passes over a command or an expression, through its closing character.
    fn skip_to(&mut self, close: u8, open: Option<u8>) {
        let start = self.at - 1;
        let mut depth = 1;
        let mut quote = None;
        while let Some(byte) = self.next() {
            match quote {
                Some(closing) if byte == closing => quote = None,
                Some(b'\'') => {}
                _ if byte == b'\\' => {
                    self.next();
                }
                Some(_) => {}
                None if byte == close && depth == 1 => return,
                None if byte == close => depth -= 1,
                None if Some(byte) == open => depth += 1,
                None if open.is_some() && word::is_quote(byte) => quote = Some(byte),
                None => {}
            }
        }
        self.fail(start, "a $( ${ or ` is never closed");
    }
}
