"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** About `count` round values from `low` to `high`, as [value, label] pairs. */
function roundTicks(low, high, count, label) {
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

/** A cleared canvas at the screen's resolution, with axes from data to pixels. */
class Plot {
  constructor(canvas, [xLow, xHigh], [yLow, yHigh], { bottom = 24 } = {}) {
    const { clientWidth, clientHeight } = canvas;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = clientHeight * devicePixelRatio;
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    this.pen.lineJoin = "round";
    [this.left, this.top] = [50, 8];
    [this.width, this.height] = [clientWidth - this.left - 6, clientHeight - this.top - bottom];
    this.x = (value) => this.left + (this.width * (value - xLow)) / (xHigh - xLow);
    this.y = (value) => this.top + (this.height * (yHigh - value)) / (yHigh - yLow);
    this.valueAt = (pixel) => xLow + ((xHigh - xLow) * (pixel - this.left)) / this.width;
  }

  yAxis(ticks) {
    for (const [value, label] of ticks) {
      this.box(this.left, Math.round(this.y(value)), this.width, 1, colour("rule"));
      this.text(label, this.left - 7, this.y(value) + 4, "right");
    }
  }

  /** Labels that would collide or stick out are left off. */
  xAxis(ticks) {
    let freeFrom = 0;
    for (const [value, label] of ticks) {
      const [x, half] = [this.x(value), this.pen.measureText(label).width / 2];
      if (x - half < freeFrom || x + half > this.left + this.width + 6) continue;
      this.box(Math.round(x), this.top, 1, this.height + (label ? 4 : 0), colour("rule"));
      this.text(label, x, this.top + this.height + 17, "center");
      freeFrom = x + half + 10;
    }
  }

  box(x, y, width, height, fill) {
    this.pen.fillStyle = fill;
    this.pen.fillRect(x, y, width, height);
  }

  text(label, x, y, align) {
    Object.assign(this.pen, { fillStyle: colour("soft"), textAlign: align });
    this.pen.fillText(label, x, y);
  }

  /** Unbroken runs of [x, y] points in data units: a line, or the area down to zero if `width` is 0. */
  draw(runs, style, width) {
    const pen = Object.assign(this.pen, { strokeStyle: style, fillStyle: style, lineWidth: width || 1 });
    pen.beginPath();
    for (const run of runs) {
      const points = width ? run : [[run[0][0], 0], ...run, [run.at(-1)[0], 0]];
      points.forEach(([x, y], index) => pen[index ? "lineTo" : "moveTo"](this.x(x), this.y(y)));
    }
    width ? pen.stroke() : pen.fill();
  }

  circle(x, y, radius, style, method) {
    const pen = Object.assign(this.pen, { strokeStyle: style, fillStyle: style, lineWidth: 2 });
    pen.beginPath();
    pen.arc(this.x(x), this.y(y), radius, 0, 2 * Math.PI);
    pen[method]();
  }
}

/** Draw now, and again whenever `element` changes width or comes into view. */
function keepDrawn(element, draw) {
  const drawIfShown = () => element.clientWidth && draw();
  new ResizeObserver(drawIfShown).observe(element);
  drawIfShown();
}
