import { Chart, DAY_S, clockOf, drawTimeline, gapsIn, percentText, powerText, roundTicks } from "./chart.js";
import { bitsByDay, energies, protectedShare, since, worstMoments } from "./history.js";
import { FAULTS, RESUMES, answersOf, durationText, reasonOf, sentence, whyLeaked } from "./words.js";

const STATUS_EVERY_S = 2;
const HISTORY_EVERY_S = 60;
const PATIENCE_S = 8;
const SPANS_S = { live: 300, day: DAY_S, week: 7 * DAY_S };
const UNSAVED_S = 900;
const SHOWN_EVENTS = 6;
const RESTING_W = 50;
const YEAR_S = 365.25 * DAY_S;

// Times are the gateway's, since a phone's clock may differ from it. They are shown in the reader's zone.
const clock = clockOf((timeS) => -60 * new Date(1000 * timeS).getTimezoneOffset());
const page = {
  view: null, nowS: Date.now() / 1000, status: null, live: [], lastReadings: null,
  history: null, historyTrouble: null, events: [],
};

const byId = (id) => document.getElementById(id);
const kwhText = (kwh) => `${kwh.toFixed(1)} kWh`;
const whenText = (timeS) => clock.day(timeS) === clock.day(page.nowS) ? clock.time(timeS) : clock.moment(timeS);
const measured = () => (page.history?.intervals ?? []).filter((each) => each.load_w !== null);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** A screen reader speaks each change, and a reader may be selecting text, so only what differs is replaced. */
function fill(target, ...children) {
  const fresh = element("div", ...children);
  if (target.innerHTML !== fresh.innerHTML) target.replaceChildren(...fresh.childNodes);
}

function fillTerms(id, pairs) {
  fill(byId(id), ...pairs.flatMap(([term, ...details]) => [element("dt", term), element("dd", ...details)]));
}

function showVerdict(status, reason) {
  document.body.dataset.protection = status.protection;
  document.title = `${status.headline} · Loadveil`;
  fill(byId("headline"), status.headline);
  fill(byId("reason"), reason);
  fill(byId("answers"), ...answersOf(status).map(([subject, answer, tone]) => {
    const badge = Object.assign(element("span", answer), { className: `badge ${tone}` });
    return element("div", element("dt", subject), element("dd", badge));
  }));
}

function showReadings(isLive) {
  const now = page.lastReadings;
  byId("stale").hidden = isLive || !now;
  if (!now) return;
  fill(byId("stale"), `Old readings, from ${clock.second(now.time_s)}. They are not live.`);
  const usedW = now.load_w + (now.solar_w ?? 0);
  const doing = Math.abs(now.battery_w) < RESTING_W ? "rests" : now.battery_w > 0 ? "takes" : "gives";
  const tiles = [
    [usedW < -RESTING_W ? "Spare solar" : "Your home uses", usedW],
    ...now.solar_w ? [["Your solar makes", now.solar_w]] : [],
    [now.grid_w < 0 ? "You export" : "The meter sees", now.grid_w],
    [`The battery ${doing}`, now.battery_w],
  ].map(([label, watts]) => [label, powerText(Math.abs(watts))]);
  fill(byId("readings"), ...[...tiles, ["Charge", percentText(now.soc_percent)]].map(
    ([label, value]) => element("div", element("dt", label), element("dd", value)),
  ));
}

function showTrouble({ fault, warnings, broken_limits: brokenLimits }) {
  const isFault = fault && fault.cause !== "starting";
  const details = [...isFault ? [fault.message, ...fault.hints] : [], ...warnings];
  const actions = [
    ...isFault ? [FAULTS[fault.cause][1], RESUMES] : [],
    ...brokenLimits.map(sentence),
    ...warnings.length ? ["Loadveil has a warning for the installer, which is in the detail below."] : [],
  ];
  byId("attention").hidden = !actions.length;
  byId("installer").hidden = !details.length;
  fill(byId("actions"), ...actions.map((action) => element("li", action)));
  fill(byId("hints"), ...details.map((detail) => element("li", sentence(detail))));
}

/** The saved events, and the latest faults, which the status has sooner. */
function showEvents() {
  const all = [...page.events, ...page.status?.events ?? []].sort((a, b) => a.time_s - b.time_s);
  const events = [...new Map(all.map((event) => [`${event.time_s} ${event.kind}`, event])).values()];
  byId("no-events").hidden = events.length > 0;
  fillTerms("events", events.slice(-SHOWN_EVENTS).reverse().map(({ time_s: timeS, end_s: endS, fault, message }) => {
    const lasted = endS === null ? " It still lasts." : endS > timeS ? ` It lasted ${durationText(endS - timeS)}.` : "";
    return [clock.moment(timeS), sentence(fault ? FAULTS[fault.cause][0] : message) + lasted];
  }));
}

/** An interval is saved at its end, and short ones in batches. */
function firstFigures() {
  const intervalS = page.history.interval_s;
  const dueS = (Math.floor(page.nowS / intervalS) + 1) * intervalS + (intervalS < UNSAVED_S ? UNSAVED_S : 0);
  return `The first figures come by about ${clock.time(dueS + HISTORY_EVERY_S)}.`;
}

const whyEmpty = () => page.historyTrouble ?? (page.history ? firstFigures() : "Asking the gateway.");

function showCost() {
  const [privacy, currency] = [page.status?.cost?.privacy, page.status?.currency];
  const money = (amount, digits) => `${amount.toFixed(digits)} ${currency}`.trim();
  let [title, detail] = ["What privacy costs", whyEmpty()];
  if (page.history && !page.history.has_tariff) detail = "To see it, add your tariff to the config.";
  else if (privacy) {
    const [amount, spanS] = [privacy.amount, page.nowS - privacy.since_s];
    title = `Privacy has cost ${amount < 0.005 ? "nothing" : money(amount, 2)} since ${whenText(privacy.since_s)}`;
    detail = "That is against this battery without Loadveil, run for the lowest bill, and counts the charge that it holds. ";
    detail += spanS < SPANS_S.week ? "A yearly figure comes after a week."
      : `At this rate it is about ${money(Math.max(amount, 0) * YEAR_S / spanS, 0)} a year.`;
  }
  fill(byId("cost"), element("h2", title), element("p", detail));
}

/** From when the service first ran, to the end of the last interval that should have been saved by now. */
function watchedSpan() {
  const { intervals, interval_s: intervalS, ran_earlier: ranEarlier } = page.history;
  const dueS = page.nowS - intervalS - UNSAVED_S;
  if (!intervals.length) return ranEarlier ? [-Infinity, dueS] : null;
  return [ranEarlier ? -Infinity : intervals[0].end_s - intervals[0].observed_s, Math.max(intervals.at(-1).end_s, dueS)];
}

function showShares() {
  const watched = page.history && watchedSpan();
  const periods = new Map(!watched ? [] : [["Last 24 hours", SPANS_S.day], ["Last 7 days", SPANS_S.week]].map(
    ([label, spanS]) => watched[0] > page.nowS - spanS ? [`Since ${whenText(watched[0])}`, watched[0]] : [label, page.nowS - spanS],
  ));
  fillTerms("shares", [...periods].map(([label, fromS]) => {
    const value = protectedShare(page.history.intervals, fromS, watched[1]);
    return [label, Object.assign(element("progress"), { ariaLabel: label, value }), element("span", percentText(100 * value))];
  }));
  const meaning = "The share of time in which this page said Protected. Time without the service counts against it.";
  fill(byId("shares-note"), watched ? meaning : whyEmpty());
}

function showLeak() {
  const days = bitsByDay(measured(), page.nowS, clock);
  const hasFigures = days.some((day) => day.bits !== null);
  const meaning = "Lower is better. A bit is the answer to one yes-or-no question, and each bar is an estimate of the most "
    + "that the day's readings told about your use.";
  const lack = measured().length ? "This policy does not count what it leaks." : whyEmpty();
  fill(byId("leak-note"), hasFigures ? meaning : lack);
  byId("leak-figures").hidden = !hasFigures;
  fillTerms("moments", worstMoments(since(measured(), days[0].noonS - DAY_S / 2)).map((moment) => [
    clock.moment(moment.start_s),
    `${percentText(100 * moment.share)} of the leak. At ${powerText(moment.load_w)}, ${whyLeaked(moment.cause)}.`,
  ]));
  leakChart.redraw();
}

function drawLeak(chart) {
  const days = bitsByDay(measured(), page.nowS, clock);
  const most = 1.1 * Math.max(1, ...days.map((day) => day.bits));
  const panel = chart.panel([-0.5, days.length - 0.5], [0, most]);
  panel.yAxis(roundTicks(0, most, 4, (bits) => `${bits} bits`));
  panel.xAxis(days.map((day, index) => [index, clock.weekday(day.noonS)]), { ruled: false });
  const boxes = days.map(({ bits }, index) => [index - 0.35, index + 0.35, ...bits === null ? [] : [0, bits]]);
  panel.boxes(boxes.filter((_, index) => days[index].bits !== null), "grid");
  panel.boxes(boxes.filter((_, index) => days[index].bits === null), "gaps", chart.stripes());
  return days.map(({ noonS, bits }, index) => ({
    key: noonS, x: panel.x(index),
    text: () => `${clock.weekday(noonS)} ${clock.day(noonS)}: ${bits === null ? "not counted" : `${bits.toFixed(1)} bits`}.`,
  }));
}

function shownSpan() {
  const view = page.view ?? (measured().length ? "day" : "live");
  if (view === "live") {
    const firstS = Math.max(page.live[0]?.start_s ?? page.nowS, page.nowS - SPANS_S.live);
    const fromS = Math.min(firstS, page.nowS - 60);
    return { view, fromS, toS: page.nowS, intervals: page.live, gaps: gapsIn(page.live, firstS, page.nowS) };
  }
  const fromS = page.nowS - SPANS_S[view];
  const intervals = since(measured(), fromS).map((each) => ({ ...each, exposed: each.protected < 0.9 }));
  const watched = page.history && watchedSpan();
  const gaps = watched ? gapsIn(intervals, Math.max(watched[0], fromS), watched[1]) : [];
  return { view, fromS, toS: page.nowS, intervals, gaps };
}

function totalsText({ view, intervals, gaps }) {
  if (view === "live") return page.historyTrouble ?? "Up to five minutes, gathered while this page is open.";
  const missingS = gaps.reduce((sum, [fromS, toS]) => sum + toS - fromS, 0);
  const missing = missingS ? ` There are no readings for ${durationText(missingS)}, and the totals leave that out.` : "";
  if (!intervals.length) return page.historyTrouble ?? (missing || whyEmpty());
  const { solar, used, spare, imported, exported } = energies(intervals);
  const home = solar ? `used ${kwhText(used)}, and your solar made ${kwhText(solar)}`
    : spare >= 0.05 ? `used ${kwhText(used)} beyond its solar, and had ${kwhText(spare)} to spare` : `used ${kwhText(used)}`;
  const meter = exported >= 0.05 ? `${kwhText(imported)} imported and ${kwhText(exported)} exported` : kwhText(imported);
  return `Your home ${home}. The meter counted ${meter}.${missing} ${page.historyTrouble ?? ""}`;
}

function drawPower(chart) {
  const shown = shownSpan();
  const hasSolar = shown.intervals.some((each) => each.load_w < -RESTING_W || each.solar_w);
  fill(byId("load-name"), hasSolar ? "Your use less solar" : "Your home used");
  fill(byId("totals"), totalsText(shown));
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaPressed = tab.dataset.view === shown.view;
  return drawTimeline(chart, { ...shown, clock });
}

function takeStatus(status) {
  const [previousS, { readings }] = [page.live.at(-1)?.end_s, status];
  const isLive = Boolean(readings && !readings.is_stale);
  Object.assign(page, { status, nowS: status.time_s, live: since(page.live, status.time_s - SPANS_S.live) });
  if (isLive && previousS !== page.nowS) {
    const joins = page.nowS > previousS && page.nowS - previousS < PATIENCE_S;
    const startS = joins ? previousS : page.nowS - STATUS_EVERY_S;
    page.live.push({ ...readings, start_s: startS, end_s: page.nowS, exposed: status.protection !== "full" });
    page.lastReadings = { ...readings, time_s: page.nowS };
  }
  fill(byId("updated"), `Updated ${clock.second(status.time_s)}`);
  fill(byId("about"), `Loadveil ${status.version}, with the policy ${status.policy}.`);
  showVerdict(status, reasonOf(status));
  showReadings(isLive);
  showTrouble(status);
}

function missStatus({ status, text }) {
  const [headline, reason] = status === 401 ? ["Password needed", "The password has changed. Reload this page to enter the new one."]
    : status ? ["Refused", `The gateway answered: ${text}`]
    : ["No answer", "The gateway cannot be reached, so this page cannot tell if the home is protected. It keeps trying."];
  showVerdict({ protection: "unknown", headline }, reason);
  showReadings(false);
}

function takeHistory(history) {
  Object.assign(page, { history, historyTrouble: null });
  showLeak();
}

function missHistory({ status, text }) {
  page.historyTrouble = `The history cannot be shown: ${status ? sentence(text) : "the gateway is not answering."}`;
  showLeak();
}

/** `miss` hears the reply's status and text, or no status if there was no reply. */
async function keepAsking(path, everyS, take, miss) {
  // A login typed into the address bar must not be part of what is fetched.
  const url = new URL(path, location.origin + location.pathname);
  const options = { signal: AbortSignal.timeout(PATIENCE_S * 1000), headers: { "X-Requested-With": "fetch" } };
  const reply = await fetch(url, options).then(async (got) => ({ status: got.status, text: await got.text() })).catch(() => ({}));
  const isGood = reply.status === 200;
  setTimeout(keepAsking, 1000 * (isGood ? everyS : Math.min(everyS, PATIENCE_S)), path, everyS, take, miss);
  if (isGood) take(JSON.parse(reply.text));
  else miss(reply);
  showCost();
  showShares();
  showEvents();
  powerChart.redraw();
}

const powerChart = new Chart(byId("chart"), 360, drawPower);
const leakChart = new Chart(byId("leak-chart"), 200, drawLeak);
for (const tab of document.querySelectorAll("[data-view]")) {
  tab.addEventListener("click", () => {
    page.view = tab.dataset.view;
    powerChart.redraw();
  });
}
keepAsking("status.json", STATUS_EVERY_S, takeStatus, missStatus);
keepAsking("history.json", HISTORY_EVERY_S, takeHistory, missHistory);
keepAsking("events.json", HISTORY_EVERY_S, (events) => (page.events = events), () => {});
