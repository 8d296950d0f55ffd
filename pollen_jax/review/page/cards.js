// The counts, and a card for each grain. A card stays where it is when its taxon changes.

const BLOCK = 840; // cards; a multiple of most numbers of columns, so that rows stay full
const cards = new Map(); // by id, in the order shown
const itemOfCard = new WeakMap();
const headings = new Map(); // by taxon
const countsBefore = countsOf(items.map((item) => item.taxon));
let addedGroup;

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

// Only the cards near the window hold a canvas.
const nearWindow = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      target.querySelector("canvas")?.remove();
      if (isIntersecting) paintGrain(target.appendChild(element("canvas", "")), itemOfCard.get(target));
    }
  },
  { root: document.querySelector("main"), rootMargin: "300px" },
);

function addGroup(title, remark, members) {
  const group = element("section", "");
  const heading = group.appendChild(element("h2", "", title));
  heading.append(element("small", "", remark));
  members.forEach((item, index) => {
    if (index % BLOCK === 0) {
      const rows = Math.ceil(Math.min(BLOCK, members.length - index) / 6);
      group.appendChild(element("div", "cards")).style.containIntrinsicHeight = `auto ${138 * rows}px`;
    }
    const card = group.lastChild.appendChild(element("div", "card"));
    card.append(element("span", ""));
    card.dataset.id = item.id;
    cards.set(item.id, card);
    itemOfCard.set(card, item);
    nearWindow.observe(card);
  });
  group.hidden = !members.length;
  return byId("groups").appendChild(group);
}

function addCards() {
  if (data.flagged) {
    addGroup("Suspects", "most suspect first", data.flagged.map((id) => items[id]));
    return;
  }
  const groups = new Map([["indeterminate", []], ...[...countsBefore.keys()].map((taxon) => [taxon, []])]);
  const lookAlikes = [];
  for (const item of items) (item.group ? (lookAlikes[item.group] ??= []) : groups.get(item.taxon)).push(item);
  lookAlikes.forEach(addLookAlikes);
  for (const [taxon, members] of groups) {
    members.sort((a, b) => a.score - b.score);
    if (!members.length) continue;
    const section = addGroup(taxon, `${members.length} found, least sure first`, members);
    if (!headings.has(taxon)) headings.set(taxon, section);
  }
}

/** Indeterminate grains that look alike, with a button that names those not yet decided on. */
function addLookAlikes(members, number) {
  const section = addGroup(`indeterminate, group ${number}`, `${members.length} that look alike`, members);
  if (!headings.has("indeterminate")) headings.set("indeterminate", section);
  const button = section.firstChild.appendChild(element("button", "name-group", "Name the undecided ones"));
  button.onclick = async () => {
    button.blur();
    const taxon = await pickTaxon();
    if (taxon) decide(() => members.filter((item) => !isDecided(item)).forEach((item) => setTaxon(item, taxon)));
  };
}

function captionOf(item, state) {
  if (state === "open" && item.taxon === "indeterminate" && !data.flagged) return `${item.suggestion}?`;
  if (state === "open") return item.note ? item.note.split(":")[0] : `${Math.round(100 * item.score)} %`;
  return { confirmed: "✓ confirmed", rejected: "✕ not a grain" }[state] ?? `→ ${taxonOf(item)}`;
}

let addedShown = "";

function showCards() {
  if (addedShown !== JSON.stringify(decisions.added)) {
    addedShown = JSON.stringify(decisions.added);
    addedGroup?.remove();
    for (const [id, card] of cards) {
      if (id >= items.length) {
        nearWindow.unobserve(card);
        cards.delete(id);
      }
    }
    addedGroup = addGroup("Boxed by hand", "", addedItems());
  }
  for (const card of cards.values()) {
    const item = itemOfCard.get(card);
    const state = stateOf(item);
    const caption = captionOf(item, state);
    if (card.dataset.state !== state || card.firstChild.textContent !== caption) {
      card.dataset.state = state;
      card.firstChild.textContent = caption;
    }
  }
}

function showCounts() {
  const counts = countsOf(everyItem().map(taxonOf));
  const roleOf = (taxon) => roles.get(taxon) ?? "sum";
  const total = [...counts].reduce((sum, [taxon, count]) => sum + (roleOf(taxon) === "sum" ? count : 0), 0);
  const rows = [...counts].map(([taxon, count]) => {
    const row = element("tr", count === countsBefore.get(taxon) ? "" : "moved");
    const share = roleOf(taxon) === "sum" ? ((100 * count) / (total || 1)).toFixed(1) : roleOf(taxon);
    row.append(element("td", "", taxon), element("td", "", count), element("td", "", share));
    row.title = taxon;
    row.onclick = () => {
      const first = headings.get(taxon)?.querySelector(".card");
      if (first) select(itemOfCard.get(first), "center");
    };
    return row;
  });
  byId("counts").replaceChildren(...rows);
  byId("total").textContent = total;
}
