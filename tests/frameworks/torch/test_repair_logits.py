"""What `repair` writes gives the logits of the model that was trained, once the real PEFT has loaded it."""

import copy
import json
import os
import subprocess
from pathlib import Path

import peft
import pytest
import torch
import torch.distributed.checkpoint
import transformers
from safetensors.torch import save_file

MODELS = Path(__file__).parents[2] / "truth/torch/models"
TOKENS = torch.tensor([[1, 2, 3, 4, 5, 6]])
PREFIX = "base_model.model."


def lora(targets=("q_proj", "o_proj"), **fields):
    return peft.LoraConfig(r=4, lora_alpha=16, target_modules=list(targets), **fields)


class Case:
    """A base model in a folder, and a copy of it with a trained adapter."""

    def __init__(self, folder, config, name="tiny_llama", architecture=None):
        torch.manual_seed(0)
        fields = json.loads((MODELS / f"{name}.config.json").read_text())
        fields["architectures"] = [architecture or fields["architectures"][0]]
        self.folder = folder
        self.base = getattr(transformers, fields["architectures"][0])(transformers.AutoConfig.for_model(**fields))
        self.base.config.to_json_file(folder / "base.json")
        self.model = peft.get_peft_model(copy.deepcopy(self.base), config)
        self.train()

    def train(self):
        with torch.no_grad():
            for parameter in self.model.parameters():
                if parameter.requires_grad:
                    parameter.add_(torch.randn_like(parameter) / 10)
        self.model.save_pretrained(self.folder / "saved")

    def trained(self):
        return {name: tensor.detach() for name, tensor in self.model.named_parameters() if tensor.requires_grad}

    def run(self, *arguments):
        command = [os.environ["SHARDLENS"], *arguments, "--format", "json"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert done.returncode < 2, done.stderr
        return json.loads(done.stdout)

    def findings(self, *arguments):
        return [(found["severity"], found["code"]) for found in self.run("check", *arguments)["findings"]]

    def repair(self, *arguments, config="saved/adapter_config.json", model=True):
        return self.run("repair", *arguments, config, *(["--model", "base.json"] if model else []), "--output", "out/")

    def assert_repairs(self, *arguments, **options):
        result = self.repair(*arguments, **options)
        assert result["output"], result
        assert not result["warnings"]
        loaded = peft.PeftModel.from_pretrained(copy.deepcopy(self.base), self.folder / "out")
        wanted = self.model.eval()(TOKENS).logits
        assert not torch.equal(self.base.eval()(TOKENS).logits, wanted)
        assert torch.equal(loaded.eval()(TOKENS).logits, wanted)
        return {(change["action"], change["tensor"]) for change in result["changes"]}

    def assert_refuses(self, phrase, *arguments, **options):
        assert phrase in self.repair(*arguments, **options).get("refused", "it was repaired")
        assert not (self.folder / "out").exists()

    def save(self, name, content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        torch.save(content, self.folder / name)
        return name

    def save_ranks(self, *names):
        def part(name, tensor, rank):
            by_rows = "o_proj" in name
            return tensor.chunk(len(names), dim=int(by_rows))[rank] if by_rows == ("lora_A" in name) else tensor

        for rank, file in enumerate(names):
            self.save(file, {name: part(name, tensor, rank) for name, tensor in self.trained().items()})


@pytest.mark.parametrize(
    "names",
    [("gpu-17/rank0.pt", "gpu-04/rank1.pt"), ("rank0/node9.pt", "rank1/node2.pt"), ("part_0.pt", "part_1.pt")],
)
def test_shards_are_joined_by_rank(tmp_path, names):
    case = Case(tmp_path, lora())
    case.save_ranks(*names)
    case.assert_repairs(*reversed(names))


def test_shards_of_unknown_order_are_joined_only_as_told(tmp_path):
    case, names = Case(tmp_path, lora()), ("gpu-17/adapter.pt", "gpu-04/adapter.pt")
    case.save_ranks(*names)
    case.assert_refuses("not certain", *names)
    case.assert_repairs(*names, "--in-order")


EXTRAS = [
    ("tiny_llama", {"trainable_token_indices": [1, 2, 3]}),
    ("tiny_llama_tied", {"trainable_token_indices": [1, 2, 3]}),
    ("tiny_llama", {"trainable_token_indices": {"embed_tokens": [1, 2], "lm_head": [3]}}),
    ("tiny_llama", {"modules_to_save": ["lm_head", "post_attention_layernorm"]}),
    ("tiny_llama_bias", {"bias": "all", "use_dora": True}),
]


@pytest.mark.parametrize(("name", "fields"), EXTRAS)
def test_a_sound_file_is_clean_and_stays_sound(tmp_path, name, fields):
    case, file = Case(tmp_path, lora(**fields), name), "saved/adapter_model.safetensors"
    for more in ([], ["--model", "base.json"], ["--model", "base.json", "saved/adapter_config.json"]):
        assert not [found for found in case.findings(file, *more) if found[0] != "note"]
    assert not case.assert_repairs(file)


@pytest.mark.parametrize(("name", "fields"), EXTRAS)
@pytest.mark.parametrize("form", ["trained", "whole", "inner", "unprefixed"])
@pytest.mark.parametrize("model", [True, False])
def test_names_from_memory_become_those_that_peft_loads(tmp_path, name, fields, form, model):
    case = Case(tmp_path, lora(**fields), name)
    saved = peft.get_peft_model_state_dict(case.model)
    tensors = {
        "trained": case.trained(),
        "whole": {f"module.{name}": tensor for name, tensor in case.model.state_dict().items()},
        "inner": case.model.base_model.model.state_dict(),
        "unprefixed": {name.removeprefix(PREFIX): tensor for name, tensor in saved.items()},
    }[form]
    case.assert_repairs(case.save("by_hand.pt", tensors), model=model)


def test_a_kept_default_is_an_error_where_peft_raises(tmp_path):
    case = Case(tmp_path, lora(modules_to_save=["lm_head"]))
    save_file(case.trained(), tmp_path / "saved/adapter_model.safetensors")
    with pytest.raises(KeyError):
        peft.PeftModel.from_pretrained(case.base, tmp_path / "saved")
    assert case.findings("saved/adapter_model.safetensors") == [("error", "stray-prefix")]


@pytest.mark.parametrize(
    ("name", "architecture", "target", "head"),
    [
        ("tiny_bert", "BertForSequenceClassification", "query", "classifier"),
        ("tiny_llama", "LlamaForSequenceClassification", "q_proj", "score"),
    ],
)
@pytest.mark.parametrize("form", ["module", "wrapper", "filtered"])
def test_a_classifier_saved_beside_the_adapter_is_kept(tmp_path, name, architecture, target, head, form):
    case = Case(tmp_path, lora([target], task_type="SEQ_CLS"), name, architecture)
    wrapper = getattr(case.model.base_model.model, head)
    optimizer = torch.optim.AdamW(parameter for parameter in case.model.parameters() if parameter.requires_grad)
    case.model(TOKENS).logits.sum().backward()
    optimizer.step()
    content = {
        "lora_state_dict": {name: tensor for name, tensor in case.trained().items() if "lora_" in name},
        "classifier_state_dict": {
            "module": wrapper.modules_to_save["default"].state_dict(),
            "wrapper": wrapper.state_dict(),
            "filtered": {name: tensor for name, tensor in case.trained().items() if head in name},
        }[form],
        "opt": optimizer.state_dict(),
        "best": torch.tensor(0.5),
    }
    file = case.save("best.pt", content)
    assert ("error", "missing-key") not in case.findings(file, "--model", "base.json", "saved/adapter_config.json")
    if form != "filtered":
        case.assert_refuses("`classifier_state_dict.", file, model=False)
    assert {("drop", "opt"), ("drop", "best")} <= case.assert_repairs(file)


@pytest.mark.parametrize("extra", [torch.nn.Linear(4, 2), torch.ones(4, 4), [torch.ones(4)], {7: torch.ones(4)}])
def test_a_tensor_with_no_known_place_stops_the_repair(tmp_path, extra):
    case = Case(tmp_path, lora())
    case.assert_refuses("`extra", case.save("best.pt", {"state_dict": case.trained(), "extra": extra}))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("chosen", ["default", "french"])
def test_two_adapters_are_never_merged(tmp_path, nested, chosen):
    case = Case(tmp_path, lora(modules_to_save=["lm_head"]))
    case.model.add_adapter("french", lora(["v_proj"]))
    case.model.set_adapter("french")
    case.train()
    case.model.set_adapter(chosen)
    each = {name: peft.get_peft_model_state_dict(case.model, adapter_name=name) for name in ("default", "french")}
    kept = {name: tensor for name, tensor in case.model.state_dict().items() if "lora_" in name or "lm_head" in name}
    file = case.save("both.pt", each if nested else kept)
    case.assert_refuses("2 adapters, `default` and `french`", file)
    config = "saved/french/adapter_config.json" if chosen == "french" else "saved/adapter_config.json"
    changes = case.assert_repairs(file, "--adapter", chosen, config=config)
    other = "v_proj" if chosen == "default" else "q_proj"
    assert sum(action == "drop" and other in name for action, name in changes) == 4


@pytest.mark.parametrize(
    "config",
    [
        peft.IA3Config(target_modules=["q_proj"], feedforward_modules=[]),
        peft.LoHaConfig(target_modules=["q_proj"]),
        peft.LoKrConfig(target_modules=["q_proj"]),
        peft.OFTConfig(target_modules=["q_proj"]),
        peft.VeraConfig(target_modules=["q_proj"]),
        peft.AdaLoraConfig(target_modules=["q_proj"], total_step=10),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
    ],
    ids=lambda config: type(config).__name__,
)
def test_other_methods_are_named_and_left_alone(tmp_path, config):
    case = Case(tmp_path, config)
    pickled = case.save("adapter_model.bin", peft.get_peft_model_state_dict(case.model))
    for file in (pickled, "saved/adapter_model.safetensors"):
        report = case.run("check", file, "--model", "base.json")
        assert not [finding for finding in report["findings"] if file in finding["message"]]
        assert "knows only LoRA" in json.dumps(report["unchecked"])
        case.assert_refuses("LoRA", file)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_is_named_and_its_conversion_repairs(tmp_path):
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    case = Case(tmp_path, lora())
    torch.distributed.checkpoint.save({"model": case.trained(), "step": 7}, checkpoint_id=tmp_path / "dcp")
    for file in ("dcp/__0_0.distcp", "dcp/.metadata"):
        assert "distributed checkpoint" in json.dumps(case.run("check", file)["unchecked"])
        case.assert_refuses("distributed checkpoint", file)
    dcp_to_torch_save(tmp_path / "dcp", tmp_path / "whole.pt")
    case.assert_repairs("whole.pt")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_legacy_format_is_read_in_every_protocol(tmp_path, protocol):
    case = Case(tmp_path, lora())
    torch.save(case.trained(), tmp_path / "old.bin", pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    case.assert_repairs("old.bin")
