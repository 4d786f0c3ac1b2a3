// Forms are sent without leaving the page, so that a refusal appears beside what was typed.

import { post, tryToRedraw } from "./live.js";
import { explain, fill, request } from "./request.js";

// A form keeps its mark until it succeeds, so that the server knows it again if only the answer was lost.
const attempts = new WeakMap();

function complain(place, message) {
  place.querySelector(":scope > .error")?.remove();
  if (!message) return;
  const line = Object.assign(document.createElement("p"), { className: "callout bad error", role: "alert" });
  line.textContent = message;
  line.dataset.keep = "";
  place.append(line);
}

// What was typed while the form was on its way stays.
function clear(form, sent) {
  const fields = [...form.elements].filter(({ type }) => type === "text" || type === "textarea");
  const left = fields.map(({ name, value }) => (value.startsWith(sent.get(name)) ? value.slice(sent.get(name).length) : value));
  form.reset();
  fields.forEach((field, position) => (field.value = left[position]));
}

async function go(address, form, sent) {
  const target = new URL(address, location);
  const here = target.pathname + target.search === location.pathname + location.search;
  if (!here) return location.assign(target);
  if ("anew" in form.dataset) return location.reload();
  clear(form, sent);
  form.closest("[popover]")?.hidePopover();
  form.closest("details.aside")?.removeAttribute("open");
  await tryToRedraw("acting");
  form.removeAttribute("aria-busy");
}

async function send(form, button) {
  const body = new FormData(form, button);
  if (!attempts.has(form)) attempts.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  body.set("attempt", attempts.get(form));
  form.setAttribute("aria-busy", "true");
  complain(form, "");
  try {
    const response = await post(form.getAttribute("action"), body);
    attempts.delete(form);
    if (response.headers.has("Location")) return await go(response.headers.get("Location"), form, body);
    await fill(document.getElementById(form.dataset.into), response);
    await tryToRedraw();
  } catch (error) {
    complain(form, explain(error));
    for (const field of form.querySelectorAll("[data-send]")) field.value = "";
  }
  form.removeAttribute("aria-busy");
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy") || (form.dataset.ask && !confirm(form.dataset.ask))) return;
  send(form, event.submitter);
});

// Going back restores a page just as it was left, with its form still busy.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.addEventListener("change", ({ target }) => {
  if ("send" in target.dataset && target.value) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  const field = document.getElementById(target.dataset.copy);
  field.select();
  // Over plain HTTP there is no clipboard to write to, and the selection is what can be offered.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(field.value);
  target.textContent = "Copied";
});

const picker = document.querySelector(".drop input");
if (picker) {
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", name === "dragover");
      if (name !== "drop") return;
      picker.files = event.dataTransfer.files;
      picker.form.requestSubmit();
    });
  }
}

for (const place of document.querySelectorAll("[data-load]")) {
  request(place.dataset.load).then(
    (response) => fill(place, response),
    (error) => complain(place, explain(error)),
  );
}
