// Selection, the taxon picker, buttons and keys.

function described(item) {
  if ("added" in item) return `${item.taxon}, boxed by hand`;
  const isUnnamed = item.taxon === "indeterminate";
  const sureness = data.flagged ? "as labelled" : isUnnamed && item.suggestion ? `nearest to ${item.suggestion}` : `${Math.round(100 * item.score)} % sure`;
  const before = item.note || `${item.taxon}, ${sureness}`;
  return isDecided(item) ? `${before} ${captionOf(item, stateOf(item))}` : before;
}

function showSelection() {
  document.querySelector(".card.selected")?.classList.remove("selected");
  cards.get(selected?.id)?.classList.add("selected");
  byId("about").textContent = selected ? described(selected) : "Click a box to select it.";
  byId("suggestion").textContent = selected?.suggestion ? `→ ${selected.suggestion}` : "No second guess";
  byId("suggest").disabled = !selected?.suggestion;
  for (const id of ["confirm", "change", "reject"]) byId(id).disabled = !selected;
  if (data.views.length) {
    const parts = data.views.filter((other) => other.image === data.views[view].image);
    const part = parts.length > 1 ? ` (part ${parts.indexOf(data.views[view]) + 1} of ${parts.length})` : "";
    byId("image-name").textContent = viewsImage() + part;
    const warning = data.warnings[data.views[view].image];
    Object.assign(byId("image-warning"), { textContent: warning, hidden: !warning });
    byId("checked").checked = decisions.checked_images.includes(viewsImage());
  }
  showSlide();
}

function showAll() {
  showCards();
  showCounts();
  showSelection();
  const listed = data.flagged ?? items.map((item) => item.id);
  const done = listed.filter((id) => id in decisions.taxa).length;
  byId("progress").textContent = `${done} of ${listed.length} reviewed · ${decisions.checked_images.length} of ${data.images.length} images fully checked`;
  byId("saved").textContent = !isUnsaved() ? "" : isStored ? "Not yet saved as a file" : "Save before you leave: this browser keeps nothing";
  byId("undo").disabled = !undoStack.length;
}

function select(item, block = "nearest", shownView = item.view) {
  [selected, view] = [item, shownView];
  showSelection();
  if (block) cards.get(item.id)?.scrollIntoView({ block });
}

function decide(change) {
  undoStack.push([JSON.stringify(decisions), selected]);
  if (undoStack.length > 200) undoStack.shift();
  change();
  store();
  showAll();
}

function undo() {
  if (!undoStack.length) return;
  const [before, item] = undoStack.pop();
  [decisions, selected] = [JSON.parse(before), null];
  store();
  showAll();
  if (item) select(item);
}

/** Decide on the selected grain, and go on to the next. */
function judge(taxon) {
  const item = selected;
  if (!item || taxon === undefined) return;
  decide(() => setTaxon(item, taxon));
  if ("added" in item) selected = taxon === null ? null : addedItems()[item.added];
  else if (cards.has(item.id)) step(1);
  showSelection();
}

function step(by) {
  const order = [...cards.values()];
  const next = order[order.indexOf(cards.get(selected?.id)) + by];
  if (next) select(itemOfCard.get(next));
}

function stepRow(direction) {
  const order = [...cards.values()];
  const from = cards.get(selected?.id);
  if (!from) return step(1);
  const columns = getComputedStyle(from.parentNode).gridTemplateColumns.split(" ").length;
  const siblings = [...from.parentNode.children];
  const within = siblings[siblings.indexOf(from) + direction * columns];
  const beyond = order[order.indexOf(siblings.at(direction > 0 ? -1 : 0)) + direction];
  if (within ?? beyond) select(itemOfCard.get(within ?? beyond));
}

function turnView(by) {
  if (!data.views.length) return;
  [selected, view] = [null, (view + by + data.views.length) % data.views.length];
  showSelection();
}

function toggleChecked() {
  const name = viewsImage();
  const others = decisions.checked_images.filter((other) => other !== name);
  decide(() => (decisions.checked_images = others.length < decisions.checked_images.length ? others : [...others, name]));
}

/** Resolves to a taxon, or to undefined if the person backs out. */
function pickTaxon() {
  const [picker, query] = [byId("picker"), byId("query")];
  const known = [...countsOf(everyItem().map(taxonOf)).keys()];
  let choices = [];
  let at = 0;
  return new Promise((resolve) => {
    const choose = (taxon) => {
      resolve(taxon);
      picker.close();
    };
    const show = () => {
      const typed = query.value.trim().normalize();
      const place = (taxon) => (taxon.toLowerCase() === typed.toLowerCase() ? -0.5 : taxon.toLowerCase().indexOf(typed.toLowerCase()));
      choices = known.filter((taxon) => place(taxon) > -1).sort((a, b) => place(a) - place(b));
      if (typed && !known.some((taxon) => place(taxon) === -0.5)) choices.push(typed);
      at = Math.max(0, Math.min(at, choices.length - 1));
      const rows = choices.map((taxon, index) => {
        const row = element("li", index === at ? "selected" : "", known.includes(taxon) ? taxon : `New taxon: ${taxon}`);
        row.onclick = () => choose(taxon);
        return row;
      });
      byId("choices").replaceChildren(...rows);
      rows[at]?.scrollIntoView({ block: "nearest" });
    };
    query.oninput = () => ((at = 0), show());
    query.onkeydown = (event) => {
      if (!["Enter", "ArrowDown", "ArrowUp"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Enter") return choose(choices[at]);
      at += event.key === "ArrowDown" ? 1 : -1;
      show();
    };
    picker.oncancel = () => resolve(undefined);
    query.value = "";
    picker.showModal();
    show();
  });
}

const ACTIONS = {
  confirm: () => selected && judge(taxonOf(selected) ?? selected.taxon ?? selected.suggestion),
  suggest: () => selected?.suggestion && judge(selected.suggestion),
  change: async () => selected && judge(await pickTaxon()),
  reject: () => judge(null),
  previous: () => turnView(-1),
  next: () => turnView(1),
  checked: toggleChecked,
  undo,
  save: () => (saveFile(), showAll()),
  load: () => byId("file").click(),
};
const KEYS = new Map(
  Object.entries({
    enter: ACTIONS.confirm,
    r: ACTIONS.suggest,
    t: ACTIONS.change,
    x: ACTIONS.reject,
    delete: ACTIONS.reject,
    p: ACTIONS.previous,
    n: ACTIONS.next,
    f: ACTIONS.checked,
    z: undo,
    v: () => document.body.classList.toggle("wide"),
    arrowleft: () => step(-1),
    arrowright: () => step(1),
    arrowup: () => stepRow(-1),
    arrowdown: () => stepRow(1),
  }),
);

for (const [id, action] of Object.entries(ACTIONS)) {
  byId(id).onclick = ({ currentTarget, detail }) => {
    if (detail) currentTarget.blur(); // after a click, Enter must confirm, not press this again
    action();
  };
}
byId("groups").onclick = ({ target }) => target.closest(".card") && select(itemOfCard.get(target.closest(".card")));
byId("file").onchange = async ({ target }) => {
  const read = target.files.length && (await readFile(target.files[0]));
  target.value = "";
  if (read) decide(() => ([decisions, selected, lastSaved] = [read, null, JSON.stringify(read)]));
};
document.onkeydown = (event) => {
  if (byId("picker").open || event.altKey || (event.key === "Enter" && event.target.matches("button"))) return;
  const key = event.key.toLowerCase();
  const withControl = key === "s" ? ACTIONS.save : key === "z" && undo;
  const action = event.ctrlKey || event.metaKey ? withControl : KEYS.get(key);
  if (action) {
    event.preventDefault();
    action();
  }
};
window.onbeforeunload = (event) => {
  if (!isStored && isUnsaved()) event.preventDefault();
};

addCards();
showAll();
const firstOpen = document.querySelector('.card[data-state="open"]');
if (firstOpen) select(itemOfCard.get(firstOpen), isUnsaved() ? "center" : null);
