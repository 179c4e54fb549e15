// Starts the module, in the page and in its workers.

/** Starts the module, in a worker or in the page. A call into a part that it lacks throws that part's name. */
function instantiate(module) {
  wasm_bindgen.gates = {};
  for (const { module: part, name } of WebAssembly.Module.imports(module)) {
    if (part.includes("/")) continue;
    (wasm_bindgen.gates[part] ??= {})[name] = () => {
      throw { part };
    };
  }
  return wasm_bindgen({ module_or_path: module });
}

/** Runs inside each worker, after wasm-bindgen's glue. The first message is the compiled module. */
function serve() {
  onmessage = ({ data: module }) => {
    const ready = instantiate(module);
    onmessage = async ({ data: { request, parts } }) => {
      try {
        const primary = await ready;
        for (const part of parts) new WebAssembly.Instance(part, { primary });
        postMessage(wasm_bindgen.answer(request, (...steps) => postMessage({ steps })));
      } catch (error) {
        postMessage(error?.part ? error : String(error));
      }
    };
  };
}

/** A worker that answers one request at a time, and is replaced whenever it fails or is stopped. */
class Engine {
  #module;
  #source;
  #loader;
  #worker;
  /** How many of the parts that have arrived the worker has. */
  #given;
  #pending;
  /** Set where the host forbids workers. Answers then come from the page's own thread. */
  #inPage = false;

  constructor(module, source, loader) {
    this.#module = module;
    this.#source = source;
    this.#loader = loader;
  }

  start() {
    if (this.#worker || this.#inPage) return;
    try {
      this.#worker = new Worker(this.#source);
      this.#given = 0;
      this.#worker.onmessage = ({ data }) => (data.steps ? this.#pending?.progress(...data.steps) : this.#settle(data));
      this.#worker.onerror = (event) => {
        event.preventDefault();
        this.#inPage = true;
        this.#send();
      };
      this.#worker.postMessage(this.#module);
    } catch {
      this.#inPage = true;
    }
  }

  ask(request, progress) {
    return new Promise((resolve, reject) => {
      this.#pending = { request, progress, resolve, reject };
      this.start();
      this.#send();
    });
  }

  stop() {
    if (!this.#inPage) this.#settle("stopped");
  }

  #send() {
    if (!this.#pending) return;
    if (!this.#inPage) {
      const parts = this.#loader.arrived.slice(this.#given);
      this.#given += parts.length;
      return this.#worker.postMessage({ request: this.#pending.request, parts });
    }
    // The page's own instance cannot be replaced, so it must never come to a closed gate.
    setTimeout(async () => {
      try {
        await this.#loader.joinAll();
      } catch (error) {
        return this.#settle({ unloaded: error });
      }
      try {
        this.#settle(wasm_bindgen.answer(this.#pending.request, () => {}));
      } catch (error) {
        this.#settle(String(error));
      }
    });
  }

  /** An answer is bytes. A failure is text, or says which `part` is lacking, or why one is `unloaded`. */
  #settle(answer) {
    const pending = this.#pending;
    this.#pending = null;
    if (answer instanceof Uint8Array) return pending?.resolve(answer);
    // What it has sent meanwhile must not pass for the next worker's answer.
    if (this.#worker) this.#worker.onmessage = null;
    this.#worker?.terminate();
    this.#worker = null;
    pending?.reject(answer);
  }
}

/** Gives the module's exports. However many elements ask, it is fetched once. */
const load = once(async () => {
  const [module, glue] = await Promise.all([compile("shardlens_bg.wasm"), loadGlue()]);
  const source = URL.createObjectURL(new Blob([`${glue}\n${instantiate}\n(${serve})();`], { type: "text/javascript" }));
  const loader = new Loader(module);
  const engines = Array.from({ length: 3 }, () => new Engine(module, source, loader));
  engines[0].start();
  loader.primary = await instantiate(module);
  wasm_bindgen.connect(...engines, loader);
  return wasm_bindgen;
});

/** Milliseconds until a failed start is tried again. The wait doubles, up to the second figure. */
const RETRY = [2000, 60_000];

/**
 * Calls `start` until it succeeds or `signal` aborts, and gives its result.
 * Meanwhile a message stands at the end of `place`, with `comfort` in it and a button that tries again at once.
 */
async function persist(start, place, comfort, signal) {
  const message = Object.assign(document.createElement("p"), { className: "loading", role: "alert" });
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Try again now" });
  const text = new Text();
  message.append(text, button);
  try {
    for (let wait = RETRY[0]; !signal?.aborted; wait = Math.min(2 * wait, RETRY[1])) {
      try {
        return await start();
      } catch (error) {
        const said = `shardlens could not start: ${error.message ?? error}. ${comfort} It will try again. `;
        // A screen reader would repeat the same words at each attempt.
        if (text.data !== said) text.data = said;
        if (!message.isConnected) place.append(message);
        await new Promise((resolve) => setTimeout((button.onclick = resolve), wait));
      }
    }
  } finally {
    message.remove();
  }
}
