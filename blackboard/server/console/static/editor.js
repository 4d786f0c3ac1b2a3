// The rule editor: numbered lines behind the field, with each error on its own line.

import { post } from "./live.js";
import { explain, fill } from "./request.js";

const TYPING_MS = 300;

const field = document.querySelector(".editor textarea");
const findings = document.getElementById("findings");
const replay = document.getElementById("replay");
const unreplayed = replay?.innerHTML;
let timer;

function drawLines() {
  const lines = field.value.split("\n").map((textContent) => Object.assign(document.createElement("li"), { textContent }));
  for (const finding of [...findings.querySelectorAll("[data-line]")].reverse()) {
    const line = lines[Math.min(finding.dataset.line, lines.length) - 1];
    line.className = finding.dataset.tone;
    line.dataset.message = finding.lastElementChild.textContent;
  }
  field.previousElementSibling.replaceChildren(...lines);
}

async function check() {
  const text = field.value;
  try {
    const response = await post(field.dataset.check, new FormData(field.form));
    if (text === field.value) await fill(findings, response);
  } catch (error) {
    findings.textContent = explain(error);
  }
  drawLines();
}

function edited() {
  // What can be applied is only ever what was replayed.
  replay.innerHTML = unreplayed;
  drawLines();
  clearTimeout(timer);
  timer = setTimeout(check, TYPING_MS);
}

if (field) {
  drawLines();
  field.addEventListener("input", edited);
  document.addEventListener("click", ({ target }) => {
    if (!("draft" in target.dataset)) return;
    field.value = target.dataset.draft;
    field.focus();
    edited();
  });
}
