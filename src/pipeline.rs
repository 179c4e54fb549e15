//! The stages, in order.

use crate::error::Result;
use crate::input::{Documents, Source, Span};
use crate::model::{self, Framework, ModelSource};
use crate::placement::{Mesh, Placement};
use crate::python::Trace;
use crate::setup::Setup;
use crate::{Input, Options, Report, checkpoint, cost, input, log, plan};

/// Everything but fixes, which cost several more analyses and can come later.
pub(crate) fn analyse(inputs: &[Input], options: &Options) -> Result<Report> {
    let (mut sources, mut documents) = (Vec::new(), Documents::default());
    documents.model = options.model.clone().map(ModelSource::Name);
    for (file, input) in (0..).zip(inputs) {
        let binary = checkpoint::recognise(input);
        let (text, encoding) =
            if binary { Default::default() } else { input::decode(input.content().unwrap_or_default())? };
        let whole = Span::new(file, 0..text.len());
        if binary {
            documents.checkpoints.push(checkpoint::read(input, file)?);
        } else if let Ok(json) = serde_json::from_str(&text) {
            documents.model = Some(ModelSource::Config(json, whole));
        } else if log::recognise(&text) {
            documents.logs.push(whole);
        } else {
            documents.model = Some(ModelSource::Listing(whole));
        }
        sources.push(Source { name: input.name.clone(), text: text.into(), cells: Vec::new(), encoding });
    }
    let mut setup = Setup::new(options, &sources);
    let placement = match documents.model.as_ref().map(|source| model::load(source, None, &mut setup)).transpose()? {
        Some(model) if model.framework == Framework::Torch => {
            plan::torch::lower(&documents, &Trace::default(), Some(model.clone()), &mut setup)?
                .or(Some(Placement::replicated(model, Mesh::new([("batch", 1)])?)))
        }
        Some(model) => Some(Placement::replicated(model, Mesh::new([("batch", 1)])?)),
        None => None,
    };
    checkpoint::inspect(&documents.checkpoints, &documents.data, placement.as_ref().map(|p| &p.model), &mut setup)?;
    log::diagnose(&documents.logs, placement.as_ref(), &mut setup);
    let cost = placement.as_ref().map(|placement| cost::estimate(placement, &mut setup)).transpose()?;
    let Setup { training, findings, assumptions, unchecked, .. } = setup;
    Ok(Report { sources, placement, cost, training, findings, assumptions, unchecked })
}
