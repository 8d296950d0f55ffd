// Keys and buttons. Each names an action.

import { byId } from "./dom.js";

const PLAIN = {
  ...{ enter: "confirm", r: "suggest", t: "change", x: "reject", delete: "reject", a: "again", u: "unreview" },
  ...{ c: "rest", s: "questions", l: "alike", g: "group", f: "checked", z: "undo", y: "redo", n: "next", p: "previous", escape: "single" },
  ...{ i: "zoom-in", "+": "zoom-in", "=": "zoom-in", o: "zoom-out", "-": "zoom-out", h: "whole" },
  ...{ q: "plane-up", w: "plane-down", b: "names", m: "pan", v: "wide", k: "keys", "?": "keys" },
  ...{ arrowleft: "left", arrowright: "right", arrowup: "up", arrowdown: "down" },
};
const WITH_CONTROL = { s: "save", z: "undo", y: "redo", a: "all" };
// Holding any other key does nothing more, so that it cannot decide on grains that nobody saw.
const REPEATING = new Set(["left", "right", "up", "down", "zoom-in", "zoom-out", "plane-up", "plane-down"]);

/** A Latin letter is taken as it is printed. In other scripts, a key is taken by its place. */
function keyOf({ key = "", code = "" }) {
  const isLatin = /^[a-z]$/i.test(key) || Object.hasOwn(PLAIN, key.toLowerCase());
  return (!isLatin && /^Key[A-Z]$/.test(code) ? code.slice(3) : key).toLowerCase();
}

// These act on the cards, which another tab hides.
const ON_CARDS = new Set(["all", "rest", "group", "left", "right", "up", "down"]);
const ON_SELECTION = new Set(["confirm", "suggest", "change", "reject", "again", "unreview"]);

/** `isInImage` says whether the selection was made in the image, where it stays in sight. */
export function bindKeys(actions, isInImage) {
  const isOutOfSight = (name) => byId("panel-grains").hidden && (ON_CARDS.has(name) || (ON_SELECTION.has(name) && !isInImage()));
  const backToCards = () => byId("cards").focus({ preventScroll: true });

  for (const name of Object.keys(actions)) {
    byId(name)?.addEventListener("click", (event) => {
      if (event.detail) backToCards(); // After a click, Enter must confirm, and not press this again.
      if (!isOutOfSight(name)) actions[name](event);
    });
  }
  for (const control of document.querySelectorAll("select, input[type=range]")) {
    let isByMouse = false;
    control.addEventListener("pointerdown", () => (isByMouse = true));
    control.addEventListener("keydown", () => (isByMouse = false));
    control.addEventListener("change", () => isByMouse && backToCards());
  }

  document.addEventListener("keydown", (event) => {
    if (document.querySelector("dialog[open]") || event.altKey || (event.target.matches("input[type=text]") && !event.ctrlKey && !event.metaKey)) return;
    const key = keyOf(event);
    const isOwnKey = key === "enter" ? "button, a, select, summary" : key.startsWith("arrow") ? "select, input[type=range], .panel, #warnings" : null;
    if (isOwnKey && event.target.matches(isOwnKey)) return;
    const keys = event.ctrlKey || event.metaKey ? WITH_CONTROL : PLAIN;
    if (!Object.hasOwn(keys, key)) return;
    const name = keys[key] === "undo" && event.shiftKey ? "redo" : keys[key];
    if (isOutOfSight(name)) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.has(name)) actions[name](event);
  });
}
