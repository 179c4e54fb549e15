//! The launcher, accelerate and the trainer, which stand around a PyTorch model.

use super::Site;
use super::arguments::Arguments;
use crate::basis::Found;
use crate::python::Value;

/// `per_device_train_batch_size` in `TrainingArguments` and all its kin.
pub(crate) const DEFAULT_BATCH: u64 = 8;

/// `TrainingArguments` or one of its kin, from a call or from a script's flags.
#[derive(Clone, Debug)]
pub(crate) struct TrainerArguments {
    pub call: Option<Site>,
    pub given: Arguments,
    /// Whether what is not given has the default of transformers' own class.
    pub has_defaults: bool,
}

/// The launch line in force.
#[derive(Clone, Debug)]
pub(crate) struct Launched {
    pub by_accelerate: bool,
    /// The launcher's own flags.
    pub flags: Arguments,
    /// The flag that says how many processes there are on one machine, or in all for accelerate.
    pub process_flag: Option<Value>,
    /// How many it starts in all, if the line tells.
    pub processes: Option<Found<u64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Harness {
    pub launch: Option<Launched>,
    /// accelerate's config file, with the flags of `accelerate launch` over it and nested names flattened.
    pub accelerate: Arguments,
    /// That file as it is written.
    pub accelerate_file: Option<Value>,
    /// What the script gives to `Accelerator`.
    pub accelerator: Option<Arguments>,
    pub trainer: Option<TrainerArguments>,
    /// Whether the script makes a trainer, and not only its arguments.
    pub has_trainer: bool,
}

impl Harness {
    /// Whether the run is started by `accelerate launch`, or we are not told how.
    pub fn may_use_accelerate(&self) -> bool {
        self.launch.as_ref().is_none_or(|launch| launch.by_accelerate)
    }

    pub fn accelerate_starts_deepspeed(&self) -> bool {
        let kind = self.accelerate.get("distributed_type");
        let has_section = self.accelerate.get("deepspeed_config").is_some();
        kind.map_or(has_section, |kind| kind.as_str() == Some("DEEPSPEED")) && self.may_use_accelerate()
    }

    /// A value given to the trainer's arguments.
    pub fn trainer_value(&self, name: &str) -> Option<&Value> {
        self.trainer.as_ref()?.given.get(name)
    }
}
