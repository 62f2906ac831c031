// Shortcuts. No single key decides a review or changes the bus.
"use strict";

const find = (selector) => document.querySelector(selector);
let isGoing = false; // the key before was "g"

function moveBy(step) {
  const rows = [...document.querySelectorAll("a.row, a[rel=next]")];
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}

const SHORTCUTS = {
  g: () => (isGoing = true),
  j: () => moveBy(1),
  k: () => moveBy(-1),
  u: () => find(".up")?.click(),
  n: () => find("#note")?.focus(),
  s: () => find("#skip-review")?.click(),
  p: () => find("#pause")?.click(),
  "/": () => (find("#search") ? find("#search").select() : location.assign("results#search")),
  "?": () => find("#keys").togglePopover(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape" && !target.closest("[popover]")) target.blur();
    return;
  }
  const page = isGoing && [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === key);
  isGoing = false;
  if (page) page.click();
  else if (Object.hasOwn(SHORTCUTS, key)) SHORTCUTS[key]();
  else return;
  event.preventDefault();
});
