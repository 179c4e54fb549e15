#!/bin/bash
pip install peft==0.11.1 transformers~=4.41.0
CUDA_VISIBLE_DEVICES=0,1 torchrun --nnodes 1 --nproc_per_node=2 tune.py --rank 8 --deepspeed ds.json
accelerate launch --num_processes 2 --use_fsdp tune.py
GPUS=2
ARGS=(--lora_r 8 --lora_target_modules '["q_proj","v_proj"]')
ARGS+=(--bf16)
srun --nodes 1 bash -c "deepspeed --hostfile hosts --num_gpus ${GPUS} tune.py" "${ARGS[@]}" --tag $(date) 2>&1 | tee log; echo done
