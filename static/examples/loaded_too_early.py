import keras
import keras_hub
from keras.distribution import DeviceMesh, LayoutMap, ModelParallel

llama = keras_hub.models.Llama3CausalLM.from_preset("llama3_8b_en")

mesh = DeviceMesh((1, 8), ["batch", "model"])

rules = LayoutMap(mesh)
rules["token_embedding/embeddings"] = ("model", None)
rules["token_embedding/reverse_embeddings"] = (None, "model")
rules[".*attention/(query|key|value)/kernel"] = (None, "model", None)
rules[".*attention_output/kernel"] = ("model", None, None)
rules[".*(intermediate|gate)_dense/kernel"] = (None, "model")
rules[".*feedforward_output_dense/kernel"] = ("model", None)
keras.distribution.set_distribution(ModelParallel(layout_map=rules))

llama.backbone.enable_lora(rank=8)
llama.fit(reviews, batch_size=4)
