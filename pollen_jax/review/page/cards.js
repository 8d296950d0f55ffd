// A card for each listed grain. Only the rows in sight exist, so any number is quick.
// A card keeps its place when its grain changes, until the list is opened again.

import { byId, element } from "./dom.js";
import { stateOf } from "./review_state.js";
import { captionOf } from "./wording.js";

const [LEAST_WIDTH, LEAST_AUDIT_WIDTH, LEAST_AREA_WIDTH, GAP, BORDER, LINE, HEADING] = [104, 150, 180, 8, 2, 16, 40];

export class Cards {
  grains = []; // in the order shown
  #sections = [];
  #rows = []; // each has `top` and `height`, and a `section` or some `grains`
  #places = new Map(); // by grain: its index and its row
  #shown = new Map(); // elements, by grain or section
  #scroller = byId("cards");
  #sheet = byId("sheet");

  /** `page` has the review, the pictures, the selection and the store's sync. */
  constructor(page, onClick, onName) {
    Object.assign(this, { page, onClick, onName });
    this.#scroller.onscroll = () => this.show();
    // The keys must go on working after a click, so the focus stays on the list.
    this.#sheet.onmousedown = (event) => (event.preventDefault(), this.#scroller.focus({ preventScroll: true }));
    new ResizeObserver(() => {
      if (!this.#scroller.clientWidth) return;
      if (this.width !== this.#scroller.clientWidth) this.#layOut();
      this.reveal(this.page.selection.focus);
    }).observe(this.#scroller);
  }

  list(sections) {
    this.#sections = sections;
    this.grains = sections.flatMap(({ grains }) => grains);
    this.#layOut();
    this.#scroller.scrollTop = 0;
    byId("no-cards").hidden = this.grains.length > 0;
  }

  #layOut() {
    const { isAudit } = this.page.review;
    this.width = this.#scroller.clientWidth;
    const least = isAudit ? LEAST_AUDIT_WIDTH : this.grains[0]?.isArea ? LEAST_AREA_WIDTH : LEAST_WIDTH;
    const columns = Math.max(1, Math.floor((this.width - GAP) / (least + GAP)));
    const caption = LINE * (isAudit ? 3 : 2) + 4 + GAP;
    this.side = Math.max(LEAST_WIDTH, Math.floor((this.width - GAP) / columns) - GAP);
    if (this.page.place.list === "questions") {
      // They are smaller, if that brings all of them into sight.
      const fitting = Math.floor((this.#scroller.clientHeight - GAP) / Math.ceil(this.grains.length / columns)) - caption;
      if (fitting >= 0.75 * least) this.side = Math.min(this.side, fitting);
    }
    const height = this.side + caption;
    [this.#rows, this.#places] = [[], new Map()];
    let top = GAP;
    const add = (row) => (this.#rows.push({ ...row, top }), (top += row.height));
    for (const section of this.#sections) {
      if (section.title) add({ section, height: HEADING });
      section.grains.forEach((grain, n) => {
        if (n % columns === 0) add({ grains: [], height, of: section });
        this.#rows.at(-1).grains.push(grain);
        this.#places.set(grain, { index: this.#places.size, row: this.#rows.length - 1 });
      });
    }
    this.#sheet.style.height = `${top}px`;
    this.#sheet.replaceChildren();
    this.#shown.clear();
  }

  indexOf = (grain) => this.#places.get(grain)?.index ?? -1;

  /** Whether its picture is painted, and lies wholly within the list's frame. */
  isInSight(grain) {
    const { scrollTop, clientHeight } = this.#scroller;
    const top = this.#rows[this.#places.get(grain)?.row]?.top;
    return top >= scrollTop && top + this.side + LINE <= scrollTop + clientHeight && this.#shown.get(grain)?.firstChild.dataset.picture === "whole";
  }

  sectionOf = (grain) => this.#rows[this.#places.get(grain)?.row]?.of;

  /** The card above (-1) or below (1). */
  beside(grain, direction) {
    const { row } = this.#places.get(grain);
    const next = [1, 2].map((step) => this.#rows[row + step * direction]?.grains).find(Boolean);
    return next?.[Math.min(this.#rows[row].grains.indexOf(grain), next.length - 1)];
  }

  reveal(grain) {
    const number = this.#places.get(grain)?.row;
    if (number !== undefined) {
      const [row, above] = [this.#rows[number], this.#rows[number - 1]];
      const highest = (above?.section ? above : row).top - GAP;
      const lowest = row.top + row.height - this.#scroller.clientHeight;
      this.#scroller.scrollTop = above?.section && this.#scroller.scrollTop < lowest ? highest : Math.min(highest, Math.max(lowest, this.#scroller.scrollTop));
    }
    this.show();
  }

  show() {
    const { scrollTop, clientHeight } = this.#scroller;
    const rows = this.#rows.filter(({ top, height }) => top + 2 * height > scrollTop && top - height < scrollTop + clientHeight);
    const inSight = new Set(rows.flatMap((row) => row.grains ?? [row.section]));
    for (const [key, shown] of this.#shown) if (!inSight.has(key)) shown.remove(), this.#shown.delete(key);
    // From the last, since the picture that is asked for last comes first.
    for (const row of rows.reverse()) {
      if (row.section && !this.#shown.has(row.section)) this.#place(row.section, this.#heading(row.section), GAP, row.top);
      row.grains?.forEach((grain, column) => {
        if (!this.#shown.has(grain)) this.#place(grain, this.#card(grain, row.height), GAP + column * (this.side + GAP), row.top);
        this.#update(this.#shown.get(grain), grain);
      });
    }
  }

  #place(key, made, left, top) {
    Object.assign(made.style, { left: `${left}px`, top: `${top}px` });
    this.#shown.set(key, this.#sheet.appendChild(made));
  }

  #heading(section) {
    const button = element("button.name-group", { onclick: () => this.onName(section), tabIndex: -1 }, "Name the unreviewed ones ", element("kbd", "G"));
    return element("div.heading", element("strong", section.title), element("span.hint", section.remark), section.isGroup && button);
  }

  #card(grain, height) {
    const card = element("button.card", { tabIndex: -1, onclick: (event) => this.onClick(grain, event) }, element("canvas"), element("div"));
    Object.assign(card.style, { width: `${this.side}px`, height: `${height - GAP}px` });
    Object.assign(card.dataset, { grain: grain.about }, grain.isArea && { area: [grain.image.number, ...grain.box] });
    return card;
  }

  #update(card, grain) {
    const { selection, sync, pictures, review } = this.page;
    const isWaiting = sync.isWaitingFor(grain);
    const lines = isWaiting ? ["saving…"] : captionOf(grain, review.isAudit);
    card.dataset.state = isWaiting ? "open" : stateOf(grain);
    card.ariaPressed = selection.grains.has(grain);
    card.classList.toggle("focus", selection.focus === grain);
    if (card.title !== lines.join("\n")) {
      card.title = lines.join("\n");
      card.lastChild.replaceChildren(...lines.map((line) => element("span", line)));
    }
    pictures.paintGrain(card.firstChild, grain, this.side - 2 * BORDER);
  }
}
