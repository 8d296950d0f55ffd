// The lists to choose from, with the chosen sample's counts and warnings.

import { byId, element, fill } from "./dom.js";
import { taxonList } from "./lists.js";

export function fillSamples(data) {
  const options = data.samples.map(({ name }, n) => element("option", { value: n }, name));
  fill(byId("sample"), [element("option", { value: "" }, "All images"), ...options]);
  byId("sample-choice").hidden = data.samples.length === 0 || isOneSample(data);
}

export const isOneSample = (data) => data.samples.length === 1 && data.images.every(({ sample }) => sample === 0);

export function showSidebar(tally, place, choose) {
  const { data } = tally;
  const sample = tally.samples[place.sample];
  const scope = sample ?? tally.all;
  const row = (list, name, ...numbers) => {
    const isChosen = list === place.list;
    const button = element("button", { ariaPressed: isChosen, title: name }, name);
    const made = element(isChosen ? "tr.chosen" : "tr", { onclick: () => choose(list) }, element("td", button), ...numbers.map((n) => element("td", n)));
    made.dataset.list = list;
    return made;
  };
  const focused = document.activeElement.closest("nav tr")?.dataset.list;
  fill(byId("lists"), [
    ...(data.guidance ? [row("questions", "Questions", "")] : []),
    row("open", data.is_audit ? "Suspects to review" : "To review, all taxa", scope.toReview),
    row("decided", "Reviewed", scope.decided),
    ...(scope.uncounted || place.list === "uncounted" ? [row("uncounted", "Taken for no grain", scope.uncounted)] : []),
    ...(scope.disputed || place.list === "disputed" ? [row("disputed", "In conflict", scope.disputed)] : []),
    row("image", "In the image shown", ""),
  ]);

  // Counts of several samples are never added up. Without a sample, it shows the work that is left.
  const cells = (taxon) => (sample ? [sample.counts.get(taxon) ?? 0, tally.share(sample, taxon)] : [scope.open.get(taxon) ?? 0]);
  fill(byId("taxa-head"), (sample ? ["Taxon", "Grains", "%"] : ["Taxon", "To review"]).map((text) => element("th", { scope: "col" }, text)));
  fill(byId("taxa"), tally.taxa.map((taxon) => row(taxonList(taxon), taxon, ...cells(taxon))));
  byId("sum").hidden = !sample;
  byId("total").textContent = sample ? tally.total(sample, "sum") : "";
  [...document.querySelectorAll("nav tr")].find(({ dataset }) => focused && dataset.list === focused)?.querySelector("button").focus();

  const warned = sample ? 0 : tally.samples.filter((one) => tally.warnings(one).length).length;
  const warnings = [
    ...(sample ? tally.warnings(sample) : []),
    ...(warned ? [`${warned} of ${tally.samples.length} samples have warnings. Choose one above, or open Counts.`] : []),
    ...data.taxon_warnings.filter(([taxon]) => taxonList(taxon) === place.list).map((pair) => pair.join(": ")),
    ...data.warnings,
  ];
  fill(byId("warnings"), warnings.map((text) => element("p.warning", text))).hidden = !warnings.length;
}
