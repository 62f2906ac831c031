// What every page does: the sign-in link, local times, reading a chart, and keeping what a reader typed.
"use strict";

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const TIME_STYLES = {
  minute: new Intl.DateTimeFormat(undefined, CLOCK),
  clock: new Intl.DateTimeFormat(undefined, { ...CLOCK, second: "2-digit" }),
  day: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...CLOCK }),
  date: new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", ...CLOCK }),
  full: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...CLOCK, second: "2-digit" }),
};

function localiseTimes(root) {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime), { style } = element.dataset;
    const isOtherDay = style === "clock" && time.toDateString() !== new Date().toDateString();
    element.textContent = TIME_STYLES[isOtherDay ? "day" : style].format(time);
    element.title = time.toString();
  }
}

// Every form brings this browser's own key. forgery.py says why.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "post") return;
  localStorage.hookbusKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  formData.set("browser_key", localStorage.hookbusKey);
}, true);

function useSignInLink() {
  const form = document.getElementById("sign-in"), secret = location.hash.slice(1);
  if (!form || !secret) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.link.value = secret;
  form.submit();
  form.elements.link.value = "";
}

let reading = null; // which chart is being read, and the start of the period

function showReading() {
  for (const chart of document.querySelectorAll(".chart")) {
    const period = chart === reading?.chart && chart.querySelector(`[data-start="${reading.start}"]`);
    chart.querySelector(".read")?.classList.remove("read");
    if (period) period.classList.add("read");
    chart.querySelector("output").textContent = period
      ? `${TIME_STYLES.minute.format(period.dataset.start * 1000)} · ${period.dataset.reading}`
      : "";
  }
}

function readChart(chart, period) {
  reading = period && { chart, start: period.dataset.start };
  showReading();
}

for (const type of ["pointerover", "pointerout", "focusout"]) {
  document.addEventListener(type, ({ target, pointerType }) => {
    const chart = target.closest?.(".chart");
    if (!chart || (type === "pointerout" && pointerType === "touch")) return;
    readChart(chart, type === "pointerover" ? target.closest("[data-reading]") : null);
  });
}

document.addEventListener("keydown", ({ key, target }) => {
  const chart = target.closest(".chart"), step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (!chart || !step) return;
  const periods = [...chart.querySelectorAll("[data-reading]")];
  const current = periods.indexOf(chart.querySelector(".read"));
  readChart(chart, periods.at(current < 0 ? -1 : (current + step) % periods.length));
});

// A choice by pointer searches at once. Arrow keys pass over other choices, so there Enter does.
for (const select of document.querySelectorAll(".search > select")) {
  let isByKeys = false;
  select.addEventListener("pointerdown", () => (isByKeys = false));
  select.addEventListener("change", () => isByKeys || select.form.requestSubmit());
  select.addEventListener("keydown", (event) => {
    isByKeys = true;
    if (event.key !== "Enter") return;
    event.preventDefault();
    select.form.requestSubmit();
  });
}

// The link up from an event leads to the list as this tab last searched it.
function keepSearch() {
  const up = document.querySelector(".up");
  if (up) up.search = sessionStorage[`search ${up.pathname}`] ?? up.search;
  else if (document.querySelector("form.search")) sessionStorage[`search ${location.pathname}`] = location.search;
}

// A review's note outlasts a reload and a new sign-in, until the review is decided.
function keepNote() {
  const note = document.getElementById("note"), key = `note ${location.pathname}`;
  if (!note) return sessionStorage.removeItem(key);
  note.value ||= sessionStorage[key] ?? "";
  note.addEventListener("input", () => (sessionStorage[key] = note.value));
}

// A second tap would be told that it came too late, by the first.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.timeStamp - form.dataset.sentAt < 1500) event.preventDefault();
  else if (form.method === "post") form.dataset.sentAt = event.timeStamp;
});

addEventListener("hashchange", useSignInLink);
useSignInLink();
localiseTimes(document);
keepSearch();
keepNote();
