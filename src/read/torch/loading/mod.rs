//! How a script loads a model, and the model that this gives.

mod config;
mod precision;

use std::cell::RefCell;
use std::rc::Rc;

use config::Fields;
pub(super) use precision::{Precision, dtype_of};

use super::catalog::Loader;
use super::changes;
use super::data::Data;
use super::own::Flat;
use crate::basis::{Aspects, Basis, Gap, Origin};
use crate::error::Result;
use crate::help::Help;
use crate::model::{Framework, Model, ModelSource, torch};
use crate::python::{Call, CallId, Trace, Value, path_parts};
use crate::read::facts::fact;
use crate::read::given;
use crate::read::job::Job;
use crate::read::named::{self, Named};
use crate::run::Fact;
use crate::run::Options;
use crate::run::torch::arguments::Arguments;
use crate::source::Span;

const NAME_KEYWORDS: [&str; 3] = ["pretrained_model_name_or_path", "model_name", "model"];
const ADAPTER_KEYWORDS: [&str; 3] = ["model_id", "peft_model_id", "pretrained_model_name_or_path"];
const NAME_FLAGS: [&str; 4] = ["model_name_or_path", "model_id", "model_name", "base_model"];
/// The functions that download a model and return its folder, with the keyword that names it.
const DOWNLOADS: [(&str, &str, &str); 3] = [
    ("huggingface_hub", "snapshot_download", "repo_id"),
    ("modelscope", "snapshot_download", "model_id"),
    ("kagglehub", "model_download", "handle"),
];

/// What bears on a script's models from outside the script.
pub(in crate::read) struct Inputs<'a> {
    job: &'a Job<'a>,
    pub(super) options: &'a Options,
    /// The versions in force, and nothing else.
    blank: Basis,
    no_flags: Arguments,
    /// The model that is given apart from the plan, if it is built already.
    given: RefCell<Option<Model>>,
}

impl<'a> Inputs<'a> {
    pub fn new(job: &'a Job<'a>, options: &'a Options, basis: &Basis) -> Self {
        Self { job, options, blank: basis.blank(), no_flags: Arguments::default(), given: RefCell::default() }
    }

    pub(super) fn with_given(self, given: Option<Model>) -> Self {
        Self { given: RefCell::new(given), ..self }
    }

    /// A basis for what may turn out to have no bearing on the run.
    pub(super) fn draft(&self) -> Basis {
        self.blank.clone()
    }

    /// What the launch line passes to the script.
    pub(super) fn flags(&self) -> &Arguments {
        let passed = || Some(&self.job.launches.iter().rfind(|launch| launch.has_plan())?.script);
        self.recipe().or_else(passed).unwrap_or(&self.no_flags)
    }

    /// The fields of the run's recipe.
    pub(super) fn recipe(&self) -> Option<&Arguments> {
        self.job.recipe.as_ref().map(|recipe| &recipe.fields)
    }

    /// Whether this is what TRL's `function` makes of the flags, and all the flags are in sight.
    pub(super) fn is_made_of_flags(&self, value: &Value, function: &str, trace: &Trace) -> bool {
        let flags = self.flags();
        trace.call_of(value).is_some_and(|call| super::catalog::is_call(trace, call, "trl", function))
            && !flags.entries.is_empty()
            && flags.hidden.is_none()
            && flags.get("config").is_none()
    }

    /// Whether the script's own modules are followed, which they are not where the model is given apart.
    pub fn follows_modules(&self) -> bool {
        self.job.model.is_none()
    }

    /// Whether the model is given as a listing, which shows it as it is once it is made.
    pub(super) fn has_listing(&self) -> bool {
        matches!(self.job.model, Some(ModelSource::Listing(..)))
    }

    /// The config of the adapter that a call loads, or that the options give as the model.
    pub(super) fn saved_adapter(&self, call: Option<&Call>) -> Option<&'a Value> {
        let workspace = self.job.workspace;
        let Some(call) = call else { return Named::find(self.options.model.as_ref()?, None, workspace).adapter };
        let keywords = ADAPTER_KEYWORDS.iter().filter_map(|name| call.keyword(name));
        let name = keywords.chain(call.arguments.iter().take(2)).find(|value| value.as_str().is_some())?;
        let name = Some(name).filter(|_| call.keyword("subfolder").is_none())?;
        Named::find(name.as_str()?, Some(name.span), workspace).saved_adapter()
    }

    pub(super) fn adapter_files(&self) -> impl Iterator<Item = &'a Value> {
        self.job.data.iter().filter(|data| Data::of(data) == Some(Data::Adapter))
    }
}

/// What the text says about a model before anything is done to it.
#[derive(Clone, Default)]
pub(super) struct Load {
    /// `None` when no call in sight loads it.
    pub call: Option<CallId>,
    pub loader: Option<Loader>,
    span: Option<Span>,
    /// The class that loads it, which chooses the head.
    class: String,
    /// What may name it, the most telling first.
    pub names: Vec<Fact<String>>,
    /// The config class that it is built from, in place of a name.
    constructor: Option<(String, Span)>,
    fields: Fields,
    pub precision: Precision,
    pub keywords: Arguments,
    /// The modules that it is, if the script builds it itself.
    pub own: Option<Rc<Flat>>,
}

impl Load {
    /// A model that is only named by a launch line, an adapter's config or the options.
    pub fn unseen(trace: &Trace, inputs: &Inputs) -> Self {
        let precision = Precision::read(&Arguments::default(), None, None, trace, inputs);
        let mut load = Self { names: names(None, None, trace, inputs), precision, ..Self::default() };
        if let Some(fields) = inputs.recipe() {
            load.class = fields.get("class").and_then(Value::as_str).unwrap_or_default().to_owned();
            load.fields.add(&fields.get("model").map(Arguments::of_mapping).unwrap_or_default(), trace);
            (load.span, load.keywords) = (Some(fields.span), Arguments { hidden: None, ..fields.clone() });
        }
        load
    }

    pub fn of_call(id: CallId, loader: Loader, trace: &Trace, inputs: &Inputs) -> Self {
        let call = &trace.calls[id];
        let is_pretrained = call.name() == "from_pretrained";
        let config = call.keyword("config").or(call.arguments.first().filter(|_| !is_pretrained));
        let maker =
            config.and_then(Value::result_of).filter(|id| trace.is_from(&trace.calls[*id].callee, &["transformers"]));
        let mut keywords = Arguments::of_call(call);
        if call.owner() == "FastSentenceTransformer" {
            // It is the one class of Unsloth's that does not load in 4 bits by default.
            keywords.entries.insert(0, ("load_in_16bit".to_owned(), Value::int(1, call.span)));
        }
        let mut load = Self {
            call: Some(id),
            loader: Some(loader),
            span: Some(call.span),
            class: if super::catalog::may_load(trace, call) || is_pretrained { call.owner() } else { call.name() }
                .replace("AutoPeft", "Auto"),
            precision: Precision::read(&keywords, Some(loader), Some(id), trace, inputs),
            ..Self::default()
        };
        if loader == Loader::Unsloth {
            let chosen = call.keyword("auto_model").and_then(Value::as_external).map(|class| class.name());
            let usual = (call.owner() == "FastSentenceTransformer").then_some("AutoModel");
            load.class = chosen.or(usual).map_or(load.class, str::to_owned);
        }
        let mut config_name = None;
        if let Some((maker, made)) = maker.map(|maker| (maker, &trace.calls[maker])) {
            match made.name() {
                "from_pretrained" => config_name = name_in(made),
                class => load.constructor = torch::model_type_of(class).map(|_| (class.to_owned(), made.span)),
            }
            load.fields.add(&Arguments::of_call(made), trace);
            load.fields.add(&changes::attributes(trace, maker, Some(id)), trace);
        }
        let is_read = config_name.is_some() || load.constructor.is_some();
        if let Some(config) = config.filter(|config| config.is_opaque() && !is_read) {
            load.fields.hide(config, trace);
        }
        load.fields.add(&Arguments { hidden: None, ..keywords.clone() }, trace);
        let name = name_in(call).filter(|_| is_pretrained);
        let mut names = names(name.filter(|_| loader != Loader::Peft), config_name, trace, inputs);
        // An adapter's own files lead to its base.
        let adapter = name.filter(|_| loader == Loader::Peft);
        names.extend(adapter.and_then(|name| Some(claimed(Fact::at(name.as_str()?.to_owned(), name.span), inputs))));
        Self { names, keywords, ..load }
    }

    /// The model that a trainer loads, when it is given a name.
    pub fn by_trainer(id: CallId, name: &Value, trace: &Trace, inputs: &Inputs) -> Self {
        let call = &trace.calls[id];
        let mut keywords = Arguments { span: call.span, ..Arguments::default() };
        let config = call.argument(1, "args").filter(|config| config.is_opaque());
        let settings = config.map(|config| changes::keywords(trace, config, Some(id))).unwrap_or_default();
        match call.keyword("model_init_kwargs").or(settings.get("model_init_kwargs")) {
            Some(given) if given.is_opaque() => keywords.hidden = Some(given.clone()),
            Some(given) => keywords = Arguments { span: call.span, ..Arguments::of_mapping(given) },
            None => keywords.hidden = settings.hidden,
        }
        let quantization = call.keyword("quantization_config").filter(|config| !config.is_none());
        keywords.entries.extend(quantization.map(|config| ("quantization_config".to_owned(), config.clone())));
        let mut load = Self {
            loader: Some(Loader::Trainer),
            span: Some(call.span),
            names: names(Some(name), None, trace, inputs),
            precision: Precision::read(&keywords, Some(Loader::Trainer), Some(id), trace, inputs),
            ..Self::default()
        };
        if call.name() == "RewardTrainer" {
            load.class = "AutoModelForSequenceClassification".to_owned();
            keywords.entries.push(("num_labels".to_owned(), Value::int(1, call.span)));
        }
        load.fields.add(&Arguments { hidden: None, ..keywords.clone() }, trace);
        Self { keywords, ..load }
    }

    /// The model as it is saved, with the head and the fields that the script gives it. `None` if it is not known.
    pub fn model(&self, inputs: &Inputs, basis: &Basis) -> Result<Option<Model>> {
        let model = match (inputs.job.model, &self.constructor) {
            _ if let Some(own) = &self.own => return own.model(basis),
            _ if let Some(given) = inputs.given.take() => given,
            (Some(source), _) => {
                given::load(source, Some(Framework::Torch), inputs.options, inputs.job.workspace, basis)?
            }
            (None, Some((class, span))) => {
                let model = self.fields.construct(class, basis)?;
                basis.assume("model", class, Origin::Text(*span));
                model
            }
            (None, None) => {
                let Some(model) = self.named_model(inputs, basis)? else { return Ok(None) };
                model
            }
        };
        if self.span.is_none() || inputs.options.built_model.is_some() {
            return Ok(Some(model));
        }
        let mut overrides = self.fields.shaping(&model, basis)?;
        if self.constructor.is_some() && inputs.job.model.is_some() {
            overrides.retain(|field, _| self.keywords.get(field).is_some());
        }
        torch::loaded_as(model, &self.class, overrides, basis).map(Some)
    }

    /// What the script sets a field of the model's config to, before it is built.
    pub fn field(&self, name: &str) -> Fact<serde_json::Value> {
        self.fields.get(name)
    }

    fn find<'a>(&self, id: &str, span: Option<Span>, job: &Job<'a>) -> Named<'a> {
        match self.keywords.get("subfolder").and_then(Value::as_str).filter(|folder| !folder.is_empty()) {
            Some(folder) => Named::find(&format!("{id}/{folder}"), span, job.workspace),
            None => Named::find(id, span, job.workspace),
        }
    }

    /// The model of the first name that is known.
    fn named_model(&self, inputs: &Inputs, basis: &Basis) -> Result<Option<Model>> {
        let is_swapped = self.loader == Some(Loader::Unsloth) && self.precision.quantization.value().is_some();
        let runs_its_code = self.keywords.get("trust_remote_code").is_some_and(|on| on.truth() == Some(true));
        for name in &self.names {
            let Fact::Known(id, origin) = name else { continue };
            let named = self.find(id, origin.span(), inputs.job);
            let model = match torch::unsloths_copy(&named.id).filter(|_| is_swapped) {
                Some(copy) => torch::hub_model(&copy, basis)?,
                None if let Some(model) = named.saved_model(runs_its_code, basis)? => model,
                None if named.is_in_table() => {
                    if runs_its_code && torch::comes_with_code(&named.id) {
                        let what = "what the model's own code builds: it is shown as Transformers has it";
                        basis.open(Gap::new(Aspects::MODEL, what).at(origin.span()).help(Help::Fetch));
                    }
                    torch::hub_model(&named.id, basis)?
                }
                None => continue,
            };
            if named.adapter.is_some() && self.loader != Some(Loader::Peft) {
                let what = "the adapter that is saved under this name: the model is shown without it";
                basis.doubt(Aspects::TRAINING, what, origin.span());
            }
            if let Some(revision) =
                self.keywords.get("revision").filter(|it| it.as_str().is_some_and(|it| it != "main"))
            {
                basis.note("what this revision changes: the model is shown as on its main branch", revision.span);
            }
            basis.assume("model", &model.name, *origin);
            return model.checked().map(Some);
        }
        Ok(None)
    }

    /// Asks for the model, when [`Self::model`] has none.
    pub fn missing(&self, job: &Job, options: &Options) -> Gap {
        match self.names.first() {
            _ if let Some(gap) = self.own.as_ref().and_then(|own| own.missing()) => gap,
            Some(Fact::Unknown(unknown)) => {
                named::nameless(format!("the model depends on {}", unknown.cause)).at(unknown.span)
            }
            Some(Fact::Known(id, origin)) => self.find(id, origin.span(), job).missing(options),
            _ => named::nameless("the script does not name a model to load".to_owned()).at(self.span),
        }
    }
}

fn name_in(call: &Call) -> Option<&Value> {
    call.arguments.first().or_else(|| NAME_KEYWORDS.iter().find_map(|name| call.keyword(name)))
}

/// A launch line overrides a script's default.
fn names(in_load: Option<&Value>, in_config: Option<&Value>, trace: &Trace, inputs: &Inputs) -> Vec<Fact<String>> {
    let in_adapter = inputs.adapter_files().next().and_then(|file| file.get("base_model_name_or_path"));
    let written = [inputs.flags().any(&NAME_FLAGS).or(in_load), in_config, in_adapter.as_ref()];
    let written = written.into_iter().flat_map(|name| match name.and_then(|name| downloaded(name, trace)) {
        Some(source) => [name.filter(|folder| !folder.is_opaque()), Some(source)],
        None => [name, None],
    });
    let names = written.map(|name| fact(trace, name, |name| name.as_str().map(str::to_owned)));
    names.filter(|name| !name.is_absent()).map(|name| claimed(name, inputs)).collect()
}

/// The model that the script downloads to this place.
fn downloaded<'a>(place: &Value, trace: &'a Trace) -> Option<&'a Value> {
    let source = |call: &'a Call| {
        let downloads = |&(package, name, _): &&(&str, &str, &str)| super::catalog::is_call(trace, call, package, name);
        call.argument(0, DOWNLOADS.iter().find(downloads)?.2)
    };
    let Some(folder) = place.as_str() else { return source(trace.call_of(place)?) };
    let is_there = |call: &&Call| {
        call.keyword("local_dir").and_then(Value::as_str).is_some_and(|to| path_parts(to) == path_parts(folder))
    };
    trace.named("snapshot_download").map(|(_, call)| call).filter(is_there).find_map(source)
}

/// Keeps the files of this name for this model, whether or not it is ever built.
fn claimed(name: Fact<String>, inputs: &Inputs) -> Fact<String> {
    if let Some(id) = name.value() {
        Named::find(id, None, inputs.job.workspace);
    }
    name
}
