// Leak by battery size. It follows chart.js in the same module.

const { sizes, recommended } = JSON.parse(document.getElementById("sizing").textContent);
const powers = [...new Set(sizes.map((size) => size.power_kw))].sort((a, b) => a - b);
const costText = (cost) => Math.round(cost).toLocaleString("en-GB");
const leakText = (share) => percentText(100 * share);

function leakCurves(host, key, label) {
  const values = sizes.map((size) => size[key]);
  const margin = 0.05 * (Math.max(...values) - Math.min(...values)) || 1;
  const xRange = [Math.min(...values) - margin, Math.max(...values) + margin];
  new Chart(host, 260, (chart) => {
    const panel = chart.panel(xRange, [0, 1]);
    panel.yAxis(roundTicks(0, 1, 5, leakText));
    panel.xAxis(roundTicks(...xRange, 6, label));
    powers.forEach((power_kw, index) => {
      const points = sizes.filter((size) => size.power_kw === power_kw).map((size) => [size[key], size.leak]);
      panel.line([points], `series-${index % 8}`);
      points.forEach(([x, y]) => panel.dot(x, y, 3, `series-${index % 8}`));
    });
    if (recommended) panel.dot(recommended[key], recommended.leak, 8, "ring");
    return sizes.map((size, index) => ({
      key: index, x: panel.x(size[key]), y: panel.y(size.leak),
      text: () => `${size.capacity_kwh} kWh, ${size.power_kw} kW: leak ${leakText(size.leak)}, ${costText(size.yearly_cost)} a year.`,
    }));
  });
}

const [byCapacity, byCost] = document.querySelectorAll(".curve");
leakCurves(byCapacity, "capacity_kwh", (kwh) => `${kwh} kWh`);
leakCurves(byCost, "yearly_cost", costText);
