// The counts, shares and warnings of each sample, as reports/tallies.py and cautions.py make them.

import { isTakenForNoGrain, needsReview } from "./lists.js";
import { INDETERMINATE, isDecided } from "./review_state.js";

const MOST_INDETERMINATE = 0.1;

const add = (counts, key) => counts.set(key, (counts.get(key) ?? 0) + 1);
const blank = () => ({ counts: new Map(), open: new Map(), toReview: 0, decided: 0, uncounted: 0, disputed: 0 });

export class Tally {
  /** `all` takes in the images that are in no sample too, so it is only for finding one's way. */
  constructor({ review, data, guide, given }) {
    this.data = data;
    this.roles = new Map(data.roles);
    this.all = blank();
    this.samples = data.samples.map((sample) => ({ ...sample, ...blank() }));
    for (const grain of review.grains) {
      count(this.all, grain, review);
      if (grain.image.sample !== null) count(this.samples[grain.image.sample], grain, review);
    }
    // A page on disk cannot correct counts anew, so after any decision it shows the boxes.
    const isCorrected = guide.request || review.decisions.all.size === given.size;
    for (const sample of this.samples) {
      sample.isChecked = Boolean(isCorrected) && guide.checked.has(sample.name);
      if (sample.isChecked) sample.counts = guide.checked.get(sample.name);
    }
    const named = [...new Set([...this.roles.keys(), ...this.all.counts.keys()])].filter((taxon) => taxon !== INDETERMINATE);
    this.taxa = [...named.sort((a, b) => a.localeCompare(b)), INDETERMINATE];
  }

  roleOf = (taxon) => this.roles.get(taxon) ?? "sum";

  total(sample, role) {
    return [...sample.counts].reduce((sum, [taxon, n]) => sum + (!role || this.roleOf(taxon) === role ? n : 0), 0);
  }

  /** In percent of the sum, or else its role. */
  share(sample, taxon) {
    const [role, total] = [this.roleOf(taxon), (sample.sum ??= this.total(sample, "sum"))];
    return role !== "sum" ? role : total ? ((100 * (sample.counts.get(taxon) ?? 0)) / total).toFixed(1) : "";
  }

  warnings(sample) {
    const [sum, markers, all] = ["sum", "marker", null].map((role) => this.total(sample, role));
    const unnamed = sample.counts.get(INDETERMINATE) ?? 0;
    return [
      sum < sample.least.sum && `Only ${sum} grains are in the sum; count ${sample.least.sum} or more.`,
      markers < sample.least.marker && `${markers} markers were counted, so ${markers ? "its concentrations are very unsure" : "it has no concentrations"}.`,
      unnamed > Math.max(2, MOST_INDETERMINATE * all) && `${unnamed} of its ${all} grains are indeterminate.`,
      sample.disputed && `Decisions conflict on ${sample.disputed} of its grains, and the later one is counted.`,
      ...sample.warnings,
    ].filter(Boolean);
  }
}

function count(sample, grain, review) {
  if (grain.taxon) add(sample.counts, grain.taxon);
  if (needsReview(review, grain)) (sample.toReview += 1), add(sample.open, grain.taxon);
  if (isDecided(grain)) sample.decided += 1;
  else if (isTakenForNoGrain(grain)) sample.uncounted += 1;
  if (grain.isDisputed) sample.disputed += 1;
}
