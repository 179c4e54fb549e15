import keras
import keras_hub

mesh = keras.distribution.DeviceMesh((1, 8), ["batch", "model"], keras.distribution.list_devices())
layout_map = keras.distribution.LayoutMap(mesh)
layout_map["decoder_block.*attention.*(query|key|value).*kernel"] = ("model", None, None)
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))

gemma = keras_hub.models.GemmaCausalLM.from_preset("gemma_7b_en")
gemma.backbone.enable_lora(rank=8)
