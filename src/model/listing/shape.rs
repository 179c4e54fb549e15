//! Reads the shape that follows a path, and the dtype and trainable flag beside it.

use super::Row;
use super::tokens::{self, Kind, Token};
use crate::model::{DType, elements};

/// No shape, with the labels before it, is as long as this many tokens.
const REACH: usize = 80;

/// Words that stand between a path and its shape, or before a path, without their module's prefix.
const LABELS: &str = "shape size dims dimensions tensorshape shapedtypestruct shapedarray ds_shape with has of dtype \
    requires_grad trainable frozen true false name path param parameter params layer variable numel count";

pub(super) fn is_label(word: &str) -> bool {
    let word = word.strip_prefix("torch.").or(word.strip_prefix("tf.")).or(word.strip_prefix("jax.")).unwrap_or(word);
    LABELS.split(' ').any(|label| label.eq_ignore_ascii_case(word)) || dtype(word).is_some()
}

/// A dtype's name, also as `torch.float16` or `jnp.float16`. A path that ends in such a word is none.
pub(super) fn dtype(word: &str) -> Option<DType> {
    let word = word.trim_matches(['<', '>']);
    let (module, name) = word.rsplit_once('.').unwrap_or(("torch", word));
    DType::parse(name).filter(|_| matches!(module, "torch" | "tf" | "np" | "numpy" | "jnp" | "jax.numpy"))
}

pub(super) fn truth(word: &str) -> Option<bool> {
    ["false", "true"].iter().position(|known| known.eq_ignore_ascii_case(word)).map(|position| position == 1)
}

pub(super) struct Shape {
    pub sizes: Vec<u64>,
    /// Whether it is written so that it can be nothing else: `(8,)`, `[8]`, `(8, 4)`, but not `8` or `(8)`.
    pub is_evident: bool,
    /// How many tokens it takes, with the labels before it.
    pub length: usize,
}

/// The shape that `tokens` start with, after any labels. Sizes in brackets outrank bare numbers before them.
pub(super) fn after_path(tokens: &[Token]) -> Option<Shape> {
    let tokens = &tokens[..tokens.len().min(REACH)];
    let mut bare_shape = None;
    for (skipped, token) in tokens.iter().enumerate() {
        let rest = &tokens[skipped..];
        let placed = |shape: Shape| Shape { length: skipped + shape.length, ..shape };
        match token.kind {
            Kind::Open if bare_shape.is_none() || !token.glued => match bracketed(rest) {
                Some(shape) => return Some(placed(shape)),
                None if rest.get(1).is_some_and(|next| next.is_name() && is_label(&next.text)) => {}
                None => break,
            },
            Kind::Separator | Kind::Close => {}
            Kind::Number if bare_shape.is_some() => {}
            Kind::Number => bare_shape = Some(bare(rest).map(placed)),
            Kind::Word | Kind::Quoted if is_label(&token.text) => {
                if bare_shape.is_some() && dtype(&token.text).is_some() {
                    break;
                }
            }
            Kind::Word | Kind::Quoted if bare_shape.is_none() => {
                let sizes = of_cell(&token.text).filter(|sizes| !sizes.is_empty() || token.kind == Kind::Quoted)?;
                return Some(placed(Shape { sizes, is_evident: token.text.contains([',', '(', '[', 'x']), length: 1 }));
            }
            _ => break,
        }
    }
    bare_shape.flatten()
}

/// A text that is a shape and nothing else. An empty one is a scalar's.
pub(super) fn of_cell(text: &str) -> Option<Vec<u64>> {
    let text = text.trim().trim_matches('`');
    let text = ["torch.Size", "TensorShape"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '(' || c == '[') {
        return text.is_empty().then(Vec::new);
    }
    let spaced = text.replace(['x', 'X', '*'], ",");
    let tokens = tokens::split(&spaced);
    let shape = bracketed(&tokens).or_else(|| bare(&tokens))?;
    tokens[shape.length..].iter().all(|token| token.is(",")).then_some(shape.sizes)
}

/// A size has no leading zero: `4,096` is a count with a thousands separator.
fn size(token: &Token) -> Option<u64> {
    let is_plain = token.kind == Kind::Number && (token.text == "0" || !token.text.starts_with('0'));
    token.text.parse().ok().filter(|_| is_plain)
}

fn bracketed(tokens: &[Token]) -> Option<Shape> {
    let depth = tokens.iter().take_while(|token| token.is("(") || token.is("[")).count();
    let inner = &tokens[depth..];
    let inner = &inner[..inner.iter().position(|token| token.kind == Kind::Close)?];
    let length = 2 * depth + inner.len();
    if depth == 0 || !tokens.get(depth + inner.len()..length)?.iter().all(|token| token.kind == Kind::Close) {
        return None;
    }
    let is_joint = |token: &&Token| [",", "x", "×", "\t", ";"].iter().any(|joint| token.is(joint));
    let sizes = match inner {
        [word] if word.kind == Kind::Word => of_cell(&word.text).filter(|sizes| sizes.len() > 1)?,
        _ => inner.iter().filter(|token| !is_joint(token)).map(size).collect::<Option<_>>()?,
    };
    let is_evident = inner.len() != 1 || sizes.len() > 1 || tokens[..depth].iter().any(|token| token.is("["));
    Some(Shape { sizes, is_evident, length })
}

/// Sizes without brackets, all joined alike. A further number must be their product, or it is unclear what they are.
fn bare(tokens: &[Token]) -> Option<Shape> {
    let mut sizes = vec![size(tokens.first()?)?];
    let (mut length, mut first_joint) = (1, None);
    loop {
        let (joint, number, taken) = match &tokens[length..] {
            [joint, number, ..] if joint.kind == Kind::Separator && number.kind == Kind::Number => {
                (&*joint.text, number, 2)
            }
            [number, ..] if number.kind == Kind::Number => (" ", number, 1),
            _ => return Some(Shape { sizes, is_evident: false, length }),
        };
        if !matches!(joint, "," | "x" | "×" | "*" | " ") || *first_joint.get_or_insert(joint) != joint {
            return (size(number)? == elements(&sizes)).then_some(Shape { sizes, is_evident: false, length });
        }
        sizes.push(size(number)?);
        length += taken;
    }
}

/// Notes the dtype or the trainable flag that a word gives. The first dtype counts, and the last flag.
pub(super) fn note(row: &mut Row, word: &str) {
    row.dtype = row.dtype.or_else(|| dtype(word));
    let named = ["frozen", "trainable"].iter().position(|known| known.eq_ignore_ascii_case(word));
    row.trainable = truth(word).or(named.map(|position| position == 1)).or(row.trainable);
}
