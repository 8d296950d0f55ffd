// A set of decisions, and its file. decisions.py says what a decision holds, and why sets merge.

import { fromFormat1 } from "./format_1.js";

const FORMAT = 2;
const MAX_NAME = 200;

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

  stands = (decision) => decision.verdict !== "open" && !this.#replaced.has(decision.id);

  text() {
    return JSON.stringify({ format: FORMAT, decisions: [...this.all.values()] });
  }
}

export function newId() {
  return [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36).padStart(7, "0")).join("");
}

export const byText = (a, b) => (a < b ? -1 : +(a > b));
export const earliestFirst = (a, b) => a.time - b.time || byText(a.id, b.id);

const isText = (value) => typeof value === "string";
const isBox = (box) => Array.isArray(box) && box.length === 4 && box.every(Number.isFinite);

function isWhole({ id, time, replaces = [], count, image, digest = "", about, verdict, box, taxon = "", found = box, apart = false }) {
  const verdicts = about ? ["grain", "no grain", "open"] : ["checked", "open"];
  return (
    [id, count, image, digest, about, taxon, ...replaces].every(isText) &&
    [Number.isInteger(time), Array.isArray(replaces), typeof apart === "boolean", isBox(box), isBox(found ?? box)].every(Boolean) &&
    verdicts.includes(verdict) &&
    (verdict !== "grain" || taxon.trim()) &&
    [...taxon].length <= MAX_NAME
  );
}

/** Returns the file's `decisions`, or the `fault` that keeps all of them out. */
export function parseFile(text, review) {
  const damaged = { fault: "This file is damaged, or is no file of decisions." };
  const foreign = { fault: "This file was saved for other grains than these." };
  try {
    const content = JSON.parse(text);
    if (content.format > FORMAT) return { fault: "This file comes from a later pollen-jax. Upgrade, and make the page again." };
    if (content.format === 1 && content.subject !== review.count) return foreign;
    const decisions = content.format === 1 ? fromFormat1(content, review) : content.decisions;
    if (!decisions.every((decision) => isWhole(decision) && review.isPossible(decision))) return damaged;
    return !decisions.length || decisions.some(review.isForTheseImages) ? { decisions } : foreign;
  } catch {
    return damaged;
  }
}
