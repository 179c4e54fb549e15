//! Arguments and config keys that the trainers, accelerate and DeepSpeed refuse before a run starts.

use super::{Cause, Scene, fixed, of_one};
use crate::checks::log::transcript::Hit;
use crate::checks::torch::invalid_config::CODE;
use crate::checks::torch::{conflicting_setup, signatures};
use crate::finding::{Code, Finding};
use crate::words;

const FIND_KEY: &str = "give the config together with the log to see the key and its fix";
const BAD_SECTION: &str = "DeepSpeed refuses a key or a value of its config, which the lines below this one name";
const FIX_SECTION: &str =
    "correct it; only the trainer and accelerate fill in `\"auto\"`, and sizes must be whole numbers";
const WHOLE_GROUPS: &str = "change the batch size, the number of devices or `num_generations`";
const FSDP_SETTINGS: &[&str] = &["accelerate/utils/dataclasses.py", "accelerate/utils/launch.py"];

/// Callees whose keywords change between releases, besides those of `signatures`.
const CALLEES: [&str; 8] = [
    "LoraConfig",
    "DistributedConfig",
    "Accelerator",
    "DeviceMesh",
    "LayoutMap",
    "ModelParallel",
    "DataParallel",
    "TensorLayout",
];

table! {
    UNEXPECTED_KEYWORD = of_one("TypeError: {} «got an unexpected keyword argument '{}'»", unexpected_keyword),
    NO_EXPORT = of_one("ImportError: cannot import name '{}' from '{}'", no_export),
    GROUP_OF_ONE = fixed(
        "ValueError: {} «requires at least 2 generations per prompt»",
        Code::BATCH_MISMATCH,
        "`num_generations` is below 2, and a group needs 2 completions to compare",
        "raise `num_generations`",
    ),
    TWO_GENERATION_SIZES = fixed(
        "ValueError: 'generation_batch_size' and 'steps_per_generation' can not be both configured at the same time",
        Code::BATCH_MISMATCH,
        "`generation_batch_size` and `steps_per_generation` are both given",
        "remove one of the two settings",
    ),
    GENERATION_BATCH = fixed(
        "ValueError: «generation_batch_size ({}) must be divisible by the global batch size ({})».",
        Code::BATCH_MISMATCH,
        "`generation_batch_size` is {0}, which is not a multiple of the {1} samples of one step on all devices",
        "make it a multiple of {1}, or leave it out",
    ),
    GENERATION_GROUPS = fixed(
        "ValueError: «generation_batch_size ({}) must be divisible by num_generations ({})».",
        Code::BATCH_MISMATCH,
        "a batch of {0} completions is not a multiple of `num_generations` ({1})",
        WHOLE_GROUPS,
    ),
    OLD_GENERATION_GROUPS = fixed(
        "ValueError: {} «must be evenly divisible by the number of generations per prompt»",
        Code::BATCH_MISMATCH,
        "the batch of all devices is not a multiple of `num_generations`",
        WHOLE_GROUPS,
    ),
    EVALUATION_GROUPS = fixed(
        "ValueError: The global eval batch size ({} * {}) must be divisible by",
        Code::BATCH_MISMATCH,
        "an evaluation batch of {0} on each of {1} devices cannot be divided into whole groups of `num_generations`",
        "change `per_device_eval_batch_size` or `num_generations`",
    ),
    TWO_CHECKPOINTINGS = fixed(
        "ValueError: The activation_checkpointing in FSDP config and {} «can't both be set to True».",
        CODE,
        "the trainer refuses its own checkpointing together with FSDP's `activation_checkpointing`",
        "pass `gradient_checkpointing=False`; TRL's configs turn it on by default",
    )
    .only_near(&["activation_checkpointing"]),
    BEST_MODEL_ALONE = fixed(
        "ValueError: {} «can't be used with `save_only_model` along with `load_best_model_at_end`».",
        CODE,
        "under DeepSpeed or FSDP, the trainer refuses `save_only_model` with `load_best_model_at_end`",
        "turn one of them off",
    ),
    SHARDS_ALONE = fixed(
        "ValueError: save_only_model option is not compatible with FSDP state dict type 'SHARDED_STATE_DICT'",
        CODE,
        "the trainer refuses `save_only_model` with FSDP's `SHARDED_STATE_DICT`",
        "turn it off, or save a `FULL_STATE_DICT`",
    ),
    BATCH_SEARCH = fixed(
        "ValueError: «`auto_find_batch_size` isn't supported yet with DeepSpeed Zero-3».",
        CODE,
        "the trainer refuses `auto_find_batch_size` under ZeRO-3",
        "turn it off, and give the batch size",
    ),
    FSDP_AND_DEEPSPEED = fixed(
        "ValueError: «Using --fsdp xxx together with --deepspeed is not possible», deactivate one of those flags.",
        CODE,
        "the trainer refuses `fsdp` together with DeepSpeed",
        "remove one of the two settings",
    ),
    FSDP_OPTION = fixed(
        "ValueError: Unknown `fsdp` option",
        CODE,
        "the trainer's `fsdp` contains an unknown option",
        "the options are `full_shard`, `shard_grad_op`, `offload` and `auto_wrap`",
    ),
    FSDP1_OPTION = fixed(
        "ValueError: «`fsdp={}` is only available with FSDP1».",
        CODE,
        "the trainer uses FSDP2, which has no option `{0}`",
        "use `full_shard`, or set `version` to 1 in `fsdp_config`",
    ),
    TRAINERS_POLICY = fixed(
        "ValueError: «`auto_wrap_policy` must be one of» {}",
        CODE,
        "the trainer does not know this `auto_wrap_policy`",
        "write `TRANSFORMER_BASED_WRAP`, `SIZE_BASED_WRAP` or `NO_WRAP`, in capitals",
    ),
    OFFLOAD_ALONE = fixed(
        "ValueError: «`--fsdp offload` can't work on its own».",
        CODE,
        "`offload` must be combined with a sharding strategy",
        "write `fsdp=\"full_shard offload\"`",
    ),
    TWO_STRATEGIES = fixed(
        "ValueError: «`--fsdp full_shard` is not compatible with `--fsdp shard_grad_op`».",
        CODE,
        "`fsdp` names two strategies",
        "keep one of `full_shard` and `shard_grad_op`",
    ),
    TWO_POLICIES = fixed(
        "ValueError: `«min_num_params` and `transformer_layer_cls_to_wrap` are mutually exclusive».",
        CODE,
        "`fsdp_config` wraps both by size and by class",
        "leave `min_num_params` out",
    ),
    UNSYNCED_LOADING = fixed(
        "ValueError: When using `--fsdp_cpu_ram_efficient_loading` set `--fsdp_sync_module_states` to `True`",
        CODE,
        "only the first rank loads the weights, and `fsdp_sync_module_states` is off",
        "turn it on, or turn `fsdp_cpu_ram_efficient_loading` off",
    ),
    CHECKPOINT_OFFLOAD = fixed(
        "ValueError: «`activation_checkpointing_offload=True` requires» {}",
        CODE,
        "`activation_checkpointing_offload` needs FSDP2 and `activation_checkpointing`",
        "turn both on, or turn it off",
    ),
    FORWARD_PREFETCH = fixed(
        "ValueError: «forward_prefetch is not yet implemented in FSDP2», set to None or use `fsdp_version=1`",
        CODE,
        "FSDP2 does not accept `forward_prefetch`, even when it is false",
        "leave it out",
    ),
    RESHARD = fixed(
        "ValueError: «reshard_after_forward set to {}. This is not supported with FSDP»{}",
        CODE,
        "`reshard_after_forward` is `{0}`, which does not suit this version of FSDP",
        "FSDP2 takes true or false, and FSDP1 a strategy such as `FULL_SHARD`",
    ),
    NOT_A_SWITCH = fixed(
        "ValueError: invalid truth value",
        CODE,
        "a setting that accelerate reads as true or false is neither, as when FSDP2 gets FSDP1's `FULL_SHARD`",
        "under FSDP2, set `fsdp_reshard_after_forward` to true or false",
    )
    .only_near(FSDP_SETTINGS),
    NO_SUCH_KEY = fixed(
        "«KeyError: '{}'»",
        CODE,
        "accelerate does not know `{0}` as the value of an FSDP setting",
        FIND_KEY,
    )
    .only_near(&["ShardingStrategy[", "BackwardPrefetch[", "StateDictType["]),
    WRAP_POLICY = fixed(
        "ValueError: Invalid auto wrap policy",
        CODE,
        "accelerate does not know this wrap policy",
        "write `TRANSFORMER_BASED_WRAP`, `SIZE_BASED_WRAP` or `NO_WRAP`",
    ),
    LOCAL_STATE = fixed(
        "ValueError: «FSDP2 does not support LOCAL_STATE_DICT».",
        CODE,
        "FSDP2 has no `LOCAL_STATE_DICT`",
        "use `SHARDED_STATE_DICT`",
    ),
    NOTHING_TO_SHARD = fixed(
        "ValueError: FSDP is enabled but the parallelism config has no dimension for FSDP to shard across",
        conflicting_setup::CODE,
        "tensor parallelism leaves FSDP no devices to shard over",
        "lower `tp_size` and raise `dp_shard_size` to 2 or more, or launch without FSDP",
    ),
    UNKNOWN_KEYS = fixed(
        "ValueError: «The config file at {} had unknown keys»",
        CODE,
        "accelerate's YAML has keys that this release does not know",
        "take the keys that the message lists out, move them into their section, or upgrade accelerate",
    ),
    BESIDE_CONFIG_FILE = fixed(
        "ValueError: «When using `deepspeed_config_file`, the following accelerate config variables» {}",
        conflicting_setup::CODE,
        "accelerate's YAML sets values that belong in the DeepSpeed config file that it names",
        "move them into that file; `mixed_precision` is one of them",
    ),
    TWO_PRECISIONS = fixed(
        "ValueError: «`--mixed_precision` arg cannot be set to» {}",
        conflicting_setup::CODE,
        "accelerate's `mixed_precision` is not the one that the DeepSpeed config enables",
        "make them agree, or set the config's `enabled` to `\"auto\"`",
    ),
    BOTH_PRECISIONS = fixed(
        "AssertionError: bfloat16 and fp16 modes cannot be simultaneously enabled",
        CODE,
        "the DeepSpeed config enables both `bf16` and `fp16`",
        "turn one off",
    ),
    NOT_JSON = fixed(
        "json.decoder.JSONDecodeError",
        CODE,
        "the DeepSpeed config is not strict JSON, which is all that the trainer and accelerate read",
        "take out comments and trailing commas",
    )
    .only_near(&["accelerate/utils/deepspeed.py"]),
    INVALID_SECTION = fixed(
        "pydantic_core.ValidationError: 1 «validation error for DeepSpeed»{}",
        CODE,
        BAD_SECTION,
        FIX_SECTION,
    ),
    _ = fixed("pydantic_core.ValidationError: {} «validation errors for DeepSpeed»", CODE, BAD_SECTION, FIX_SECTION),
    REFUSED_KEY = fixed("«DeepSpeedConfigError»", CODE, "DeepSpeed refuses a key of its config", FIND_KEY)
        .near(&["deepspeed/runtime/config.py"]),
    OLD_AND_NEW_KEY = fixed(
        "AssertionError: «Cannot provide deprecated parameter» {}",
        CODE,
        "the DeepSpeed config has a key under both its old and its new name",
        "take the old one out",
    ),
    NO_ZERO_SECTION = fixed(
        "ValueError: «Please specify the ZeRO optimization config in the DeepSpeed config».",
        CODE,
        "the DeepSpeed config has no `zero_optimization`, which accelerate needs",
        "add the section, even if it holds only `\"stage\": 0`",
    ),
    OFFLOADED_OPTIMIZER = fixed(
        "ZeRORuntimeException: You are using ZeRO-Offload with a client provided optimizer",
        CODE,
        "`offload_optimizer` is on, and DeepSpeed refuses an optimizer other than its own for the CPU",
        "use `DeepSpeedCPUAdam`, name the optimizer in the config, or set `zero_force_ds_cpu_optimizer` to false",
    ),
    _ = fixed(
        "ValueError: You cannot specify {} in the config file and in the code at the same time",
        conflicting_setup::CODE,
        "the DeepSpeed config and the script both make the optimizer or the scheduler",
        "take the section out of the config, or give `prepare` accelerate's `DummyOptim` or `DummyScheduler`",
    ),
}

fn unexpected_keyword(hit: &Hit, _: &Scene) -> Option<Finding> {
    let call = hit.before.strip_suffix("()")?;
    let callee = call.trim_end_matches(".__init__").rsplit(|c| !words::is_in_name(c)).next()?;
    let is_model = callee.contains("ForCausalLM") || callee.contains("ForConditionalGeneration");
    let (callee, keyword) = (if is_model { "from_pretrained" } else { callee }, hit.hole(0));
    let history = signatures::history(callee, keyword);
    let is_ours = CALLEES.contains(&callee) || signatures::is_listed(callee);
    let help = match history {
        Some(history) => history,
        None if callee == "LoraConfig" => {
            "if the key is from an `adapter_config.json`, a newer peft saved it: upgrade".into()
        }
        None if is_ours || is_model => {
            "check its spelling, and that the installed library versions work together".to_owned()
        }
        None => return None,
    };
    let message = format!("in the installed release, {} has no argument {}", words::code(callee), words::code(keyword));
    Some(Finding::error(Code::INVALID_CALL, message).help(help))
}

fn no_export(hit: &Hit, _: &Scene) -> Option<Finding> {
    let name = hit.hole(0);
    (hit.hole(1) == "trl" && signatures::is_listed(name)).then(|| {
        Finding::error(Code::INVALID_CALL, format!("the installed trl does not export {}", words::code(name)))
            .help("an old release may not have it yet; in a new one, look for it in `trl.experimental`")
    })
}
