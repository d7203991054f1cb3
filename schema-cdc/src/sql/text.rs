//! Writing SQL, and splitting the text of a file's schema.

/// The marks that SQLite accepts around a name.
pub(crate) const QUOTES: [char; 5] = ['"', '\'', '`', '[', ']'];

/// A name as SQL. Unlike double quotes, backticks never turn an unknown name into a string.
pub(crate) fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(crate) fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    show: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(separator)
}

/// `?, ?, ?`.
pub(crate) fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}

/// SQL from a file's schema, which SQLite keeps in whatever encoding it was typed in. A string that is not UTF-8
/// becomes an expression of the same bytes.
pub(crate) fn decode(bytes: &[u8]) -> String {
    if let Ok(sql) = str::from_utf8(bytes) {
        return sql.to_owned();
    }
    // With one letter for each byte, the tokens are the same.
    let letters: String = bytes.iter().copied().map(char::from).collect();
    let decode_token = |token: &str| {
        let bytes: Vec<u8> = token.chars().filter_map(|letter| letter.try_into().ok()).collect();
        match token.strip_circumfix('\'', '\'') {
            Some(text) if str::from_utf8(&bytes).is_err() => {
                let hex =
                    join(text.replace("''", "'").chars(), "", |byte| format!("{:02x}", u32::from(byte)));
                format!("(x'{hex}' || '')")
            }
            _ => String::from_utf8_lossy_owned(bytes),
        }
    };
    tokens(&letters).into_iter().map(decode_token).collect()
}

pub(super) fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '$') || !letter.is_ascii()
}

/// Splits SQL into words, quoted text and single marks. Comments and white space become single spaces.
pub(crate) fn tokens(mut sql: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = sql.chars().next() {
        let through =
            |from: usize, end: &str| sql[from..].find(end).map_or(sql.len(), |at| from + at + end.len());
        let (len, is_space) = match first {
            '-' if sql.starts_with("--") => (through(2, "\n"), true),
            '/' if sql.starts_with("/*") => (through(2, "*/"), true),
            '[' => (through(1, "]"), false),
            '\'' | '"' | '`' => {
                let mut len = through(1, &sql[..1]);
                while sql[len..].starts_with(first) {
                    len = through(len + 1, &sql[..1]);
                }
                (len, false)
            }
            _ if is_word(first) => (sql.find(|letter| !is_word(letter)).unwrap_or(sql.len()), false),
            _ => (1, first.is_ascii_whitespace()),
        };
        tokens.push(if is_space { " " } else { &sql[..len] });
        sql = &sql[len..];
    }
    tokens
}
