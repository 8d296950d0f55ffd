// A grain in words.

import { isSame } from "./boxes.js";
import { INDETERMINATE, stateOf, taxonIn } from "./review_state.js";

export const NO_GRAIN = "not a grain";
const percent = (grain) => `${Math.round(100 * grain.score)} %`;

export const mine = (grain) => (grain.found.taxon ?? "no box") + (grain.found.taxon && grain.suggestedBox ? ", solid box" : "");
export const suggested = (grain) => (grain.suggestion || "no box") + (grain.suggestedBox ? ", dashed box" : "");

/** The lines under its card. */
export function captionOf(grain, isAudit) {
  if (grain.isArea) return ["area", stateOf(grain) === "open" ? "any grain without a box?" : "✓ searched"];
  const [state, name] = [stateOf(grain), grain.taxon ?? grain.guess ?? (grain.number === null ? "drawn box" : NO_GRAIN)];
  if (grain.reason) {
    const isTaken = grain.taxon === (grain.suggestion || null) && isSame(grain.box, grain.suggestedBox ?? grain.box);
    const choice = state === "confirmed" ? "✓ mine kept" : isTaken ? "✓ suggestion taken" : `→ ${grain.taxon ?? NO_GRAIN}`;
    return [{ open: grain.reason, disputed: "? in conflict" }[state] ?? choice, `Mine: ${grain.found.taxon ?? "no box"}`, `Model: ${grain.suggestion || "no box"}`];
  }
  const isUnsure = name === INDETERMINATE || !grain.guess;
  const guess = isUnsure && grain.suggestion ? `${grain.guess ? "" : "or "}${grain.suggestion}?` : grain.guess ? percent(grain) : "";
  const words = { open: isAudit ? "as labelled" : guess, confirmed: "✓ confirmed", rejected: `✕ ${NO_GRAIN}`, added: "+ added", disputed: "? in conflict" };
  return [name, words[state] ?? ([null, INDETERMINATE].includes(grain.guess) ? "✓ named" : `was ${grain.guess}`)];
}

export function described(grain, isAudit) {
  if (grain.isArea) return "Drag a box around each grain in the yellow frame that has none.";
  const [x1, y1, x2, y2] = grain.box;
  const width = (x2 - x1 + y2 - y1) / 2;
  const size = grain.image.microns ? `${(width * grain.image.microns).toFixed(0)} µm` : `${width.toFixed(0)} pixels`;
  if (grain.isDisputed) return `Decisions conflict: ${grain.active.map((decision) => taxonIn(decision) ?? NO_GRAIN).join(" or ")}. Choose one.`;
  const [first, second] = captionOf(grain, isAudit);
  if (grain.reason) return `${first} · Mine: ${mine(grain)} · Suggested: ${suggested(grain)}`;
  return [first, second + (second.endsWith("%") ? " sure" : ""), size].filter(Boolean).join(" · ");
}
