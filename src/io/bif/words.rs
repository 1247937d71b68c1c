//! The words of a BIF file: names, numbers, quoted strings and punctuation, between C comments.

use crate::io::text::{Cursor, Parsed, Word, fault};

const PUNCTUATION: &[u8] = b"{}()[];";

/// For each byte, whether it may be part of a name. A slash may, unless it starts a comment.
const IN_NAME: [bool; 256] = {
    let mut table = [true; 256];
    let others = b"{}()[];,|\"/ \t\n\r\x0c";
    let mut i = 0;
    while i < others.len() {
        table[others[i] as usize] = false;
        i += 1;
    }
    table
};

pub(super) fn is_punctuation(word: Word) -> bool {
    matches!(word.bytes, [byte] if PUNCTUATION.contains(byte))
}

/// A name without its quotes.
#[inline]
pub(super) fn name<'a>(word: Word<'a>, what: &str) -> Parsed<&'a str> {
    match word.bytes {
        [b'"', inner @ .., b'"'] => Word { bytes: inner, ..word }.text(),
        bytes if bytes.is_empty() || is_punctuation(word) => word.unexpected(what),
        _ => word.text(),
    }
}

pub(super) struct Words<'a, 'b>(pub &'b mut Cursor<'a>);

impl<'a> Words<'a, '_> {
    /// Commas and bars only separate, as white space does.
    #[inline]
    pub fn next(&mut self) -> Parsed<Word<'a>> {
        let cursor = &mut *self.0;
        loop {
            cursor.take_while(|byte| byte.is_ascii_whitespace() || byte == b',' || byte == b'|');
            let (start, rest) = (cursor.at, cursor.rest());
            let len = match rest {
                [b'/', b'/', ..] => {
                    cursor.rest_of_line();
                    continue;
                }
                [b'/', b'*', comment @ ..] => {
                    let Some(len) = comment.windows(2).position(|pair| pair == b"*/") else {
                        return fault(start, "a comment is never closed");
                    };
                    cursor.at += len + 4;
                    continue;
                }
                [b'"', text @ ..] => match text.iter().position(|&byte| byte == b'"') {
                    Some(len) => len + 2,
                    None => return fault(start, "a quotation mark is never closed"),
                },
                _ => {
                    let ends = |at: &usize| {
                        !IN_NAME[usize::from(rest[*at])]
                            && (rest[*at] != b'/' || matches!(rest.get(at + 1), Some(b'/' | b'*')))
                    };
                    (0..rest.len()).find(ends).map_or(rest.len(), |len| len.max(1))
                }
            };
            cursor.at += len;
            return Ok(Word { bytes: &rest[..len], at: start });
        }
    }

    pub fn expect(&mut self, wanted: &str) -> Parsed<()> {
        let word = self.next()?;
        if word.is(wanted) { Ok(()) } else { word.unexpected(format_args!("'{wanted}'")) }
    }

    /// The words up to a closing mark. If there are more than `expected` and commas show it, the
    /// words between two commas are one name with spaces in it.
    #[inline]
    pub fn list(
        &mut self,
        close: &str,
        expected: Option<usize>,
        words: &mut Vec<Word<'a>>,
    ) -> Parsed<()> {
        words.clear();
        loop {
            match self.next()? {
                word if word.is(close) => break,
                word if word.bytes.is_empty() || is_punctuation(word) => {
                    return word.unexpected(format_args!("a name or '{close}'"));
                }
                word => words.push(word),
            }
        }
        if expected.is_some_and(|expected| words.len() > expected && expected > 1) {
            let mut joined = words.clone();
            let bytes = self.0.bytes;
            joined.dedup_by(|next, word| {
                let spaced =
                    bytes[word.at + word.bytes.len()..next.at].iter().all(|&byte| byte == b' ');
                spaced.then(|| word.bytes = &bytes[word.at..next.at + next.bytes.len()]).is_some()
            });
            if Some(joined.len()) == expected {
                *words = joined;
            }
        }
        Ok(())
    }

    /// The numbers up to a semicolon.
    #[inline]
    pub fn numbers(&mut self, numbers: &mut Vec<f64>) -> Parsed<()> {
        numbers.clear();
        self.0.check()?;
        while let word = self.next()?
            && word.bytes != b";"
        {
            numbers.push(word.number("a probability or ';'")?);
        }
        Ok(())
    }

    /// Passes over the text of a property, which runs to a semicolon outside quotes.
    pub fn skip_property(&mut self) -> Parsed<()> {
        let mut in_quotes = false;
        let ends = |&byte: &u8| {
            in_quotes ^= byte == b'"';
            byte == b';' && !in_quotes
        };
        let Some(len) = self.0.rest().iter().position(ends) else {
            return fault(self.0.at, "a property has no closing semicolon");
        };
        self.0.at += len + 1;
        Ok(())
    }

    /// Passes over everything up to the end of the next block in braces.
    pub fn skip_block(&mut self) -> Parsed<()> {
        let mut depth = 0;
        loop {
            match self.next()? {
                word if word.bytes.is_empty() => return word.unexpected("'}'"),
                word if word.is("property") && depth > 0 => self.skip_property()?,
                word if word.is("{") => depth += 1,
                word if word.is("}") && depth <= 1 => return Ok(()),
                word if word.is("}") => depth -= 1,
                _ => {}
            }
        }
    }
}
