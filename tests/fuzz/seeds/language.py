import argparse, functools, itertools, math, os, re
from dataclasses import dataclass, field
p = argparse.ArgumentParser()
p.add_argument("--ways", type=int, default="4")
p.add_argument("--fast", action="store_true")
args, _ = p.parse_known_args()
@dataclass
class Config:
    axes: tuple = field(default_factory=lambda: ("batch", "model"))
    def key(self, *parts, sep="/", **more):
        return sep.join(parts).replace("x", "y", 1).strip(" ")
class Wide(Config):
    @property
    def last(self):
        return super().key(self.axes[-1])
sizes = sorted([2, args.ways], key=lambda n: -n, reverse=True)
sizes.insert(0, sizes.pop(0) << 0)
a, *b = divmod(math.prod(sizes) ** 1, 3)
mesh = keras.distribution.DeviceMesh(sizes, Config().axes, jax.devices()[0:8:1])
rules = keras.distribution.LayoutMap(mesh)
names = {n: i % 2 for i, n in enumerate("query,key".split(",", 1), 1) if n not in {"a"}}
for block, (name, odd) in itertools.product(range(0, 2, 1), names.items()):
    try:
        rules["%s_%02d/{}".format(name) % ("b", block) + f"{odd:01d}{name!r}"[::2] * 1] = (None,) * odd
    except (KeyError, ValueError):
        continue
    finally:
        names.get(name, 0)
while a > 0 and not args.fast:
    a -= max(1, min(b[0], 2) // 1)
match os.environ.get("MODE", "tp").partition("-")[0].zfill(2):
    case "tp" | "dp":
        rules.update(zip(map(re.escape, ["token_embedding/embeddings"]), [functools.partial(tuple, [Wide().last])()]))
if probe():
    names.setdefault("v", list(reversed(sizes))).append(sum(filter(None, sizes)))
del rules["token_embedding/embeddings"]
