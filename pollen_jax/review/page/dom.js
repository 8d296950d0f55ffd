// Making elements. Text only ever goes in as text, so no name can become markup.

export const byId = (id) => document.getElementById(id);

/** element("td.number", { title }, "text", child). The properties may be left out. */
export function element(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.classList.add(...classes);
  if (rest[0]?.constructor === Object) Object.assign(made, rest.shift());
  made.append(...rest.filter((child) => child || child === 0));
  return made;
}

/** Unlike replaceChildren, it takes any number. */
export function fill(parent, children) {
  const all = new DocumentFragment();
  for (const child of children) all.append(child);
  parent.replaceChildren(all);
  return parent;
}

export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return bytes;
}

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Resolves to the index of the answer chosen, or to -1 if the person backs out. */
export function ask(text, ...answers) {
  const dialog = byId("question");
  return new Promise((resolve) => {
    const answer = (index) => {
      dialog.close();
      resolve(index);
    };
    byId("question-text").textContent = text;
    fill(byId("answers"), answers.map((name, n) => element(n ? "button" : "button.primary", { onclick: () => answer(n) }, name)));
    dialog.oncancel = () => resolve(-1);
    dialog.onkeydown = (event) => {
      // The key that opened the dialog may still be down.
      if (event.repeat) event.preventDefault();
      const neighbour = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
      event.target[neighbour]?.focus();
    };
    dialog.showModal();
  });
}
