// Gets the Wasm module and its parts. All that is fetched unasked lies in the script's own folder.

const script = document.currentScript ?? document.querySelector('script[src*="shard-lens.js"]');
// A site with instant navigation changes its address later, and with it the meaning of a relative `src`.
const folder = script.src && new URL(".", script.src).href;

/** Milliseconds after which a request for a part, or to the Hub, is given up. */
const PATIENCE = { part: 60_000, hub: 20_000 };

/** Calls `start` once and keeps its promise, unless that fails: the next call then tries again. */
function once(start) {
  let promise;
  return () =>
    (promise ??= start().catch((error) => {
      promise = undefined;
      throw error;
    }));
}

/** Adds an element that loads an address, and waits for it. If that fails, the element goes again. */
function attach(parent, tag, properties) {
  const element = Object.assign(document.createElement(tag), properties);
  return new Promise((resolve, reject) => {
    element.onload = () => resolve(element);
    element.onerror = () => {
      element.remove();
      reject(new Error(`${element.src ?? element.href} could not be loaded`));
    };
    parent.append(element);
  });
}

/** What standalone.html holds, by name: the text of the glue, and each module, gzipped and in base64. */
function ownCopies() {
  const blocks = [...document.querySelectorAll('script[id^="shardlens:"]')];
  return Object.fromEntries(blocks.map((block) => [block.id.replace("shardlens:", ""), block.textContent]));
}

/** A page on file:// may fetch nothing, but it may show standalone.html in a frame, which then posts what it holds. */
async function borrowCopies() {
  const src = `${folder}standalone.html#lend`;
  const frame = Object.assign(document.createElement("iframe"), { src, hidden: true });
  const done = new AbortController();
  try {
    return await new Promise((resolve, reject) => {
      const take = ({ source, data }) => source === frame.contentWindow && resolve(data);
      addEventListener("message", take, { signal: done.signal });
      // A missing file posts nothing, and a frame has no event for that.
      const giveUp = (wait) => setTimeout(() => reject(new Error(`${folder}standalone.html could not be loaded`)), wait);
      frame.onload = () => giveUp(2000);
      giveUp(PATIENCE.part);
      document.documentElement.append(frame);
    });
  } finally {
    done.abort();
    frame.remove();
  }
}

/** The copies to use in place of the folder's files, where those cannot be fetched. */
const copies = once(async () => {
  if (!folder) return ownCopies();
  return folder.startsWith("file:") ? borrowCopies() : undefined;
});

async function compile(path, signal) {
  const held = await copies();
  if (held) {
    const text = atob(held[path]);
    const zipped = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
    const bytes = new Response(new Response(zipped).body.pipeThrough(new DecompressionStream("gzip")));
    return WebAssembly.compile(await bytes.arrayBuffer());
  }
  const response = await fetch(folder + path, { signal }).catch((error) => {
    throw new Error(`${folder + path} could not be loaded (${error.message})`);
  });
  if (!response.ok) throw new Error(`${folder + path} could not be loaded (status ${response.status})`);
  const streams = response.headers.get("content-type") === "application/wasm";
  return streams ? WebAssembly.compileStreaming(response) : WebAssembly.compile(await response.arrayBuffer());
}

/** The code that gives a worker wasm-bindgen's glue, once the page has that too. */
const loadGlue = once(async () => {
  const [held, src] = [await copies(), `${folder}shardlens.js`];
  if (folder) await attach(document.head, "script", { src });
  return held ? held.glue : `importScripts(${JSON.stringify(src)});`;
});

/** What the page gets from elsewhere: the parts of src/parts.rs, each when it is first needed, and the Hub's files. */
class Loader {
  /** The parts that have arrived, which every worker is given. */
  arrived = [];
  /** The exports of the page's own instance. */
  primary;
  #paths;
  #loading = new Map();
  #joined = new Map();

  constructor(module) {
    // A module that was not split has no such list.
    const [list] = WebAssembly.Module.customSections(module, "parts");
    this.#paths = list ? JSON.parse(new TextDecoder().decode(list)) : {};
  }

  /** The code that several parts need is a part of its own, which comes with any of them. */
  load(name) {
    return Promise.all(["shared", name].map((part) => this.#fetch(part)));
  }

  /** A failure is forgotten, so that the next call tries again. */
  async #fetch(name) {
    if (!this.#paths[name]) return undefined;
    if (!this.#loading.has(name)) {
      const loading = compile(this.#paths[name], AbortSignal.timeout(PATIENCE.part));
      loading.then(
        (part) => this.arrived.push(part),
        () => this.#loading.delete(name),
      );
      this.#loading.set(name, loading);
    }
    return this.#loading.get(name);
  }

  /** Loads a part for the page's own thread. */
  async join(name) {
    const parts = (await this.load(name)).filter(Boolean);
    for (const part of parts.filter((part) => !this.#joined.has(part))) {
      this.#joined.set(part, WebAssembly.instantiate(part, { primary: this.primary }));
    }
    await Promise.all(parts.map((part) => this.#joined.get(part)));
  }

  joinAll() {
    return Promise.all(Object.keys(wasm_bindgen.gates).map((name) => this.join(name)));
  }

  /** Gives the status, the Hub's error code and the body. Nothing but the address is sent: no cookie, no referrer. */
  async get(url) {
    try {
      const signal = AbortSignal.timeout(PATIENCE.hub);
      const response = await fetch(url, { credentials: "omit", referrerPolicy: "no-referrer", signal });
      return [response.status, response.headers.get("x-error-code") ?? "", await response.text()];
    } catch (error) {
      return [error.name === "TimeoutError" ? 408 : 0, "", ""];
    }
  }
}
