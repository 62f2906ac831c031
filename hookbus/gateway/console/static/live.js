// Keeps a page fresh: asks for it again, and brings the parts marked data-live up to date.
"use strict";

const AIMING_MS = 1500;
const READERS_OWN = ["open", "data-sent-at"]; // attributes that the server knows nothing of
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

// A link or a button must not move from under a pointer that is aiming at it.
function isAimedAt(part) {
  return Date.now() - pointedAt < AIMING_MS && part.querySelector(":is(a, button, label):hover") !== null;
}

const isSameThing = (one, other) => one.nodeName === other.nodeName && one.id === other.id;

// Changes only what differs, so that the focus, a selection, a ticked box and an open dialog all stay.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const rest = [...node.childNodes];
  for (const child of [...fresh.childNodes]) {
    const index = (child.id ? rest : rest.slice(0, 1)).findIndex((each) => isSameThing(each, child));
    if (index < 0) {
      node.insertBefore(child, rest[0] ?? null);
      continue;
    }
    for (const gone of rest.splice(0, index)) gone.remove();
    patch(rest.shift(), child);
  }
  for (const gone of rest) gone.remove();
}

// False if the part was left as it is, for now.
function swap(part, fresh) {
  if (part.isEqualNode(fresh)) return true;
  if (isAimedAt(part) || (part.id === "results" && pauseButton.ariaPressed === "true")) return false;
  patch(part, fresh);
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
  showReading();
  if (swapped.every(Boolean)) seen = page.body.dataset.seen;
}

async function keepFresh() {
  for (let turn = 1, tookMs = 0; ; turn++) {
    // A page that is slow to make is asked for less often, since the gateway also serves agents.
    await new Promise((resolve) => setTimeout(resolve, Math.max(refreshSeconds * 1000, Math.min(tookMs * 10, 20000))));
    const started = Date.now();
    // A tab in the background still counts the waiting reviews in its title.
    if (!document.hidden || turn % 10 === 0) await refresh();
    tookMs = Date.now() - started;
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
