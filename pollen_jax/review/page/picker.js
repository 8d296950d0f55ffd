// Choosing a taxon by typing.

import { byId, element, fill } from "./dom.js";

/** Names that differ only by case, accents, or what parts their words are one name. */
const folded = (name) => name.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().replace(/[\s_.-]+/g, " ").trim();

/** Resolves to a taxon, or to undefined if the person backs out. `onPoint` gets the marked one. */
export function pickTaxon(title, known, onPoint) {
  const [picker, query] = [byId("picker"), byId("query")];
  let choices = [];
  let at = -1;
  return new Promise((resolve) => {
    const choose = (taxon) => {
      picker.close();
      resolve(taxon);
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
      const rank = (taxon) => (taxon === typed ? 0 : folded(taxon) === folded(typed) ? 1 : 2 + folded(taxon).indexOf(folded(typed)));
      choices = known.filter((taxon) => folded(taxon).includes(folded(typed))).sort((a, b) => rank(a) - rank(b));
      if (folded(typed) && !choices.some((taxon) => rank(taxon) < 2)) choices.push(typed);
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
