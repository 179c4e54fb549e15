"""Seeded random layout maps for a list of variables, in the spellings that people use."""

import re

MESHES = [
    {"batch": 1, "model": 8},
    {"batch": 2, "model": 4},
    {"data": 4, "tp": 2},
    {"model": 8},
    {"batch": 1, "model": 3},
    {"dp": 2, "fsdp": 2, "tp": 2},
    {"batch": 1, "model": 6},
]


def key_for(path, random):
    parts = path.split("/")
    leaf, layer = parts[-1], parts[-2] if len(parts) > 1 else ""
    numbered = re.sub(r"_\d+/", lambda _: random.choice([r"_\d+/", "_[0-9]+/", ".*/", r"_\d{1,2}/"]), path, count=1)
    return random.choice(
        [
            path,
            numbered,
            rf"\A{numbered}\Z",
            f"^.*{layer}/{leaf}$",
            f".*{layer}.*{leaf}",
            f".*{layer}.{leaf}",
            f".*{layer}/.*{leaf}.*",
            f"{layer}/{leaf}",
            f"(.*/)?{layer}/{leaf}",
            f"(?!.*lora).*{layer}/.*{leaf}",
            rf".*{layer}/\w*(?<!lora_){leaf}\w*",
            f"(?i).*{layer.upper()}/{leaf}",
            f"(?P<block>.*)/{layer}/(?:{leaf}|bias)",
            f".*(query|key|value).*{leaf}",
            f".*/{leaf}",
        ]
    )


def spec_for(shape, axes, random):
    spec = [None] * max(0, len(shape) + random.choice([0] * 12 + [-1, -1, 1]))
    for axis in random.sample(axes, random.randint(1, len(axes))):
        if spec:
            spec[random.randrange(len(spec))] = axis
    if spec and random.random() < 0.05:
        spec[random.randrange(len(spec))] = random.choice([*axes, "modle", tuple(axes)])
    return tuple(spec)


def layout_source(variables, random):
    """Return the source of a plan, and the number of devices that it needs."""
    mesh = random.choice(MESHES)
    chosen = random.sample(variables, min(len(variables), random.randint(1, 5)))
    rules = {key_for(v.path, random): spec_for(v.shape, list(mesh), random) for v in chosen}
    layout = random.choice(["{}", "{}", "D.TensorLayout({})", "D.TensorLayout({}, mesh)"]).format
    entries = "".join(f"    {key!r}: {layout(repr(spec))},\n" for key, spec in rules.items())
    pairs = "".join(f"    ({key!r}, {layout(repr(spec))}),\n" for key, spec in rules.items())
    body = random.choice(
        [
            "".join(f"rules[{key!r}] = {layout(repr(spec))}\n" for key, spec in rules.items()),
            f"rules.update({{\n{entries}}})\n",
            f"for key, spec in [\n{pairs}]:\n    rules[key] = spec\n",
        ]
    )
    devices = 1
    for size in mesh.values():
        devices *= size
    head = f"D = keras.distribution\nrules = D.LayoutMap(mesh := D.DeviceMesh({tuple(mesh.values())}, {list(mesh)}))\n"
    return f"{head}{body}D.set_distribution(D.ModelParallel(layout_map=rules))\n", devices
