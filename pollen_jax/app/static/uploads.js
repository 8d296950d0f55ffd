// Copying the files that a person has picked into the working folder.

import { showFault } from "./faults.js";
import { post, request } from "./server.js";

const AT_ONCE = 3;
const SUFFIXES = document.body.dataset.imageSuffixes.split(" ");

const partsOf = (file) => (file.webkitRelativePath || file.name).split("/");
const upload = (query) => `upload?${new URLSearchParams(query)}`;

const isImage = (file) => SUFFIXES.some((suffix) => file.name.toLowerCase().endsWith(suffix));
const withinPicked = (file) => partsOf(file).slice(file.webkitRelativePath ? 1 : 0);

/** Name → [file, its path within]. Without a typed `name`, a folder whose images lie in folders is several entries. */
function entriesOf(files, name) {
  const [loose, nested] = [true, false].map((isLoose) => files.some((file) => isImage(file) && (withinPicked(file).length === 1) === isLoose));
  if (!loose && !nested) throw new Error("There is no image in it.");
  if (!name && loose && nested) throw new Error("It holds both images and folders of images. To add it all as one, type a name first. If each folder is one, take the other images out.");
  const entries = new Map();
  for (const file of files) {
    const [entry, ...within] = nested && !name ? withinPicked(file) : [name || partsOf(file)[0], ...withinPicked(file)];
    if (!entries.has(entry)) entries.set(entry, []);
    entries.get(entry).push([file, within.join("/")]);
  }
  return new Map([...entries].filter(([, own]) => own.some(([file]) => isImage(file))));
}

// Each gives the files with their addresses, and what to do once they are sent.
const PLANS = {
  async "new samples"(form, files, name) {
    const entries = [...entriesOf(files, name)];
    const awaited = Object.fromEntries(entries.map(([entry, own]) => [entry, own.map(([, path]) => path)]));
    const ids = await post("do/add-samples", { kind: form.elements.kind.value, objective: form.elements.objective.value, files: JSON.stringify(awaited) });
    const idOf = new Map(Object.keys(awaited).map((entry, n) => [entry, ids[n]]));
    return [
      entries.flatMap(([entry, own]) => own.map(([file, path]) => [file, upload({ sample: idOf.get(entry), path })])),
      () => Promise.all(ids.map((sample) => post("do/end-upload", { sample }))),
    ];
  },

  async images({ dataset: { sample } }, files) {
    const paths = files.map((file) => withinPicked(file).join("/"));
    await post("do/await-files", { sample, files: JSON.stringify({ "": paths }) });
    return [files.map((file, n) => [file, upload({ sample, path: paths[n] })]), () => post("do/end-upload", { sample })];
  },

  reference: (form, files, name) => [[...entriesOf(files, name)].flatMap(([entry, own]) => own.map(([file, path]) => [file, upload({ path: `reference/${entry}/${path}` })]))],

  labelled: (form, files) => [
    files.map((file) => [file, upload({ path: ["labelled", ...partsOf(file)].join("/") })]),
    () => post("jobs/inspect", { source: `labelled/${partsOf(files[0])[0]}` }),
  ],

  backup: (form, [file]) => [[[file, "restore"]]],
};

async function send(form, picked, name) {
  const files = picked.filter((file) => !partsOf(file).some((part) => part.startsWith(".") || part === "__MACOSX"));
  if (!files.length) throw new Error("There is no file in it.");
  const [queue, finish] = await PLANS[form.dataset.upload](form, files, name);
  const [total, faults] = [queue.length, []];
  async function work() {
    while (queue.length) {
      const [file, address] = queue.shift();
      form.querySelector("[role=status]").textContent = `Copying ${total - queue.length} of ${total}…`;
      await request(address, { method: "PUT", body: file }).catch((error) => faults.push(error.message));
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  await finish?.().catch(() => {});
  if (faults.length) throw new Error([...(total > 1 ? [`${faults.length} of ${total} files were not added.`] : []), ...[...new Set(faults)].slice(0, 5)].join("\n"));
}

export function takeUploads() {
  addEventListener("beforeunload", (event) => document.querySelector("[data-upload][aria-busy=true]") && event.preventDefault());
  for (const form of document.querySelectorAll("form[data-upload]")) {
    form.onsubmit = (event) => event.preventDefault();
    for (const button of form.querySelectorAll("[data-picks]")) {
      const input = form.elements[button.dataset.picks];
      const name = form.elements.namedItem("name");
      button.onclick = () => {
        const isNamed = !name || (input.name === "folder" && !name.value.trim()) || /^[^./][^/]*$/.test(name.value.trim());
        showFault(form, isNamed ? "" : "Type a name first. It may not hold a / or begin with a full stop.");
        isNamed ? input.click() : name.focus();
      };
      input.onchange = async () => {
        form.ariaBusy = true;
        const fault = await send(form, [...input.files], name?.value.trim()).catch((error) => error.message);
        [form.ariaBusy, input.value, form.querySelector("[role=status]").textContent] = [false, "", ""];
        if (fault) showFault(form, fault);
        else location.reload();
      };
    }
  }
}
