//! A statement as it may be shown. Only `crate::statement` makes one from a server's text.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Statement {
    /// Without literals and comments.
    pub text: String,
    /// The comment tags that `statement_tags` allows.
    pub tags: Tags,
}

pub type Tags = BTreeMap<String, String>;
