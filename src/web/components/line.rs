//! One line of the editor, as it is drawn behind the text area.

use std::ops::Range;
use std::rc::Rc;

use yew::prelude::*;

use super::widgets::tag;
use crate::web::answers::summary::Tone;
use crate::web::syntax::{Lexer, Token};
use crate::words;

/// Bytes of a line that get colours and marks.
const MOST_COLOURED: usize = 2000;

#[derive(Clone, PartialEq, Properties)]
pub(super) struct Props {
    /// Within its cell, in a notebook. A cell's marker has none.
    pub number: Option<usize>,
    pub text: Rc<str>,
    /// As the line before left it.
    pub lexer: Lexer,
    /// Runs of the line that findings point at.
    pub marks: Vec<(Range<usize>, Tone)>,
    /// How many variables the rules that start here reach.
    pub matches: Option<u64>,
    pub lit: bool,
}

#[component]
pub(super) fn Line(props: &Props) -> Html {
    let worst = props.marks.iter().map(|(_, tone)| *tone).min();
    let class =
        classes!("line", worst.map(Tone::name), props.lit.then_some("lit"), props.number.is_none().then_some("cell"));
    let count = |matches| tag("span", if matches == 0 { "matches none" } else { "matches" }, &abridged(matches));
    html! {
        <div {class}>
            <span class="gutter">
                { for props.matches.map(count) }
                { tag("span", "number", &props.number.map(|number| number.to_string()).unwrap_or_default()) }
            </span>
            <span class="code">
                for (range, token, tone) in runs(props) {
                    <span class={classes!(class_of(token), tone.map(|tone| classes!("mark", tone.name())))}>
                        { props.text.get(range).unwrap_or_default() }
                    </span>
                }
            </span>
        </div>
    }
}

/// The line, cut wherever its token or its mark changes.
fn runs(props: &Props) -> Vec<(Range<usize>, Token, Option<Tone>)> {
    let coloured = &props.text[..props.text.floor_char_boundary(MOST_COLOURED)];
    let mut runs: Vec<(Range<usize>, Token, Option<Tone>)> = Vec::new();
    props.lexer.clone().line(coloured, |token, range| {
        for (at, c) in coloured[range.clone()].char_indices().map(|(at, c)| (range.start + at, c)) {
            let tone = props.marks.iter().filter(|(mark, _)| mark.contains(&at)).map(|(_, tone)| *tone).min();
            match runs.last_mut().filter(|last| (last.1, last.2) == (token, tone)) {
                Some((last, ..)) => last.end = at + c.len_utf8(),
                None => runs.push((at..at + c.len_utf8(), token, tone)),
            }
        }
    });
    runs.push((coloured.len()..props.text.len(), Token::Plain, None));
    runs
}

fn class_of(token: Token) -> Option<&'static str> {
    match token {
        Token::Plain => None,
        Token::Keyword => Some("keyword"),
        Token::Constant => Some("constant"),
        Token::Call => Some("call"),
        Token::Text => Some("text"),
        Token::Comment => Some("comment"),
        Token::Magic => Some("magic"),
    }
}

/// A count that fits the gutter.
fn abridged(matches: u64) -> String {
    if matches < 1000 { format!("×{matches}") } else { format!("×{}k", words::number(matches / 1000)) }
}
