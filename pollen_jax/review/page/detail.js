// The selected grain from near, beside sure grains of the taxa that it may be; and the buttons.

import { byId, element, fill, plural } from "./dom.js";
import { INDETERMINATE, isChecked, isDecided, taxonIn } from "./review_state.js";
import { NO_GRAIN, described } from "./wording.js";

const REFERENCES = 4;

export function showReferences({ lists, pictures }, holder, taxon, without) {
  const grains = taxon && taxon !== INDETERMINATE ? lists.references(taxon, REFERENCES, without) : [];
  holder.firstElementChild.textContent = grains.length ? `Sure grains of ${taxon}` : "";
  const canvases = [...holder.querySelectorAll("canvas")];
  canvases.forEach((canvas, n) => (canvas.hidden = !grains[n]));
  grains.forEach((grain, n) => pictures.paintGrain(canvases[n], grain, 96));
}

export function showDetail(page, { lastVerdict, settle }) {
  const { review, stage, pictures, sync, selection } = page;
  const { focus, grains } = selection;
  const text = !focus ? "Select a card, or a box in the image." : sync.isWaitingFor(focus) ? "Saving…" : described(focus, review.isAudit);
  byId("about").textContent = grains.size > 1 ? `${plural(grains.size, "grain")} selected` : text;
  const sides = focus?.isDisputed ? new Set(focus.active.map(taxonIn)) : [];
  fill(byId("sides"), [...sides].map((taxon) => element("button", { onclick: () => settle(focus, taxon) }, taxon ?? NO_GRAIN)));
  byId("close-up").style.visibility = focus ? "visible" : "hidden";
  if (focus) pictures.paintGrain(byId("close-up"), focus, 240, focus.image === stage.part.image ? stage.layer : 0);
  const taxa = [...new Set([focus?.taxon, ...sides, focus?.guess, focus?.suggestion])].filter((taxon) => taxon && taxon !== INDETERMINATE);
  document.querySelectorAll("#detail .references").forEach((holder, n) => showReferences(page, holder, taxa[n], focus));

  const hasSuggestion = Boolean(focus?.suggestion || focus?.reason);
  byId("suggestion").textContent = review.isAudit ? "Take the suggestion" : grains.size > 1 || !hasSuggestion ? "Second guess" : `→ ${focus.suggestion}`;
  byId("repeated").textContent = lastVerdict === null ? "Reject again" : lastVerdict ? `Again: ${lastVerdict}` : "Again";
  for (const id of ["suggest", "again"]) byId(id).title = byId(id).firstElementChild.textContent;
  const usable = { suggest: hasSuggestion, again: lastVerdict !== undefined, unreview: [...grains].some(isDecided) };
  const suitsAnArea = (id) => ["confirm", "unreview"].includes(id);
  for (const button of byId("actions").children) button.disabled = !focus || usable[button.id] === false || Boolean(focus.isArea && !suitsAnArea(button.id));
}

export function showImageBar({ stage, sync }) {
  const { part, layer } = stage;
  if (!part) return;
  const { name, parts, warning, planes } = part.image;
  const which = parts.length > 1 ? ` (part ${part.index + 1} of ${parts.length})` : "";
  Object.assign(byId("image-name"), { textContent: name + which, title: name + which });
  Object.assign(byId("image-warning"), { textContent: warning, hidden: !warning });
  if (!sync.isWaiting) byId("checked").ariaPressed = isChecked(part);
  byId("checked-what").textContent = parts.length > 1 ? "Part fully checked" : "Image fully checked";
  byId("planes").hidden = planes < 2;
  Object.assign(byId("plane"), { max: planes, value: layer });
  byId("plane-name").textContent = layer ? `Plane ${layer} of ${planes}` : "Planes fused";
}
