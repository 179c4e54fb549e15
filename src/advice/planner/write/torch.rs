//! Writes a plan into a PyTorch script: into the call that loads the model, the trainer's arguments, and the launch line.

use super::batch::Rescaling;
use super::editor::Editor;
use super::{Host, Writing, configs, launch};
use crate::advice::planner::deepspeed::Level;
use crate::advice::planner::plan::{Plan, Scheme};
use crate::advice::planner::tp_plan::Styles;
use crate::checks::torch::edit;
use crate::cost::Savings;
use crate::error::{Error, Result};
use crate::model::Variable;
use crate::run::Purpose;
use crate::run::sites::{Piece, Sites};
use crate::run::torch::Workload;
use crate::run::torch::tensor::Route;
use crate::source::{Source, Span};
use crate::versions;

const OF_LOAD: [&str; 4] = ["tp_plan", "tp_size", "distributed_config", "device_mesh"];
const OF_TRAINER: [&str; 4] = ["deepspeed", "fsdp", "fsdp_config", "parallelism_config"];
const OF_ACCELERATOR: [&str; 3] = ["deepspeed_plugin", "fsdp_plugin", "parallelism_config"];

pub(super) fn has_place(work: &Workload, sites: &Sites, sources: &[Source]) -> bool {
    let is_launched = work.harness.trainer.is_some() && sites.launch.is_some();
    work.events.load.is_some() || work.harness.has_trainer || is_launched || alone(work, sources).is_some()
}

/// A plan that is given without a script.
fn alone(work: &Workload, sources: &[Source]) -> Option<Span> {
    let request = work.plans.tensor.as_ref().filter(|request| request.route == Route::Alone);
    let plan = request.and_then(|request| Some(request.plan.as_ref()?.span));
    plan.or_else(|| configs::section(work, sources))
        .filter(|_| work.events.load.is_none() && work.harness.trainer.is_none())
}

struct Writer<'a> {
    host: &'a Host,
    work: &'a Workload,
    editor: Editor<'a>,
    writing: Writing,
    /// The calls of `from_pretrained`, of the trainer's arguments, and of `Accelerator`.
    load: Option<Span>,
    arguments: Option<Span>,
    accelerator: Option<Span>,
    /// What the launch line is to give a trainer that parses its arguments from there.
    flags: Vec<(&'static str, Option<String>)>,
}

pub(super) fn write(host: &Host, work: &Workload, plan: &Plan) -> Result<Writing> {
    let skeleton = &host.sites.skeleton;
    let is_call = |span: &Span| skeleton.arguments(*span).is_some();
    let load = work.events.load.as_ref().filter(|load| load.event.name == "from_pretrained");
    let mut writer = Writer {
        host,
        work,
        editor: Editor::new(&host.sources, skeleton),
        writing: Writing::default(),
        load: load.map(|load| load.event.site.span).filter(is_call),
        arguments: work.harness.trainer.as_ref().and_then(|trainer| Some(trainer.call?.span)).filter(is_call),
        accelerator: work.harness.accelerator.as_ref().map(|given| given.span).filter(is_call),
        flags: Vec::new(),
    };
    match (alone(work, &host.sources), &plan.scheme) {
        _ if alone(work, &host.sources).is_some() && plan.savings.is_some() => return Err(no_script()),
        (Some(span), Scheme::Tensor(styles)) if work.plans.tensor.is_some() => {
            let is_json = span.source(&host.sources).is_some_and(|source| source.name.ends_with(".json"));
            writer.editor.replace(span, if is_json { styles.json() } else { styles.literal() });
        }
        (Some(span), Scheme::Zero(level)) if work.plans.zero.is_some() => {
            configs::write(host, work, *level, span, &mut writer.writing);
        }
        (Some(_), _) => return Err(no_script()),
        (None, _) => writer.write(plan)?,
    }
    if let Some(line) = host.sites.launch.as_ref().filter(|_| !writer.flags.is_empty()) {
        launch::set_flags(line, &mut writer.editor, &writer.flags)?;
    }
    writer.writing.edits.extend(writer.editor.finish()?);
    Ok(writer.writing)
}

fn no_script() -> Error {
    Error::new("without your script, your plan can only be replaced by one of the same kind")
}

impl Writer<'_> {
    fn write(&mut self, plan: &Plan) -> Result<()> {
        let step = &self.host.run.step;
        let shares_data =
            self.work.harness.has_trainer || self.work.harness.trainer.is_some() || self.accelerator.is_some();
        if plan.replicas() > 1 && (!shares_data || step.purpose == Purpose::Inference) {
            return Err(Error::new(
                "this plan gives each device different data, which needs a trainer or an `Accelerator`",
            ));
        }
        if step.kernels.is_unsloth && !matches!(plan.scheme, Scheme::Single | Scheme::Copies) {
            return Err(Error::new("Unsloth keeps a whole model on each device"));
        }
        self.remove_present(plan)?;
        match &plan.scheme {
            Scheme::Tensor(styles) => self.split_tensors(styles, plan.devices)?,
            Scheme::Zero(level) => self.use_deepspeed(*level)?,
            Scheme::Fsdp => self.use_fsdp()?,
            _ => {}
        }
        self.keep_batch(plan)?;
        plan.savings.iter().try_for_each(|savings| self.save(savings, plan))?;
        launch::write(self.host, &mut self.editor, plan.devices, &mut self.writing.notes)
    }

    /// Sets one of the trainer's arguments, in the script or else on its launch line.
    fn tell_trainer(&mut self, name: &'static str, value: Option<&str>) -> Result<()> {
        match self.arguments {
            Some(call) => self.editor.keyword(call, name, value),
            None if self.work.harness.trainer.is_some() && self.host.sites.launch.is_some() => {
                let as_word = |value: &str| match value.starts_with('{') {
                    true => format!("'{}'", value.replace("True", "true").replace("False", "false")),
                    false if value.contains(' ') => value.to_owned(),
                    false => value.trim_matches('"').to_owned(),
                };
                self.flags.retain(|(known, _)| *known != name);
                self.flags.push((name, value.map(as_word)));
            }
            None if value.is_none() => {}
            None => {
                return Err(Error::new(
                    "the script has no `TrainingArguments` to take it, and no launch line was given",
                ));
            }
        }
        Ok(())
    }

    fn load(&self) -> Result<(Span, usize)> {
        let load = self.load.ok_or_else(|| Error::new("the script does not load the model with `from_pretrained`"))?;
        Ok((load, self.editor.statement(load)?))
    }

    fn is_quantized(&self, plan: &Plan) -> bool {
        let mut variables = self.host.run.model.iter().flat_map(|model| &model.variables);
        variables.any(|variable: &Variable| !variable.dtype.is_float())
            || plan.savings.as_ref().is_some_and(|savings| savings.names.contains(&"quantize"))
    }

    fn remove_present(&mut self, plan: &Plan) -> Result<()> {
        let keeps_file =
            matches!(plan.scheme, Scheme::Zero(_)) && configs::section(self.work, &self.host.sources).is_some();
        for name in OF_TRAINER.into_iter().filter(|name| !(keeps_file && *name == "deepspeed")) {
            self.tell_trainer(name, None)?;
        }
        for (call, names) in [(self.load, &OF_LOAD[..]), (self.accelerator, &OF_ACCELERATOR)] {
            call.into_iter().for_each(|call| names.iter().for_each(|name| self.editor.keyword(call, name, None)));
        }
        if let Some((load, statement)) = self.load().ok().filter(|_| plan.devices > 1) {
            // bitsandbytes quantizes as it loads, and has to be told onto which GPU.
            let is_told = self.is_quantized(plan) && plan.spread == 1 && !self.host.run.step.kernels.is_unsloth;
            let own_gpu = is_told.then_some(r#"{"": int(os.environ.get("LOCAL_RANK", 0))}"#);
            own_gpu.iter().try_for_each(|_| self.editor.import("os", "import os", statement))?;
            self.editor.keyword(load, "device_map", own_gpu);
        }
        for (_, call) in self.host.sites.pieces.iter().filter(|(piece, _)| *piece == Piece::Activation) {
            self.editor.remove(self.editor.statement(*call)?);
        }
        self.editor.sweep(&self.host.sites.pieces.iter().map(|(_, call)| *call).collect::<Vec<_>>());
        Ok(())
    }

    fn split_tensors(&mut self, styles: &Styles, devices: u64) -> Result<()> {
        if self.accelerator.is_some() {
            return Err(Error::new(
                "an `Accelerator` gives each device different data, but tensor parallelism needs the same data on all",
            ));
        }
        let ((load, statement), name) = (self.load()?, self.editor.name("tp_plan"));
        if self.host.run.basis.has(&versions::DISTRIBUTED_CONFIG) {
            self.editor.import("DistributedConfig", "from transformers import DistributedConfig", statement)?;
            let config = format!("DistributedConfig(tp_size={devices}, tp_plan={name})");
            self.editor.keyword(load, "distributed_config", Some(&config));
        } else {
            self.editor.keyword(load, "tp_plan", Some(&name));
        }
        self.editor.before(statement, &format!("{name} = {}\n", styles.literal()))
    }

    fn use_deepspeed(&mut self, level: Level) -> Result<()> {
        let load = self.load().ok().map(|(_, statement)| statement);
        match self.arguments.filter(|_| configs::section(self.work, &self.host.sources).is_none()) {
            Some(call) => {
                let (own, name) = (self.editor.statement(call)?, self.editor.name("ds_config"));
                let statements = &self.host.sites.skeleton.statements;
                let beside = load.and_then(|load| {
                    self.host.sites.skeleton.outwards(load).find(|at| statements[*at].block == statements[own].block)
                });
                let first = beside.filter(|_| level >= Level::Stage3).map_or(own, |load| load.min(own));
                self.editor.before(first, &format!("{name} = {}\n", level.literal()))?;
                self.tell_trainer("deepspeed", Some(&name))?;
            }
            None => {
                let beside = self.host.sites.launch.as_ref().map(|line| line.launcher).unwrap_or_default();
                let path = configs::write(self.host, self.work, level, beside, &mut self.writing);
                path.iter().try_for_each(|path| self.tell_trainer("deepspeed", Some(path)))?;
            }
        }
        // ZeRO-3 cuts the weights as they are loaded only if the trainer's arguments exist by then.
        match self.arguments.zip(load).filter(|_| level >= Level::Stage3) {
            Some((call, load)) => self.editor.hoist(call, "training_args", load),
            None => Ok(()),
        }
    }

    fn use_fsdp(&mut self) -> Result<()> {
        if let Some(call) = self.accelerator.filter(|_| self.work.harness.trainer.is_none()) {
            let class = "FullyShardedDataParallelPlugin";
            self.editor.import(class, &format!("from accelerate import {class}"), self.editor.statement(call)?)?;
            let plugin = format!("{class}(fsdp_version=2, auto_wrap_policy=\"transformer_based_wrap\")");
            self.editor.keyword(call, "fsdp_plugin", Some(&plugin));
            return Ok(());
        }
        let is_second = self.host.run.basis.has(&versions::TRAINER_USES_FSDP2);
        self.tell_trainer("fsdp", Some(if is_second { "True" } else { "\"full_shard auto_wrap\"" }))
    }

    fn keep_batch(&mut self, plan: &Plan) -> Result<()> {
        let Some(batch) = Rescaling::of(self.host, self.work, plan) else { return Ok(()) };
        let changes = [
            ("per_device_train_batch_size", batch.old.size, batch.new.size),
            ("gradient_accumulation_steps", batch.old.steps, batch.new.steps),
        ];
        let changes: Vec<_> = changes.into_iter().filter(|(_, old, new)| old != new).collect();
        // A value that the script works out, or takes from its own flags, is not written over.
        let is_plain = |name| {
            let text = self.arguments.and_then(|call| self.editor.keyword_text(call, name));
            text.is_none_or(|text| text.chars().all(crate::words::is_in_name))
        };
        let can_tell =
            self.arguments.is_some() || (self.work.harness.trainer.is_some() && self.host.sites.launch.is_some());
        let own = self.host.run.step.batch_size.fact().span().filter(|_| batch.old.steps == batch.new.steps);
        let is_written = if can_tell && changes.iter().all(|(name, ..)| is_plain(name)) {
            changes.into_iter().try_for_each(|(name, _, new)| self.tell_trainer(name, Some(&new.to_string())))?;
            true
        } else if let Some(edit) =
            own.filter(|_| !can_tell).and_then(|it| edit::number(it, batch.new.size, &self.host.sources))
        {
            self.editor.replace(edit.span, edit.text);
            true
        } else {
            false
        };
        self.writing.notes.extend(batch.note(is_written));
        Ok(())
    }

    /// A smaller batch has been written already. If it could not be, the check finds that the plan still does not fit.
    fn save(&mut self, savings: &Savings, plan: &Plan) -> Result<()> {
        let is_unsloth = self.host.run.step.kernels.is_unsloth;
        for name in &savings.names {
            match *name {
                "batch" => {}
                "checkpoint" if self.work.harness.trainer.is_some() => {
                    self.tell_trainer("gradient_checkpointing", Some("True"))?;
                    self.tell_trainer("gradient_checkpointing_kwargs", Some(r#"{"use_reentrant": False}"#))?;
                }
                "checkpoint" => {
                    let made = &self.host.sites.skeleton.statements[self.load()?.1];
                    let model = made
                        .binds
                        .first()
                        .ok_or_else(|| Error::new("the script does not assign the model to a variable"))?;
                    let line = format!(r#"{model}.gradient_checkpointing_enable({{"use_reentrant": False}})"#);
                    self.editor.after(self.load()?.1, &line)?;
                }
                "bfloat16" => {
                    let (load, _) = self.load()?;
                    let is_old = self.editor.keyword_text(load, "torch_dtype").is_some()
                        || !self.host.run.basis.has(&versions::TRANSFORMERS_5);
                    self.editor.keyword(load, if is_old { "torch_dtype" } else { "dtype" }, Some("\"bfloat16\""));
                }
                "quantize" if is_unsloth => self.editor.keyword(self.load()?.0, "load_in_4bit", Some("True")),
                "quantize" if plan.spread == 1 => {
                    let (load, statement) = self.load()?;
                    let has_half = self.work.harness.trainer.as_ref().is_some_and(|it| it.given.is_on("fp16"));
                    let dtype = if has_half { "float16" } else { "bfloat16" };
                    self.editor.import(
                        "BitsAndBytesConfig",
                        "from transformers import BitsAndBytesConfig",
                        statement,
                    )?;
                    let config = format!(
                        r#"BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="{dtype}")"#
                    );
                    self.editor.keyword(load, "quantization_config", Some(&config));
                    self.writing.notes.push("Loading in 4 bits needs `pip install bitsandbytes`.".to_owned());
                }
                _ => return Err(Error::new(format!("shardlens found no place in the script to {}", savings.text))),
            }
        }
        Ok(())
    }
}
