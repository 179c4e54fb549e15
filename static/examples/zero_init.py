# deepspeed --num_gpus 8 zero_init.py
!pip install peft==0.11.1 deepspeed==0.14.2

import deepspeed
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

ds_config = {
    "train_micro_batch_size_per_gpu": 1,
    "bf16": {"enabled": True},
    "zero_optimization": {"stage": 3},
}
adapters = LoraConfig(r=8, target_modules=["q_proj", "v_proj"])

with deepspeed.zero.Init(config_dict_or_path=ds_config):
    model = AutoModelForCausalLM.from_pretrained("meta-llama/Llama-2-7b-hf")
    model = get_peft_model(model, adapters)

engine, *_ = deepspeed.initialize(model=model, config=ds_config)
