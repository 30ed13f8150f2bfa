// Draws intervals: power above, the battery's charge below, and between them the times that were not fully protected.

const LEFT = 52;
const RIGHT = 4;
const TOP = 10;
const TIME_AXIS = 22;
const CHARGE_HEIGHT = 48;
const PANEL_GAP = 28;
const LABEL_WIDTH = 70;
const TIME_STEPS_S = [60, 120, 300, 7200, 10800, 14400, 21600, 43200, 86400];

export function drawChart(svg, { intervals, fromS, toS, notice, marked }) {
  const { width, height } = svg.getBoundingClientRect();
  const chargeBottom = height - TIME_AXIS;
  const powerBottom = chargeBottom - CHARGE_HEIGHT - PANEL_GAP;
  const levelsW = powerLevels(intervals);
  const x = scale(fromS, toS, LEFT, width - RIGHT);
  const power = scale(levelsW[0], levelsW.at(-1), powerBottom, TOP);
  const charge = scale(0, 100, chargeBottom, chargeBottom - CHARGE_HEIGHT);
  const add = (tag, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
  };
  const level = (y, label) => {
    add("path", { class: "rule", d: `M${LEFT} ${y}H${width - RIGHT}` });
    add("text", { class: "value", x: LEFT - 6, y }, label);
  };

  svg.replaceChildren();
  for (const watts of levelsW) level(power(watts), `${watts / 1000} kW`);
  level(charge(100), "100 %");
  level(charge(0), "0 %");
  for (const [timeS, label] of timeTicks(fromS, toS, width - LEFT)) {
    add("path", { class: "rule", d: `M${x(timeS)} ${TOP}V${chargeBottom + 4}` });
    if (x(timeS) < width - 18) add("text", { class: "time", x: x(timeS), y: height - 4 }, label);
  }
  add("path", { class: "load", d: outline(intervals, x, (each) => power(each.load_w), power(0)) });
  add("path", { class: "grid", d: outline(intervals, x, (each) => power(each.grid_w)) });
  const gauged = intervals.filter((each) => each.soc_percent !== null);
  add("path", { class: "charge", d: outline(gauged, x, (each) => charge(each.soc_percent), charge(0)) });
  const exposed = intervals.filter((each) => each.protected < 0.9);
  add("path", { class: "exposed", d: outline(exposed, x, () => powerBottom + 11, powerBottom + 16) });
  if (marked) add("path", { class: "cursor", d: `M${x((marked.start_s + marked.end_s) / 2)} ${TOP}V${chargeBottom}` });
  if (!intervals.length) add("text", { class: "notice", x: (LEFT + width) / 2, y: powerBottom / 2 - 8 }, notice);
}

export function timeAt(svg, clientX, { fromS, toS }) {
  const { left, width } = svg.getBoundingClientRect();
  return scale(LEFT, width - RIGHT, fromS, toS)(clientX - left);
}

function scale(low, high, from, to) {
  return (value) => from + (Math.min(Math.max(value, low), high) - low) / (high - low) * (to - from);
}

// Steps that break at each gap in the data. With `baseY`, each stretch is closed down to it.
function outline(intervals, x, y, baseY) {
  return intervals.map((each, index) => {
    const opens = intervals[index - 1]?.end_s !== each.start_s;
    const closes = intervals[index + 1]?.start_s !== each.end_s && baseY !== undefined;
    const opening = opens ? `M${x(each.start_s)} ${baseY ?? y(each)}` : "";
    return `${opening}V${y(each)}H${x(each.end_s)}${closes ? `V${baseY}Z` : ""}`;
  }).join("");
}

function powerLevels(intervals) {
  const powersW = intervals.flatMap((each) => [each.load_w, each.grid_w]);
  const lowW = Math.min(0, ...powersW.filter((watts) => watts < -25));
  const highW = Math.max(400, ...powersW);
  const stepW = [100, 200, 500, 1000, 2000, 5000, 10000].find((step) => (highW - lowW) / step <= 5) ?? 50000;
  const first = Math.floor(lowW / stepW);
  return Array.from({ length: Math.ceil(highW / stepW) - first + 1 }, (_, index) => (first + index) * stepW);
}

// Round times on the reader's own clock, which may change within the span.
function* timeTicks(fromS, toS, width) {
  const spanS = toS - fromS;
  const inDays = spanS > 2 * 86400;
  const fits = (step) => inDays ? step >= 86400 : spanS / step * LABEL_WIDTH <= width;
  const stepS = TIME_STEPS_S.find(fits) ?? TIME_STEPS_S.at(-1);
  const format = inDays ? { weekday: "short" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const scanS = Math.min(stepS, 900);
  for (let timeS = Math.ceil(fromS / scanS) * scanS; timeS <= toS; timeS += scanS) {
    const date = new Date(timeS * 1000);
    if ((timeS - date.getTimezoneOffset() * 60) % stepS === 0) yield [timeS, date.toLocaleString([], format)];
  }
}
