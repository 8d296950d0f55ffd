// The questions that teach the model and check the count. guidance.py says what a guidance holds.
//
// The app's server makes a new guidance after every decision. A page on disk keeps the one that it
// was written with.

import { byId, plural } from "./dom.js";
import { isSeen } from "./review_state.js";

const [BOXES_AT_ONCE, AREAS_AT_ONCE] = [20, 6];
const HINTS = {
  grain: "Correct the wrong ones with T or X. Then confirm the rest.",
  area: "Does every grain inside the yellow frame have a box, solid or dashed? If not, select the area, and drag a box in the image.",
};

export class Guide {
  checked = new Map(); // the corrected counts of each checked sample, by its name
  isCurrent = true; // whether the guidance has taken in every decision
  #rounds = [];
  #shown = null; // the round that the listed questions come from
  #further = false;
  #isAsking = false;
  #changes = 0;

  /** `request(sample, further, areListed)` resolves to a new guidance. A page on disk has none. */
  constructor(page, request) {
    Object.assign(this, { page, request });
    if (page.data.guidance) this.#take(page.data.guidance);
    this.isCurrent = !request;
  }

  #take({ names, checked, rounds }) {
    const { review, data } = this.page;
    const targetOf = ([image, about, box]) => review.items[about] ?? review.area(review.images[image], box, about);
    review.rename(names, data.items);
    this.checked = new Map(checked.map(([sample, counts]) => [sample, new Map(counts)]));
    this.#rounds = rounds.map((round) => ({ ...round, targets: round.questions.map(targetOf) }));
  }

  get #sample() {
    return this.page.data.samples[this.page.place.sample]?.name;
  }

  get #open() {
    const rounds = this.#rounds.filter(({ sample }) => this.request || !this.#sample || [null, this.#sample].includes(sample));
    return rounds.map((round) => ({ round, targets: round.targets.filter((target) => !isSeen(target)) })).filter(({ targets }) => targets.length);
  }

  /** The next questions to list, sorted by name so that a wrong one stands out. */
  next() {
    const { round = null, targets = [] } = (this.isCurrent && this.#open[0]) || {};
    const [areas, boxes] = [targets.filter(({ isArea }) => isArea), targets.slice(0, BOXES_AT_ONCE)];
    if (round?.stage === "checking") boxes.sort((a, b) => (a.taxon ?? "\uffff").localeCompare(b.taxon ?? "\uffff"));
    this.#shown = round;
    return areas.length ? areas.slice(0, AREAS_AT_ONCE) : boxes;
  }

  /** Any decision begins the draw whose questions were shown, since they may have led to it. */
  shownDraws() {
    const draw = this.#shown?.draw;
    return draw ? [{ ...draw, time: Date.now(), by: this.page.review.author }] : [];
  }

  goOn() {
    this.#further = true;
    this.update();
  }

  /** Call it when the decisions or the chosen sample have changed. */
  async update() {
    if (!this.request) return;
    [this.isCurrent, this.#changes] = [false, this.#changes + 1];
    if (this.#isAsking || this.page.sync.isWaiting) return; // It is called again once they are saved.
    this.#isAsking = true;
    const changes = this.#changes;
    const guidance = await this.request(this.#sample, this.#further, this.page.place.list === "questions").catch(() => null);
    this.#isAsking = false;
    if (!guidance) return setTimeout(() => this.update(), 1000); // The store's sync says what is wrong.
    this.#take(guidance);
    this.isCurrent = changes === this.#changes;
    this.page.onGuidance();
    if (!this.isCurrent) this.update();
  }

  show() {
    const { place, cards, data } = this.page;
    byId("guide").hidden = !data.guidance || place.tab !== "grains";
    byId("guide").ariaBusy = !this.isCurrent;
    if (!data.guidance) return;
    const left = this.#open.reduce((sum, { targets }) => sum + targets.length, 0);
    const [isListed, first] = [place.list === "questions", this.#rounds[0]];
    const onDisk = left ? `${plural(left, "question")} to go on this page.` : first ? `All answered. Save the decisions, and run: ${data.command}` : "Every sample is checked.";
    byId("guide-progress").textContent = this.request ? (first?.progress ?? "…") : onDisk;
    byId("guide-hint").textContent = isListed && cards.grains.length ? HINTS[cards.grains[0].isArea ? "area" : "grain"] : "";
    byId("questions").hidden = isListed || !(this.request ? first && first.stage !== "checked" : left);
    byId("rest").hidden = !isListed || !cards.grains.length;
    byId("rest").firstElementChild.textContent = cards.grains[0]?.isArea ? "None is missed" : "Confirm the rest";
    byId("further").hidden = !(this.request && this.isCurrent && first?.stage === "checked" && first.can_go_on);
    byId("no-cards").textContent = !isListed ? "No grain is in this list." : this.isCurrent ? "There are no more questions." : "Choosing the next questions…";
  }
}
