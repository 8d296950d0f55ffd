// Opening a file of decisions, and what a browser has stored. The decisions of earlier releases are
// converted here, as decision_files.py explains, and get the same ids as there.
//
// `data` is what page_data.py gives the page.

import { DRAW, FORMAT, isAboutAnArea } from "./decisions.js";

const MAX_NAME = 200;

const isText = (value) => typeof value === "string";
const isBox = (box) => Array.isArray(box) && box.length === 4 && box.every(Number.isFinite);

function isValid({ id, time, replaces = [], count, image, digest = "", about, verdict, box, taxon = "", found = box, apart = false, beside = [], seen = false, by = "", draw }) {
  if (about === DRAW) return verdict === "draw" && isText(id) && Array.isArray(draw?.strata);
  const verdicts = !about ? ["checked", "open"] : isAboutAnArea(about) ? ["searched", "open"] : ["grain", "no grain", "open"];
  return (
    [id, count, image, digest, about, taxon, by, ...replaces].every(isText) &&
    [Number.isInteger(time), Array.isArray(replaces), typeof apart === "boolean", typeof seen === "boolean", isBox(box), beside.every(isBox), isBox(found ?? box)].every(Boolean) &&
    verdicts.includes(verdict) &&
    (verdict !== "grain" || taxon.trim()) &&
    [taxon, by].every((name) => [...name].length <= MAX_NAME)
  );
}

/** Returns the file's `decisions`, or the `fault` that keeps all of them out. */
export function parseFile(text, data, review) {
  const damaged = { fault: "This file is damaged, or is no file of decisions." };
  const foreign = { fault: "This file was saved for other grains than these." };
  try {
    const content = JSON.parse(text);
    if (content.format > FORMAT) return { fault: "This file comes from a later pollen-jax. Upgrade, and make the page again." };
    if (content.format === 1 && content.subject !== data.earlier_digest) return foreign;
    const decisions = renumbered(content.format === 1 ? fromFormat1(content, data) : content.decisions, data);
    if (!decisions.every((decision) => isValid(decision) && review.isPossible(decision))) return damaged;
    return !decisions.length || decisions.some(review.isForTheseImages) ? { decisions } : foreign;
  } catch {
    return damaged;
  }
}

/** What a page of format 1 has left in this browser, perhaps unsaved. */
export function leftInLocalStorage(data, review) {
  try {
    const { decisions } = JSON.parse(localStorage.getItem(`pollen-jax ${data.earlier_digest}`));
    return parseFile(JSON.stringify(decisions), data, review).decisions ?? [];
  } catch {
    return [];
  }
}

/** Gives the decisions made on an earlier release's audit page today's digest and numbers. */
export function renumbered(decisions, data) {
  if (data.earlier_digest === data.digest || !decisions.length) return decisions;
  const abouts = new Map(earlierItems(data).map(({ about }, number) => [`${number}`, about]));
  return decisions.map((decision) => {
    if (decision.count !== data.earlier_digest) return decision;
    const about = abouts.get(decision.about) ?? decision.about;
    const wasAnItem = abouts.has(decision.about) && about.startsWith("drawn");
    return { ...decision, count: data.digest, about, ...(wasAnItem && { apart: true }) };
  });
}

/** The items as earlier releases listed them, each with the `about` that it has today. */
function earlierItems(data) {
  const items = data.items.map(([image, box, taxon, score, , , , suggestedBox], number) => ({ image: data.images[image], box, taxon, score, suggestedBox, about: `${number}` }));
  if (!data.is_audit) return items;
  const suggestedBoxes = items
    .filter(({ suggestedBox }) => suggestedBox)
    .sort((a, b) => a.score - b.score)
    .map(({ image, taxon, suggestedBox, about }) => ({ image, box: suggestedBox, taxon: null, about: taxon ? `drawn for ${about}` : about }));
  return [...items.filter(({ taxon }) => taxon), ...suggestedBoxes];
}

function fromFormat1({ taxa = {}, added = [], checked_images = [] }, data) {
  const decision = (image, about, verdict, box, taxon) => ({
    id: `format 1 ${data.earlier_digest}|${about || image.name}|${verdict}|${taxon}`,
    ...{ time: 0, count: data.earlier_digest, image: image.name, digest: image.digest, about, verdict, box, taxon },
    apart: about.startsWith("drawn"),
  });
  const [items, places] = [earlierItems(data), new Map()];
  const imageCalled = new Map(data.images.map((image) => [image.name, image]));
  return [
    ...Object.entries(taxa).map(([number, taxon]) => {
      const item = items[number];
      return decision(item.image, number, taxon === null ? "no grain" : "grain", item.box, taxon?.trim() ?? item.taxon ?? "");
    }),
    ...added.map(({ image, box, taxon }) => {
      const place = [image, ...box.map(Math.floor)].join();
      places.set(place, (places.get(place) ?? 0) + 1);
      return decision(imageCalled.get(image), `drawn ${place} ${places.get(place)}`, "grain", box, taxon.trim());
    }),
    ...checked_images.map((name) => imageCalled.get(name)).map((image) => decision(image, "", "checked", image.region, "")),
  ];
}
