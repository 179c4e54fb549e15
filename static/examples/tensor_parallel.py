# torchrun --nproc_per_node 8 tensor_parallel.py
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained(
    "Qwen/Qwen2.5-7B",
    dtype=torch.bfloat16,
    tp_plan="auto",
)
adapters = LoraConfig(r=16, target_modules=["q_proj", "o_proj"])
model = get_peft_model(model, adapters)
