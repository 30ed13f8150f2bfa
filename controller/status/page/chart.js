// SVG charts, for the status page and for the reports of `sim`, which hold a copy of this file.
// Colours are in theme.css. Every value can be read out, with the pointer or with the keyboard.

export const [HOUR_S, DAY_S] = [3600, 86400];

const [LEFT, RIGHT, TOP, AXIS] = [52, 6, 10, 24];
const LABEL_WIDTH = 76;
const TIME_STEPS_S = [60, 120, 300, 900, ...[1, 3, 6, 12, 24, 48, 96, 168, 336].map((hours) => hours * HOUR_S)];

export const powerText = (watts) => Math.abs(watts) < 999.5 ? `${Math.round(watts) || 0} W` : `${(watts / 1000).toFixed(2)} kW`;
export const percentText = (percent) => `${Math.round(percent)}%`;

/** Dates and times on a clock that is `offsetAt(timeS)` seconds ahead of UTC. */
export function clockOf(offsetAt) {
  const localS = (timeS) => timeS + offsetAt(timeS);
  const text = (options) => {
    const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
    return (timeS) => format.format(1000 * localS(timeS)).replace(",", "");
  };
  const [time, day] = [text({ hour: "2-digit", minute: "2-digit" }), text({ day: "numeric", month: "short" })];
  const weekday = text({ weekday: "short" });
  return {
    localS, time, day, weekday,
    unixS: (local) => local - offsetAt(local - offsetAt(local)),
    second: text({ timeStyle: "medium" }),
    month: text({ month: "short", year: "numeric" }),
    date: text({ weekday: "short", day: "numeric", month: "short", year: "numeric" }),
    moment: (timeS) => `${weekday(timeS)} ${day(timeS)} ${time(timeS)}`,
  };
}

/** About `count` round values from `low` to `high`, as [value, label] pairs. */
export function roundTicks(low, high, count, label) {
  const rough = (high - low) / count;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= rough);
  const ticks = [];
  for (let multiple = Math.ceil(low / step); multiple * step <= high; multiple++) {
    const value = Number((multiple * step).toPrecision(10));
    ticks.push([value, label(value)]);
  }
  return ticks;
}

/** Ticks where the clock passes a round time, a midnight or the first of a month. */
export function timeTicks(clock, fromS, toS, pixels) {
  const stepS = TIME_STEPS_S.find((each) => (toS - fromS) / each * LABEL_WIDTH <= pixels);
  const scanS = stepS ?? DAY_S;
  const ticks = [];
  for (let local = Math.ceil(clock.localS(fromS) / scanS) * scanS; local <= clock.localS(toS); local += scanS) {
    const [timeS, label] = [clock.unixS(local), !stepS ? clock.month : local % DAY_S ? clock.time : clock.day];
    if (stepS || new Date(1000 * local).getUTCDate() === 1) ticks.push([timeS, label(timeS)]);
  }
  return ticks;
}

/**
 * Fills `host` with a chart, and a line that reads out its values. `draw(chart)` adds panels and returns the stops:
 * the places that can be read out, in order, as {key, x, y, text()}. A stop without `y` spans the chart's height.
 */
export class Chart {
  constructor(host, height, draw) {
    Object.assign(this, { host, draw, fullHeight: height, stops: [], chosenKey: null, rowLength: 1, summary: "", isPrinting: false });
    this.svg = host.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
    this.output = host.appendChild(document.createElement("output"));
    Object.assign(host, { tabIndex: 0, role: "application" });
    this.svg.ariaHidden = true;
    host.addEventListener("keydown", (event) => this.press(event));
    for (const type of ["pointerdown", "pointermove"]) host.addEventListener(type, (event) => this.point(event));
    host.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.choose());
    host.addEventListener("blur", () => this.choose());
    new ResizeObserver(() => host.clientWidth !== this.width && requestAnimationFrame(() => this.redraw())).observe(host);
    for (const type of ["beforeprint", "afterprint"]) {
      addEventListener(type, () => {
        this.isPrinting = type === "beforeprint";
        this.redraw();
      });
    }
    this.redraw();
  }

  /** No script runs once a page is laid out for paper, so a chart is drawn for it beforehand, at `--paper-width`. */
  redraw() {
    if (!(this.width = this.host.clientWidth)) return;
    if (this.isPrinting) this.width = parseFloat(getComputedStyle(this.host).getPropertyValue("--paper-width"));
    this.height = Math.min(this.fullHeight, Math.max(0.75 * this.fullHeight, 0.8 * this.width));
    this.svg.setAttribute("viewBox", `0 0 ${this.width} ${this.height}`);
    this.svg.replaceChildren();
    this.stops = this.draw(this);
    this.cursor = this.add("path", { class: "cursor" });
    this.choose(this.stops.find((stop) => stop.key === this.chosenKey));
  }

  add(tag, attributes, text = "", parent = this.svg) {
    const element = parent.appendChild(document.createElementNS(this.svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  }

  /** A panel from one share of the chart's height to another. */
  panel(xRange, yRange, [from, to] = [0, 1]) {
    const height = this.height - TOP - AXIS;
    return new Panel(this, xRange, yRange, TOP + from * height, TOP + to * height);
  }

  /** The paint for what is missing. Stripes cannot be taken for a value. */
  stripes() {
    const id = (this.stripesId ??= `stripes-${Math.random().toString(36).slice(2)}`);
    const pattern = this.add("pattern", { id, width: 7, height: 7, patternUnits: "userSpaceOnUse" });
    this.add("path", { class: "missing", d: "M0 0h7v7H0z" }, "", pattern);
    this.add("path", { class: "stripe", d: "M0 7L7 0" }, "", pattern);
    return `url(#${id})`;
  }

  choose(stop) {
    this.chosenKey = stop ? stop.key : null;
    const text = stop ? stop.text() : this.summary || (this.stops.length ? "Point at it, or use the arrow keys." : "");
    if (this.output.value !== text) this.output.value = text;  // A screen reader speaks each change.
    const line = () => `M${stop.x} ${TOP}V${this.height - AXIS}`;
    const square = () => `M${stop.x - 6} ${stop.y - 6}h12v12h-12z`;
    this.cursor.setAttribute("d", !stop ? "" : stop.y === undefined ? line() : square());
  }

  pixelOf({ clientX, clientY }) {
    const { left, top } = this.svg.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  point(event) {
    const [x, y] = this.pixelOf(event);
    const distance = (stop) => Math.hypot(Math.max(Math.abs(stop.x - x) - (stop.reach ?? 0), 0), (stop.y ?? y) - y);
    this.choose(this.stops.reduce((best, stop) => distance(stop) < distance(best) ? stop : best, this.stops[0]));
  }

  /** In a grid of stops, `rowLength` of them lie above one another. */
  press(event) {
    const [last, page] = [this.stops.length - 1, Math.ceil(this.stops.length / this.rowLength / 10) * this.rowLength];
    const at = this.stops.findIndex((stop) => stop.key === this.chosenKey);
    const move = {
      ArrowLeft: -this.rowLength, ArrowRight: this.rowLength, ArrowUp: -1, ArrowDown: 1,
      PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity,
    }[event.key];
    if (!move || event.altKey) return;
    event.preventDefault();
    this.choose(this.stops[at < 0 ? (move === Infinity ? last : 0) : Math.min(Math.max(at + move, 0), last)]);
  }
}

/** Axes from data to pixels, and marks in the data's units. `kind` is a mark's class. */
class Panel {
  constructor(chart, [xLow, xHigh], [yLow, yHigh], top, bottom) {
    Object.assign(this, { chart, top, bottom, width: chart.width - LEFT - RIGHT });
    const tenths = (pixels) => Math.round(10 * pixels) / 10;
    this.x = (value) => tenths(LEFT + this.width * Math.min(Math.max((value - xLow) / (xHigh - xLow), 0), 1));
    this.y = (value) => tenths(top + (bottom - top) * (yHigh - value) / (yHigh - yLow));
    this.valueAt = (pixel) => xLow + (xHigh - xLow) * Math.min(Math.max((pixel - LEFT) / this.width, 0), 1);
  }

  yAxis(ticks) {
    for (const [value, label] of ticks) {
      this.chart.add("path", { class: "rule", d: `M${LEFT} ${this.y(value)}h${this.width}` });
      this.chart.add("text", { class: "y", x: LEFT - 6, y: this.y(value) }, label);
    }
  }

  /** Labels that would collide or stick out are left off. */
  xAxis(ticks, { ruled = true } = {}) {
    let freeFrom = 0;
    for (const [value, label] of ticks) {
      const [x, half] = [this.x(value), 3.5 * label.length];
      if (x - half < freeFrom || x + half > this.chart.width) continue;
      if (ruled) this.chart.add("path", { class: "rule", d: `M${x} ${TOP}V${this.bottom + 4}` });
      this.chart.add("text", { class: "x", x, y: this.bottom + 18 }, label);
      freeFrom = x + half + 6;
    }
  }

  /** Unbroken runs of [x, y] points. */
  line(runs, kind) {
    const d = runs.map((run) => `M${run.map(([x, y]) => `${this.x(x)} ${this.y(y)}`).join("L")}`).join("");
    return this.chart.add("path", { class: `line ${kind}`, d });
  }

  area(runs, kind) {
    this.line(runs.map((run) => [[run[0][0], 0], ...run, [run.at(-1)[0], 0]]), kind).setAttribute("class", `area ${kind}`);
  }

  /** Each is [left, right, one y, the other], and without the last two as high as the panel. */
  boxes(boxes, kind, fill) {
    const box = ([left, right, ...ys]) => {
      const [from, to] = ys.length ? ys.map(this.y) : [this.top, this.bottom];
      return `M${this.x(left)} ${from}H${this.x(right)}V${to}H${this.x(left)}z`;
    };
    return this.chart.add("path", { class: `boxes ${kind}`, d: boxes.map(box).join(""), ...(fill && { fill }) });
  }

  dot(x, y, radius, kind) {
    this.chart.add("circle", { class: kind, cx: this.x(x), cy: this.y(y), r: radius });
  }
}

/** Stairs, broken at gaps. Where `grainS` holds many intervals they span the lowest and highest, so no peak is lost. */
function stairs(intervals, key, grainS) {
  const runs = [];
  for (const { start_s: startS, end_s: endS, [key]: value } of intervals) {
    if (value === null) continue;
    if (runs.at(-1)?.at(-1)[0] !== startS) runs.push([]);
    const run = runs.at(-1);
    if (run.length && endS - run.at(-2)[0] <= grainS) {
      const [[fromS, low], [, high]] = run.splice(-2);
      run.push([fromS, Math.min(low, value)], [endS, Math.max(high, value)]);
    } else run.push([startS, value], [endS, value]);
  }
  return runs;
}

/** The stretches from `fromS` to `toS` that no interval covers. */
export function gapsIn(intervals, fromS, toS) {
  const ends = [fromS, ...intervals.map((each) => each.end_s)];
  return [...intervals.map((each) => each.start_s), toS].map((end, index) => [ends[index], end]).filter(([a, b]) => a < b);
}

/**
 * The load and the meter above, and the battery's charge below. An interval is {start_s, end_s, load_w, grid_w,
 * soc_percent}, and is underlined if it is `exposed`. A gap is [fromS, toS].
 */
export function drawTimeline(chart, { intervals, gaps, fromS, toS, clock }) {
  const grainS = (toS - fromS) / chart.width / 2;
  const [load, grid, charge] = ["load_w", "grid_w", "soc_percent"].map((key) => stairs(intervals, key, grainS));
  const watts = [...load, ...grid].flat().map(([, value]) => value);
  const range = [[Math.min, 0], [Math.max, 400]].map(([extreme, least]) => 1.05 * watts.reduce((a, b) => extreme(a, b), least));
  const [power, marks, stored] = [[range, [0, 0.72]], [[0, 1], [0.745, 0.76]], [[0, 100], [0.82, 1]]]
    .map(([yRange, part]) => chart.panel([fromS, toS], yRange, part));

  chart.time = chart.panel([fromS, toS], [0, 1]);
  chart.time.boxes(gaps, "gaps", chart.stripes());
  power.yAxis(roundTicks(...range, 5, (value) => `${value / 1000} kW`));
  stored.yAxis([0, 100].map((percent) => [percent, percentText(percent)]));
  stored.xAxis(timeTicks(clock, fromS, toS, stored.width));
  power.area(load, "load");
  power.line(load, "load");
  power.line(grid, intervals.length < chart.width ? "grid" : "grid thin");
  stored.area(charge, "charge");
  marks.boxes(intervals.filter((each) => each.exposed).map((each) => [each.start_s, each.end_s]), "exposed");

  const when = toS - fromS < HOUR_S ? clock.second : clock.moment;
  const stop = (startS, endS, text) => {
    const [left, right] = [startS, endS].map(power.x);
    return { key: startS, x: (left + right) / 2, reach: (right - left) / 2, text };
  };
  return [
    ...intervals.map((each) => stop(each.start_s, each.end_s, () => `${when(each.start_s)}: ${intervalText(each)}.`)),
    ...gaps.map(([startS, endS]) => stop(startS, endS, () => `${when(startS)} to ${when(endS)}: no readings.`)),
  ].sort((a, b) => a.key - b.key);
}

function intervalText({ load_w: loadW, grid_w: gridW, soc_percent: percent }) {
  return [
    loadW < 0 ? `spare solar ${powerText(-loadW)}` : `home ${powerText(loadW)}`,
    gridW < 0 ? `exporting ${powerText(-gridW)}` : `meter ${powerText(gridW)}`,
    ...percent === null ? [] : [`charge ${percentText(percent)}`],
  ].join(", ");
}
