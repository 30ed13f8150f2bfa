"use strict";

const { sizes, recommended } = JSON.parse(document.getElementById("sizing").textContent);
const powers = [...new Set(sizes.map((size) => size.power_kw))].sort((a, b) => a - b);

function privacyCurves(canvas, key, label) {
  const values = sizes.map((size) => size[key]);
  const margin = 0.05 * (Math.max(...values) - Math.min(...values)) || 1;
  const xRange = [Math.min(...values) - margin, Math.max(...values) + margin];
  const yRange = [Math.min(0, ...sizes.map((size) => size.jump_hidden)), 1];
  keepDrawn(canvas, () => {
    const plot = new Plot(canvas, xRange, yRange);
    plot.yAxis(roundTicks(...yRange, 5, (share) => `${Math.round(100 * share)}%`));
    plot.xAxis(roundTicks(...xRange, 6, label));
    powers.forEach((power_kw, index) => {
      const points = sizes.filter((size) => size.power_kw === power_kw).map((size) => [size[key], size.jump_hidden]);
      const style = colour(`series-${index % 8}`);
      plot.draw([points], style, 2);
      points.forEach(([x, y]) => plot.circle(x, y, 3, style, "fill"));
    });
    if (recommended) plot.circle(recommended[key], recommended.jump_hidden, 8, colour("ink"), "stroke");
  });
}

const [byCapacity, byCost] = document.querySelectorAll(".curve");
privacyCurves(byCapacity, "capacity_kwh", (kwh) => `${kwh} kWh`);
privacyCurves(byCost, "yearly_cost", (cost) => cost.toLocaleString("en-GB"));
