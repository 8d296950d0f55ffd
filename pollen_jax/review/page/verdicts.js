// What each of the person's commands decides.

import { cedes, holds, iou, isSameGrain, middle } from "./boxes.js";
import { ask, byId, plural } from "./dom.js";
import { showReferences } from "./detail.js";
import { pickTaxon } from "./picker.js";
import { INDETERMINATE, isChecked, isDecided, isSeen, partOf } from "./review_state.js";

const CEDED = "The grey part of this image is counted in another, which overlaps it. Add the grain there, if it has no box.";

// A name that the model has changed within this time has not been read, and cannot be confirmed.
const READING_MILLISECONDS = 500;

const isJustRenamed = (grain) => performance.now() - grain.renamedAt < READING_MILLISECONDS;
const isUnnamed = (grain) => grain.taxon === INDETERMINATE;
const verdictFor = (grain, taxon, box = grain.box) =>
  taxon ? { verdict: "grain", taxon, box, seen: true } : { verdict: "no grain", taxon: grain.found.taxon ?? "", box, seen: true };

export class Verdicts {
  lastVerdict = undefined; // a taxon, or null for "not a grain"

  constructor(page) {
    this.page = page;
  }

  /** For the selected grains, and then on to the next card. `verdictOf` may leave a grain out. */
  #judge(verdictOf, grains = [...this.page.selection.grains]) {
    const changes = [];
    for (const grain of grains) {
      const [verdict, seen] = [verdictOf(grain), this.page.isOnScreen(grain)];
      if (!verdict || (grain.isArea && !(seen && verdict.verdict === "searched"))) continue;
      // What a person has not seen is no evidence in a check, whatever they call it.
      changes.push([grain, { ...verdict, seen: seen || (isSeen(grain) && verdict.taxon === grain.taxon) }]);
    }
    if (changes.length && this.page.decide(changes)) this.page.advance(changes.map(([grain]) => grain));
  }

  #name(taxon, grains) {
    if (taxon === undefined) return;
    this.lastVerdict = taxon;
    this.#judge((grain) => verdictFor(grain, taxon), grains);
  }

  #pick(title) {
    return pickTaxon(title, [...new Set([...this.page.tally.taxa, ...this.page.data.other_taxa])], (taxon) => showReferences(this.page, byId("picker-references"), taxon));
  }

  /** In an audit, this always means the label as it was. In a count, it means the grain as shown. */
  confirm = (grains = [...this.page.selection.grains]) => {
    if (grains.some(isJustRenamed)) this.page.say("A name has just changed, and is not confirmed. Look again.");
    this.#judge((grain) => {
      if (grain.isArea) return { verdict: "searched", box: grain.box };
      if (grain.reason) return verdictFor(grain, grain.found.taxon, grain.found.box);
      return !isJustRenamed(grain) && verdictFor(grain, grain.taxon);
    }, grains);
  };

  /** The questions on the screen that have no answer yet, but for those that need a name. */
  confirmRest = () => {
    const { cards, place, say } = this.page;
    if (place.list !== "questions") return;
    const open = cards.grains.filter((grain) => !isSeen(grain) && this.page.isOnScreen(grain));
    this.confirm(open.filter((grain) => !isUnnamed(grain)));
    if (open.some(isUnnamed)) say("Name the indeterminate ones with T, or reject them with X. Enter leaves one indeterminate.");
  };

  suggest = () => {
    const { grains, focus } = this.page.selection;
    if (grains.size === 1 && focus.suggestion && !focus.reason) return this.#name(focus.suggestion);
    this.#judge((grain) => (grain.suggestion || grain.reason) && verdictFor(grain, grain.suggestion, grain.suggestedBox ?? grain.box));
  };

  reject = () => this.#name(null);
  again = () => this.#name(this.lastVerdict);
  settle = (grain, taxon) => this.#name(taxon, [grain]);

  change = async (grains = [...this.page.selection.grains]) => {
    if (grains.length && !grains[0].isArea) this.#name(await this.#pick(`Name ${plural(grains.length, "grain")}`), grains);
  };

  nameGroup = (section) => section?.isGroup && this.change(section.grains.filter((grain) => !isDecided(grain) || isUnnamed(grain)));

  /** A part with an unreviewed grain is no longer fully checked. */
  unreview = () => {
    const grains = [...this.page.selection.grains].filter(isDecided);
    const parts = [...new Set(grains.filter(({ isArea }) => !isArea).map(partOf))].filter(isChecked);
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
    const open = part.image.grains.filter((grain) => (grain.taxon || grain.found.taxon) && !isDecided(grain) && holds(part.box, middle(grain.box)));
    if (open.some(isJustRenamed)) return say("A name has just changed. Look again.");
    const unnamed = open.filter(isUnnamed);
    if (unnamed.length) {
      this.page.selectInImage(unnamed[0]);
      return say(`It still has ${plural(unnamed.length, "unnamed grain")}. Name each with T, or leave it indeterminate with Enter.`);
    }
    decide([[part, { verdict: "checked", box: part.box }], ...open.map((grain) => [grain, verdictFor(grain, grain.taxon)])]);
  };

  reshape = (grain, box) =>
    grain.number === null && cedes(grain.image, box) ? ask(CEDED, "OK") : this.page.decide([[grain, verdictFor(grain, grain.taxon, box)]]);

  draw = async (box) => {
    const { review, stage } = this.page;
    const { image } = stage.part;
    const under = image.grains.filter((one) => isSameGrain(box, one.box)).sort((a, b) => iou(box, b.box) - iou(box, a.box));
    let grain = under.find(({ taxon }) => taxon);
    if (grain) {
      const answer = await ask(`This box lies on a grain that is counted already, as ${grain.taxon}.`, "Give it this box", "It is another grain", "Cancel");
      if (answer === 1) grain = null;
      else if (answer !== 0) return;
    }
    if (!grain && cedes(image, box)) return void (await ask(CEDED, "OK"));
    const taxon = grain?.taxon ?? (await this.#pick("Name the new grain"));
    if (!taxon) return;
    // A box that the model has there, but does not count, must not be taken as well.
    grain ??= under.find((one) => !one.taxon && (one.reason || (one.number !== null && !isSeen(one)))) ?? review.drawnGrain(image, box);
    // In an area, the person goes on looking for more.
    if (this.page.decide([[grain, verdictFor(grain, taxon, box)]]) && !this.page.selection.focus?.isArea) this.page.selectInImage(grain);
  };
}
