// Saving and loading files of decisions, and saying where the decisions are.

import { parseFile } from "./decision_files.js";
import { ask, byId, plural } from "./dom.js";

/** A page is not told whether a download worked, so this marks nothing as saved. */
export function saveFile({ review, data, sync, say }) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([review.decisions.text()], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
  say(sync.store.isServer ? "Look for a copy, decisions.json, among your downloads." : `Look for decisions.json among your downloads, and run: ${data.command}`);
}

/** It is merged with the work that is here. */
export async function loadFile(page, file) {
  const { decisions, fault } = parseFile(await file.text().catch(() => ""), page.data, page.review);
  if (fault) return ask(`${fault} Nothing was changed.`, "OK");
  const before = page.tally.all.disputed;
  const added = page.review.merge(decisions);
  page.sync.save(added);
  page.guide.update();
  page.refresh();
  const [news, disputed] = [`${file.name} has ${plural(added.length, "new decision")}.`, page.review.grains.filter((grain) => grain.isDisputed).length];
  if (disputed <= before) return page.say(news);
  const question = `${news} They conflict with yours on ${plural(disputed - before, "grain")}. Until you choose, the later decision is counted.`;
  if ((await ask(question, "Choose now", "Later")) === 0) page.open({ list: "disputed", sample: page.everySample });
}

export function showSaveStatus({ review, data, sync, given }) {
  let [unapplied, unplaced] = [0, 0];
  for (const decision of review.decisions.all.values()) {
    if (given.has(decision.id) || decision.draw) continue;
    const isLatest = review.decisions.isActive(decision) || decision.replaces?.some((id) => given.has(id));
    if (isLatest && !review.isUnplaced(decision)) unapplied += 1;
    else if (isLatest) unplaced += 1;
  }
  const { isServer } = sync.store;
  const status = unapplied ? `${plural(unapplied, "change")} not yet saved into the ${review.isAudit ? "labels" : "report"}` : "";
  byId("saved").textContent = isServer ? (sync.unsaved.size ? "Saving…" : "All saved") : status;
  byId("saved").className = isServer ? "hint" : "unsaved";
  const lost = isServer
    ? `${sync.fault} ${sync.unsaved.size ? "Your last decision is not saved, and no more are taken." : "All your decisions are saved."}`
    : "This browser cannot keep your decisions. Save them as a file before you leave.";
  const apart = `${plural(unplaced, "decision")} on another count of these images will show after ${isServer ? "a reload" : `you save, and run: ${data.command}`}`;
  const trouble = sync.fault ? lost : unplaced ? apart : "";
  Object.assign(byId("trouble"), { textContent: trouble, hidden: !trouble });
}
