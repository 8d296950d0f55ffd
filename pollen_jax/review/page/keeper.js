// Passing decisions to a store, and taking in those that other tabs have put there.
//
// A store has `append(decisions)`, and `news()` for all that it has not given before. It `isFinal`
// if reports are made from it. Then a decision is not shown as made until the store has it.

const POLL_MILLISECONDS = 1000;

export class Keeper {
  unkept = new Map(); // by id
  fault = null;
  #waitingGrains = null; // what the unkept decisions are about
  #isWriting = false;
  #isReading = false;

  constructor(store, review, onChange) {
    Object.assign(this, { store, review, onChange });
    setInterval(() => this.exchange(), POLL_MILLISECONDS);
    addEventListener("focus", () => this.exchange());
    addEventListener("beforeunload", (event) => this.unkept.size && event.preventDefault());
  }

  get isWaiting() {
    return this.store.isFinal && this.unkept.size > 0;
  }

  isWaitingFor(grain) {
    if (!this.isWaiting) return false;
    this.#waitingGrains ??= new Set([...this.unkept.values()].map(({ about }) => about));
    return this.#waitingGrains.has(grain.about);
  }

  keep = (decisions) => {
    for (const decision of decisions) this.unkept.set(decision.id, decision);
    this.#waitingGrains = null;
    this.#write();
  };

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
    if (this.#isWriting || !this.unkept.size) return;
    this.#isWriting = true;
    const batch = [...this.unkept.values()];
    const isKept = await this.#tried(async () => (await this.store.append(batch), true));
    this.#isWriting = false;
    if (!isKept) return;
    for (const { id } of batch) this.unkept.delete(id);
    [this.#waitingGrains, this.fault] = [null, null];
    this.#write();
    this.onChange();
  }

  async #tried(work) {
    const before = this.fault;
    let result;
    try {
      result = await work();
      if (!this.unkept.size) this.fault = null;
    } catch (error) {
      this.fault = error?.message || "It failed.";
    }
    if (before !== this.fault) this.onChange();
    return result;
  }
}
