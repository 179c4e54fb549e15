//! The model that is given apart from the plan: by the options, a config or a listing.

use crate::basis::{Basis, Origin};
use crate::error::Result;
use crate::model::{DType, Framework, Model, ModelSource, keras, listing, torch};
use crate::run::Options;
use crate::run::Setting;
use crate::run::setting::DTYPE;
use crate::source::Source;

/// Builds the base model. `wanted` is the plan's framework, which decides what a Hub id means.
pub(super) fn load(
    source: &ModelSource,
    wanted: Option<Framework>,
    options: &Options,
    sources: &[Source],
    basis: &Basis,
) -> Result<Model> {
    let dtype = |default| {
        let setting = Setting::new(&DTYPE, options.dtype);
        setting.resolve_or(default, Origin::Assumed, basis).unwrap_or(default)
    };
    if let Some(built) = &options.built_model {
        return Ok(Model::clone(built));
    }
    let (model, span) = match source {
        ModelSource::Name(name) => {
            let as_keras = match wanted {
                Some(Framework::Torch) => keras::knows(name) && !torch::knows(name),
                Some(_) => true,
                None => !torch::knows(name) && (keras::knows(name) || !name.contains('/')),
            };
            let model = if as_keras { keras::preset(name, basis) } else { torch::hub_model(name, basis) }?;
            basis.assume("model", &model.name, Origin::Option);
            return model.checked();
        }
        ModelSource::Config(json, span) if json.get("class_name").is_some() || wanted == Some(Framework::Keras) => {
            (keras::from_config(json, basis), span)
        }
        // JAX has no loading call that would say what becomes of the saved dtype.
        ModelSource::Config(json, span) if wanted == Some(Framework::Jax) => {
            let cast = |mut model: Model| {
                let saved = torch::saved_dtype(&model.config)?;
                torch::set_dtype(&mut model, dtype(saved.unwrap_or(DType::Float32)));
                Ok(model)
            };
            (torch::from_config(json, basis).and_then(cast), span)
        }
        ModelSource::Config(json, span) => (torch::from_config(json, basis), span),
        ModelSource::Listing(span) => (listing::read(*span, sources, || dtype(DType::Float32), basis), span),
    };
    let name = span.source(sources).map_or("", |source| &source.name);
    let model = model.and_then(Model::checked).map_err(|error| error.in_file(name))?;
    basis.assume("model", name, Origin::Text(span.start()));
    Ok(Model { name: name.to_owned(), ..model })
}
