// A line chart as SVG, at the width that it has on the page.

const HEIGHT = 210;
const MARGIN = { left: 52, right: 18, top: 8, bottom: 38 };

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// The ends of an axis, with some room even if all values are equal.
function extent(values, room) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  const isFlat = high - low <= 1e-6 * Math.abs(high);
  const margin = isFlat ? Math.abs(high) / 10 || 1 : room * (high - low);
  return [low - margin, high + margin];
}

// Multiples of 1, 2 or 5 times a power of ten.
function ticks([low, high], leastStep = 0) {
  const rough = (high - low) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(leastStep, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

// The same for an axis of exponents. It has whole ones if it is long enough.
function logTicks([low, high]) {
  if (high - low >= 2) return ticks([low, high], 1);
  if (high - low < 1) return ticks([10 ** low, 10 ** high]).map(Math.log10);
  const decades = [0, 1, 2].map((decade) => Math.floor(low) + decade);
  const candidates = decades.flatMap((decade) => [1, 2, 5].map((factor) => decade + Math.log10(factor)));
  return candidates.filter((tick) => low <= tick && tick <= high);
}

function label(value) {
  const rounded = Number(value.toPrecision(6));
  const size = Math.abs(rounded);
  return size && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

function scale([low, high], start, end) {
  return (value) => start + ((value - low) / (high - low)) * (end - start);
}

export function draw(plot, width) {
  const svg = shape("svg", { role: "img", "aria-label": plot.title, viewBox: `0 0 ${width} ${HEIGHT}` });
  const curves = plot.curves.map((curve) =>
    curve.x
      .map((x, index) => ({ x, y: plot.log_y ? Math.log10(curve.y[index]) : curve.y[index] }))
      .filter((point) => Number.isFinite(point.y)),
  );
  const points = curves.flat();
  if (!points.length) return svg;

  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const xExtent = extent(points.map((point) => point.x), 0);
  const yExtent = extent(points.map((point) => point.y), 0.05);
  const toX = scale(xExtent, left, right);
  const toY = scale(yExtent, bottom, top);
  for (const tick of ticks(xExtent, plot.x_label === "Round" ? 1 : 0)) {
    const x = toX(tick);
    svg.append(shape("line", { x1: x, x2: x, y1: top, y2: bottom }));
    svg.append(shape("text", { x, y: bottom + 15, "text-anchor": "middle" }, label(tick)));
  }
  for (const tick of plot.log_y ? logTicks(yExtent) : ticks(yExtent)) {
    const y = toY(tick);
    svg.append(shape("line", { x1: left, x2: right, y1: y, y2: y }));
    svg.append(shape("text", { x: left - 6, y: y + 4, "text-anchor": "end" }, label(plot.log_y ? 10 ** tick : tick)));
  }
  svg.append(shape("text", { x: (left + right) / 2, y: HEIGHT - 6, "text-anchor": "middle" }, plot.x_label));

  curves.forEach((curve, index) => {
    const places = curve.map((point) => ({ cx: toX(point.x).toFixed(1), cy: toY(point.y).toFixed(1) }));
    const kind = plot.curves[index].dashed ? "dashed" : "solid";
    if (places.length === 1) svg.append(shape("circle", { ...places[0], r: 3 }));
    if (places.length > 1) svg.append(shape("path", { class: kind, d: `M${places.map(({ cx, cy }) => `${cx},${cy}`).join("L")}` }));
  });
  return svg;
}
