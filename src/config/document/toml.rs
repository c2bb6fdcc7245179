//! TOML, for DBHub's files.
//!
//! The parser has no budget, and holds every token and a kilobyte for each table at once. So a long file
//! is parsed in pieces that start at a `[[list]]` header, and each piece's cost is estimated first.

use std::collections::BTreeMap;

use compact_str::CompactString;
use toml::de::{DeTable, DeValue};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::limits::{MAX_DEPTH, given_twice, too_deep, within_memory};
use super::node::{Node, Value};
use crate::config::error::Problem;

/// The bytes of memory that the parser takes for each byte, token and table of its input.
const BYTE_COST: usize = 9;
const TOKEN_COST: usize = 160;
const TABLE_COST: usize = 1100;
/// A piece ends at the first header after it has cost this much.
const PIECE_COST: usize = 4 << 20;

pub fn parse(source: &str) -> Result<Node, Problem> {
    let mut top = Top { entries: BTreeMap::new(), spent: source.len() };
    let (mut start, mut first_line, mut cost) = (0, 1, 0);
    let (mut line, mut depth, mut dots, mut starts_line) = (1, 0_usize, 0, true);
    for token in Source::new(source).lex() {
        let (at, end) = (token.span().start(), token.span().end());
        if starts_line && depth == 0 && cost > PIECE_COST && is_list_header(&source[at..]) {
            top.add(&source[start..at], first_line)?;
            (start, first_line, cost) = (at, line, 0);
        }
        let mut tables = 0;
        match token.kind() {
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => (depth, tables) = (depth + 1, 1),
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => depth = depth.saturating_sub(1),
            TokenKind::Dot => (dots, tables) = (dots + 1, 1),
            TokenKind::Newline | TokenKind::Comma | TokenKind::Equals => dots = 0,
            _ => {}
        }
        if depth + dots > MAX_DEPTH {
            return Err(too_deep(line));
        }
        cost += (end - at) * BYTE_COST + TOKEN_COST + tables * TABLE_COST;
        within_memory(top.spent + cost, line)?;
        line += source[at..end].bytes().filter(|byte| *byte == b'\n').count() as u32;
        starts_line =
            token.kind() == TokenKind::Newline || starts_line && token.kind() == TokenKind::Whitespace;
    }
    top.add(&source[start..], first_line)?;
    let entry = |(name, (line, entry)): (CompactString, (u32, Entry))| {
        let node = match entry {
            Entry::List(items) => Node { line, value: Value::List(items.into()) },
            Entry::Other(node) => node,
        };
        (Node { line, value: Value::Text(name) }, node)
    };
    Ok(Node { line: 1, value: Value::Map(top.entries.into_iter().map(entry).collect()) })
}

/// `[[name]]`, but not `[[name.part]]`, which belongs to the table before it.
fn is_list_header(text: &str) -> bool {
    text.strip_prefix("[[").and_then(|rest| rest.chars().find(|c| ".]\n".contains(*c))) == Some(']')
}

/// The top-level keys of the pieces so far, each with its line.
struct Top {
    entries: BTreeMap<CompactString, (u32, Entry)>,
    /// Bytes of memory.
    spent: usize,
}

enum Entry {
    List(Vec<Node>),
    Other(Node),
}

impl Top {
    fn add(&mut self, piece: &str, first_line: u32) -> Result<(), Problem> {
        let lines = Lines { first_line, ends: piece.match_indices('\n').map(|(offset, _)| offset).collect() };
        let table = DeTable::parse(piece).map_err(|error| Problem {
            line: error.span().map_or(0, |span| lines.at(span.start)),
            // Unlike the error's Display, its message has no snippet.
            message: format!("not valid TOML: {}", error.message()),
        })?;
        for (key, value) in table.into_inner() {
            let (line, name) = (lines.at(key.span().start), CompactString::from(key.into_inner()));
            let node = lines.node(value, 1)?;
            // Twice, as the lists and the table of keys have spare room while they grow.
            self.spent += 2 * (node.weight() + size_of::<(CompactString, (u32, Entry))>()) + name.len();
            match (self.entries.get_mut(&name), node.value) {
                (Some((_, Entry::List(items))), Value::List(more)) => items.extend(more),
                (Some(_), _) => return Err(given_twice(&name, line)),
                (None, Value::List(items)) => {
                    drop(self.entries.insert(name, (line, Entry::List(items.into()))))
                }
                (None, value) => drop(self.entries.insert(name, (line, Entry::Other(Node { line, value })))),
            }
        }
        Ok(())
    }
}

struct Lines {
    first_line: u32,
    /// The offset of each line's end.
    ends: Vec<usize>,
}

impl Lines {
    fn at(&self, offset: usize) -> u32 {
        self.first_line + self.ends.partition_point(|end| *end < offset) as u32
    }

    fn node(&self, value: toml::Spanned<DeValue>, depth: usize) -> Result<Node, Problem> {
        let line = self.at(value.span().start);
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let child = |child| self.node(child, depth + 1);
        let value = match value.into_inner() {
            DeValue::String(text) => Value::Text(text.as_ref().into()),
            DeValue::Integer(number) => Value::Text(number.to_string().as_str().into()),
            DeValue::Float(number) => Value::Text(number.as_str().into()),
            DeValue::Boolean(flag) => Value::Text(flag.to_string().as_str().into()),
            DeValue::Datetime(time) => Value::Text(time.to_string().as_str().into()),
            DeValue::Array(items) => Value::List(items.into_iter().map(child).collect::<Result<_, _>>()?),
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    let line = self.at(key.span().start);
                    Ok((Node { line, value: Value::Text(key.get_ref().as_ref().into()) }, child(value)?))
                });
                Value::Map(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Node { line, value })
    }
}
