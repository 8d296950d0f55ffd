// Cells that are saved as they are typed or pasted. One that is not saved stays marked until it is.

import { byId } from "./dom.js";
import { showFault } from "./faults.js";
import { fetchPage, holdLinks, post } from "./server.js";

const MOST_TOLD = 4;
const unsaved = new Map(); // the reason for each
const undelivered = new Set(); // those that the app never got, and that go with the next
let queue = Promise.resolve(); // They go one after another, and before any form.
let waiting = 0;

export const hasUnsavedCells = () => waiting > 0 || unsaved.size > 0;

export async function areCellsSaved() {
  if (undelivered.size) save([]);
  await queue;
  return !unsaved.size;
}

function show() {
  const reasons = [...unsaved].map(([input, reason]) => `Not saved: ${input.ariaLabel}. ${reason}`);
  const more = reasons.length > MOST_TOLD ? [`${reasons.length - MOST_TOLD} more are not saved.`] : [];
  Object.assign(byId("unsaved"), { textContent: [...reasons.slice(0, MOST_TOLD), ...more].join("\n"), hidden: !unsaved.size });
  byId("typed").textContent = waiting ? "Saving…" : unsaved.size ? "Not saved." : "Saved.";
}

async function send(given) {
  const inputs = [...new Set([...given, ...undelivered])];
  const cells = inputs.map((input) => ({ ...input.dataset, value: input.value }));
  undelivered.clear();
  const answers = await post("cells", { cells }, { keepalive: cells.length < 50 }).catch((error) =>
    inputs.map((input) => (undelivered.add(input), { fault: error.message })),
  );
  inputs.forEach((input, n) => {
    const { value, fault } = answers[n];
    input.ariaInvalid = fault ? true : null;
    if (fault) return unsaved.set(input, fault);
    unsaved.delete(input);
    // It shows what was understood, such as a date, unless the person has typed on.
    if (input.matches("input") && input.value === cells[n].value) {
      input.defaultValue = value;
      if (input.value !== value) input.value = value;
    }
  });
}

/** The parts of the page that follow from the cells. The focus stays where it is. */
async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  const page = await fetchPage(location.href).catch(() => null);
  for (const old of document.querySelectorAll("[data-live]")) {
    const now = page?.getElementById(old.id);
    if (now && now.textContent !== old.textContent) old.replaceWith(now);
  }
}

function save(inputs) {
  waiting += 1;
  show();
  queue = queue.then(async () => {
    await send(inputs);
    if (waiting === 1) await refresh();
    waiting -= 1;
    show();
  });
}

document.addEventListener("change", ({ target }) => target.dataset.table && save([target]));

addEventListener("beforeunload", (event) => {
  // Leaving the page ends the typing in a cell, which must not be lost.
  if (document.activeElement.dataset.table) document.activeElement.blur();
  if (unsaved.size) event.preventDefault();
});

// A link waits for the cell that was left for it, which may yet be refused.
holdLinks(() => waiting > 0, areCellsSaved);

/** As a spreadsheet copies them: a cell with a tab, a line break or a quote may stand in quotes. */
function pastedRows(text) {
  const rows = [[]];
  for (const [, quoted, plain, end] of `${text.replace(/\r?\n$/, "")}\n`.matchAll(/(?:"((?:[^"]|"")*)"|([^\t\r\n]*))(\t|\r?\n|\r)/g)) {
    rows.at(-1).push(quoted?.replaceAll('""', '"').replace(/\s+/g, " ") ?? plain);
    if (end !== "\t") rows.push([]);
  }
  return rows.slice(0, -1);
}

// Several cells fill the table from the cell that they are pasted into.
document.addEventListener("paste", (event) => {
  const [cell, text] = [event.target.closest(".typed td"), event.clipboardData.getData("text")];
  if (!cell || !/[\t\n]/.test(text.replace(/\r?\n$/, ""))) return;
  event.preventDefault();
  const { rows } = cell.closest("table");
  const pairs = pastedRows(text).flatMap((values, down) =>
    values.map((value, across) => [rows[cell.parentNode.rowIndex + down]?.cells[cell.cellIndex + across]?.querySelector("input[type=text]"), value]),
  );
  const fits = pairs.every(([input]) => input);
  showFault(cell.closest(".scrolls"), fits ? "" : "Those cells do not fit from here, so none was pasted.");
  if (fits) save(pairs.map(([input, value]) => Object.assign(input, { value })));
});
