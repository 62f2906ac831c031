// Keeps a page fresh: asks for it again, and swaps the parts marked data-live that have changed.
"use strict";

const pauseButton = document.getElementById("pause");
const refreshSeconds = Number(document.body.dataset.refresh);
let seen = document.body.dataset.seen; // the server's time of what is on the page
let pointedAt = 0;

// Unlike DOMParser, this needs no string-to-HTML step, which the page's policy forbids.
function fetchPage() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.setRequestHeader("Hookbus-Seen", seen);
    request.responseType = "document";
    request.timeout = 15000;
    request.onloadend = () => resolve(request);
    request.send();
  });
}

// Nothing may move from under a pointer that aims at it, a selection or a chart's reading.
function isInUse(part) {
  const selection = getSelection();
  return (
    (part.matches(":hover") && Date.now() - pointedAt < 3000) ||
    (!selection.isCollapsed && part.contains(selection.anchorNode)) ||
    part.querySelector(".read") !== null
  );
}

// False if the part was left as it is, for now.
function swap(part, fresh) {
  if (part.innerHTML === fresh.innerHTML) return true;
  if (isInUse(part) || (part.id === "results" && pauseButton.ariaPressed === "true")) return false;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const nameOf = (element) => element.id || element.getAttribute("href") || element.form?.getAttribute("action");
  part.replaceChildren(...fresh.childNodes);
  if (focused) {
    const same = [...part.querySelectorAll("a, button, [tabindex]")].find((each) => nameOf(each) === nameOf(focused));
    same?.focus({ preventScroll: true });
  }
  return true;
}

async function refresh() {
  const { status, response: page } = await fetchPage();
  if (page?.getElementById("sign-in")) return location.replace(location.pathname + location.search);
  document.getElementById("stale").hidden = status > 0 && status < 500;
  if (status !== 200 || !page) return;
  localiseTimes(page);
  document.title = page.title;
  const swapped = [...document.querySelectorAll("[data-live]")].map((part) => {
    const fresh = page.getElementById(part.id); // left out if there is no news
    return !fresh || swap(part, fresh);
  });
  if (swapped.every(Boolean)) seen = page.body.dataset.seen;
}

async function keepFresh() {
  for (let turn = 1; ; turn++) {
    await new Promise((resolve) => setTimeout(resolve, refreshSeconds * 1000));
    // A tab in the background still counts the waiting reviews in its title.
    if (!document.hidden || turn % 10 === 0) await refresh();
  }
}

for (const type of ["pointermove", "pointerdown"]) addEventListener(type, () => (pointedAt = Date.now()));

if (pauseButton) {
  pauseButton.hidden = false;
  pauseButton.addEventListener("click", () => {
    const isPaused = pauseButton.ariaPressed !== "true";
    pauseButton.ariaPressed = isPaused;
    pauseButton.textContent = isPaused ? "Paused" : "Live";
  });
}
if (refreshSeconds) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  keepFresh();
}
