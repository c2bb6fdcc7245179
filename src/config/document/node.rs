//! The tree, and the ways to read values out of it.

use compact_str::CompactString;

use crate::config::error::{Problem, shown, suggestion};

#[derive(Clone, Debug)]
pub struct Node {
    pub(super) line: u32,
    pub(super) value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Text(CompactString),
    List(Box<[Node]>),
    Map(Box<[(Node, Node)]>),
}

/// A value with the key that it is under, for messages.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    line: u32,
    value: &'a Value,
}

impl Node {
    pub fn root(&self) -> Field<'_> {
        Field { key: "", line: self.line, value: &self.value }
    }

    /// About how many bytes of memory it takes, with all that it holds.
    pub fn weight(&self) -> usize {
        /// What the allocator adds to a block.
        const BLOCK: usize = 16;
        let held = match &self.value {
            Value::Text(text) if text.is_heap_allocated() => BLOCK + text.len(),
            Value::Null | Value::Text(_) => 0,
            Value::List(_) | Value::Map(_) => BLOCK + self.children().map(Self::weight).sum::<usize>(),
        };
        size_of::<Self>() + held
    }

    /// The levels of values below it.
    pub(super) fn height(&self) -> usize {
        self.children().map(|child| child.height() + 1).max().unwrap_or(0)
    }

    fn children(&self) -> impl Iterator<Item = &Self> {
        let (items, entries): (&[Self], &[(Self, Self)]) = match &self.value {
            Value::List(items) => (items, &[]),
            Value::Map(entries) => (&[], entries),
            Value::Null | Value::Text(_) => (&[], &[]),
        };
        items.iter().chain(entries.iter().flat_map(|(key, value)| [key, value]))
    }
}

impl<'a> Field<'a> {
    pub fn line(self) -> u32 {
        self.line
    }

    /// A fault at this line, in the caller's words alone.
    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { line: self.line, message: message.into() }
    }

    /// A fault of this value; `predicate` goes on from the key's name.
    pub fn fault(self, predicate: impl std::fmt::Display) -> Problem {
        match self.key {
            "" => self.problem(format!("the file {predicate}")),
            key => self.problem(format!("{} {predicate}", shown(key))),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_list(self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub fn text(self) -> Result<&'a str, Problem> {
        match self.value {
            Value::Text(text) => Ok(text),
            Value::Null => Err(self.fault("has no value; give one, in quotes if it starts with # & or ~")),
            _ => Err(self.fault("must be a single value; put it in quotes if it starts with [ or {")),
        }
    }

    /// Its text, without the space around it, through a parser whose error goes on from the key's name.
    pub fn parse<T>(self, parser: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        parser(self.text()?.trim()).map_err(|predicate| self.fault(predicate))
    }

    /// A list's items. A single value is a list of one, and no value is an empty one.
    pub fn items(self) -> Vec<Self> {
        match self.value {
            Value::Null => Vec::new(),
            Value::List(items) => {
                items.iter().map(|item| Self { line: item.line, value: &item.value, ..self }).collect()
            }
            _ => vec![self],
        }
    }

    /// A mapping with any keys. No value is an empty one.
    pub fn mapping(self) -> Result<Mapping<'a>, Problem> {
        let entries = match self.value {
            Value::Null => &[][..],
            Value::Map(entries) => entries,
            _ => return Err(self.fault("must hold keys with values, as in `key: value`")),
        };
        let field = |(key, node): &'a (Node, Node)| match &key.value {
            Value::Text(text) => Ok(Self { key: text, line: key.line, value: &node.value }),
            _ => Err(key.root().problem("a key must be a word; put a value that starts with { in quotes")),
        };
        entries.iter().map(field).collect::<Result<_, _>>().map(Mapping)
    }

    /// A mapping with no keys but these.
    pub fn mapping_of(self, known: &[&str]) -> Result<Mapping<'a>, Problem> {
        self.mapping()?.only(known)
    }
}

#[derive(Default)]
pub struct Mapping<'a>(pub Vec<Field<'a>>);

impl<'a> Mapping<'a> {
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.0.iter().find(|field| field.key == key).copied()
    }

    pub fn only(self, known: &[&str]) -> Result<Self, Problem> {
        let Some(at) = self.0.iter().position(|field| !known.contains(&field.key)) else { return Ok(self) };
        let field = self.0[at];
        // In `{password: a,b}`, the tail of the password becomes a key with no value.
        if field.is_null() && at > 0 && self.0[at - 1].line == field.line {
            return Err(field.problem("an unknown key with no value; put a value that has a comma in quotes"));
        }
        Err(field.problem(format!("unknown key {}; {}", shown(field.key), suggestion(field.key, known))))
    }

    /// The one of these keys that is given, if any.
    pub fn one_of(&self, keys: &[&str]) -> Result<Option<Field<'a>>, Problem> {
        let mut given = self.0.iter().filter(|field| keys.contains(&field.key)).copied();
        match (given.next(), given.next()) {
            (Some(first), Some(second)) => {
                Err(second.fault(format_args!("can't be given with `{}`; keep one", first.key)))
            }
            (first, _) => Ok(first),
        }
    }
}
