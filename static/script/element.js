// Defines <shard-lens>. What its attributes mean is decided in src/web/element.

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

/** The attributes that any element may have, and those that site generators and frameworks add. */
const GENERAL = /^(class|markdown|is|exportparts|item[a-z]+|aria-.*|[_:@].*|[vx]-.*|ng.*)$/;
const PROPERTIES = new Set();
for (const name in HTMLElement.prototype) PROPERTIES.add(name.toLowerCase());

/** Any rule of the host's outranks these. */
const HOST_STYLES = new CSSStyleSheet();
HOST_STYLES.replaceSync(':host { display: block } :host([hidden]:not([hidden="until-found"])) { display: none }');

class ShardLens extends HTMLElement {
  static observedAttributes = ["theme"];
  #root = Object.assign(document.createElement("div"), { className: "shardlens" });
  /** Aborted when the element leaves the page. */
  #life;
  /** The plan, with the reader's edits. It outlasts each stay in the page. */
  #embed;
  /** The names of its files and of those that it continues, the first file's first. */
  #names;

  constructor() {
    super();
    const shadow = this.attachShadow({ mode: "open" });
    shadow.adoptedStyleSheets = [HOST_STYLES];
    // The host sees this element as the target, not the field inside it, and would take typing for its shortcuts.
    const keep = (event) => {
      const isOurs = event.defaultPrevented || event.target.closest("textarea, input, select, dialog");
      if (isOurs) event.stopPropagation();
    };
    for (const type of ["keydown", "keypress", "keyup", "input", "paste"]) shadow.addEventListener(type, keep);
  }

  async connectedCallback() {
    const { signal } = (this.#life = new AbortController());
    if (!this.#root.parentNode) this.shadowRoot.replaceChildren(document.createElement("slot"));
    await parsed;
    if (!this.#root.parentNode) await this.#nearView(signal);
    // Until the engine is here, the plan shows as the author wrote it.
    const start = () => Promise.all([load(), this.#loadStyles()]);
    await persist(start, this.shadowRoot, "The plan above cannot be checked until it does.", signal);
    if (!signal.aborted) this.#show(signal);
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

  async #loadStyles() {
    if (this.#root.parentNode) return;
    this.shadowRoot.querySelector("link")?.remove();
    await attach(this.shadowRoot, "link", { rel: "stylesheet", href: `${folder}shard-lens.css` });
  }

  #show(signal) {
    this.#followTheme(signal);
    this.shadowRoot.querySelector("slot")?.replaceWith(this.#root);
    const embed = this.#linked(this.#siblings());
    // The module is still drawing when it tells of an edit, and must not be called back before it is done.
    embed.mount(this.#root, () => queueMicrotask(() => this.#relink()));
    signal.addEventListener("abort", () => embed.unmount());
  }

  /** The id that its `continues` names, which is empty for the element before it. */
  get #wanted() {
    return this.getAttribute("continues")?.trim().replace(/^true$/, "");
  }

  /** The element that it continues, if there is one. */
  #earlier(all) {
    const id = this.#wanted;
    return id === undefined ? undefined : all.slice(0, all.indexOf(this)).findLast((other) => !id || other.id === id);
  }

  /** Its embed, which has been told of its neighbours. An element that is hidden or far away has one too. */
  #linked(all) {
    const [earlier, isContinued] = [this.#earlier(all), all.some((other) => other.#earlier(all) === this)];
    const before = earlier?.#linked(all);
    this.#embed ??= wasm_bindgen.Embed.of_element(JSON.stringify(this.#source(earlier)));
    if (before) this.#embed.follow(before, isContinued);
    else this.#embed.lead(this.#wanted, isContinued);
    return this.#embed;
  }

  /** Passes its text on to the elements that continue it, and tells the one that it continues of itself. */
  #relink() {
    const all = this.#siblings();
    for (const other of all) if (other.#embed) other.#linked(all);
  }

  /** The elements of the same document or shadow tree, in their order. */
  #siblings() {
    return [...this.getRootNode().querySelectorAll("shard-lens")].filter((other) => #root in other);
  }

  /** Each <pre> is a file; without one, the element's own text is. A first file with no name continues the first. */
  #source(earlier) {
    const known = earlier?.#names ?? [];
    const first = this.getAttribute("name") ?? known[0] ?? "plan.py";
    const blocks = [...this.querySelectorAll("pre")];
    const files = (blocks.length ? blocks : [this]).map((block, index) => ({
      name: block.dataset.name ?? (index ? `file-${known.length + index + 1}` : first),
      text: dedent((block.querySelector("code") ?? block).textContent),
    }));
    this.#names = [...known, ...files.map(({ name }) => name)];
    const own = [...this.attributes].filter(({ name }) => !GENERAL.test(name) && !PROPERTIES.has(name));
    const attributes = own.map(({ name, value }) => [name, value]);
    return { version: 1, files, attributes, playground: this.getAttribute("playground") ?? `${folder}index.html` };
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
