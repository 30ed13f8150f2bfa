import { drawChart, timeAt } from "./chart.js";

const STATUS_EVERY_S = 2;
const HISTORY_EVERY_S = 60;
const PATIENCE_S = 8;
const SPANS_S = { live: 300, day: 86400, week: 7 * 86400 };
const UNSAVED_S = 900;
const SHOWN_EVENTS = 6;
const RESTING_W = 50;

// Times are the gateway's, since a phone's clock may differ from it.
const page = {
  view: null, nowS: Date.now() / 1000, live: [], observed: [], history: [], intervalS: 1800, pointedS: null,
};

const byId = (id) => document.getElementById(id);
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replaceAll("`", "");
const percent = (value) => `${Math.round(value)} %`;
const when = (timeS, format) => new Date(timeS * 1000).toLocaleString([], { hourCycle: "h23", ...format });
const dayAndTime = (timeS) => when(timeS, { weekday: "short", hour: "2-digit", minute: "2-digit" });
const timeOfDay = (timeS) => when(timeS, { timeStyle: "medium" });
const power = (watts) => Math.abs(watts) < 1000 ? `${Math.round(watts)} W` : `${(watts / 1000).toFixed(2)} kW`;
const hours = (interval) => (interval.end_s - interval.start_s) / 3600;
const total = (intervals, amount) => intervals.reduce((sum, each) => sum + amount(each) * hours(each), 0);
const since = (intervals, fromS) => intervals.filter((each) => each.end_s > fromS);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function showVerdict(protection, headline, reason) {
  document.body.dataset.protection = protection;
  document.title = `${headline} · Loadveil`;
  for (const [id, text] of [["headline", headline], ["reason", `${sentence(reason)}.`]]) {
    if (byId(id).textContent !== text) byId(id).textContent = text;  // A screen reader speaks each change.
  }
}

function showReadings(now) {
  const doing = !now || Math.abs(now.battery_w) < RESTING_W ? "" : now.battery_w > 0 ? " takes" : " gives";
  byId("battery-doing").textContent = `The battery${doing}`;
  byId("home-doing").textContent = now?.load_w < -RESTING_W ? "Your home has spare" : "Your home uses";
  byId("load").textContent = now ? power(Math.abs(now.load_w)) : "–";
  byId("grid").textContent = now ? power(now.grid_w) : "–";
  byId("battery").textContent = now ? power(Math.abs(now.battery_w)) : "–";
  byId("charge").textContent = now ? percent(now.soc_percent) : "–";
}

function showTrouble({ fault, warnings, events, broken_limits: brokenLimits }) {
  const hints = [...(fault?.hints ?? []), ...brokenLimits, ...warnings];
  byId("attention").hidden = !hints.length;
  byId("hints").replaceChildren(...hints.map((hint) => element("li", sentence(hint))));
  byId("no-events").hidden = events.length > 0;
  byId("events").replaceChildren(...events.slice(-SHOWN_EVENTS).reverse().flatMap((event) => [
    element("dt", dayAndTime(event.time_s)),
    element("dd", sentence(event.fault.message)),
  ]));
}

function showCost(cost) {
  byId("cost").hidden = !cost;
  if (!cost) return;
  byId("cost").textContent = `Electricity since ${when(cost.since_s, { dateStyle: "medium" })}: `
    + `${cost.bill.toFixed(2)}, against ${cost.bill_without_battery.toFixed(2)} without a battery.`;
}

// From when the service first ran, to the last interval that should have been saved by now. While it was stopped, the
// home was not protected.
function protectedShare(sinceS) {
  const intervals = since(page.observed, sinceS);
  if (!intervals.length) return 0;
  const fromS = Math.max(page.observed[0].end_s - page.observed[0].observed_s, Math.min(intervals[0].start_s, sinceS));
  const toS = Math.max(intervals.at(-1).end_s, page.nowS - page.intervalS - UNSAVED_S);
  return intervals.reduce((sum, each) => sum + each.protected * each.observed_s, 0) / (toS - fromS);
}

function showShares() {
  const periods = [["Last 24 hours", SPANS_S.day], ["Last 7 days", SPANS_S.week]];
  byId("shares").replaceChildren(...periods.flatMap(([label, spanS]) => {
    const bar = Object.assign(element("progress"), { ariaLabel: label });
    bar.value = protectedShare(page.nowS - spanS);
    const text = page.observed.length ? percent(100 * bar.value) : "–";
    return [element("dt", label), element("dd", bar, element("span", text))];
  }));
}

function span() {
  const view = page.view ?? (page.history.length ? "day" : "live");
  const watchedS = Math.max(page.nowS - (page.live[0]?.start_s ?? page.nowS), 60);
  const fromS = page.nowS - (view === "live" ? Math.min(watchedS, SPANS_S.live) : SPANS_S[view]);
  return { view, fromS, toS: page.nowS, intervals: since(view === "live" ? page.live : page.history, fromS) };
}

function readout({ view, intervals }, marked) {
  if (marked) {
    const charge = marked.soc_percent === null ? "" : `, charge ${percent(marked.soc_percent)}`;
    const time = view === "live" ? timeOfDay(marked.start_s) : dayAndTime(marked.start_s);
    return `${time}: home ${power(marked.load_w)}, meter ${power(marked.grid_w)}${charge}.`;
  }
  if (view === "live") return "Up to five minutes, gathered while this page is open.";
  if (!intervals.length) return `Each ${page.intervalS / 60} min interval shows here once it is saved.`;
  const energy = (key) => `${(total(intervals, (each) => each[key]) / 1000).toFixed(1)} kWh`;
  return `Your home used ${energy("load_w")}, and the meter counted ${energy("grid_w")}.`;
}

function showChart() {
  const shown = span();
  const marked = shown.intervals.find((each) => each.start_s <= page.pointedS && page.pointedS < each.end_s);
  drawChart(byId("chart"), { ...shown, marked, notice: "No readings yet" });
  byId("readout").textContent = readout(shown, marked);
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === shown.view;
}

function takeStatus(status) {
  const previousS = page.live.at(-1)?.end_s;
  page.nowS = status.time_s;
  if (status.readings && previousS !== page.nowS) {
    const joins = page.nowS > previousS && page.nowS - previousS < PATIENCE_S;
    page.live = since(page.live, page.nowS - SPANS_S.live);
    page.live.push({
      ...status.readings,
      start_s: joins ? previousS : page.nowS - STATUS_EVERY_S,
      end_s: page.nowS,
      protected: Number(status.protection === "full"),
    });
  }
  byId("updated").textContent = `Updated ${timeOfDay(status.time_s)}`;
  showVerdict(status.protection, status.headline, status.reason);
  showReadings(status.readings);
  showTrouble(status);
  showCost(status.cost);
}

function takeHistory(history) {
  page.observed = history.intervals;
  page.history = history.intervals.filter((each) => each.load_w !== null);
  page.intervalS = history.interval_s;
}

function showSilence() {
  showVerdict("unknown", "No answer", "the gateway cannot be reached, so this page cannot tell if the home is protected");
  showReadings(null);
}

async function keepAsking(path, everyS, take, fail = () => {}) {
  // A login typed into the address bar must not be part of what is fetched.
  const url = new URL(path, location.origin + location.pathname);
  await fetch(url, { signal: AbortSignal.timeout(PATIENCE_S * 1000) }).then((reply) => reply.json()).then(take, fail);
  setTimeout(keepAsking, everyS * 1000, path, everyS, take, fail);
  showShares();
  showChart();
}

function point(event) {
  const hasLeft = event.type === "pointerleave" && event.pointerType === "mouse";
  page.pointedS = hasLeft ? null : timeAt(byId("chart"), event.clientX, span());
  showChart();
}

for (const tab of document.querySelectorAll("[data-view]")) {
  tab.addEventListener("click", () => {
    Object.assign(page, { view: tab.dataset.view, pointedS: null });
    showChart();
  });
}
for (const type of ["pointerdown", "pointermove", "pointerleave"]) byId("chart").addEventListener(type, point);
addEventListener("resize", showChart);
keepAsking("status.json", STATUS_EVERY_S, takeStatus, showSilence);
keepAsking("history.json", HISTORY_EVERY_S, takeHistory);
