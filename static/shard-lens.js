// Loads the Wasm module, starts its workers, and defines <shard-lens>. It also starts the playground
// itself, on a page that has #shardlens-page. All that it fetches lies in the same folder as it does.
(() => {
  "use strict";
  if (customElements.get("shard-lens")) return;

  const script = document.currentScript ?? document.querySelector('script[src*="shard-lens.js"]');
  const beside = (name) => new URL(name, script.src).href;
  // A site with instant navigation changes its address later, and with it the meaning of a relative `src`.
  const folder = script.src && {
    glue: beside("shardlens.js"),
    wasm: beside("shardlens_bg.wasm"),
    styles: beside("shard-lens.css"),
    page: beside("index.html"),
  };

  /** Runs inside each worker, after wasm-bindgen's glue. The first message is the compiled module. */
  function serve() {
    onmessage = ({ data: module }) => {
      const ready = wasm_bindgen({ module_or_path: module });
      onmessage = ({ data: request }) =>
        ready.then(() => wasm_bindgen.answer(request)).then(postMessage, (error) => postMessage(String(error)));
    };
  }

  /** A worker that answers one request at a time, and is replaced whenever it fails or is stopped. */
  class Engine {
    #module;
    #source;
    #worker;
    #pending;
    /** Set where the host forbids workers. Answers then come from the page's own thread. */
    #inPage = false;

    constructor(module, source) {
      this.#module = module;
      this.#source = source;
    }

    start() {
      if (this.#worker || this.#inPage) return;
      try {
        this.#worker = new Worker(this.#source);
        this.#worker.onmessage = ({ data }) => this.#settle(data);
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

    ask(request) {
      return new Promise((resolve, reject) => {
        this.#pending = { request, resolve, reject };
        this.start();
        this.#send();
      });
    }

    stop() {
      if (!this.#inPage) this.#settle("stopped");
    }

    #send() {
      if (!this.#pending) return;
      if (!this.#inPage) return this.#worker.postMessage(this.#pending.request);
      setTimeout(() => {
        try {
          this.#settle(wasm_bindgen.answer(this.#pending.request));
        } catch (error) {
          this.#settle(String(error));
        }
      });
    }

    /** An answer is bytes, and a failure is text. */
    #settle(answer) {
      const pending = this.#pending;
      this.#pending = null;
      if (typeof answer !== "string") return pending?.resolve(answer);
      this.#worker?.terminate();
      this.#worker = null;
      pending?.reject(answer);
    }
  }

  /** Bytes under keys, in IndexedDB, for the parts of drafts that are too large for local storage. */
  class Shelf {
    #database = new Promise((resolve, reject) => {
      const request = indexedDB.open("shardlens", 1);
      request.onupgradeneeded = () => request.result.createObjectStore("files");
      request.onsuccess = () => resolve(request.result);
      request.onerror = reject;
    }).catch(() => null);

    /** Gives the request's result, or nothing if the browser refuses. */
    async #run(mode, ask) {
      try {
        const transaction = (await this.#database).transaction("files", mode);
        const request = ask(transaction.objectStore("files"));
        // It then goes through even if the page is being left.
        transaction.commit();
        return await new Promise((resolve) => {
          transaction.oncomplete = () => resolve(request.result);
          transaction.onabort = () => resolve();
        });
      } catch {
        return undefined;
      }
    }

    get(key) {
      return this.#run("readonly", (store) => store.get(key));
    }

    /** Gives whether it was kept. If not, what the key held before must not pass for it. */
    async put(key, bytes) {
      const kept = (await this.#run("readwrite", (store) => store.put(bytes, key))) !== undefined;
      if (!kept) this.remove(key, key);
      return kept;
    }

    remove(first, last) {
      this.#run("readwrite", (store) => store.delete(IDBKeyRange.bound(first, last)));
    }
  }

  function loaded(element) {
    return new Promise((resolve, reject) => {
      element.onload = resolve;
      element.onerror = () => reject(new Error(`${element.src ?? element.href} could not be loaded`));
    });
  }

  /** The compiled module, and the code that gives a worker its glue. */
  async function fromFolder() {
    const glue = Object.assign(document.createElement("script"), { src: folder.glue });
    document.head.append(glue);
    const [response] = await Promise.all([fetch(folder.wasm), loaded(glue)]);
    if (!response.ok) throw new Error(`${folder.wasm} could not be loaded`);
    const streams = response.headers.get("content-type") === "application/wasm";
    const module = streams ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer());
    return [await module, `importScripts(${JSON.stringify(folder.glue)});`];
  }

  /** The same, from the self-contained file. */
  async function fromDocument() {
    const text = atob(document.getElementById("shardlens-wasm").textContent);
    const zipped = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
    const bytes = new Response(new Response(zipped).body.pipeThrough(new DecompressionStream("gzip")));
    const module = await WebAssembly.compile(await bytes.arrayBuffer());
    return [module, document.getElementById("shardlens-glue").textContent];
  }

  let loading;

  /** Gives the module's exports. However many elements ask, it is fetched once. */
  function load() {
    return (loading ??= (async () => {
      const [module, glue] = await (folder ? fromFolder() : fromDocument());
      const source = URL.createObjectURL(new Blob([`${glue}\n(${serve})();`], { type: "text/javascript" }));
      const [quick, slow] = [new Engine(module, source), new Engine(module, source)];
      quick.start();
      await wasm_bindgen({ module_or_path: module });
      wasm_bindgen.connect(quick, slow);
      return wasm_bindgen;
    })());
  }

  function failure(error) {
    const message = Object.assign(document.createElement("p"), { className: "loading", role: "alert" });
    message.textContent = `shardlens could not start: ${error.message ?? error}`;
    return message;
  }

  const parsed = new Promise((resolve) => {
    if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", resolve);
    else resolve();
  });

  /** Takes off the blank lines and the indentation that HTML around a plan adds. */
  function dedent(text) {
    const lines = text.replace(/^\s*\n|\s+$/g, "").split("\n");
    const indents = lines.filter((line) => line.trim()).map((line) => line.search(/\S/));
    const indent = indents.reduce((least, next) => Math.min(least, next), Infinity);
    return lines.map((line) => line.slice(indent)).join("\n");
  }

  /** Whether text of this CSS colour is light, which means that the page behind it is dark. */
  function isLight(colour) {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = canvas.getImageData(0, 0, 1, 1).data;
    return 0.3 * red + 0.59 * green + 0.11 * blue > 140;
  }

  /** Attributes that are no options: the element's own, and those that any element may have. */
  const OWN = /^(compact|readonly|theme|name|playground|class|markdown|tabindex|data-.*|aria-.*)$/;

  class ShardLens extends HTMLElement {
    static observedAttributes = ["theme"];
    #root = Object.assign(document.createElement("div"), { className: "shardlens" });
    /** Aborted when the element leaves the page. */
    #life;

    constructor() {
      super();
      const shadow = this.attachShadow({ mode: "open" });
      for (const type of ["keydown", "keypress", "keyup", "input", "paste"]) {
        shadow.addEventListener(type, (event) => event.stopPropagation());
      }
    }

    async connectedCallback() {
      const { signal } = (this.#life = new AbortController());
      // Until the engine is here, the plan shows as the author wrote it.
      this.shadowRoot.replaceChildren(document.createElement("slot"));
      this.style.display ||= "block";
      await parsed;
      await this.#nearView(signal);
      try {
        await this.#show(signal);
      } catch (error) {
        this.shadowRoot.append(failure(error));
      }
    }

    disconnectedCallback() {
      this.#life.abort();
    }

    attributeChangedCallback() {
      const theme = this.getAttribute("theme");
      const own = theme === "light" || theme === "dark";
      this.#root.style.colorScheme = own ? theme : isLight(getComputedStyle(this).color) ? "dark" : "light";
    }

    #nearView(signal) {
      return new Promise((resolve) => {
        const seen = (entries) => entries.some((entry) => entry.isIntersecting) && resolve();
        const observer = new IntersectionObserver(seen, { rootMargin: "400px" });
        observer.observe(this);
        signal.addEventListener("abort", () => observer.disconnect());
      });
    }

    async #show(signal) {
      const styles = Object.assign(document.createElement("link"), { rel: "stylesheet", href: folder.styles });
      this.shadowRoot.append(styles);
      const [engine] = await Promise.all([load(), loaded(styles)]);
      if (signal.aborted) return;
      this.#followTheme(signal);
      this.shadowRoot.querySelector("slot").replaceWith(this.#root);
      const playground = this.getAttribute("playground") ?? folder.page;
      const flags = ["compact", "readonly"].map((flag) => this.hasAttribute(flag));
      const app = engine.mount(this.#root, JSON.stringify(this.#state()), playground, ...flags);
      signal.addEventListener("abort", () => app.free());
    }

    /** Each <pre> is a file; without one, the element's own text is. */
    #state() {
      const blocks = [...this.querySelectorAll("pre")];
      const files = (blocks.length ? blocks : [this]).map((block, index) => ({
        name: block.dataset.name ?? (index ? `file-${index + 1}` : (this.getAttribute("name") ?? "plan.py")),
        text: dedent((block.querySelector("code") ?? block).textContent),
      }));
      const options = [...this.attributes].filter(({ name }) => !OWN.test(name) && !(name in HTMLElement.prototype));
      return { version: 1, files, options: Object.fromEntries(options.map(({ name, value }) => [name, value])) };
    }

    /** Hosts switch themes with an attribute on <html> or <body>, or with the system. */
    #followTheme(signal) {
      const update = () => this.attributeChangedCallback();
      const observer = new MutationObserver(update);
      for (const element of [document.documentElement, document.body]) observer.observe(element, { attributes: true });
      signal.addEventListener("abort", () => observer.disconnect());
      matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update, { signal });
      document.addEventListener("transitionend", (event) => event.propertyName === "color" && update(), { signal });
      update();
    }
  }

  customElements.define("shard-lens", ShardLens);

  /** With a state in the document, the page is a widget, and tells the frame around it how high it is. */
  async function startPage(root) {
    const state = document.getElementById("shardlens-state")?.textContent;
    try {
      const engine = await load();
      // Held here, since the app is freed when its handle is collected.
      root.app = state ? engine.mount(root, state, undefined, false, false) : await engine.mount_page(root, new Shelf());
    } catch (error) {
      root.replaceChildren(failure(error));
    }
    if (state && parent !== window) {
      const tell = () => parent.postMessage({ shardlens: "height", height: root.offsetHeight }, "*");
      new ResizeObserver(tell).observe(root);
    }
  }

  const page = document.getElementById("shardlens-page");
  if (page) startPage(page);
})();
