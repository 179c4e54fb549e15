import keras
import keras_hub
from keras.distribution import DeviceMesh, LayoutMap, ModelParallel

mesh = DeviceMesh((1, 8), ["batch", "model"])

rules = LayoutMap(mesh)
rules["token_embedding/embeddings"] = ("model", None)
rules[".*attention/query/kernel"] = ("model", None, None)
rules[".*attention/(key|value)/kernel"] = ("model", None, None)
rules[".*attention_output/kernel"] = ("model", None, None)
rules[".*ffw_gating(_2)?/kernel"] = (None, "model")
rules[".*ffw_linear/kernel"] = ("model", None)
keras.distribution.set_distribution(ModelParallel(layout_map=rules))

gemma = keras_hub.models.GemmaCausalLM.from_preset("gemma_2b_en")
gemma.backbone.enable_lora(rank=8)
