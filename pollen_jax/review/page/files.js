// Saving and loading files of decisions, and saying where the decisions are.

import { parseFile } from "./decisions.js";
import { ask, byId, plural } from "./dom.js";

/** A page is not told whether a download worked, so this marks nothing as saved. */
export function saveFile({ review, data, keeper, say }) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([review.decisions.text()], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
  say(keeper.store.isFinal ? "Look for a copy, decisions.json, among your downloads." : `Look for decisions.json among your downloads, and run: ${data.command}`);
}

/** It is merged with the work that is here. */
export async function loadFile(page, file) {
  const { decisions, fault } = parseFile(await file.text().catch(() => ""), page.review);
  if (fault) return ask(`${fault} Nothing was changed.`, "OK");
  const before = page.tally.all.disputed;
  const added = page.review.merge(decisions);
  page.keeper.keep(added);
  page.refresh();
  const [news, disputed] = [`${file.name} has ${plural(added.length, "new decision")}.`, page.review.grains.filter((grain) => grain.isDisputed).length];
  if (disputed <= before) return page.say(news);
  const question = `${news} They conflict with yours on ${plural(disputed - before, "grain")}. Until you choose, the later decision is counted.`;
  if ((await ask(question, "Choose now", "Later")) === 0) page.open({ list: "disputed", sample: page.everySample });
}

export function showKeeping({ review, data, keeper, given }) {
  let [unapplied, unplaced] = [0, 0];
  for (const decision of review.decisions.all.values()) {
    if (given.has(decision.id)) continue;
    const isLatest = review.decisions.stands(decision) || decision.replaces?.some((id) => given.has(id));
    if (isLatest && !review.isUnplaced(decision)) unapplied += 1;
    else if (isLatest) unplaced += 1;
  }
  const { isFinal } = keeper.store;
  const status = unapplied ? `${plural(unapplied, "change")} not yet saved into the ${review.isAudit ? "labels" : "report"}` : "";
  byId("saved").textContent = isFinal ? (keeper.unkept.size ? "Saving…" : "All saved") : status;
  byId("saved").className = isFinal ? "hint" : "unsaved";
  const lost = isFinal
    ? `${keeper.fault} ${keeper.unkept.size ? "Your last decision is not saved, and no more are taken." : "All your decisions are saved."}`
    : "This browser cannot keep your decisions. Save them as a file before you leave.";
  const apart = `${plural(unplaced, "decision")} on another count of these images will show after ${isFinal ? "a reload" : `you save, and run: ${data.command}`}`;
  const trouble = keeper.fault ? lost : unplaced ? apart : "";
  Object.assign(byId("trouble"), { textContent: trouble, hidden: !trouble });
}
