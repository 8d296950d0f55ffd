// Every screen except the review: its forms, and the jobs' progress.

import { areCellsSaved, hasUnsavedCells } from "./cells.js";
import { byId } from "./dom.js";
import { showFault } from "./faults.js";
import { takeMicrometer } from "./micrometer.js";
import { fetchPage, post } from "./server.js";
import { takeUploads } from "./uploads.js";

const POLL_MILLISECONDS = 1000;

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const address = event.submitter?.dataset.post ?? form.dataset.post;
  if (!address) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = true;
  try {
    if (!(await areCellsSaved())) throw new Error("First correct or empty the cells that are not saved.");
    const next = await post(address, Object.fromEntries(new FormData(form)));
    if (next) location.assign(next);
    else location.reload();
  } catch (error) {
    form.ariaBusy = false;
    showFault(form, error.message);
  }
});
// The browser's Back button may bring a page back as it was left, with what is no longer true.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

const isBeingTyped = (input) => input.value !== input.defaultValue || input === document.activeElement;

/** Only the progress changes in place, so that the focus stays on a button. */
async function followJobs() {
  try {
    const [now, before] = [(await fetchPage("jobs")).body.firstElementChild, byId("jobs").firstElementChild];
    const ids = (panel) => [...panel.children].map(({ id, className }) => id + className).join();
    const isBusy = hasUnsavedCells() || document.querySelector("[aria-busy=true], select:focus") || [...document.querySelectorAll("input[type=text]")].some(isBeingTyped);
    if (now.dataset.ended !== before.dataset.ended && !isBusy) return location.reload();
    if (ids(now) !== ids(before)) before.replaceChildren(...now.children);
    else before.querySelectorAll(".changing").forEach((old) => old.replaceWith(now.querySelector(`#${old.parentNode.id} .changing`)));
    byId("offline").hidden = true;
  } catch (error) {
    Object.assign(byId("offline"), { textContent: `${error.message} Jobs go on meanwhile.`, hidden: false });
  }
  setTimeout(followJobs, POLL_MILLISECONDS);
}

// A form that is signed offers the name that was typed last.
document.querySelector("[data-column=person]")?.addEventListener("input", ({ target }) => {
  for (const signature of document.querySelectorAll("input[name=by]")) signature.value = signature.defaultValue = target.value;
});

takeUploads();
takeMicrometer();
setTimeout(followJobs, POLL_MILLISECONDS);
