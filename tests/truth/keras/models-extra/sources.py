"""The models that `record_models.py` records: small, with odd sizes and unusual flags."""

import textwrap

DECODER = dict(vocabulary_size=101, num_layers=2, num_query_heads=6, num_key_value_heads=2)
DECODER |= dict(hidden_dim=26, intermediate_dim=35)
LLAMA = DECODER | dict(hidden_dim=28)
GEMMA = DECODER | dict(head_dim=10)
GEMMA3 = GEMMA | dict(image_size=None)
EXPERTS = LLAMA | dict(num_layers=3, num_experts=5, moe_intermediate_dim=9)
QWEN_MOE = EXPERTS | dict(shared_expert_intermediate_dim=11)
CLASSIC = dict(vocabulary_size=101, num_layers=2, num_heads=3, hidden_dim=18, intermediate_dim=35)
UNEVEN = CLASSIC | dict(hidden_dim=20, max_sequence_length=33)
VIT = dict(image_shape=(12, 8, 2), patch_size=4, num_layers=2, num_heads=3, hidden_dim=20, mlp_dim=35)
PALI = GEMMA | dict(image_size=12, vit_patch_size=4, vit_num_heads=2, vit_hidden_dim=14, vit_num_layers=2)
FALCON = dict(vocabulary_size=101, num_layers=2, num_attention_heads=3, hidden_dim=18, intermediate_dim=35)


class Code(str):
    """An argument that is written as it stands."""

    __repr__ = str.__str__


def call(name, sizes, **flags):
    return Code(f"keras_hub.models.{name}({', '.join(f'{k}={v!r}' for k, v in (sizes | flags).items())})")


def backbone(prefix, sizes, **flags):
    return f"model = {call(prefix + 'Backbone', sizes, **flags)}\n"


def task(prefix, kind, sizes, **flags):
    return f"model = {call(prefix + kind, dict(backbone=call(prefix + 'Backbone', sizes)), **flags)}\n"


VISION = dict(image_size=16, patch_size=4, pool_size=4, num_heads=2, hidden_dim=14, num_layers=2, intermediate_dim=19)

MODELS = {
    "gemma_odd": backbone("Gemma", GEMMA, use_post_ffw_norm=True, dropout=0.1, dtype="bfloat16"),
    "gemma_attention_norm": backbone("Gemma", GEMMA, use_post_attention_norm=True, dtype="mixed_bfloat16"),
    "gemma3_bare": backbone("Gemma3", GEMMA3, use_query_key_norm=False),
    "gemma3_embedding": backbone(
        "Gemma3", GEMMA3, is_embedding_model=True, pooling_intermediate_dim=9, embedding_dim=7
    ),
    "gemma3_vision": backbone(
        "Gemma3", GEMMA3, image_size=16, vision_encoder=call("Gemma3VisionEncoder", VISION, output_dim=26)
    ),
    "pali_gemma_odd": backbone("PaliGemma", PALI, vit_intermediate_dim=19, use_post_ffw_norm=True, vit_name="eye"),
    "pali_gemma_default": backbone("PaliGemma", PALI, use_post_attention_norm=True),
    "llama_odd": backbone("Llama", LLAMA, dropout=0.1),
    "llama3_tied": backbone("Llama3", LLAMA, tie_word_embeddings=True),
    "mistral_head": backbone("Mistral", LLAMA, head_dim=10),
    "mixtral_odd": backbone("Mixtral", LLAMA, num_experts=3, dropout=0.1),
    "phi3_odd": backbone("Phi3", LLAMA, dropout=0.1),
    "qwen_untied": backbone("Qwen", LLAMA, tie_word_embeddings=False),
    "qwen3_untied": backbone("Qwen3", LLAMA, head_dim=10, tie_word_embeddings=False),
    "qwen3_no_head": backbone("Qwen3", LLAMA, head_dim=None),
    "qwen_moe_tied": backbone("QwenMoe", QWEN_MOE, tie_word_embeddings=True, mlp_only_layers=[1]),
    "qwen_moe_step": backbone("QwenMoe", QWEN_MOE, decoder_sparse_step=2),
    "qwen_moe_first": backbone("QwenMoe", QWEN_MOE, mlp_only_layers=[0]),
    "qwen3_moe_step": backbone("Qwen3Moe", EXPERTS, decoder_sparse_step=2, head_dim=10, tie_word_embeddings=True),
    "qwen3_moe_dense": backbone("Qwen3Moe", EXPERTS, mlp_only_layers=[1]),
    "gpt_oss_odd": backbone("GptOss", LLAMA, num_experts=3, dropout=0.1),
    "bert_odd": backbone("Bert", UNEVEN, num_segments=3),
    "distil_bert_odd": backbone("DistilBert", UNEVEN),
    "roberta_odd": backbone("Roberta", UNEVEN),
    "deberta_v3_odd": backbone("DebertaV3", CLASSIC, bucket_size=7, max_sequence_length=33),
    "bart_odd": backbone("Bart", UNEVEN),
    "gpt2_odd": backbone("GPT2", UNEVEN),
    "opt_odd": backbone("OPT", UNEVEN, dropout=0),
    "bloom_odd": backbone("Bloom", CLASSIC, dropout=0.1),
    "falcon_odd": backbone("Falcon", FALCON, attention_dropout_rate=0.1),
    "t5_ungated": backbone("T5", CLASSIC, hidden_dim=20, use_gated_activation=False),
    "t5_wide": backbone("T5", CLASSIC, key_value_dim=11, tie_embedding_weights=False),
    "whisper_odd": backbone(
        "Whisper", CLASSIC, num_mels=5, max_encoder_sequence_length=31, max_decoder_sequence_length=13, dropout=0.1
    ),
    "vit_odd": backbone("ViT", VIT, patch_size=(3, 4), dropout_rate=0.1, attention_dropout=0.1),
    "vit_bare": backbone(
        "ViT", VIT, use_mha_bias=False, use_mlp_bias=False, use_class_token=False, use_patch_bias=False
    ),
    "task_causal": task("Gemma", "CausalLM", GEMMA),
    "task_bert": task("Bert", "TextClassifier", UNEVEN, num_classes=3),
    "task_roberta": task("Roberta", "TextClassifier", UNEVEN, num_classes=3, hidden_dim=9),
    "task_masked": task("DistilBert", "MaskedLM", UNEVEN),
    "task_vit": task("ViT", "ImageClassifier", VIT, num_classes=3, intermediate_dim=9),
}

PLAIN = {
    "convolutions": """
        model = keras.Sequential([
            keras.Input((21, 17, 6)),
            layers.Rescaling(1 / 255),
            layers.ZeroPadding2D(((1, 2), (0, 1))),
            layers.Conv2D(8, (3, 2), groups=2, dilation_rate=2),
            layers.BatchNormalization(scale=False),
            layers.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2),
            layers.PReLU(shared_axes=[1]),
            layers.SeparableConv2D(5, 2, depth_multiplier=3, use_bias=False),
            layers.Conv2DTranspose(4, 3, strides=2),
            layers.Conv2DTranspose(4, 3, 2, "same", output_padding=1),
            layers.MaxPooling2D(3, 2),
            layers.UpSampling2D((1, 2)),
            layers.Cropping2D(1),
            layers.GroupNormalization(2),
            layers.AveragePooling2D(2, padding="same"),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(7, dtype="float16"),
        ])
    """,
    "recurrent": """
        model = keras.Sequential(name="reader")
        model.add(keras.Input((9,), dtype="int32"))
        model.add(layers.Embedding(50, 6))
        model.add(layers.Conv1D(5, 3, padding="causal"))
        model.add(layers.Bidirectional(layers.LSTM(4, return_sequences=True)))
        model.add(layers.GRU(3, return_sequences=True))
        model.add(layers.GRU(3, return_sequences=True, reset_after=False))
        model.add(layers.TimeDistributed(layers.Dense(7)))
        model.add(layers.SimpleRNN(5, use_bias=False))
        model.add(layers.RepeatVector(4))
        model.add(layers.Permute((2, 1)))
        model.add(layers.Reshape((-1, 2)))
        model.add(layers.LayerNormalization(axis=[1, 2], center=False))
        model.add(layers.GlobalAveragePooling1D())
        model.add(layers.Normalization())
        model.add(layers.Dense(2, use_bias=False))
    """,
    "einsum": """
        inputs = keras.Input((5, 130))
        x = layers.EinsumDense("abc,cde->abde", (None, 3, 7), bias_axes="d", name="heads")(inputs)
        x = layers.EinsumDense("abcd,ecd->abe", (None, 9), bias_axes="e", name="mix")(x)
        x = layers.EinsumDense("...x,xy->...y", 11, bias_axes="y", name="wide")(x)
        x = layers.RMSNormalization()(x)
        model = keras.Model(inputs, layers.Dense(3, name="last")(x))
    """,
    "branches": """
        tokens = keras.Input((None,), dtype="int32")
        image = keras.Input(shape=(8, 8, 3))
        shared = layers.Dense(12, name="shared")
        text = layers.Embedding(40, 12)(tokens)
        patches = layers.Reshape((16, 10))(layers.Conv2D(10, 2, 2)(image))
        mixed = layers.MultiHeadAttention(3, 5, value_dim=4, dropout=0.1, output_shape=12)(value=patches, query=text)
        mixed = layers.GroupQueryAttention(4, 6, 2, use_bias=False)(mixed, text)
        x = layers.add([shared(mixed), shared(text)])
        x = layers.concatenate([layers.GlobalMaxPooling1D()(x), layers.Flatten()(patches)])
        x = layers.Dropout(0.1)(keras.activations.relu(x))
        model = keras.Model(inputs=[tokens, image], outputs=[layers.Dense(2)(x), layers.Dense(1)(x)])
    """,
    "nested": """
        ready = keras.Sequential([keras.Input((6,)), layers.Dense(5)], name="ready")
        late = keras.Sequential([layers.Dense(4), layers.BatchNormalization()])
        inner = keras.Input((4,))
        graph = keras.Model(inner, layers.Dense(3)(inner), name="graph")
        model = keras.Sequential([keras.Input((6,)), ready, late, graph, layers.Dense(2)])
    """,
    "stack_in_graph": """
        inputs = keras.Input((6,))
        stack = keras.Sequential([layers.Dense(n) for n in (5, 4)], name="stack")
        model = keras.Model(inputs, layers.Dense(2)(stack(inputs)))
    """,
    "built_later": """
        model = keras.Sequential([layers.Dense(5, lora_rank=2), layers.Dense(3)])
        model.build((None, 7))
    """,
    "hub_layers": """
        inputs = keras.Input((None,), dtype="int32")
        x = keras_hub.layers.TokenAndPositionEmbedding(50, 16, 12)(inputs)
        encoded = keras_hub.layers.TransformerEncoder(20, 3)(x)
        x = keras_hub.layers.TransformerDecoder(intermediate_dim=20, num_heads=2)(x)
        x = keras_hub.layers.TransformerDecoder(intermediate_dim=20, num_heads=2)(x, encoded)
        model = keras.Model(inputs, layers.Dense(50)(x))
    """,
}
MODELS |= {name: textwrap.dedent(source).lstrip() for name, source in PLAIN.items()}

HUB = dict(vocab_size=101, num_hidden_layers=2, num_attention_heads=6, hidden_size=24, intermediate_size=35)
HUB_DECODER = HUB | dict(num_key_value_heads=2, head_dim=10, rope_theta=1e4, rms_norm_eps=1e-6, dtype="bfloat16")
HUB_DECODER |= dict(tie_word_embeddings=True, sliding_window=8, use_sliding_window=False)
HUB_EXPERTS = HUB_DECODER | dict(num_experts_per_tok=2, output_router_logits=False, router_aux_loss_coef=0.1)
HUB_QWEN = HUB_EXPERTS | dict(num_experts=3, moe_intermediate_size=9, norm_topk_prob=False, decoder_sparse_step=1)
HUB_CLASSIC = HUB | dict(max_position_embeddings=33, hidden_dropout_prob=0.1, dropout=0.1)
HUB_VISION = HUB | dict(image_size=16, patch_size=4, hidden_size=18)
CONVERTED = {
    "gemma": HUB_DECODER,
    "gemma2": HUB_DECODER | dict(query_pre_attn_scalar=10, final_logit_softcapping=30, attn_logit_softcapping=50),
    "gemma3_text": HUB_DECODER,
    "gemma3": dict(text_config=HUB_DECODER, vision_config=HUB_VISION),
    "paligemma": dict(
        text_config=HUB_DECODER | dict(num_image_tokens=16), vision_config=HUB_VISION, image_token_index=99
    ),
    "llama": HUB_DECODER,
    "mistral": HUB_DECODER,
    "mixtral": HUB_EXPERTS | dict(num_local_experts=3),
    "gpt_oss": HUB_EXPERTS | dict(num_local_experts=3),
    "qwen3": HUB_DECODER,
    "qwen2": HUB_DECODER,
    "qwen2_moe": HUB_QWEN | dict(shared_expert_intermediate_size=11, mlp_only_layers=[0]),
    "qwen3_moe": HUB_QWEN | dict(mlp_only_layers=[0]),
    "bert": HUB_CLASSIC | dict(type_vocab_size=5),
    "roberta": HUB_CLASSIC,
    "bart": HUB_CLASSIC | dict(encoder_attention_heads=6, d_model=24, encoder_ffn_dim=35),
    "distilbert": dict(
        vocab_size=101, n_layers=2, n_heads=3, dim=18, hidden_dim=35, dropout=0.1, max_position_embeddings=33
    ),
    "gpt2": dict(vocab_size=101, n_layer=2, n_head=3, n_embd=18, n_inner=35, resid_pdrop=0.1, n_positions=33),
    "vit": HUB_VISION | dict(hidden_dropout_prob=0, attention_probs_dropout_prob=0, qkv_bias=False),
}
CONVERTED = {f"hub_{kind}": dict(model_type=kind) | config for kind, config in CONVERTED.items()}

# The model, its quantization, the LoRA rank and the targets.
ADAPTED = [
    ("gemma_odd", None, 3, None),
    ("gemma_odd", "int8", 3, None),
    ("llama_odd", "int4", 2, ["token_embedding", "attention_output", "feedforward_gate_dense"]),
    ("llama_odd", None, 2, ["token_embedding", "feedforward_layernorm", "missing"]),
    ("qwen_untied", "int8", 2, None),
    ("pali_gemma_odd", None, 2, None),
    ("gemma3_vision", None, 2, ["embedding_conv", "position_embedding", "key"]),
    ("gpt2_odd", None, 2, ["position_embedding", "key"]),
    ("bloom_odd", None, 2, None),
    ("t5_wide", None, 2, None),
    ("task_bert", None, 2, None),
    ("einsum", "int8", 2, ["mix", "last"]),
    ("einsum", "int4", 0, None),
    ("convolutions", None, 2, ["conv2d", "depthwise_conv2d", "separable_conv2d", "conv2d_transpose", "dense"]),
]
