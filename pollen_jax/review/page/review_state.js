// The images and grains as the decisions leave them. outcome.py follows the same rules.
//
// A decision is about a grain, a part of an image, or an area of a check. Each of those has `active`: the
// decisions on it that no other replaces. If they disagree, the grain is disputed.
// A grain is `found` by the count, and has a `guess`: the name that the answers so far give it.

import { area, cedes, covers, holds, iou, isSame, isSameGrain, middle } from "./boxes.js";
import { DRAW, Decisions, byText, earliestFirst, isAboutAnArea, newId } from "./decisions.js";
import { bytesOf } from "./dom.js";

export const INDETERMINATE = "indeterminate";
const DRAWN_TWICE_IOU = 0.5;

const isNumber = (about) => /^\d+$/.test(about);
export const taxonIn = (decision) => (decision.verdict === "grain" ? decision.taxon : null);

export class ReviewState {
  decisions = new Decisions();
  author = ""; // of new decisions
  #carried;
  #imageDigests;
  #areas = new Map(); // by `about`

  constructor(data) {
    this.digest = data.digest;
    this.isAudit = data.is_audit;
    this.images = data.images.map((given, number) => {
      const image = { ...given, number, grains: [], drawn: new Map() };
      image.parts = given.parts.map((box, index) => ({ image, index, about: "", box, own: [], active: [] }));
      return image;
    });
    this.imageCalled = new Map(this.images.map((image) => [image.name, image]));
    this.grains = [];
    this.items = data.items.map(([image, box, taxon, score, suggestion, group, reason, suggestedBox], number) =>
      this.#addGrain(this.images[image], `${number}`, { taxon, box }, { number, score, suggestion, group, reason, suggestedBox }),
    );
    this.#carried = new Map(data.carried.map(([id, image, about]) => [id, [this.images[image], about]]));
    this.#imageDigests = new Set(this.images.map((image) => image.digest || null));
    this.merge(data.decisions);
  }

  #addGrain(image, about, found, more) {
    const grain = { image, about, found, guess: found.taxon, renamedAt: -Infinity, taxon: found.taxon, box: found.box, own: [], active: [], isDisputed: false, ...more };
    this.grains.push(grain);
    image.grains.push(grain);
    return grain;
  }

  /** It stays out of sight until a decision is made on it. */
  drawnGrain(image, box, about = `drawn ${newId()}`) {
    const plain = { number: null, score: 1, suggestion: "", group: 0, reason: "", suggestedBox: null };
    if (!image.drawn.has(about)) image.drawn.set(about, this.#addGrain(image, about, { taxon: null, box }, plain));
    return image.drawn.get(about);
  }

  /** A check's area has the fields of a grain, so that it can be listed and selected as one. */
  area(image, box, about) {
    if (!this.#areas.has(about)) this.#areas.set(about, { isArea: true, about, taxon: null, found: {}, own: [], active: [] });
    return Object.assign(this.#areas.get(about), image && { image, box });
  }

  /** `packed` are the names of guidance.py's. A grain that has been seen keeps the guess that it was judged against. */
  rename(packed, items) {
    const unpacked = (key) => new Uint16Array(bytesOf(packed[key]).buffer);
    const names = packed && { choices: packed.choices, labels: unpacked("labels"), suggestions: unpacked("suggestions"), percents: unpacked("percents") };
    const now = performance.now();
    this.items.forEach((grain, n) => {
      if (isSeen(grain)) return;
      const guess = names ? names.choices[names.labels[n]] || null : grain.found.taxon;
      grain.score = names ? names.percents[n] / 100 : items[n][3];
      grain.suggestion = names ? names.choices[names.suggestions[n]] : items[n][4];
      if (guess === grain.guess) return;
      if (!isDecided(grain)) [grain.taxon, grain.renamedAt] = [guess, now];
      grain.guess = guess;
    });
  }

  // A decision's `count` is the digest of the items that it was made on, and its `digest` the image's.
  isForTheseImages = ({ count, digest }) => count === this.digest || this.#imageDigests.has(digest);

  isPossible({ count, image: name, about, verdict, box }) {
    if (count !== this.digest) return true;
    const [image, item] = [this.imageCalled.get(name), isNumber(about) ? this.items[about] : null];
    if (!image || (item !== null && item?.image !== image)) return false;
    return verdict !== "grain" || (item && isSame(item.found.box, box)) || (area(box) > 0 && holds([0, 0, ...image.size], middle(box)));
  }

  /** Only Python can place a decision on another count of these images. */
  isUnplaced = (decision) => decision.count !== this.digest && !this.#carried.has(decision.id) && decision.about !== DRAW && !isAboutAnArea(decision.about);

  #targetsOf(decision) {
    if (this.isUnplaced(decision) || decision.about === DRAW) return [];
    if (isAboutAnArea(decision.about)) return [this.area(null, null, decision.about)];
    const [image, about] = this.#carried.get(decision.id) ?? [this.imageCalled.get(decision.image), decision.about];
    if (!about) return image.parts.filter((part) => covers(decision.box, part.box));
    return [isNumber(about) ? this.items[about] : this.drawnGrain(image, decision.box, about)];
  }

  /** Returns the decisions that are new. */
  merge(decisions) {
    const added = this.decisions.add(decisions);
    const touched = new Set();
    for (const decision of added) {
      for (const target of this.#targetsOf(decision)) touched.add(target), target.own.push(decision);
      for (const id of decision.replaces ?? []) {
        if (this.decisions.all.has(id)) this.#targetsOf(this.decisions.all.get(id)).forEach((target) => touched.add(target));
      }
    }
    const withDrawn = new Set();
    for (const target of touched) {
      target.own = target.active = target.own.filter(this.decisions.isActive).sort(earliestFirst);
      if (target.number === null) withDrawn.add(target.image);
      else if (target.about && !target.isArea) resolve(target);
    }
    withDrawn.forEach(resolveDrawn);
    return added;
  }

  /** Makes and returns the decisions that give `target` these verdicts, in place of its own. */
  restate(target, verdicts) {
    const { image, about, number, found } = target;
    const replaces = target.active.map(({ id }) => id);
    const others = number === null ? [...image.drawn.values()].filter((other) => other !== target && other.taxon) : [];
    const beside = (box) => (number === null ? image.grains.filter((other) => other.number !== null && isSameGrain(other.box, box)).map((other) => other.found.box) : []);
    return (verdicts.length ? verdicts : [{ verdict: "open", box: target.box }]).map(({ verdict, taxon = "", box, seen }, order) => ({
      ...{ id: newId(), time: Date.now() + order, replaces, count: this.digest, image: image.name, digest: image.digest },
      ...{ about, verdict, box, taxon },
      ...(this.author && { by: this.author }),
      ...(beside(box).length && { beside: beside(box) }),
      ...(seen !== undefined && { seen }),
      ...(Number.isInteger(number) && !isSame(box, found.box) && { found: found.box }),
      ...(others.some((other) => iou(other.box, box) >= DRAWN_TWICE_IOU) && { apart: true }),
    }));
  }
}

/** The later of two decisions counts, and a box that one of them has moved stays moved. */
function resolve(grain) {
  const taxa = grain.active.map(taxonIn);
  grain.isDisputed = new Set(taxa).size > 1;
  grain.taxon = taxa.length ? taxa.at(-1) : grain.guess;
  const isMoved = ({ box }, n) => taxa[n] === grain.taxon && (grain.number === null || !isSame(box, grain.found.box));
  grain.box = (grain.active.findLast(isMoved) ?? grain.found).box;
}

/** Joins drawn boxes that overlap: two people, or two tabs, may have boxed the same grain. */
function resolveDrawn(image) {
  const drawn = [...image.drawn.values()].sort((a, b) => byText(a.about, b.about));
  const earlier = [];
  for (const grain of drawn) {
    grain.active = grain.own;
    const last = grain.own.at(-1);
    if (last && cedes(image, last.box)) grain.active = [];
    if (!grain.active.length || last.verdict !== "grain" || last.apart) continue;
    const duplicate = earlier.find((other) => iou(other.own.at(-1).box, last.box) >= DRAWN_TWICE_IOU);
    if (duplicate) [duplicate.active, grain.active] = [[...duplicate.active, ...grain.own].sort(earliestFirst), []];
    else earlier.push(grain);
  }
  drawn.forEach(resolve);
}

export const isDecided = (grain) => grain.active.length > 0;
export const isChecked = (part) => part.active.length > 0;
/** Not just named along with a group. */
export const isSeen = (grain) => grain.active.some((decision) => decision.seen !== false && taxonIn(decision) === grain.taxon);
/** All are, but for a drawn box that was taken back. */
export const isVisible = (grain) => grain.number !== null || isDecided(grain);
export const partOf = (grain) => grain.image.parts.find((part) => holds(part.box, middle(grain.box))) ?? grain.image.parts[0];

export function stateOf(grain) {
  if (grain.isDisputed) return "disputed";
  if (!isDecided(grain)) return "open";
  if (grain.isArea) return "confirmed";
  if (grain.taxon === null) return grain.found.taxon || !grain.reason ? "rejected" : "confirmed";
  if (grain.taxon === grain.guess && !(grain.reason && !isSame(grain.box, grain.found.box))) return "confirmed";
  return grain.found.taxon === null ? "added" : "changed";
}
