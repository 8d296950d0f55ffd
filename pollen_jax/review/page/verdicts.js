// What each of the person's commands decides.

import { area, holds, iou, middle, shared } from "./boxes.js";
import { ask, byId, plural } from "./dom.js";
import { showReferences } from "./detail.js";
import { pickTaxon } from "./picker.js";
import { isChecked, isDecided, partOf } from "./review_state.js";

// A drawn box may be meant for a counted grain if they overlap by this IoU, or if this share of the
// smaller lies in the larger.
const [SAME_GRAIN_IOU, SAME_GRAIN_SHARE] = [0.3, 0.7];

const verdictFor = (grain, taxon, box = grain.box) =>
  taxon ? { verdict: "grain", taxon, box } : { verdict: "no grain", taxon: grain.found.taxon ?? "", box };

export class Verdicts {
  lastVerdict = undefined; // a taxon, or null for "not a grain"

  constructor(page) {
    this.page = page;
  }

  /** For the selected grains, and then on to the next card. `verdictOf` may leave a grain out. */
  #judge(verdictOf, grains = [...this.page.selection.grains]) {
    const changes = grains.map((grain) => [grain, verdictOf(grain)]).filter(([, verdict]) => verdict);
    if (changes.length && this.page.decide(changes)) this.page.advance(grains);
  }

  #name(taxon, grains) {
    if (taxon === undefined) return;
    this.lastVerdict = taxon;
    this.#judge((grain) => verdictFor(grain, taxon), grains);
  }

  #pick(title) {
    return pickTaxon(title, this.page.tally.taxa, (taxon) => showReferences(this.page, byId("picker-references"), taxon));
  }

  /** In an audit, this always means the label as it was. In a count, it means the grain as shown. */
  confirm = () =>
    this.#judge((grain) => (grain.reason ? verdictFor(grain, grain.found.taxon, grain.found.box) : verdictFor(grain, grain.taxon)));

  suggest = () => {
    const { grains, focus } = this.page.selection;
    if (grains.size === 1 && focus.suggestion && !focus.reason) return this.#name(focus.suggestion);
    this.#judge((grain) => (grain.suggestion || grain.reason) && verdictFor(grain, grain.suggestion, grain.suggestedBox ?? grain.box));
  };

  reject = () => this.#name(null);
  again = () => this.#name(this.lastVerdict);
  settle = (grain, taxon) => this.#name(taxon, [grain]);

  change = async (grains = [...this.page.selection.grains]) => {
    if (grains.length) this.#name(await this.#pick(`Name ${plural(grains.length, "grain")}`), grains);
  };

  nameGroup = (section) => section?.isGroup && this.change(section.grains.filter((grain) => !isDecided(grain)));

  /** A part with an unreviewed grain is no longer fully checked. */
  unreview = () => {
    const grains = [...this.page.selection.grains].filter(isDecided);
    const parts = [...new Set(grains.map(partOf))].filter(isChecked);
    this.page.decide([...grains, ...parts].map((target) => [target, null]));
  };

  /** Only what is in sight can be checked. That confirms its grains, so they outlast a recount. */
  check = () => {
    const { stage, review, decide, say } = this.page;
    const { part } = stage;
    if (!part || review.isAudit) return;
    if (isChecked(part)) return decide([[part, null]]);
    if (!stage.showsWholePart) {
      stage.showPart(part);
      return say("This is all of it. Press F again to mark it as checked.");
    }
    if (stage.picture !== "whole") return say("Its picture is not shown, so it is not marked.");
    const open = part.image.grains.filter((grain) => grain.taxon && !isDecided(grain) && holds(part.box, middle(grain.box)));
    decide([[part, { verdict: "checked", box: part.box }], ...open.map((grain) => [grain, verdictFor(grain, grain.taxon)])]);
  };

  reshape = (grain, box) => this.page.decide([[grain, verdictFor(grain, grain.taxon, box)]]);

  draw = async (box) => {
    const { review, stage } = this.page;
    const { image } = stage.part;
    const isUnder = ({ taxon, box: other }) =>
      taxon && (iou(box, other) >= SAME_GRAIN_IOU || area(shared(box, other)) >= SAME_GRAIN_SHARE * Math.min(area(box), area(other)));
    let grain = image.grains.filter(isUnder).sort((a, b) => iou(box, b.box) - iou(box, a.box))[0];
    if (grain) {
      const answer = await ask(`This box lies on a grain that is counted already, as ${grain.taxon}.`, "Give it this box", "It is another grain", "Cancel");
      if (answer === 1) grain = null;
      else if (answer !== 0) return;
    }
    const taxon = grain?.taxon ?? (await this.#pick("Name the new grain"));
    if (!taxon) return;
    // A box that an audit suggests there must not be taken as well.
    grain ??= image.grains.find((one) => one.reason && !one.taxon && iou(box, one.box) >= SAME_GRAIN_IOU) ?? review.drawnGrain(image, box);
    if (this.page.decide([[grain, verdictFor(grain, taxon, box)]])) this.page.selectInImage(grain);
  };
}
