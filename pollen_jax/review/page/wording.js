// A grain in words.

import { isSame } from "./boxes.js";
import { INDETERMINATE, stateOf, taxonIn } from "./review_state.js";

export const NO_GRAIN = "not a grain";
const percent = (grain) => `${Math.round(100 * grain.score)} %`;

export const mine = (grain) => (grain.found.taxon ?? "no box") + (grain.found.taxon && grain.suggestedBox ? ", solid box" : "");
export const suggested = (grain) => (grain.suggestion || "no box") + (grain.suggestedBox ? ", dashed box" : "");

/** The lines under its card. */
export function captionOf(grain, isAudit) {
  const [state, name] = [stateOf(grain), grain.taxon ?? grain.found.taxon ?? "drawn box"];
  if (grain.reason) {
    const isTaken = grain.taxon === (grain.suggestion || null) && isSame(grain.box, grain.suggestedBox ?? grain.box);
    const choice = state === "confirmed" ? "✓ mine kept" : isTaken ? "✓ suggestion taken" : `→ ${grain.taxon ?? NO_GRAIN}`;
    return [{ open: grain.reason, disputed: "? in conflict" }[state] ?? choice, `Mine: ${grain.found.taxon ?? "no box"}`, `Model: ${grain.suggestion || "no box"}`];
  }
  const guess = name === INDETERMINATE && grain.suggestion ? `${grain.suggestion}?` : percent(grain);
  const words = { open: isAudit ? "as labelled" : guess, confirmed: "✓ confirmed", rejected: `✕ ${NO_GRAIN}`, added: "+ added", disputed: "? in conflict" };
  return [name, words[state] ?? (grain.found.taxon === INDETERMINATE ? "✓ named" : `was ${grain.found.taxon}`)];
}

export function described(grain, isAudit) {
  const [x1, y1, x2, y2] = grain.box;
  const width = (x2 - x1 + y2 - y1) / 2;
  const size = grain.image.microns ? `${(width * grain.image.microns).toFixed(0)} µm` : `${width.toFixed(0)} pixels`;
  if (grain.isDisputed) return `Decisions conflict: ${grain.active.map((decision) => taxonIn(decision) ?? NO_GRAIN).join(" or ")}. Choose one.`;
  const [first, second] = captionOf(grain, isAudit);
  if (grain.reason) return `${first} · Mine: ${mine(grain)} · Suggested: ${suggested(grain)}`;
  return `${first} · ${second}${second.endsWith("%") ? " sure" : ""} · ${size}`;
}
