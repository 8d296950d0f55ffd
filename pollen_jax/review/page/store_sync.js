// Passing decisions to a store, and taking in those that other tabs have put there.
//
// A store has `append(decisions)`, and `news()` for all that it has not given before. If it `isServer`,
// reports are made from it, so a decision is not shown as made until the store has it.

const POLL_MILLISECONDS = 1000;

export class StoreSync {
  unsaved = new Map(); // by id
  fault = null;
  #waitingGrains = null; // what the unsaved decisions are about
  #writing = null; // the batch that is on its way
  #isReading = false;

  constructor(store, review, onChange) {
    Object.assign(this, { store, review, onChange });
    setInterval(() => this.exchange(), POLL_MILLISECONDS);
    addEventListener("focus", () => this.exchange());
    addEventListener("beforeunload", (event) => this.unsaved.size && event.preventDefault());
  }

  get isWaiting() {
    return this.store.isServer && this.unsaved.size > 0;
  }

  isWaitingFor(grain) {
    if (!this.isWaiting) return false;
    this.#waitingGrains ??= new Set([...this.unsaved.values()].map(({ about }) => about));
    return this.#waitingGrains.has(grain.about);
  }

  save = (decisions) => {
    for (const decision of decisions) this.unsaved.set(decision.id, decision);
    this.#waitingGrains = null;
    this.#write();
  };

  /** Until all is stored, or the store has failed. */
  async settled() {
    while (this.#writing) await this.#writing;
  }

  async exchange() {
    this.#write();
    if (this.#isReading) return;
    this.#isReading = true;
    const news = await this.#tried(() => this.store.news());
    this.#isReading = false;
    if (news && this.review.merge(news).length) this.onChange();
  }

  /** One batch at a time, so that a decision is never stored before one that it replaces. */
  async #write() {
    if (this.#writing || !this.unsaved.size) return;
    const batch = [...this.unsaved.values()];
    this.#writing = this.#tried(async () => (await this.store.append(batch), true));
    const isSaved = await this.#writing;
    this.#writing = null;
    if (!isSaved) return;
    for (const { id } of batch) this.unsaved.delete(id);
    [this.#waitingGrains, this.fault] = [null, null];
    this.#write();
    this.onChange();
  }

  async #tried(work) {
    const before = this.fault;
    let result;
    try {
      result = await work();
      if (!this.unsaved.size) this.fault = null;
    } catch (error) {
      this.fault = error?.message || "It failed.";
    }
    if (before !== this.fault) this.onChange();
    return result;
  }
}
