// Which grains are listed as cards, and in what order.

import { area } from "./boxes.js";
import { bytesOf, plural } from "./dom.js";
import { INDETERMINATE, isDecided, isVisible } from "./review_state.js";

const LIKENESS_UNIT = 64; // as in grouping.py
const SIZE_STEP = 0.5; // in log size, which counts as much as that unit
const OTHER_GUESS = 0.1; // what another second guess adds to a squared distance

export const taxonList = (taxon) => `taxon ${taxon}`;
export const needsReview = (review, grain) => !isDecided(grain) && Boolean(review.isAudit ? grain.reason : grain.taxon);
export const isTakenForNoGrain = (grain) => grain.number !== null && !(grain.taxon || grain.reason || isDecided(grain));

const sureness = (grain) => (grain.guess === INDETERMINATE ? Math.min(grain.score, 0.5) : grain.score);
const logSize = (grain) => Math.log(Math.max(1, area(grain.box))) / 2;

function sortedBy(grains, keyOf) {
  return grains.map((grain) => [keyOf(grain), grain]).sort((a, b) => a[0] - b[0]).map(([, grain]) => grain);
}

export class Lists {
  constructor(review, likeness) {
    this.review = review;
    this.likeness = new Int8Array(bytesOf(likeness).buffer);
    this.length = this.likeness.length / Math.max(1, review.items.length);
  }

  /** A sample is null for all images. */
  #members({ list, sample }, image) {
    if (list === "image") return image?.grains.filter(isVisible) ?? [];
    const taxon = list.slice(taxonList("").length);
    const isListed =
      { open: (grain) => needsReview(this.review, grain), decided: isDecided, uncounted: isTakenForNoGrain, disputed: (grain) => grain.isDisputed }[list] ??
      ((grain) => grain.taxon === taxon);
    return this.review.grains.filter((grain) => (sample === null || grain.image.sample === sample) && isListed(grain));
  }

  /** Each has `grains`, and a `title` if there are several. `example` is the grain to be like. */
  sections(place, image, example) {
    const members = this.#members(place, image);
    const keyOf = {
      doubt: { decided: (grain) => -grain.active.at(-1).time, uncounted: (grain) => -grain.score }[place.list] ?? sureness,
      small: logSize,
      large: (grain) => -logSize(grain),
      image: (grain) => grain.image.number,
      likeness: example ? this.#distanceFrom(this.#vector(example), example.suggestion) : sureness,
    }[place.sort];
    const grains = sortedBy(members, keyOf);
    if (place.list !== taxonList(INDETERMINATE) || place.sort === "likeness" || !grains.some((grain) => grain.group)) {
      return [{ grains }];
    }
    const groups = [];
    for (const grain of grains) (groups[grain.group] ??= []).push(grain);
    const sections = groups.map((own, n) => ({
      title: n ? `Group ${n}` : "In no group",
      remark: plural(own.length, "grain"),
      isGroup: n > 0,
      grains: own,
    }));
    return [...sections.slice(1), sections[0]].filter(Boolean);
  }

  /** The unreviewed grains of its taxon that are nearer to it than to that taxon's usual look. */
  alike(example, sample) {
    const taxon = example.guess ?? example.taxon;
    const pool = this.#members({ list: taxonList(taxon), sample }).filter((grain) => !isDecided(grain) && grain !== example);
    const some = pool.filter((_, n) => n % Math.ceil(pool.length / 500) === 0).map((grain) => this.#vector(grain));
    const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
    const own = this.#vector(example);
    const usual = own.map((_, axis) => median(some.map((vector) => vector[axis])));
    const guesses = pool.map((grain) => grain.suggestion).sort();
    const [near, far] = [this.#distanceFrom(own, example.suggestion), this.#distanceFrom(usual, guesses[guesses.length >> 1])];
    const isAlike = (grain) => (grain.group ? grain.group === example.group : near(grain) < far(grain));
    return { taxon, grains: sortedBy(pool.filter(isAlike), near) };
  }

  /** A drawn grain has only its size. */
  #vector(grain) {
    const look = (_, axis) => (grain.number === null ? NaN : this.likeness[grain.number * this.length + axis] / LIKENESS_UNIT);
    return [...Array.from({ length: this.length }, look), logSize(grain) / SIZE_STEP];
  }

  #distanceFrom(vector, guess) {
    return (grain) => {
      let sum = (logSize(grain) / SIZE_STEP - vector.at(-1)) ** 2 + OTHER_GUESS * (grain.suggestion !== guess);
      for (let axis = 0; axis < this.length && grain.number !== null; axis++) {
        sum += (this.likeness[grain.number * this.length + axis] / LIKENESS_UNIT - vector[axis]) ** 2 || 0;
      }
      return sum;
    };
  }

  /** A taxon's grains to compare with: those that a person has named, and then the surest. */
  references(taxon, count, without) {
    const merit = (grain) => (isDecided(grain) ? 1 : 0) + grain.score * (grain.guess === taxon);
    const best = [];
    for (const grain of this.review.grains) {
      if (grain.taxon !== taxon || grain === without || grain.isDisputed) continue;
      if (best.length === count && merit(grain) <= merit(best.at(-1))) continue;
      best.push(grain);
      best.sort((a, b) => merit(b) - merit(a)).splice(count);
    }
    return best;
  }
}
