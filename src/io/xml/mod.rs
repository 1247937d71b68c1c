//! The XML formats, and what their readers share.

pub(super) mod xdsl;
pub(super) mod xmlbif;

use roxmltree::{Document, Node, ParsingOptions};

use super::text::{Parsed, Word, fault};
use crate::model::quoted;
use crate::table::Scale;

/// No model needs elements nested deeper than this, and the parser recurses.
const MAX_DEPTH: usize = 200;

/// The most bytes that entities of the file's own may expand to.
const MAX_EXPANSION: usize = 1 << 28;

/// Refuses a document that would exhaust the stack or the memory.
fn check_size(text: &str) -> Parsed<()> {
    let (mut at, mut depth, references) = (0, 0usize, text.matches('&').count());
    while let Some(start) = text[at..].find('<').map(|offset| at + offset) {
        let rest = &text[start..];
        let past = |end: &str| rest.find(end).map_or(text.len(), |len| start + len + end.len());
        let mut quote = None;
        let ends_tag = |byte: u8| {
            quote = if quote == Some(byte) {
                None
            } else {
                quote.or(b"\"'".contains(&byte).then_some(byte))
            };
            quote.is_none() && (byte == b'>' || byte == b'[')
        };
        at = match rest.as_bytes() {
            [_, b'!', b'-', b'-', ..] => {
                rest[4..].find("-->").map_or(text.len(), |len| start + len + 7)
            }
            [_, b'!', b'[', ..] => past("]]>"),
            [_, b'?', ..] => past("?>"),
            _ => rest.bytes().position(ends_tag).map_or(text.len(), |len| start + len + 1),
        };
        let tag = &text[start..at];
        if tag.starts_with("<!ENTITY")
            && (tag[1..].contains(['<', '&'])
                || tag.len().saturating_mul(references) > MAX_EXPANSION)
        {
            return fault(start, "an entity may stand only for a little plain text");
        }
        depth = match tag.as_bytes() {
            [_, b'/', ..] => depth.saturating_sub(1),
            [_, b'!' | b'?', ..] | [.., b'/', b'>'] => depth,
            _ => depth + 1,
        };
        if depth > MAX_DEPTH {
            return fault(start, format!("elements nest more than {MAX_DEPTH} deep"));
        }
    }
    Ok(())
}

/// Runs `read` on the root element, which must have this tag.
fn with_root<T>(bytes: &[u8], tag: &str, read: impl FnOnce(Node) -> Parsed<T>) -> Parsed<T> {
    // Every byte that is not UTF-8 becomes one mark, so that offsets hold. Names may not have any.
    let text: String = bytes
        .utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), &"\x7f\x7f\x7f\x7f"[..chunk.invalid().len()]])
        .collect();
    check_size(&text)?;
    let start = text.len() - text.trim_ascii_start().len();
    // White space before the declaration goes after it, which keeps every later offset.
    let end = text
        .find("?>")
        .filter(|_| text[start..].starts_with("<?xml "))
        .map_or(start, |end| end + 2);
    let text = [&text[start..end], &text[..start], &text[end..]].concat();
    let document = Document::parse_with_options(
        &text,
        ParsingOptions { allow_dtd: true, ..ParsingOptions::default() },
    )
    .or_else(|error| {
        let before: usize =
            text.split_inclusive('\n').take(error.pos().row as usize - 1).map(str::len).sum();
        fault(before, format!("this is not well-formed XML: {error}"))
    })?;
    let root = document.root_element();
    if is(root, tag) {
        read(root)
    } else {
        fault(
            at(root),
            format!("expected the element {tag}, found {}", quoted(root.tag_name().name())),
        )
    }
}

fn at(node: Node) -> usize {
    node.range().start
}

fn is(node: Node, tag: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(tag)
}

fn children<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.children().filter(move |&child| is(child, tag))
}

fn only_child<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> Parsed<Node<'a, 'b>> {
    match children(node, tag).collect::<Vec<_>>()[..] {
        [child] => Ok(child),
        ref found => fault(
            at(node),
            format!(
                "the element {} needs one {tag}, but has {}",
                quoted(node.tag_name().name()),
                found.len()
            ),
        ),
    }
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes()
        .find(|attribute| attribute.name().eq_ignore_ascii_case(name))
        .map(|attribute| attribute.value())
}

/// An element's text, with a space for each comment in it.
fn text(node: Node) -> String {
    node.children()
        .filter(Node::is_text)
        .filter_map(|text| text.text())
        .collect::<Vec<_>>()
        .join(" ")
}

fn name(node: Node, text: &str) -> Parsed<String> {
    if text.contains('\x7f') {
        fault(at(node), "a name is not in UTF-8; save the file in that encoding")
    } else {
        Ok(text.trim().into())
    }
}

fn weights(node: Node) -> Parsed<Vec<f64>> {
    let text = text(node);
    text.split_ascii_whitespace()
        .map(|word| {
            Word { bytes: word.as_bytes(), at: at(node) }.weight(Scale::Linear, "a probability")
        })
        .collect()
}
