// Starts the playground itself, on a page that has #shardlens-page.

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

/** With a state in the document, the page is a widget, and tells the frame around it how high it is. */
async function startPage(root) {
  const state = document.getElementById("shardlens-state")?.textContent;
  if (state && parent !== window) {
    const tell = () => parent.postMessage({ shardlens: "height", height: root.offsetHeight }, "*");
    new ResizeObserver(tell).observe(root);
  }
  const start = () => load().finally(() => root.querySelector(".loading:not([role])")?.remove());
  const engine = await persist(start, root, state ? "Your files are unchanged." : "Your draft is safe in this browser.");
  if (state) engine.Embed.of_state(state).mount(root, () => {});
  else await engine.mount_page(root, new Shelf());
}

const page = document.getElementById("shardlens-page");
if (!folder && parent !== window && location.hash === "#lend") parent.postMessage(ownCopies(), "*");
else if (page) startPage(page);
