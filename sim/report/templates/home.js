"use strict";

const [HOUR_S, DAY_S] = [3600, 86400];
const HEAT_COLOURS = [[13, 36, 48], [14, 96, 112], [74, 160, 140], [236, 190, 92], [255, 246, 214]];

const inUtc = (options) => {
  const format = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (clock_s) => format.format(1000 * clock_s);
};
const hourText = inUtc({ hour: "2-digit", minute: "2-digit" });
const dayText = inUtc({ day: "numeric", month: "short" });
const monthText = inUtc({ month: "short", year: "numeric" });
const dateText = inUtc({ weekday: "short", day: "numeric", month: "short", year: "numeric" });
const kwText = (watts) => `${Number((watts / 1000).toFixed(2))} kW`;
const percentText = (percent) => `${percent}%`;

/** The start of an interval, in seconds since 1970 on the home's clock. */
function clockAt(home, interval) {
  const [, offset_s] = home.clock_changes.findLast(([from]) => from <= interval);
  return home.start_s + interval * home.interval_s + offset_s;
}

/** Ticks where the clock passes a round hour, a midnight or the first of a month, as many as there is room for. */
function timeTicks(home, first, last, room) {
  const least_s = ((last - first) * home.interval_s) / room;
  const step_s = [1, 3, 6, 12, 24, 48, 96, 168, 336].map((hours) => hours * HOUR_S).find((each) => each >= least_s);
  const periodOf = (clock_s) => (step_s ? Math.floor(clock_s / step_s) : new Date(1000 * clock_s).getUTCMonth());
  const ticks = [];
  for (let interval = first; interval < last; interval++) {
    const clock_s = clockAt(home, interval);
    if (periodOf(clock_s) === periodOf(clock_s - home.interval_s)) continue;
    ticks.push([interval, (!step_s ? monthText : clock_s % DAY_S < home.interval_s ? dayText : hourText)(clock_s)]);
  }
  return ticks;
}

/** Stairs, broken at gaps. Where a pixel holds many intervals it spans their lowest and highest, so no peak is lost. */
function stairs(values, first, last, pixels) {
  const stride = Math.ceil((last - first) / (2 * pixels));
  const runs = [[]];
  for (let from = first; from < last; from += stride) {
    const to = Math.min(from + stride, last);
    const known = values.slice(from, to).filter((value) => value !== null);
    if (known.length) runs.at(-1).push([from, Math.min(...known)], [to, Math.max(...known)]);
    else runs.push([]);
  }
  return runs.filter((run) => run.length);
}

class Timeline {
  constructor(view, home) {
    const find = (selector) => view.querySelector(selector);
    Object.assign(this, { home, find, length: home.load_w.length });
    [this.first, this.last] = home.first_view;
    for (const button of view.querySelectorAll("[data-days]")) {
      button.onclick = () => this.centre((this.first + this.last) / 2, button.dataset.days);
    }
    for (const button of view.querySelectorAll("[data-interval]")) {
      button.onclick = () => {
        this.centre(Number(button.dataset.interval), 1);
        find(".timeline").scrollIntoView({ behavior: "smooth" });
      };
    }
    find(".pan").oninput = ({ target }) => this.show(Number(target.value), this.last - this.first);
    [".power", ".stored"].forEach((selector) => this.followPointer(find(selector)));
    keepDrawn(find(".power"), () => this.draw());
  }

  centre(interval, days) {
    const length = Math.min((days * DAY_S) / this.home.interval_s, this.length);
    this.show(interval - length / 2, length);
  }

  show(first, length) {
    length = Math.min(Math.max(Math.round(length), 6), this.length);
    this.first = Math.min(Math.max(Math.round(first), 0), this.length - length);
    this.last = this.first + length;
    this.draw();
  }

  followPointer(canvas) {
    const intervalAt = (pixel) => Math.min(Math.max(Math.floor(this.plot.valueAt(pixel)), this.first), this.last - 1);
    let dragFrom = null;
    canvas.onpointerdown = (event) => {
      dragFrom = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
      this.read(intervalAt(event.offsetX));
    };
    canvas.onpointermove = ({ offsetX }) => {
      this.read(intervalAt(offsetX));
      if (dragFrom === null) return;
      this.draw();
      this.plot.box(dragFrom, this.plot.top, offsetX - dragFrom, this.plot.height, "#0b748022");
    };
    canvas.onpointerup = ({ offsetX }) => {
      const [from, to] = [dragFrom, offsetX].map(intervalAt).sort((a, b) => a - b);
      const wasDrag = dragFrom !== null && Math.abs(offsetX - dragFrom) > 8;
      dragFrom = null;
      wasDrag ? this.show(from, to + 1 - from) : this.draw();
    };
    canvas.onpointercancel = () => {
      dragFrom = null;
      this.draw();
    };
    canvas.ondblclick = () => this.show(0, this.length);
  }

  read(interval) {
    const { load_w, meter_w, charge_percent } = this.home;
    const clock_s = clockAt(this.home, interval);
    const values = `home ${kwText(load_w[interval])}, meter ${kwText(meter_w[interval])}, charge ${charge_percent[interval]}%`;
    this.find("output").value = `${dayText(clock_s)} ${hourText(clock_s)}: ${load_w[interval] === null ? "no data" : values}`;
  }

  draw() {
    const { home, first, last, find } = this;
    const pixels = find(".power").clientWidth;
    const [load, meter, charge] = [home.load_w, home.meter_w, home.charge_percent].map((values) => stairs(values, first, last, pixels));
    const watts = [...load, ...meter].flat().map(([, value]) => value);
    const range = [1.05 * Math.min(0, ...watts), 1.05 * Math.max(100, ...watts)];
    const ticks = timeTicks(home, first, last, pixels / 90);

    const power = (this.plot = new Plot(find(".power"), [first, last], range));
    power.yAxis(roundTicks(...range, 6, kwText));
    power.xAxis(ticks);
    power.draw(load, `${colour("load")}55`, 0);
    power.draw(load, colour("load"), 1);
    power.draw(meter, colour("meter"), last - first < pixels ? 2.2 : 1.2);

    const stored = new Plot(find(".stored"), [first, last], [0, 100], { bottom: 8 });
    stored.yAxis(roundTicks(0, 100, 2, percentText));
    stored.draw(charge, `${colour("charge")}77`, 0);
    stored.draw(charge, colour("charge"), 1);

    Object.assign(find(".pan"), { max: this.length - (last - first), value: first, disabled: last - first === this.length });
    const days = new Set([first, last - 1].map((interval) => dateText(clockAt(home, interval))));
    find(".period").textContent = [...days].join(" to ");
  }
}

function heatColour(share) {
  const position = Math.min(Math.max(share, 0), 1) * (HEAT_COLOURS.length - 1);
  const below = Math.min(Math.floor(position), HEAT_COLOURS.length - 2);
  return HEAT_COLOURS[below].map((value, channel) => value + (position - below) * (HEAT_COLOURS[below + 1][channel] - value));
}

/** Days without any reading get no column. */
function heatMaps(view, home) {
  const known = [...home.load_w.keys()].filter((interval) => home.load_w[interval] !== null);
  const dayOf = (interval) => Math.floor(clockAt(home, interval) / DAY_S);
  const days = [...new Set(known.map(dayOf))];
  const columnOf = new Map(days.map((day, column) => [day, column]));
  const sorted = Float64Array.from(known, (interval) => home.load_w[interval]).sort();
  const low = Math.min(0, sorted[Math.floor(0.01 * sorted.length)]);
  const high = Math.max(low + 100, sorted[Math.floor(0.98 * sorted.length)]);
  const dayLabel = days.length > 300 ? monthText : dayText;

  view.querySelectorAll(".heat").forEach((canvas, index) => {
    const values = [home.load_w, home.meter_w][index];
    const cells = new ImageData(days.length, DAY_S / home.interval_s);
    for (const interval of known) {
      const row = Math.floor((clockAt(home, interval) % DAY_S) / home.interval_s);
      const pixel = row * days.length + columnOf.get(dayOf(interval));
      cells.data.set([...heatColour((values[interval] - low) / (high - low)), 255], 4 * pixel);
    }
    const picture = Object.assign(document.createElement("canvas"), { width: cells.width, height: cells.height });
    picture.getContext("2d").putImageData(cells, 0, 0);
    keepDrawn(canvas, () => {
      const plot = new Plot(canvas, [0, days.length], [24, 0]);
      plot.yAxis([0, 6, 12, 18, 24].map((hour) => [hour, `${hour}:00`]));
      const columns = new Set([0.1, 0.3, 0.5, 0.7, 0.9].map((share) => Math.floor(share * days.length)));
      plot.xAxis([...columns].map((column) => [column + 0.5, dayLabel(days[column] * DAY_S)]));
      plot.pen.imageSmoothingEnabled = cells.width > canvas.width || cells.height > canvas.height;
      plot.pen.drawImage(picture, plot.left, plot.top, plot.width, plot.height);
    });
  });
  const [lowLabel, ramp, highLabel] = view.querySelector(".scale").children;
  [lowLabel.textContent, highLabel.textContent] = [kwText(low), `${kwText(high)} or more`];
  ramp.style.background = `linear-gradient(to right, ${HEAT_COLOURS.map((rgb) => `rgb(${rgb})`)})`;
}

function weightChart(canvas, home) {
  const series = home.weights_percent.map(([, days]) => days);
  const perDay = DAY_S / home.interval_s;
  const end = Math.min(home.load_w.length, series[0].length * perDay);
  keepDrawn(canvas, () => {
    const plot = new Plot(canvas, [perDay, end], [0, 100]);
    plot.yAxis(roundTicks(0, 100, 2, percentText));
    plot.xAxis(timeTicks(home, perDay, end, plot.width / 90));
    for (let top = series.length - 1; top >= 0; top--) {
      const stacked = (day) => Math.min(100, series.slice(0, top + 1).reduce((sum, days) => sum + days[day], 0));
      plot.draw([series[0].map((_, day) => [Math.min((day + 1) * perDay, end), stacked(day)])], colour(`series-${top}`), 0);
    }
  });
}

const views = [...document.querySelectorAll(".view")];
const started = new Set();

function showView(chosen) {
  views.forEach((view) => (view.hidden = view !== chosen));
  if (started.has(chosen)) return;
  started.add(chosen);
  const home = JSON.parse(chosen.querySelector("script").textContent);
  new Timeline(chosen, home);
  heatMaps(chosen, home);
  if (home.weights_percent.length) weightChart(chosen.querySelector(".weights"), home);
}

document.getElementById("view")?.addEventListener("change", ({ target }) => showView(views[target.selectedIndex]));
showView(views[0]);
