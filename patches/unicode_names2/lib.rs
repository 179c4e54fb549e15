//! Unicode's character names, for Python's `\N{...}` escape.
//!
//! Ruff's parser cannot be built without `unicode_names2`, whose tables would add 400 KB to the playground. This knows
//! the names of printable ASCII, which is what paths and axes are written in, and reads any other name as U+FFFD.

/// The character of this name.
pub fn character(name: &str) -> Option<char> {
    const SIGNS: &str = "SPACE,EXCLAMATION MARK,QUOTATION MARK,NUMBER SIGN,DOLLAR SIGN,PERCENT SIGN,AMPERSAND,\
        APOSTROPHE,LEFT PARENTHESIS,RIGHT PARENTHESIS,ASTERISK,PLUS SIGN,COMMA,HYPHEN-MINUS,FULL STOP,SOLIDUS,\
        DIGIT ZERO,DIGIT ONE,DIGIT TWO,DIGIT THREE,DIGIT FOUR,DIGIT FIVE,DIGIT SIX,DIGIT SEVEN,DIGIT EIGHT,DIGIT NINE,\
        COLON,SEMICOLON,LESS-THAN SIGN,EQUALS SIGN,GREATER-THAN SIGN,QUESTION MARK,COMMERCIAL AT,LEFT SQUARE BRACKET,\
        REVERSE SOLIDUS,RIGHT SQUARE BRACKET,CIRCUMFLEX ACCENT,LOW LINE,GRAVE ACCENT,LEFT CURLY BRACKET,VERTICAL LINE,\
        RIGHT CURLY BRACKET,TILDE";
    let name = name.to_ascii_uppercase();
    let letter = |prefix| name.strip_prefix(prefix)?.parse::<char>().ok();
    let signs = (' '..='~').filter(|c| !c.is_ascii_alphabetic());
    let sign = SIGNS.split(',').zip(signs).find(|(known, _)| *known == name).map(|(_, sign)| sign);
    let small = letter("LATIN SMALL LETTER ").map(|c| c.to_ascii_lowercase());
    sign.or(small).or(letter("LATIN CAPITAL LETTER ")).or((!name.is_empty()).then_some(char::REPLACEMENT_CHARACTER))
}
