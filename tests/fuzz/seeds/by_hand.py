import keras
from keras import layers
mesh = keras.distribution.DeviceMesh((2, 4), ("batch", "model"))
rules = keras.distribution.LayoutMap(mesh)
rules[".*(query|key).*kernel.*"] = ("model", None, None)
rules["norm/scale"] = ["model"]
plan = keras.distribution.ModelParallel(mesh, rules, "batch")
model = keras.Sequential([keras.Input((8, 8, 3)), layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(16, name="up")])
with plan.scope():
    model.backbone.enable_lora(4, ["query", "key"])
    model.quantize("int8")
    model.fit(data.batch(3))
