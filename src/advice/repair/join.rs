//! Tells a tensor's shards from its copies, and refuses shards that do not make it whole.

use super::{Output, Piece, Refusal};
use crate::checkpoint::key::Key;
use crate::checkpoint::tensor::{Tensor, show};
use crate::checks::checkpoint::judge::inventory::Expected;
use crate::checks::checkpoint::judge::misfit;
use crate::checks::checkpoint::partial_tensor::SAVE_WHOLE;
use crate::model::{Role, elements};
use crate::words::{self, code};

/// Decides whether the pieces are copies or shards.
pub(super) fn combine<'a>(key: &Key, pieces: &[Piece<'a>], expected: Option<&Expected>) -> Result<Output<'a>, Refusal> {
    let Tensor { shape, element, .. } = pieces[0].tensor;
    let mut output = Output {
        name: key.saved.clone(),
        shape: shape.clone(),
        element: *element,
        pieces: pieces.to_vec(),
        join: None,
    };
    let cut =
        expected.filter(|_| pieces.len() > 1).and_then(|expected| Some((expected, cut_dimension(pieces, expected)?)));
    let agrees = |piece: &Piece| piece.tensor.element == *element && (cut.is_some() || piece.tensor.shape == *shape);
    if let Some(Piece { tensor: other, .. }) = pieces.iter().find(|piece| !agrees(piece)) {
        let (first, other) =
            (format!("{} {}", element.name, show(shape)), format!("{} {}", other.element.name, show(&other.shape)));
        let reason = format!("{} is {first} in one file and {other} in another", code(&key.saved));
        return Err(Refusal::new(
            reason,
            "give the files of one save, and the config of the model that they belong to",
        ));
    }
    if let Some((expected, dimension)) = cut {
        output.shape[dimension] = pieces.iter().fold(0, |sum, piece| sum.saturating_add(piece.tensor.shape[dimension]));
        output.join = Some(dimension);
        check_join(key, &output, expected, dimension)?;
    }
    Ok(output)
}

/// The dimension in which the pieces are short of the model's tensor, if they match it in all the others.
fn cut_dimension(pieces: &[Piece], expected: &Expected) -> Option<usize> {
    let shapes = || pieces.iter().map(|piece| &piece.tensor.shape);
    let is_cut_on = |cut: &usize, shape: &[u64]| {
        let fits =
            |(dimension, (size, whole)): (usize, (&u64, &u64))| size == whole || (dimension == *cut && size < whole);
        shape.len() == expected.shape.len() && shape.iter().zip(&expected.shape).enumerate().all(fits)
    };
    let is_whole = shapes().all(|shape| *shape == expected.shape) || shapes().all(|shape| elements(shape) == 0);
    (0..expected.shape.len()).filter(|_| !is_whole).find(|cut| shapes().all(|shape| is_cut_on(cut, shape)))
}

fn check_join(key: &Key, output: &Output, expected: &Expected, dimension: usize) -> Result<(), Refusal> {
    let (sum, whole, name) = (output.shape[dimension], expected.shape[dimension], code(&output.name));
    let files = words::count(output.pieces.len() as u64, "file");
    let amount =
        format!("the {files} hold {sum} entries of dimension {dimension} of {name}, and the model has {whole}");
    let added_tokens = sum > whole && sum - whole < output.pieces[0].tensor.shape[dimension];
    match misfit::role(key, &expected.roles, dimension) {
        _ if sum < whole => {
            let help = vec!["give the files of all the ranks".to_owned(), SAVE_WHOLE.to_owned()];
            Err(Refusal { reason: format!("a rank is missing: {amount}"), help })
        }
        Role::Vocabulary if added_tokens => Ok(()),
        Role::KvHeads if sum > whole && sum.is_multiple_of(whole) => Err(replicated_kv_heads(&amount)),
        _ if sum > whole => {
            Err(Refusal::new(amount, "give one file for each tensor-parallel rank, from one data-parallel replica"))
        }
        Role::FusedQkv | Role::FusedGateUp => Err(Refusal::new(
            format!("{name} fuses several projections, and the files do not record whether each was split on its own"),
            SAVE_WHOLE,
        )),
        _ if output.element.bits < 8 => {
            Err(Refusal::new(format!("{name} packs several values into a byte"), SAVE_WHOLE))
        }
        _ => Ok(()),
    }
}

pub(super) fn replicated_kv_heads(evidence: &str) -> Refusal {
    Refusal::new(
        format!(
            "{evidence}; with replicated KV heads the query and output heads are in an order that the files do not record"
        ),
        "consolidate with the trainer's own tool; next time, use a tensor-parallel size that divides the KV heads",
    )
}
