//! The entries of a policy: a table, a column or a pattern of tables.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use wildcard::WildcardBuilder;

use crate::sql::join;

/// The name of a table or of a column. As in SQLite, ASCII case does not tell two apart.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Word(pub String);

impl Word {
    fn folded(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }

    fn escaped(&self) -> String {
        self.0.replace('\\', r"\\").replace('*', r"\*")
    }
}

impl From<&str> for Word {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Ord for Word {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for Word {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Word {}

/// Written `events_*`, `users` or `users.name`. A backslash makes the next `.`, `*` or `\` part of the name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Name {
    /// The text before, between and after the stars. Patterns sort first.
    Pattern(Vec<Word>),
    Table(Word),
    Column(Word, Word),
}

impl Name {
    /// `*`.
    pub fn every_table() -> Self {
        Self::Pattern(vec![Word::default(); 2])
    }

    /// Whether this is the table, one of its columns, or a pattern that matches it.
    pub fn touches(&self, table: &Word) -> bool {
        match self {
            Self::Table(own) | Self::Column(own, _) => own == table,
            Self::Pattern(pieces) => {
                let pattern = join(pieces, "*", Word::escaped);
                let builder = WildcardBuilder::new(pattern.as_bytes()).without_one_metasymbol();
                builder
                    .case_insensitive(true)
                    .build()
                    .is_ok_and(|pattern| pattern.is_match(table.0.as_bytes()))
            }
        }
    }

    /// Whether this is a pattern or a bare table that takes in any of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Column(..), _) => false,
            (_, Self::Table(table) | Self::Column(table, _)) => self.touches(table),
            (Self::Table(table), Self::Pattern(_)) => other.touches(table),
            // The stars can take whatever lies between the ends, so some name matches both if the ends agree.
            (Self::Pattern(own), Self::Pattern(other)) => {
                let mut starts = own[0].folded().zip(other[0].folded());
                let mut ends = own[own.len() - 1].folded().rev().zip(other[other.len() - 1].folded().rev());
                starts.all(|(a, b)| a == b) && ends.all(|(a, b)| a == b)
            }
        }
    }

    /// The name with nothing escaped, which may read like another.
    pub fn plain(&self) -> String {
        self.spelled(|word| word.0.clone())
    }

    fn spelled(&self, spell: impl Fn(&Word) -> String) -> String {
        match self {
            Self::Pattern(pieces) => join(pieces, "*", spell),
            Self::Table(table) => spell(table),
            Self::Column(table, column) => format!("{}.{}", spell(table), spell(column)),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(|word| word.escaped().replace('.', r"\.")))
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut words = Vec::new();
        let mut word = String::new();
        let mut marks = String::new();
        let mut letters = text.chars();
        while let Some(letter) = letters.next() {
            match letter {
                '.' | '*' => {
                    marks.push(letter);
                    words.push(Word(std::mem::take(&mut word)));
                }
                '\\' => match letters.next() {
                    Some(escaped @ ('.' | '*' | '\\')) => word.push(escaped),
                    _ => return Err(format!(r"in `{text}`, a backslash must come before `.`, `*` or `\`")),
                },
                _ => word.push(letter),
            }
        }
        match &*marks {
            "" => Ok(Self::Table(Word(word))),
            "." => Ok(Self::Column(words.remove(0), Word(word))),
            _ if !marks.contains('.') => Ok(Self::Pattern([words, vec![Word(word)]].concat())),
            _ => Err(format!(
                r"`{text}` is not TABLE, TABLE.COLUMN or a pattern of tables; write a name's own dot as `\.` and its star as `\*`"
            )),
        }
    }
}
