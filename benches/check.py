"""Times `shardlens check` as a whole process, beside Keras, and prints Markdown tables.

    benches/check.py target/release/shardlens KERAS_PYTHON

Each time is the median of several runs, from start to exit. Memory is the peak resident size that GNU time reports.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRUTH = ROOT / "tests/truth"
GEMMA = TRUTH / "keras/models/gemma_7b.config.json"
HEAD = 'mesh = keras.distribution.DeviceMesh((1, 8), ("batch", "model"))\nrules = keras.distribution.LayoutMap(mesh)\n'
RULE = 'rules[".*(query|key|value)/kernel"] = ("model", None, None)\n'

Command = list[object]


def measure(command: Command, runs: int) -> tuple[float, str]:
    """The median seconds, and what the command printed."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times), done.stdout or done.stderr


def peak_mib(command: Command) -> float:
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, command)], capture_output=True, text=True)
    return int(done.stderr.split()[-1]) / 1024


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.written = binary, folder, 0

    def file(self, text: str, ending: str = "") -> Path:
        self.written += 1
        path = self.folder / f"input{self.written}{ending}"
        path.write_text(text)
        return path

    def check(self, *arguments: object) -> Command:
        return [self.binary, "check", *arguments, "--format", "json"]

    def gemma(self, layers: int) -> Path:
        config = json.loads(GEMMA.read_text())
        config["config"]["num_layers"] = layers
        return self.file(json.dumps(config))

    def against_keras(self, python: Path) -> None:
        print("| Gemma 7B with LoRA | shardlens | Peak memory | Keras | Ratio |\n|---|--:|--:|--:|--:|")
        cases = {case["id"]: case for case in map(json.loads, (TRUTH / "keras/cases.jsonl").read_text().splitlines())}
        for name, case in [("Sound plan", "reported-lora-fix"), ("Broken plan, with its fix", "reported-lora-rank")]:
            plan = self.file(cases[case]["layout"])
            command = self.check(plan, "--model", GEMMA, "--devices", 8, "--lora-rank", 8)
            ours, report = measure(command, 101)
            theirs, failing = measure([python, ROOT / "benches/peers/keras_verdict.py", plan, GEMMA, 8, 8], 3)
            assert int(failing) == sum(v["shard_shape"] is None for v in json.loads(report)["variables"])
            print(
                f"| {name} | {ours * 1e3:.1f} ms | {peak_mib(command):.0f} MiB | {theirs:.2f} s | {theirs / ours:.0f} |"
            )

    def large(self) -> None:
        auto, lora = self.file('tp_plan = "auto"'), ["--devices", 8, "--lora-rank", 8]
        image = {"output_type": "display_data", "data": {"image/png": "A" * 500_000}}
        cells = [{"cell_type": "code", "source": "plot()", "outputs": [image]}] * 100
        notebook = self.file(json.dumps({"cells": [*cells, {"cell_type": "code", "source": HEAD + RULE}]}), ".ipynb")
        llama, deepseek = (TRUTH / f"torch/models/{name}.config.json" for name in ["llama_3_1_405b", "deepseek_v3"])
        suggest: Command = [self.binary, "suggest", "--mesh", "batch=1,model=8", "--lora-rank", 8, "--model"]
        explore: Command = [self.binary, "explore", "--lora-rank", 8, "--model"]
        commands = {
            "Llama 405B with LoRA, `tp_plan`": self.check(auto, "--model", llama, *lora),
            "DeepSeek-V3, `tp_plan`": self.check(auto, "--model", deepseek, "--devices", 8),
            "A 50 MB notebook": self.check(notebook, "--model", GEMMA),
            "`suggest`, Gemma 7B": [*suggest, GEMMA],
            "`suggest`, Qwen3 30B-A3B": [*suggest, TRUTH / "keras/models/qwen3_moe_30b.config.json"],
            "`explore`, Llama 70B with LoRA": [*explore, "meta-llama/Llama-3.1-70B"],
            "`explore`, Gemma 2 27B in Keras": [*explore, "gemma2_27b_en"],
        }
        print("\n| Input | Time | Peak memory |\n|---|--:|--:|")
        for name, command in commands.items():
            seconds, printed = measure(command, 11)
            assert not printed.startswith("error"), printed
            print(f"| {name} | {seconds * 1e3:.0f} ms | {peak_mib(command):.0f} MiB |")

    def scaling(self) -> None:
        def rules(count: int) -> str:
            return "".join(f'rules[".*block_{n}/attention/query/kernel"] = ("model",)\n' for n in range(count))

        def lines(count: int) -> str:
            return "!pip list\n" + "".join(f"row{n} = clean(rows[{n}], limit={n})\n" for n in range(count))

        plan = self.file(HEAD + RULE)
        sized: dict[str, tuple[int, Callable[[int], Command]]] = {
            "Blocks, of 9 variables each": (1000, lambda n: self.check(plan, "--model", self.gemma(n))),
            "Rules": (100, lambda n: self.check(self.file(HEAD + rules(n)), "--model", GEMMA)),
            "Lines of notebook": (3000, lambda n: self.check(self.file(lines(n) + HEAD + RULE), "--model", GEMMA)),
            "Devices": (1000, lambda n: self.check(plan, "--model", GEMMA, "--mesh", f"batch={n // 8},model=8")),
        }
        print("\n| Ten times the | From | Time | Peak memory |\n|---|--:|--:|--:|")
        for name, (size, command) in sized.items():
            commands = [command(size), command(10 * size)]
            times = " to ".join(f"{measure(each, 7)[0] * 1e3:.0f}" for each in commands)
            memory = " to ".join(f"{peak_mib(each):.0f}" for each in commands)
            print(f"| {name} | {size:,} | {times} ms | {memory} MiB |")

    def refusals(self) -> None:
        texts = [
            "while True:\n    x = [1, 2]",
            "for i in range(10**12):\n    n = i",
            "for i in range(10**12):\n    Layer(i)",
            "s = 'ab'\nwhile True:\n    s += s",
            "def f():\n    f()\nf()",
            "x = " + "(" * 100_000,
            "[" * 100_000,
            "fsdp_config: " + "[" * 100_000,
            "distributed_type: FSDP\na0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            HEAD + r"rules[r'(.*)*(.*)*(.*)*\1(?=x)'] = ()",
        ]
        commands = [self.check(self.file(text), "--model", GEMMA) for text in texts]
        commands.append(self.check("--model", self.gemma(10**9)))
        results = [measure(command, 1) for command in commands]
        assert all(" limit of " in printed or '"incomplete"' in printed for _, printed in results)
        slowest, most = max(seconds for seconds, _ in results), max(map(peak_mib, commands))
        print(
            f"\n{len(commands)} inputs past a limit are refused or left incomplete, "
            f"in at most {slowest:.2f} s and {most:.0f} MiB."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("keras_python", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.binary, Path(folder))
        bench.against_keras(arguments.keras_python)
        bench.large()
        bench.scaling()
        bench.refusals()


if __name__ == "__main__":
    main()
