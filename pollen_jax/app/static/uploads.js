// Copying the files that a person has picked into the working folder.

import { post, request } from "./server.js";

const AT_ONCE = 3;
const IMAGE = /\.(?!csv|tsv|txt|md|xlsx?|docx?|pdf|json|db|ini)[^./]+$/i;

/** Each file with its path in the working folder. A folder that holds only folders is not an entry itself. */
function placed(inputFolder, files, name) {
  const paths = files.map((file) => (file.webkitRelativePath || file.name).split("/"));
  const isFolder = paths.some((parts) => parts.length > 1);
  const isOfFolders = isFolder && inputFolder !== "labelled" && !paths.some((parts) => parts.length === 2 && !parts[1].startsWith(".") && IMAGE.test(parts[1]));
  return paths
    .map((parts) => (isOfFolders ? parts.slice(1) : isFolder || inputFolder === "labelled" ? parts : [name, ...parts]))
    .map((parts, n) => [files[n], parts])
    .filter(([, parts]) => !parts.some((part) => part.startsWith(".")) && !(isOfFolders && parts.length === 1))
    .map(([file, parts]) => [file, [inputFolder, ...parts].join("/")]);
}

async function send(form, files, showFault) {
  const { inputFolder } = form.dataset;
  const [status, queue, faults] = [form.querySelector("[role=status]"), placed(inputFolder, files, form.elements.name?.value.trim()), []];
  const [total, source] = [queue.length, inputFolder === "labelled" ? queue[0]?.[1].split("/").slice(0, 2).join("/") : inputFolder];
  if (!total) return showFault(form, "There is no file in it.");
  const warnOfLeaving = (event) => event.preventDefault();
  addEventListener("beforeunload", warnOfLeaving);
  form.ariaBusy = true;
  async function work() {
    while (queue.length) {
      const [file, path] = queue.shift();
      status.textContent = `Copying ${total - queue.length} of ${total}…`;
      await request(`upload?${new URLSearchParams({ path })}`, { method: "PUT", body: file }).catch((error) => faults.push(error.message));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  removeEventListener("beforeunload", warnOfLeaving);
  // Checking reference slides takes minutes, so it waits until all taxa are there.
  if (inputFolder !== "reference" && faults.length < total) await post("jobs/check", { source }).catch(() => {});
  [form.ariaBusy, status.textContent] = [false, ""];
  if (!faults.length) return location.reload();
  showFault(form, `${faults.length} of ${total} files were not added.\n${[...new Set(faults)].slice(0, 5).join("\n")}`);
}

export function takeUploads(showFault) {
  for (const form of document.querySelectorAll("form[data-input-folder]")) {
    form.onsubmit = (event) => event.preventDefault();
    for (const button of form.querySelectorAll("[data-picks]")) {
      const [input, { name }] = [form.elements[button.dataset.picks], form.elements];
      button.onclick = () => {
        const isNamed = input.name === "folder" || !name || /^[^./][^/]*$/.test(name.value.trim());
        showFault(form, isNamed ? "" : "Type a name first. It may not hold a / or begin with a full stop.");
        isNamed ? input.click() : name.focus();
      };
      input.onchange = () => send(form, [...input.files], showFault).finally(() => (input.value = ""));
    }
  }
}
