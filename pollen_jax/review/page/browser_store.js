// Decisions in the browser's own database, for a page on disk. Records are only ever added.

import { renumbered } from "./decision_files.js";

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

export class BrowserStore {
  isServer = false;
  #database = null;
  #lastKey = 0;

  constructor(data) {
    this.data = data;
  }

  async #opened() {
    const request = indexedDB.open(`pollen-jax ${this.data.storage_key}`, 1);
    request.onupgradeneeded = () => request.result.createObjectStore("batches", { autoIncrement: true });
    return (this.#database = await done(request));
  }

  async append(decisions) {
    const transaction = (this.#database ?? (await this.#opened())).transaction("batches", "readwrite");
    transaction.objectStore("batches").add(decisions);
    transaction.commit(); // so that it ends even if the page is closed now
    await done(transaction);
  }

  async news() {
    const batches = (this.#database ?? (await this.#opened())).transaction("batches").objectStore("batches");
    const later = IDBKeyRange.lowerBound(this.#lastKey, true);
    const [keys, values] = await Promise.all([done(batches.getAllKeys(later)), done(batches.getAll(later))]);
    this.#lastKey = keys.at(-1) ?? this.#lastKey;
    return renumbered(values.flat(), this.data);
  }
}
