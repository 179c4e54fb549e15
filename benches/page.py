"""Times the playground in Chromium, and prints a Markdown table. Run scripts/bundle first.

It needs the packages of tests/browser/requirements.txt. A keystroke is timed from its key event until the page shows
the verdict for the new text. Each one breaks or mends a rule, so that each changes the verdict. A second table
says where that time goes.
"""

import statistics
import sys
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/browser"))
from harness import GEMMA, Lens, Site, fragment, launch, state  # noqa: E402

LOADS, KEYSTROKES, PAUSE_MS = 9, 80, 120

LLAMA = """\
import keras
import keras_hub

mesh = keras.distribution.DeviceMesh((8, 8), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map["token_embedding/(reverse_)?embeddings"] = ("model", "batch")
layout_map[".*attention/(query|key|value)/kernel"] = ("batch", "model", None)
layout_map[".*attention_output/kernel"] = ("model", None, "batch")
layout_map[".*(intermediate|gate)_dense/kernel"] = ("batch", "model")
layout_map[".*feedforward_output_dense/kernel"] = ("model", "batch")
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))

llama = keras_hub.models.Llama3CausalLM.from_preset("hf://meta-llama/Llama-3.1-405B")
llama.backbone.enable_lora(rank=16)
"""

CHORE = """\
def prepare_{0}(path, limit=1000):
    rows = []
    with open(path) as file:
        for line in file:
            record = json.loads(line)
            rows.append(f"Question: {{record['text']}}\\nAnswer: {{record['label']}}")
    return rows[:limit]

data_{0} = prepare_{0}("part-{0}.jsonl")
print(len(data_{0}), data_{0}[:2])
"""

# The stretches between the moments that STOPWATCH and WORKER_STOPWATCH note.
STAGES = ["Browser takes the key", "Page sends the text", "To the worker", "Analysis", "From the worker", "Drawing"]

# Notes when the worker starts and ends each answer, on the clock that it shares with the page.
WORKER_STOPWATCH = """() => {
    const [answer, now] = [wasm_bindgen.answer, () => performance.timeOrigin + performance.now()];
    self.answers = [];
    wasm_bindgen.answer = (...given) => {
        const [start, bytes] = [now(), answer(...given)];
        answers.push([start, now()]);
        return bytes;
    };
}"""

# Notes in `times` how long after each key, or after the start of navigation, the page settled, and in `moments` when
# the key came, the input event, the request and the answer that followed it, and the verdict.
STOPWATCH = """
window.times = [];
window.moments = [];
let start = 0, steps = [];
const note = (place) => steps.length === place && steps.push(performance.now());
addEventListener("keydown", (event) => { steps = [start = event.timeStamp]; }, true);
addEventListener("input", () => note(1), true);
Worker = class extends Worker {
    constructor(source) {
        super(source);
        this.addEventListener("message", () => note(3));
    }
    postMessage(message) {
        note(2);
        super.postMessage(message);
    }
};
new MutationObserver(() => {
    if (start === null || !document.querySelector('.app[data-busy="false"]')) return;
    times.push(performance.now() - start);
    note(4);
    if (steps.length === 5) moments.push(steps.map((time) => performance.timeOrigin + time));
    start = null;
}).observe(document, { subtree: true, attributeFilter: ["data-busy"] });
"""

TIMED_CLICK = """button => new Promise((resolve) => {
    const start = performance.now();
    new MutationObserver(() => document.querySelector(".proof .chart") && resolve(performance.now() - start))
        .observe(document, { subtree: true, childList: true });
    button.click();
})"""


def notebook() -> str:
    """The Gemma plan amid the chores of a 300-line notebook."""
    cells = [CHORE.format(number) for number in range(26)]
    cells.insert(3, GEMMA)
    return "".join(f"# %% cell {number}\n{cell}" for number, cell in enumerate(cells, 1))


def first_verdict(browser: Browser, site: Site) -> float:
    with browser.new_context() as context:
        context.add_init_script(STOPWATCH)
        page = context.new_page()
        page.goto(site.url)
        return float(page.wait_for_function("times[0]", polling=100).json_value())


def stages(moments: list[float], answers: list[list[float]]) -> list[float]:
    """The length of each of STAGES, in one keystroke."""
    key, typed, sent, received, drawn = moments
    started, ended = min(answers, key=lambda answer: abs(answer[0] - sent) + abs(answer[1] - received))
    return [end - start for start, end in pairwise([key, typed, sent, started, ended, received, drawn])]


def keystrokes(browser: Browser, site: Site, text: str) -> tuple[list[float], list[list[float]]]:
    """The time of each keystroke, and its stages."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.add_init_script(STOPWATCH)
        page = context.new_page()
        page.goto(site.url + fragment(state({"plan.py": text})))
        lens = Lens(page)
        lens.rows.first.wait_for()
        lens.select("attention_output")
        page.keyboard.press("ArrowRight")
        worker = page.workers[0]
        worker.evaluate(WORKER_STOPWATCH)
        for index in range(KEYSTROKES):
            page.wait_for_timeout(PAUSE_MS)
            page.evaluate("times.length = 0")
            page.keyboard.press("Backspace" if index % 2 else "x")
            page.wait_for_function("times.length && (window.all ??= []).push(times[0])", polling=50)
        answers = worker.evaluate("answers")
        return page.evaluate("all"), [stages(moments, answers) for moments in page.evaluate("moments")]


def proof(browser: Browser, site: Site) -> float:
    """From the first click to the result, with the start of its worker and the loading of its code."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(site.url + fragment(state({"plan.py": GEMMA.replace("value).*kernel", "value)/kernel")})))
        return float(Lens(page).button("Run the small model").evaluate(TIMED_CLICK))


def main() -> None:
    with sync_playwright() as playwright, Site() as site:
        browser = launch(playwright)
        texts = {"Llama 405B with LoRA": LLAMA, "300-line notebook": notebook()}
        typed = {name: keystrokes(browser, site, text) for name, text in texts.items()}
        rows = {
            "First verdict, from an empty cache": [first_verdict(browser, site) for _ in range(LOADS)],
            **{f"Keystroke, {name}": times for name, (times, _) in typed.items()},
            "Prove it, Gemma 7B on 8 devices": [proof(browser, site) for _ in range(LOADS)],
        }
        print(f"Chromium {browser.version}\n\n| | Median | 90th percentile |\n|---|--:|--:|")
        site.shutdown()
    for name, times in rows.items():
        print(f"| {name} | {statistics.median(times):.1f} ms | {statistics.quantiles(times, n=10)[-1]:.1f} ms |")
    print(f"\n| Median of each stage | {' | '.join(STAGES)} |\n|---|{'--:|' * len(STAGES)}")
    for name, (_, each) in typed.items():
        medians = (f"{statistics.median(stage):.1f} ms" for stage in zip(*each, strict=True))
        print(f"| {name} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
