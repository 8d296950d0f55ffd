// The person's decisions: what they mean for each grain, and keeping them.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const roles = new Map(data.roles);
const items = data.items.map((item, id) => ({ ...item, id }));
const STORE = `pollen-jax ${data.decisions.subject}`;

// As text, so that states are cheap to compare and to go back to.
const applied = JSON.stringify(data.decisions);
const undoStack = [];
let lastSaved = applied;
let decisions = JSON.parse(applied);
let isStored = true;

try {
  // Work in this browser continues, unless the page was since made anew from another file.
  const kept = JSON.parse(localStorage.getItem(STORE));
  const isBlank = !Object.keys(decisions.taxa).length && !decisions.added.length && !decisions.checked_images.length;
  if (kept && (isBlank || kept.applied === applied || kept.lastSaved === applied)) {
    ({ decisions, lastSaved } = kept);
  }
} catch {
  isStored = false;
}

function store() {
  try {
    localStorage.setItem(STORE, JSON.stringify({ applied, lastSaved, decisions }));
  } catch {
    isStored = false;
  }
}

const isUnsaved = () => JSON.stringify(decisions) !== lastSaved;

function viewAt(image, x, y) {
  const own = data.views.filter((view) => data.images[view.image] === image);
  const holds = ({ core }) => x >= core[0] && y >= core[1] && x <= core[2] && y <= core[3];
  return data.views.indexOf(own.find(holds) ?? own[0]);
}

/** Grains boxed by hand, in the shape of items. Their ids follow the items'. */
const addedItems = () =>
  decisions.added.map(({ image, box, taxon }, index) => ({
    id: items.length + index,
    added: index,
    view: viewAt(image, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2),
    ...{ image, box, taxon },
  }));

const everyItem = () => items.concat(addedItems());
const isDecided = (item) => item.id in decisions.taxa;
const taxonOf = (item) => (isDecided(item) ? decisions.taxa[item.id] : item.taxon);

function stateOf(item) {
  if ("added" in item) return "added";
  if (!isDecided(item)) return "open";
  if (taxonOf(item) === null) return "rejected";
  return taxonOf(item) === item.taxon ? "confirmed" : "changed";
}

/** A taxon of null rejects. */
function setTaxon(item, taxon) {
  if (!("added" in item)) decisions.taxa[item.id] = taxon;
  else if (taxon === null) decisions.added.splice(item.added, 1);
  else decisions.added[item.added].taxon = taxon;
}

function countsOf(taxa) {
  const counts = new Map([...roles.keys()].map((taxon) => [taxon, 0]));
  for (const taxon of taxa) if (taxon !== null) counts.set(taxon, (counts.get(taxon) ?? 0) + 1);
  return counts;
}

function saveFile() {
  lastSaved = JSON.stringify(decisions);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lastSaved], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
  store();
}

async function readFile(file) {
  const read = await file.text().then(JSON.parse).catch(() => null);
  const isWhole = read?.taxa && Array.isArray(read.added) && Array.isArray(read.checked_images);
  if (isWhole && read.subject === decisions.subject) return read;
  alert("This file holds no decisions for the grains on this page.");
  return null;
}
