//! Hugin's `.net`: `node` and `potential` blocks of attributes. A potential's `data` has the child
//! fastest and then the last parent. Its rows are weights, and are always normalised.

use super::net::{Allowance, Net, Table};
use super::text::{Cursor, Parsed, Word, fault};
use crate::model::{Model, RowSum, States, quoted, row_sum};
use crate::table::Scale;

const PUNCTUATION: &[u8] = b"{}()=;|";

fn next<'a>(cursor: &mut Cursor<'a>) -> Parsed<Word<'a>> {
    cursor.check()?;
    loop {
        cursor.take_while(|byte| byte.is_ascii_whitespace() || byte == b',');
        let (at, rest) = (cursor.at, cursor.rest());
        let len = match rest {
            [b'%', ..] => {
                cursor.rest_of_line();
                continue;
            }
            [b'"', text @ ..] => {
                let mut escaped = false;
                let closes = |&byte: &u8| {
                    let closes = !escaped && byte == b'"';
                    escaped = !escaped && byte == b'\\';
                    closes
                };
                let Some(len) = text.iter().position(closes) else {
                    return fault(at, "a quotation mark is never closed");
                };
                len + 2
            }
            _ => rest
                .iter()
                .position(|byte| {
                    byte.is_ascii_whitespace()
                        || PUNCTUATION.contains(byte)
                        || b",%\"".contains(byte)
                })
                .map_or(rest.len(), |len| len.max(1)),
        };
        cursor.at += len;
        return Ok(Word { bytes: &rest[..len], at });
    }
}

fn expect(cursor: &mut Cursor, wanted: &str) -> Parsed<()> {
    let word = next(cursor)?;
    if word.is(wanted) { Ok(()) } else { word.unexpected(format_args!("'{wanted}'")) }
}

fn text(word: Word) -> Parsed<String> {
    match word.bytes {
        [b'"', inner @ .., b'"'] => Ok(Word { bytes: inner, ..word }
            .text()?
            .split("\\\\")
            .map(|part| part.replace("\\\"", "\"").replace("\\n", "\n"))
            .collect::<Vec<_>>()
            .join("\\")),
        [] => word.unexpected("a name"),
        [byte] if PUNCTUATION.contains(byte) => word.unexpected("a name"),
        _ => word.text().map(String::from),
    }
}

/// The words up to a closing mark, without the parentheses that only group them.
fn words<'a>(cursor: &mut Cursor<'a>, close: &str) -> Parsed<Vec<Word<'a>>> {
    let mut words = Vec::new();
    loop {
        match next(cursor)? {
            word if word.is(close) => return Ok(words),
            word if word.bytes.is_empty() || word.is("}") || word.is("{") => {
                return word.unexpected(format_args!("'{close}'"));
            }
            word => words.extend((!word.is("(") && !word.is(")")).then_some(word)),
        }
    }
}

/// A block's attributes with these names.
fn attributes<'a, const N: usize>(
    cursor: &mut Cursor<'a>,
    names: [&str; N],
) -> Parsed<[Option<Vec<Word<'a>>>; N]> {
    expect(cursor, "{")?;
    let mut found = [const { None }; N];
    while let name = next(cursor)?
        && !name.is("}")
    {
        text(name)?;
        expect(cursor, "=")?;
        let value = words(cursor, ";")?;
        if let Some(at) = names.iter().position(|wanted| name.is(wanted))
            && found[at].replace(value).is_some()
        {
            return fault(name.at, format!("the attribute {} is given twice", names[at]));
        }
    }
    Ok(found)
}

fn node(cursor: &mut Cursor, net: &mut Net) -> Parsed<()> {
    let title = next(cursor)?;
    let (name, [states, numbers]) = (text(title)?, attributes(cursor, ["states", "state_values"])?);
    let texts = |words: Option<Vec<Word>>| {
        words.unwrap_or_default().into_iter().map(text).collect::<Parsed<Vec<_>>>()
    };
    let (labels, numbers) = (texts(states)?, texts(numbers)?);
    // Numbered nodes leave their labels empty.
    let states = match labels.iter().all(String::is_empty) {
        true if numbers.len() == labels.len() => States::Labels(numbers),
        true => States::Count(labels.len()),
        false => States::Labels(labels),
    };
    net.declare(&name, states, title.at).map(drop)
}

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Model> {
    let (mut net, mut potentials) = (Net::default(), Vec::new());
    while let word = next(cursor)?
        && !word.bytes.is_empty()
    {
        if word.is("net") {
            attributes(cursor, [])?;
        } else if word.is("node") {
            node(cursor, &mut net)?;
        } else if word.is("potential") {
            expect(cursor, "(")?;
            potentials.push((
                word.at,
                words(cursor, ")")?,
                attributes(cursor, ["data", "model_data"])?,
            ));
        } else if ["continuous", "decision", "utility", "function", "class"]
            .into_iter()
            .any(|kind| word.is(kind))
        {
            return fault(
                word.at,
                format!(
                    "only discrete chance nodes can be read, and this is {}",
                    quoted(word.text()?)
                ),
            );
        } else if !word.is("discrete") {
            return word.unexpected("'net', 'node' or 'potential'");
        }
    }
    let mut allowance = Allowance::for_file(cursor.bytes);
    for (at, mut names, [data, expressions]) in potentials {
        if names.is_empty() || (names.len() > 1 && !names.remove(1).is("|")) {
            return fault(
                at,
                "a potential must be for one node, as in potential (child | parents)",
            );
        }
        names.rotate_left(1);
        let scope = names
            .into_iter()
            .map(|name| net.variable(&text(name)?, name.at))
            .collect::<Parsed<_>>()?;
        let mut table = Table::on(&net.model, scope, at);
        table.values = match data {
            Some(data) => data
                .into_iter()
                .map(|word| word.weight(Scale::Linear, "a weight"))
                .collect::<Parsed<_>>()?,
            None if expressions.is_some() => {
                return fault(at, "this table is given by expressions only; save it with its data");
            }
            None => vec![1.0; allowance.take(&table.shape, at)?],
        };
        for row in table.values.chunks_mut(table.shape[table.shape.len() - 1]) {
            if let RowSum::Near(sum) | RowSum::Far(sum) = row_sum(row)
                && sum > 0.0
            {
                row.iter_mut().for_each(|weight| *weight /= sum);
            }
        }
        net.add(table)?;
    }
    net.finish("potential")
}
