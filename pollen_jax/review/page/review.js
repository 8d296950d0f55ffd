// The review, on disk and in the app alike: where the person is, and showing all of it.

import { middle } from "./boxes.js";
import { Cards } from "./cards.js";
import { showDetail, showImageBar } from "./detail.js";
import { byId, plural } from "./dom.js";
import { loadFile, saveFile, showSaveStatus } from "./files.js";
import { Guide } from "./guide.js";
import { History } from "./history.js";
import { StoreSync } from "./store_sync.js";
import { bindKeys } from "./keys.js";
import { Lists, taxonList } from "./lists.js";
import { ImageList, showAbout, showCounts } from "./panels.js";
import { Pictures } from "./pictures.js";
import { followPointer } from "./pointer.js";
import { INDETERMINATE, ReviewState, isChecked, isSeen, isVisible } from "./review_state.js";
import { Selection } from "./selection.js";
import { fillSamples, isOneSample, showSidebar } from "./sidebar.js";
import { Stage } from "./stage.js";
import { Tally } from "./tally.js";
import { Verdicts } from "./verdicts.js";

const TABS = ["grains", "counts", "images", "about"];
const ZOOM_STEP = 1.5;
const NOTICE_MILLISECONDS = 9000;

class Page {
  selection = new Selection();
  #noticeTimer = 0;
  #listedImage = null;

  constructor(data, store, source, requestGuidance) {
    this.data = data;
    this.given = new Set(data.decisions.map(({ id }) => id));
    this.review = new ReviewState(data);
    this.guide = new Guide(this, requestGuidance);
    this.tally = new Tally(this);
    this.lists = new Lists(this.review, data.likeness);
    this.pictures = new Pictures(source);
    this.sync = new StoreSync(store, this.review, () => (this.guide.update(), this.refresh()));
    this.history = new History(this.review, this.sync.save);
    this.verdicts = new Verdicts(this);
    this.cards = new Cards(this, this.#clickCard, this.verdicts.nameGroup);
    this.stage = new Stage(this, this.#showSelection);
    this.imageList = new ImageList(this.review, (image) => this.showPart(image.parts.find((part) => !isChecked(part)) ?? image.parts[0]));
    this.everySample = isOneSample(data) ? 0 : null;
    this.place = { tab: "grains", list: "open", sort: "doubt", sample: this.everySample };
  }

  get #images() {
    return this.review.images.filter((image) => this.place.sample === null || image.sample === this.place.sample);
  }

  /** Where this tab was before a reload, or else at the first thing to do. */
  restorePlace() {
    const { all } = this.tally;
    const isUnnamed = all.open.get(INDETERMINATE) > all.toReview / 2;
    const first = { list: all.disputed ? "disputed" : isUnnamed ? taxonList(INDETERMINATE) : "open" };
    const { place = first, image, part, about, isInImage } = remembered(this.review.digest);
    if (location.hash === "#questions") Object.assign(place, { tab: "grains", list: "questions" });
    const shown = this.review.images[image];
    const grain = place.list === "questions" ? null : shown?.grains.find((one) => one.about === about && isVisible(one));
    const start = (shown ?? this.review.images[0])?.parts[part ?? 0];
    if (start) this.stage.showPart(start);
    this.selection.set([grain]);
    this.open({ ...place, sample: place.sample in this.data.samples ? place.sample : this.everySample }, grain && [grain]);
    if (grain && isInImage) this.selectInImage(grain);
    else if (shown && !grain && place.list !== "questions") this.showPart(start);
  }

  /** Lists the cards anew, and selects `grains` or else the first. */
  open(place, grains) {
    const startsQuestions = place.list === "questions" && this.place.list !== "questions";
    Object.assign(this.place, place);
    if ("sample" in place || startsQuestions) this.guide.update();
    for (const tab of TABS) {
      byId(`panel-${tab}`).hidden = tab !== this.place.tab;
      byId(`tab-${tab}`).ariaPressed = tab === this.place.tab;
    }
    [byId("sample").value, byId("sort").value] = [this.place.sample ?? "", this.place.sort];
    byId("sort").hidden = this.place.tab !== "grains" || this.place.list === "questions";
    byId("actions").hidden = this.place.tab !== "grains";
    if (this.place.tab === "images") this.imageList.list(this.#images);
    if (this.place.tab === "about") showAbout(this.data);
    if (Object.keys(place).some((key) => key !== "tab")) {
      const first = this.#images[0];
      if (first && this.place.sample !== null && this.stage.part.image.sample !== this.place.sample) this.stage.showPart(first.parts[0]);
      this.#listCards();
      this.#select(grains ?? [this.cards.grains[0]]);
    }
    this.refresh();
  }

  #listCards() {
    this.#listedImage = this.stage.part?.image;
    const { place, selection } = this;
    this.cards.list(place.list === "questions" ? [{ grains: this.guide.next() }] : this.lists.sections(place, this.#listedImage, selection.focus));
  }

  onGuidance() {
    if (this.place.list === "questions" && this.cards.grains.every(isSeen) && !document.querySelector("dialog[open]")) this.open({ list: "questions" });
    else this.refresh();
  }

  /** Whether its picture can be seen now, on its card or from near. */
  isOnScreen = (grain) => this.cards.isInSight(grain) || (grain === this.selection.focus && byId("close-up").dataset.picture === "whole");

  #select(grains) {
    this.selection.set(grains);
    this.#follow();
  }

  #follow() {
    const { focus, isInImage } = this.selection;
    if (focus && !isInImage) this.stage.showGrain(focus);
    this.cards.reveal(focus);
    this.#showSelection();
  }

  selectInImage = (grain, event) => {
    if (grain && (event?.ctrlKey || event?.metaKey) && this.selection.isInImage) this.selection.toggle(grain);
    else this.selection.set([grain], true);
    this.#follow();
  };

  #clickCard = (grain, { shiftKey, ctrlKey, metaKey }) => {
    if (shiftKey) this.selection.extendTo(grain, this.cards);
    else if (ctrlKey || metaKey) this.selection.toggle(grain);
    else this.selection.set([grain]);
    this.selection.isInImage = false;
    this.#follow();
  };

  showPart(part) {
    this.selection.set([]);
    this.stage.showPart(part);
  }

  /** Returns whether the decisions were taken. */
  decide = (changes) =>
    this.#change(() => {
      this.sync.save(this.review.merge(this.guide.shownDraws()));
      this.history.decide(changes);
    });

  #change(work) {
    if (this.sync.store.isServer && this.sync.fault) return false;
    work();
    this.guide.update();
    this.selection.grains.forEach((grain) => isVisible(grain) || this.selection.toggle(grain));
    this.refresh();
    return true;
  }

  /** To the card after these. A grain that was clicked in the image stays selected. */
  advance(grains) {
    if (this.selection.isInImage && grains.includes(this.selection.focus)) return;
    const last = grains.reduce((most, grain) => Math.max(most, this.cards.indexOf(grain)), -1);
    if (last < 0) return;
    if (this.place.list === "questions") {
      const open = this.cards.grains.filter((grain) => !isSeen(grain));
      if (open.length) this.#select([open.find((grain) => this.cards.indexOf(grain) > last) ?? open[0]]);
      else if (this.guide.isCurrent) this.open({ list: "questions" });
      return;
    }
    const next = this.cards.grains[last + 1];
    this.#select([next]);
    if (!next) this.say("That was the last card of this list.");
  }

  #step(direction, isRow, { shiftKey }) {
    const { cards, selection } = this;
    const index = cards.indexOf(selection.focus);
    const nearby = () => cards.grains.find((grain) => grain.image === this.stage.part.image) ?? cards.grains[0];
    const grain = index < 0 ? nearby() : isRow ? cards.beside(selection.focus, direction) : cards.grains[index + direction];
    if (grain) this.#clickCard(grain, { shiftKey });
  }

  #turn(direction) {
    const parts = this.#images.flatMap((image) => image.parts);
    if (parts.length) this.showPart(parts.at((parts.indexOf(this.stage.part) + direction) % parts.length));
  }

  #reverse(step) {
    this.#change(() => {
      const targets = step();
      const part = targets.find((target) => !target.about);
      const grains = targets.filter((target) => target.about && isVisible(target));
      if (part) this.showPart(part);
      else if (grains.length) {
        this.selection.set(grains, this.selection.isInImage && grains[0].image === this.stage.part.image);
        this.#follow();
      }
    });
  }

  #selectAlike() {
    const { focus } = this.selection;
    if (!focus || focus.isArea) return;
    const { taxon, grains } = this.lists.alike(focus, this.place.sample);
    const chosen = new Set(focus.taxon === taxon ? [focus, ...grains] : grains);
    this.open({ tab: "grains", list: taxonList(taxon), sort: "likeness" });
    this.cards.list([{ grains: [...chosen, ...this.cards.grains.filter((grain) => !chosen.has(grain))] }]);
    this.#select([...chosen]);
    this.say(`${plural(chosen.size, "grain")} selected, the most alike first. Shift and a click choose where they end.`);
  }

  #focusPlane(layer) {
    const planes = this.stage.part?.image.planes;
    if (planes > 1) this.stage.layer = Math.min(planes, Math.max(0, layer));
    this.#showSelection();
  }

  say = (text) => {
    byId("notice").textContent = text;
    clearTimeout(this.#noticeTimer);
    this.#noticeTimer = setTimeout(() => (byId("notice").textContent = ""), NOTICE_MILLISECONDS);
  };

  #showSelection = () => {
    const { stage, selection, place } = this;
    if (place.list === "image" && this.#listedImage !== stage.part?.image) this.#listCards();
    stage.paint();
    this.cards.show();
    showImageBar(this);
    showDetail(this, this.verdicts);
    if (place.tab === "images" && !this.sync.isWaiting) this.imageList.show(stage.part?.image);
    const { focus, isInImage } = selection;
    remember(this.review.digest, { place, image: stage.part?.image.number, part: stage.part?.index, about: focus?.about, isInImage });
  };

  refresh = () => {
    showSaveStatus(this);
    if (!this.sync.isWaiting) {
      this.tally = new Tally(this);
      const { all } = this.tally;
      const { images, isAudit } = this.review;
      const checked = isAudit ? "" : ` · ${images.filter(({ parts }) => parts.every(isChecked)).length} of ${plural(images.length, "image")} checked`;
      byId("progress").textContent = `${all.decided} of ${all.decided + all.toReview} reviewed${checked}`;
      showSidebar(this.tally, this.place, (list) => {
        this.open({ tab: "grains", list, sort: this.place.sort === "likeness" ? "doubt" : this.place.sort });
        byId("cards").focus();
      });
      if (this.place.tab === "counts") showCounts(this.tally);
    }
    this.guide.show();
    [byId("undo").disabled, byId("redo").disabled] = [!this.history.undoable.length, !this.history.redoable.length];
    this.#showSelection();
  };

  listen() {
    const { verdicts, stage, selection, cards, history } = this;
    const toggle = (id) => (byId(id).ariaPressed = byId(id).ariaPressed !== "true");
    const zoom = (factor) => stage.part && stage.zoomBy(factor, selection.focus?.image === stage.part.image ? middle(selection.focus.box) : undefined);
    const { suggest, reject, again, unreview } = verdicts;
    const actions = {
      ...{ suggest, reject, again, unreview },
      confirm: () => verdicts.confirm(),
      rest: verdicts.confirmRest,
      questions: () => this.data.guidance && this.place.list !== "questions" && this.open({ tab: "grains", list: "questions" }),
      further: () => (this.guide.goOn(), this.open({ list: "questions" })),
      change: () => verdicts.change(),
      group: () => verdicts.nameGroup(cards.sectionOf(selection.focus)),
      checked: verdicts.check,
      undo: () => this.#reverse(history.undo),
      redo: () => this.#reverse(history.redo),
      alike: () => this.#selectAlike(),
      all: () => this.#select(cards.sectionOf(selection.focus)?.grains ?? []),
      single: () => this.#select([selection.focus]),
      left: (event) => this.#step(-1, false, event),
      right: (event) => this.#step(1, false, event),
      up: (event) => this.#step(-1, true, event),
      down: (event) => this.#step(1, true, event),
      previous: () => this.#turn(-1),
      next: () => this.#turn(1),
      "zoom-in": () => zoom(ZOOM_STEP),
      "zoom-out": () => zoom(1 / ZOOM_STEP),
      whole: () => stage.part && stage.showPart(stage.part),
      "plane-up": () => this.#focusPlane(stage.layer - 1),
      "plane-down": () => this.#focusPlane(stage.layer + 1),
      names: () => ((stage.hasNames = toggle("names")), stage.paint()),
      pan: () => toggle("pan"),
      wide: () => document.body.classList.toggle("wide"),
      keys: () => byId("help").showModal(),
      save: () => saveFile(this),
      load: () => byId("file").click(),
      ...Object.fromEntries(TABS.map((tab) => [`tab-${tab}`, () => (this.open({ tab }), tab === "grains" && byId("cards").focus({ preventScroll: true }))])),
    };
    bindKeys(actions, () => selection.isInImage);
    followPointer(stage, selection, { click: this.selectInImage, draw: verdicts.draw, reshape: verdicts.reshape });
    byId("sample").onchange = ({ target }) => this.open({ sample: target.value === "" ? null : Number(target.value) });
    byId("sort").onchange = ({ target }) => this.open({ sort: target.value });
    byId("plane").oninput = ({ target }) => this.#focusPlane(Number(target.value));
    byId("file").onchange = async ({ target }) => {
      if (target.files.length) await loadFile(this, target.files[0]);
      target.value = "";
    };
  }
}

// The place is kept for each tab. A browser may refuse that, and then a reload starts at the top.
function remember(digest, where) {
  try {
    sessionStorage.setItem(`pollen-jax place ${digest}`, JSON.stringify(where));
  } catch {}
}

function remembered(digest) {
  try {
    return JSON.parse(sessionStorage.getItem(`pollen-jax place ${digest}`)) ?? {};
  } catch {
    return {};
  }
}

/** `source` gives pictures, as pictures.js says. `earlierWork` gives further decisions to store, and guide.js calls `requestGuidance`. */
export async function start(data, store, source, { earlierWork = () => [], requestGuidance }) {
  const page = new Page(data, store, source, requestGuidance);
  const { review, sync } = page;
  const author = byId("author");
  (author.oninput = () => (review.author = author.value.trim().toWellFormed()))();
  review.merge(await store.news().catch(() => []));
  sync.save(review.merge(earlierWork(data, review)));
  page.tally = new Tally(page);
  document.body.classList.toggle("audit", review.isAudit);
  byId("confirmation").textContent = review.isAudit ? "Keep mine" : "Confirm";
  fillSamples(data);
  page.listen();
  page.restorePlace();
  review.items.forEach((grain) => (grain.renamedAt = -Infinity));
  byId("cards").focus({ preventScroll: true });
  document.body.dataset.ready = "yes";
  return sync;
}
