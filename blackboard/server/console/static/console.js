// Pages are drawn by the server. These modules keep them current, send forms in place, and add keys.

import "./forms.js";
import "./keys.js";
import "./editor.js";
import { follow } from "./live.js";

function unfold(hash) {
  const target = hash && document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.addEventListener("click", (event) => unfold(event.target.closest("a[href^='#']")?.hash));
unfold(location.hash);
const current = document.querySelector(".split .queue [aria-current]");
if (current) current.parentElement.scrollTop = current.offsetTop - innerHeight / 2;
if (!location.hash) document.querySelector(".reading mark")?.scrollIntoView({ block: "center" });

if (document.body.dataset.changes) follow();
