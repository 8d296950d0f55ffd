// A set of decisions. decisions.py says what a decision holds, and why sets merge.

export const FORMAT = 3;
export const DRAW = "draw";
export const isAboutAnArea = (about) => about.startsWith("area ");

export class Decisions {
  all = new Map(); // by id
  #replaced = new Set();

  /** Returns those that are new. */
  add(decisions) {
    const added = [];
    for (const decision of decisions) {
      if (this.all.has(decision.id)) continue;
      this.all.set(decision.id, decision);
      for (const id of decision.replaces ?? []) this.#replaced.add(id);
      added.push(decision);
    }
    return added;
  }

  isActive = (decision) => decision.verdict !== "open" && !this.#replaced.has(decision.id);

  text() {
    return JSON.stringify({ format: FORMAT, decisions: [...this.all.values()] });
  }
}

export function newId() {
  return [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36).padStart(7, "0")).join("");
}

export const byText = (a, b) => (a < b ? -1 : +(a > b));
export const earliestFirst = (a, b) => a.time - b.time || byText(a.id, b.id);
