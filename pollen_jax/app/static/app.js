// Every screen except the review: forms, typed details and the jobs' progress.

import { byId, element } from "./dom.js";
import { post, request } from "./server.js";
import { takeUploads } from "./uploads.js";

const POLL_MILLISECONDS = 1000;
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");
let saving = Promise.resolve(); // Typed values go one after another, and before any button.

function showFault(form, text) {
  const beside = form.closest(".row") ?? form;
  if (beside.nextElementSibling?.matches(".refusal")) beside.nextElementSibling.remove();
  if (text) beside.after(element("p.error.refusal", { role: "alert" }, text));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  try {
    await saving;
    await post(form.dataset.post, Object.fromEntries(new FormData(form)));
    location.assign(form.dataset.then ?? location.pathname);
  } catch (error) {
    showFault(form, error.message);
  }
});

async function save(input) {
  const { key, row, column } = input.dataset;
  const value = input.type === "checkbox" ? input.checked : input.value;
  try {
    const { fault } = await post("settings", { key, row, column, value }, { keepalive: true });
    if (key === "kind") byId("samples-typed").replaceWith(parsed(await (await request("details")).text()).getElementById("samples-typed"));
    Object.assign(byId("fault"), { textContent: fault, hidden: !fault });
    byId("typed").textContent = "Saved.";
  } catch (error) {
    Object.assign(byId("fault"), { textContent: `That was not saved. ${error.message}`, hidden: false });
    byId("typed").textContent = "Not saved.";
  }
}

function queueSave(input) {
  byId("typed").textContent = "Saving…";
  saving = saving.then(() => save(input));
}

document.addEventListener("change", ({ target }) => target.dataset.key && queueSave(target));
// Leaving the page ends the typing in a cell, which must not be lost.
addEventListener("beforeunload", () => document.activeElement.dataset.key && document.activeElement.blur());

// Several cells from a spreadsheet fill the table from the cell that they are pasted into.
document.addEventListener("paste", (event) => {
  const [cell, text] = [event.target.closest(".typed td"), event.clipboardData.getData("text").replace(/\r?\n$/, "")];
  if (!cell || !/[\t\n]/.test(text)) return;
  event.preventDefault();
  const { rows } = cell.closest("table");
  const pairs = text.split(/\r?\n/).flatMap((line, down) =>
    line.split("\t").map((value, across) => [rows[cell.parentNode.rowIndex + down]?.cells[cell.cellIndex + across]?.querySelector("input[type=text]"), value]),
  );
  if (pairs.some(([input]) => !input)) return showFault(cell.closest(".scrolls"), "Those cells do not fit from here. Dates and roles cannot be pasted.");
  for (const [input, value] of pairs) (input.value = value), queueSave(input);
});

/** Only the progress changes in place, so that the focus stays on a button. */
async function followJobs() {
  try {
    const [now, before] = [parsed(await (await request("jobs")).text()).body.firstElementChild, byId("jobs").firstElementChild];
    const ids = (panel) => [...panel.children].map(({ id, className }) => id + className).join();
    const isBusy = document.querySelector("[aria-busy=true], .refusal, [data-key]:focus, input[type=text]:focus");
    if (now.dataset.ended !== before.dataset.ended && !isBusy) return saving.then(() => location.reload());
    if (ids(now) !== ids(before)) before.replaceChildren(...now.children);
    else before.querySelectorAll(".changing").forEach((old) => old.replaceWith(now.querySelector(`#${old.parentNode.id} .changing`)));
    byId("offline").hidden = true;
  } catch (error) {
    Object.assign(byId("offline"), { textContent: `${error.message} Jobs go on meanwhile.`, hidden: false });
  }
  setTimeout(followJobs, POLL_MILLISECONDS);
}

takeUploads(showFault);
setTimeout(followJobs, POLL_MILLISECONDS);
