# An example. Paste your own plan over it, or drop files anywhere.
!pip install keras==3.13.2 keras-hub

import keras
import keras_hub
from keras.distribution import DeviceMesh, LayoutMap, ModelParallel

keras.config.set_floatx("bfloat16")
mesh = DeviceMesh((1, 8), ["batch", "model"])

rules = LayoutMap(mesh)
rules["token_embedding/embeddings"] = ("model", None)
rules["decoder_block.*attention.*(query|key|value).*kernel"] = (
    "model", None, None)
rules["decoder_block.*attention_output/kernel"] = ("model", None, None)
rules["decoder_block.*ffw_gating(_2)?/kernel"] = (None, "model")
rules["decoder_block.*ffw_linear/kernel"] = ("model", None)
keras.distribution.set_distribution(ModelParallel(layout_map=rules))

gemma = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
gemma.backbone.enable_lora(rank=4)
gemma.preprocessor.sequence_length = 512
