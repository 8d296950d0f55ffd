// Choosing a taxon by typing.

import { ask, byId, element, fill } from "./dom.js";

/** Names that differ only by case, accents, or what parts their words are one name. */
const folded = (name) => name.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replace(/[\s_.-]+/g, " ").trim();

/** The fewest letters to change, add, drop or swap. */
function editDistance(a, b) {
  const rows = [[...Array(b.length + 1).keys()]];
  for (let i = 1; i <= a.length; i++) {
    rows[i] = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? (rows[i - 2]?.[j - 2] ?? Infinity) + 1 : Infinity;
      rows[i][j] = Math.min(rows[i - 1][j] + 1, rows[i][j - 1] + 1, rows[i - 1][j - 1] + (a[i - 1] !== b[j - 1]), swapped);
    }
  }
  return rows[a.length][b.length];
}

/** A known taxon that a new name may be a misspelling of. "Type 1" and "Type 2" are two taxa. */
function misspelt(name, known) {
  const stem = (text) => folded(text).replace(/ ?\d+| .$/g, "");
  const near = known.filter((taxon) => stem(taxon) !== stem(name)).map((taxon) => [editDistance(folded(name), folded(taxon)), taxon]);
  return near.filter(([edits]) => edits <= Math.min(2, name.length >> 2)).sort((a, b) => a[0] - b[0])[0]?.[1];
}

/** The very name comes first, then those with a word that starts so, then a new taxon, then the rest. */
function choicesFor(typed, known) {
  const wanted = folded(typed);
  const rank = (taxon) => {
    const name = folded(taxon);
    return taxon === typed ? 0 : name === wanted ? 1 : name.startsWith(wanted) ? 3 : name.includes(` ${wanted}`) ? 4 : 6;
  };
  const ranked = known.filter((taxon) => folded(taxon).includes(wanted)).map((taxon) => [rank(taxon), taxon]);
  if (wanted && !ranked.some(([own]) => own < 2)) {
    // Whoever types a genus in full does not mean one of its species.
    ranked.push([ranked.some(([, taxon]) => folded(taxon).startsWith(`${wanted} `)) ? 2 : 5, typed]);
  }
  return ranked.sort((a, b) => a[0] - b[0]).map(([, taxon]) => taxon);
}

/** Resolves to a taxon, or to undefined if the person backs out. `onPoint` gets the marked one. */
export function pickTaxon(title, known, onPoint) {
  const [picker, query] = [byId("picker"), byId("query")];
  let choices = [];
  let at = -1;
  return new Promise((resolve) => {
    const choose = async (taxon) => {
      picker.close();
      const meant = !known.includes(taxon) && misspelt(taxon, known);
      resolve(meant ? [meant, taxon][await ask(`“${taxon}” is new. Did you mean ${meant}?`, meant, `New taxon: ${taxon}`, "Cancel")] : taxon);
    };
    const show = () => {
      const rows = choices.map((taxon, n) => {
        const text = known.includes(taxon) ? taxon : `New taxon: ${taxon}`;
        return element("li", { id: `choice-${n}`, role: "option", ariaSelected: n === at, onclick: () => choose(taxon) }, text);
      });
      fill(byId("choices"), rows);
      query.setAttribute("aria-activedescendant", rows[at]?.id ?? "");
      rows[at]?.scrollIntoView({ block: "nearest" });
      onPoint(choices[at]);
    };
    query.oninput = () => {
      const typed = query.value.replace(/[\s\p{Cc}]+/gu, " ").trim().toWellFormed().normalize();
      choices = choicesFor(typed, known);
      at = folded(typed) ? 0 : -1;
      show();
    };
    query.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      // The key that opened the picker may still be down.
      if (event.repeat && event.key.length === 1 && !query.value) return event.preventDefault();
      if ((!step && event.key !== "Enter") || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      if (!step) return at >= 0 && !event.repeat && choose(choices[at]);
      at = Math.min(choices.length - 1, Math.max(0, at + step));
      show();
    };
    picker.oncancel = () => resolve(undefined);
    byId("picker-title").textContent = title;
    query.value = "";
    picker.showModal();
    query.oninput();
  });
}
