//! The model that is given apart from the plan: by the options, a config or a listing.

use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::input::Source;
use crate::model::{Framework, Model, ModelSource, keras, listing, torch};
use crate::options::Options;
use crate::setup::Setup;

/// Builds the base model. `wanted` is the plan's framework, which decides what a Hub id means.
pub(super) fn load(
    source: &ModelSource,
    wanted: Option<Framework>,
    options: &Options,
    sources: &[Source],
    basis: &Basis,
) -> Result<Model> {
    let mut setup = Setup { basis: basis.blank(), ..Setup::new(options, sources) };
    let model = build(source, wanted, &mut setup)?;
    basis.absorb(&setup);
    for finding in setup.findings {
        basis.open(Gap {
            help: finding.help,
            is_needed: true,
            ..Gap::new(Aspects::MODEL, finding.message).at(finding.span)
        });
    }
    Ok(model)
}

fn build(source: &ModelSource, wanted: Option<Framework>, setup: &mut Setup) -> Result<Model> {
    if let Some(built) = &setup.options.built_model {
        return Ok(Model::clone(built));
    }
    let (model, span) = match source {
        ModelSource::Name(name) => {
            let as_keras = match wanted {
                Some(Framework::Torch) => keras::knows(name) && !torch::knows(name),
                Some(_) => true,
                None => !torch::knows(name) && (keras::knows(name) || !name.contains('/')),
            };
            let model = if as_keras { keras::preset(name, setup) } else { torch::hub_model(name, setup) }?;
            setup.assume("model", &model.name, Origin::Option);
            return model.checked();
        }
        ModelSource::Config(json, span) if json.get("class_name").is_some() || wanted == Some(Framework::Keras) => {
            (keras::from_config(json, setup), span)
        }
        ModelSource::Config(json, span) => (torch::from_config(json, setup), span),
        ModelSource::Listing(span) => (listing::read(*span, setup), span),
    };
    let name = span.source(setup.sources).map_or("", |source| &source.name);
    let model = model.and_then(Model::checked).map_err(|error| error.in_file(name))?;
    setup.assume("model", name, Origin::Text(span.start()));
    Ok(Model { name: name.to_owned(), ..model })
}
