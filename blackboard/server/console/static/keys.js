// A key presses or enters whatever carries it in data-key.

const SETTLING_MS = 300;

const choice = document.getElementById("use-keys");
// A notice is what a ruling leaves behind, and a key that bounced must not rule on the next question too.
let unsettledAt = document.getElementById("notice")?.textContent ? 0 : -Infinity;

// A question that has appeared by itself must not take a key that was meant for something else.
document.addEventListener("arrived", () => (unsettledAt = performance.now()));

if (choice) {
  choice.checked = localStorage.getItem("keys") !== "off";
  choice.addEventListener("change", () => localStorage.setItem("keys", choice.checked ? "on" : "off"));
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const meant = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
  if (!meant || !choice?.checked) return;
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  // Someone who types a sentence with no field in focus does not mean its digits as rulings.
  if (!target && event.key.length === 1) unsettledAt = performance.now();
  if (!target || (document.querySelector(":popover-open") && !target.popoverTargetElement)) return;
  if (target.name === "option" && performance.now() - unsettledAt < SETTLING_MS) return;
  event.preventDefault();
  if (target.matches("input, textarea")) target.focus();
  else target.click();
});

// The second click of a double click would land on the next question's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".answers button")) event.preventDefault();
});
