//! Well-known models of the Hugging Face Hub, from `models.table`. `docs/contributing/families.md` describes it.

mod name;

use std::cmp::Reverse;
use std::sync::LazyLock;

use name::Name;
use serde_json::{Value as Json, json};

use super::from_config;
use crate::basis::{Aspects, Basis, Origin};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::family::{self, Config, Property, TORCH};
use crate::{hub, words};

const TABLE: &str = include_str!("models.table");

/// The letters in which the table spells `layer_types`.
const LAYER_TYPES: [(char, &str); 8] = [
    ('F', "full_attention"),
    ('s', "sliding_attention"),
    ('l', "linear_attention"),
    ('c', "conv"),
    ('a', "attention"),
    ('m', "mamba"),
    ('e', "moe"),
    ('k', "chunked_attention"),
];

/// The models whose fused projections Unsloth's copies have split, which makes them Llamas in all but name.
const SPLIT_BY_UNSLOTH: [&str; 4] = [
    "microsoft/Phi-3-mini-4k-instruct",
    "microsoft/Phi-3-medium-4k-instruct",
    "microsoft/Phi-3.5-mini-instruct",
    "microsoft/phi-4",
];

/// One model in the table.
pub(super) struct Row {
    pub id: &'static str,
    table: Property,
}

impl Row {
    /// Its config, with its count under `parameters`.
    pub fn record(&self) -> Config {
        let mut own = self.table.row(self.id).map(|row| self.table.record(row)).unwrap_or_default();
        let like = own.remove("like").and_then(|like| rows().iter().find(|row| like == row.id));
        like.map(Self::record).into_iter().flatten().chain(own).collect()
    }

    fn key(&self) -> String {
        Name::new(self.id).key("")
    }

    /// Whether its id has the letters and digits of `key` in their order. It spares most rows the making of their key.
    fn may_have(&self, key: &str) -> bool {
        let mut id = self.id.bytes();
        key.bytes().filter(u8::is_ascii_alphanumeric).all(|wanted| id.any(|byte| byte.eq_ignore_ascii_case(&wanted)))
    }
}

pub(super) fn rows() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        family::scan(TABLE, "hub").flat_map(|table| table.names().map(move |id| Row { id, table })).collect()
    });
    &ROWS
}

/// Every known Hub id.
pub(crate) fn hub_ids() -> Vec<&'static str> {
    rows().iter().map(|row| row.id).collect()
}

/// Whether [`hub_model`] would succeed.
pub(crate) fn knows(id: &str) -> bool {
    find(&Name::new(id)).is_some()
}

/// Whether its repository has code of its own, which builds other modules than Transformers does.
pub(crate) fn comes_with_code(id: &str) -> bool {
    find(&Name::new(id)).is_some_and(|row| row.record().contains_key("own_code"))
}

pub(crate) fn hub_model(id: &str, basis: &Basis) -> Result<Model> {
    let name = Name::new(id);
    let row = find(&name).ok_or_else(|| Error::new(format!("{} is not a known Hub id", words::code(id))))?;
    let mut config = row.record();
    config.retain(|field, _| !matches!(field.as_str(), "id" | "parameters" | "own_code"));
    spell_out(&mut config);
    let family = config.get("model_type").and_then(|name| TORCH.find("model_type", name.as_str()?));
    config.entry("architectures").or_insert_with(|| json!([family.and_then(|family| family.words("classes").next())]));
    if name.owner == "unsloth" && SPLIT_BY_UNSLOTH.contains(&row.id) {
        config.insert("model_type".to_owned(), "llama".into());
        config.insert("architectures".to_owned(), json!(["LlamaForCausalLM"]));
    }
    // Unsloth's copies are 16-bit, as the variant that the table lists first is.
    let first = (name.owner == "unsloth").then(|| alike(&row.key()).next()).flatten();
    config.extend(first.and_then(|first| first.record().remove_entry("dtype")));
    config.extend(name.dtype().map(|dtype| ("dtype".to_owned(), dtype.to_string().into())));
    config.extend(name.quantization().map(|saved| ("quantization_config".to_owned(), saved)));
    if let Some(format) = config.get("published_as").and_then(Json::as_str).filter(|_| !name.says_storage()) {
        let what = format!(
            "the {format} quantization in which {} is published: the weights are counted as dequantized",
            row.id
        );
        basis.doubt(Aspects::MEMORY, what, None);
    }
    if !row.id.eq_ignore_ascii_case(hub::bare(id)) {
        basis.assume("sizes", format_args!("those of {}", row.id), Origin::Assumed);
    }
    Ok(Model { name: id.trim().to_owned(), ..from_config(&config.into(), basis)? })
}

/// Turns each `layer_types` from a pattern of letters into the list that repeats it for all the blocks.
fn spell_out(config: &mut Config) {
    let blocks = config.get("num_hidden_layers").and_then(Json::as_u64);
    for (field, value) in config {
        match value {
            Json::Object(inner) => spell_out(inner),
            Json::String(pattern) if field == "layer_types" || field == "layers_block_type" => {
                let letters = pattern.chars().cycle().take(blocks.map_or(pattern.len(), |blocks| blocks as usize));
                let spelt = |letter| LAYER_TYPES.iter().find(|(known, _)| *known == letter).map(|(_, name)| *name);
                *value = letters.map(spelt).collect();
            }
            _ => {}
        }
    }
}

/// The id that Unsloth loads in 4 bits when it is asked for this one, where that copy is stored in another form.
pub(crate) fn unsloths_copy(id: &str) -> Option<String> {
    let name = own(id);
    if matches!(name, "gpt-oss-20b" | "gpt-oss-120b") {
        return Some(format!("unsloth/{name}-unsloth-bnb-4bit"));
    }
    SPLIT_BY_UNSLOTH.iter().any(|known| known.eq_ignore_ascii_case(id)).then(|| format!("unsloth/{name}"))
}

/// The rows with the same sizing words.
fn alike(key: &str) -> impl Iterator<Item = &'static Row> {
    rows().iter().filter(move |row| row.may_have(key) && row.key() == key)
}

fn own(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// Of the rows that are alike, the one whose name it spells out furthest, or else the first.
fn find(name: &Name) -> Option<&'static Row> {
    let [key, without_base] = ["", "base"].map(|word| name.key(word));
    let spelt = |row: &&Row| Some(own(row.id).len()).filter(|_| name.own.starts_with(&own(row.id).to_lowercase()));
    // `Qwen_Qwen3-8B` has its owner in its name.
    let has_owner = |row: &&Row| {
        let owner = key.strip_suffix(&row.key()).map(|owner| owner.trim_end_matches('-'));
        owner.is_some_and(|owner| row.id.split('/').next().is_some_and(|known| Name::new(known).key("") == owner))
    };
    let row = alike(&key).min_by_key(|row| Reverse(spelt(row))).or_else(|| alike(&without_base).next());
    row.or_else(|| rows().iter().filter(|row| row.may_have(&key)).find(has_owner)).filter(|row| name.may_copy(row.id))
}

/// The known ids that share most of a name's words and sizes. Spelling decides between equals.
pub(crate) fn nearest_ids(id: &str) -> Vec<&'static str> {
    let (ids, name) = (hub_ids(), Name::new(id));
    let shared =
        |known| Name::new(known).sizing.iter().filter(|word| name.sizing.contains(word)).map(String::len).sum();
    let mut names = words::nearest(&name.own, ids.iter().map(|id| own(id)), ids.len());
    names.sort_by_cached_key(|known| Reverse::<usize>(shared(known)));
    names.iter().take(3).filter_map(|name| ids.iter().copied().find(|id| own(id) == *name)).collect()
}
