// One home's charts. It follows chart.js in the same module.

const HEAT_COLOURS = [[13, 36, 48], [14, 96, 112], [74, 160, 140], [236, 190, 92], [255, 246, 214]];
const HEAT_LEVELS = 24;
const FINEST_HEAT_S = 1800;
const LEAST_DRAG = 8;

function homeIn(view) {
  const home = JSON.parse(view.querySelector("script").textContent);
  const timeOf = (interval) => home.start_s + interval * home.interval_s;
  const intervals = home.load_w.map((load_w, at) => (
    { start_s: timeOf(at), end_s: timeOf(at + 1), load_w, grid_w: home.grid_w[at], soc_percent: home.soc_percent[at] }
  ));
  const clock = clockOf((timeS) => (home.clock_changes.findLast(([fromS]) => fromS <= timeS) ?? home.clock_changes[0])[1]);
  return { ...home, timeOf, intervals, clock, end_s: timeOf(intervals.length) };
}

const isKnown = (interval) => interval.load_w !== null;

class Timeline {
  constructor(view, home) {
    const find = (selector) => view.querySelector(selector);
    Object.assign(this, { home, find, length: home.intervals.length });
    [this.first, this.last] = home.first_view;
    this.chart = new Chart(find(".power"), 380, (chart) => this.draw(chart));
    for (const button of view.querySelectorAll("[data-days]")) {
      button.onclick = () => this.centre((this.first + this.last) / 2, button.dataset.days);
    }
    for (const button of view.querySelectorAll("[data-interval]")) {
      button.onclick = () => {
        this.chart.chosenKey = home.timeOf(Number(button.dataset.interval));
        this.centre(Number(button.dataset.interval), 1);
        find(".timeline").scrollIntoView();
      };
    }
    find(".pan").oninput = ({ target }) => this.show(Number(target.value), this.last - this.first);
    this.zoomByDragging(find(".power"));
  }

  centre(interval, days) {
    const length = Math.min((days * DAY_S) / this.home.interval_s, this.length);
    this.show(interval - length / 2, length);
  }

  show(first, length) {
    length = Math.min(Math.max(Math.round(length), 6), this.length);
    this.first = Math.min(Math.max(Math.round(first), 0), this.length - length);
    this.last = this.first + length;
    this.chart.redraw();
  }

  zoomByDragging(host) {
    const { chart, home } = this;
    const spanTo = (event) => [from, chart.pixelOf(event)[0]].sort((a, b) => a - b);
    let [from, box] = [null, null];
    host.onpointerdown = (event) => {
      [from] = chart.pixelOf(event);
      host.setPointerCapture(event.pointerId);
    };
    host.onpointermove = (event) => {
      box?.remove();
      if (from !== null) box = chart.time.boxes([spanTo(event).map(chart.time.valueAt)], "dragged");
    };
    host.onpointerup = (event) => {
      const [left, right] = spanTo(event);
      const [first, last] = [left, right].map((x) => Math.floor((chart.time.valueAt(x) - home.start_s) / home.interval_s));
      if (from !== null && right - left > LEAST_DRAG) this.show(first, last + 1 - first);
    };
    host.onlostpointercapture = () => {
      box?.remove();
      from = null;
    };
    host.ondblclick = () => this.show(0, this.length);
  }

  draw(chart) {
    const { home, first, last, find } = this;
    const [fromS, toS] = [first, last].map(home.timeOf);
    const intervals = home.intervals.slice(first, last).filter(isKnown);
    Object.assign(find(".pan"), { max: this.length - (last - first), value: first, disabled: last - first === this.length });
    find(".period").textContent = [...new Set([fromS, toS - 1].map(home.clock.date))].join(" to ");
    chart.summary = "Drag across it to zoom. Point at it, or use the arrow keys, for the values.";
    return drawTimeline(chart, { intervals, gaps: gapsIn(intervals, fromS, toS), fromS, toS, clock: home.clock });
  }
}

function heatColour(share) {
  const position = share * (HEAT_COLOURS.length - 1);
  const below = Math.min(Math.floor(position), HEAT_COLOURS.length - 2);
  const [from, to] = HEAT_COLOURS.slice(below);
  return `rgb(${from.map((value, channel) => Math.round(value + (position - below) * (to[channel] - value)))})`;
}

/** Mean power for each cell of `cellS` on the home's clock, from the midnight `fromLocalS` on. NaN where there is none. */
function heatCells(home, key, fromLocalS, count, cellS) {
  const [sums, counts] = [new Float64Array(count), new Float64Array(count)];
  for (const interval of home.intervals.filter(isKnown)) {
    const cell = Math.floor((home.clock.localS(interval.start_s) - fromLocalS) / cellS);
    sums[cell] += interval[key];
    counts[cell]++;
  }
  return [...sums.map((sum, cell) => sum / counts[cell])];
}

function heatMaps(view, home) {
  const { clock } = home;
  const cellS = FINEST_HEAT_S % home.interval_s ? HOUR_S : FINEST_HEAT_S;
  const [firstDay, lastDay] = [home.start_s, home.end_s - 1].map((timeS) => Math.floor(clock.localS(timeS) / DAY_S));
  const [days, rows] = [lastDay + 1 - firstDay, DAY_S / cellS];
  const timeOf = (cell) => clock.unixS(firstDay * DAY_S + cell * cellS);
  const maps = ["load_w", "grid_w"].map((key) => heatCells(home, key, firstDay * DAY_S, days * rows, cellS));
  const sorted = Float64Array.from(maps[0].filter(Number.isFinite)).sort();
  const low = Math.min(0, sorted[Math.floor(0.01 * sorted.length)]);
  const high = Math.max(low + 100, sorted[Math.floor(0.98 * sorted.length)]);
  const levelOf = (watts) => Math.round(HEAT_LEVELS * Math.min(Math.max((watts - low) / (high - low), 0), 1));

  view.querySelectorAll(".heat").forEach((host, index) => new Chart(host, 250, (chart) => {
    const panel = chart.panel([0, days], [rows, 0]);
    const cells = maps[index].map((watts, key) => ({ key, watts, day: Math.floor(key / rows), row: key % rows }));
    panel.yAxis([0, 6, 12, 18, 24].map((hour) => [hour * rows / 24, `${hour}:00`]));
    const columns = new Set([0.1, 0.3, 0.5, 0.7, 0.9].map((share) => Math.floor(share * days)));
    panel.xAxis([...columns].map((day) => [day + 0.5, (days > 300 ? clock.month : clock.day)(timeOf((day + 0.5) * rows))]));
    const boxesWhere = (test) => cells.filter(({ watts }) => test(watts)).map(({ day, row }) => [day, day + 1, row, row + 1]);
    panel.boxes(boxesWhere(Number.isNaN), "gaps", chart.stripes());
    for (let level = 0; level <= HEAT_LEVELS; level++) {
      panel.boxes(boxesWhere((watts) => levelOf(watts) === level), "", heatColour(level / HEAT_LEVELS));
    }
    chart.rowLength = rows;
    return cells.map(({ key, watts, day, row }) => ({
      key, x: panel.x(day + 0.5), y: panel.y(row + 0.5),
      text: () => `${clock.moment(timeOf(key))}: ${Number.isNaN(watts) ? "no readings" : powerText(watts)}.`,
    }));
  }));
  const [lowLabel, ramp, highLabel] = view.querySelector(".scale").children;
  [lowLabel.textContent, highLabel.textContent] = [powerText(low), `${powerText(high)} or more`];
  ramp.style.background = `linear-gradient(to right, ${HEAT_COLOURS.map((rgb) => `rgb(${rgb})`)})`;
}

function weightChart(host, { weights_percent: experts, start_s: startS, clock }) {
  const timesS = experts[0][1].map((_, day) => startS + (day + 1) * DAY_S);
  new Chart(host, 190, (chart) => {
    const panel = chart.panel([timesS[0], timesS.at(-1)], [0, 100]);
    panel.yAxis(roundTicks(0, 100, 2, percentText));
    panel.xAxis(timeTicks(clock, timesS[0], timesS.at(-1), panel.width));
    for (let top = experts.length - 1; top >= 0; top--) {
      const stacked = (day) => Math.min(100, experts.slice(0, top + 1).reduce((sum, [, days]) => sum + days[day], 0));
      panel.area([timesS.map((timeS, day) => [timeS, stacked(day)])], `series-${top}`);
    }
    return timesS.map((timeS, day) => ({
      key: day, x: panel.x(timeS),
      text: () => `${clock.day(timeS)}: ${experts.map(([name, days]) => `${name} ${percentText(days[day])}`).join(", ")}.`,
    }));
  });
}

const views = [...document.querySelectorAll(".view")];
const chooser = document.getElementById("view");
const started = new Set();

/** After Back, a browser may restore the chooser without telling of a change. */
function showChosen() {
  const chosen = views[chooser?.selectedIndex ?? 0];
  views.forEach((view) => (view.hidden = view !== chosen));
  if (started.has(chosen)) return;
  started.add(chosen);
  const home = homeIn(chosen);
  new Timeline(chosen, home);
  heatMaps(chosen, home);
  if (home.weights_percent.length) weightChart(chosen.querySelector(".weights"), home);
}

chooser?.addEventListener("change", showChosen);
addEventListener("pageshow", showChosen);
showChosen();
