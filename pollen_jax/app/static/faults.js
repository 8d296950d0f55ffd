// Saying, beside a form, why it was refused.

import { element } from "./dom.js";

export function showFault(form, text) {
  const beside = form.parentNode.closest(".row") ?? form;
  if (beside.nextElementSibling?.matches(".refusal")) beside.nextElementSibling.remove();
  if (text) beside.after(element("p.error.refusal", { role: "alert" }, text));
}
