// Asks for the folder's state each second, and shows it. Strings only ever become text nodes.

import { draw } from "./chart.js";

const REFRESH_MS = 1000;
const CATCH_UP_MS = 50;

const choice = new URLSearchParams();
const lastShown = new Map();
let timer;
let requests = 0;

function element(name, children = [], properties = {}) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

// Only what has changed is built anew, so that a selection or a click is not lost.
function fill(selector, data, build) {
  const text = JSON.stringify(data);
  if (lastShown.get(selector) === text) return;
  lastShown.set(selector, text);
  document.querySelector(selector).replaceChildren(...(data ? build(data) : []));
}

function choose(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) choice.delete(key);
    else choice.set(key, value);
  }
  refresh();
}

function head({ title, status, text, progress }) {
  const badge = element("span", [status], { className: `status ${status}` });
  const bar = progress === null ? [] : [element("progress", [], { value: progress })];
  return [element("h1", [title, " ", badge]), ...text.map((paragraph) => element("p", [paragraph])), ...bar];
}

function fact({ name, value }) {
  return element("div", [element("dt", [name]), element("dd", [value])]);
}

function showPlots(plots) {
  const figures = plots.map((plot) => {
    const keys = plot.curves.filter((curve) => curve.dashed).map((curve) => element("span", [`- - ${curve.label}`]));
    return element("figure", [element("figcaption", [plot.title, ...keys])]);
  });
  document.querySelector("#plots").replaceChildren(...figures);
  const width = figures[0]?.clientWidth;
  figures.forEach((figure, index) => figure.append(draw(plots[index], width)));
}

function row({ cells, trouble, run }, shown) {
  const contents = [...cells];
  if (run !== null) contents[0] = element("button", [cells[0]], { onclick: () => choose({ run }) });
  const node = element("tr", contents.map((content) => element("td", [content])));
  node.classList.toggle("failed", trouble);
  node.classList.toggle("shown", run === shown);
  return node;
}

function pager({ page, pages }, key) {
  const button = (text, target) =>
    element("button", [text], { disabled: target < 0 || target >= pages, onclick: () => choose({ [key]: target }) });
  return element("nav", [button("Previous", page - 1), `Page ${page + 1} of ${pages}`, button("Next", page + 1)]);
}

function listing(data, pageKey) {
  const parts = [element("p", [data.text])];
  const header = element("tr", data.header.map((name) => element("th", [name])));
  if (data.rows.length) parts.push(element("table", [header, ...data.rows.map((own) => row(own, data.shown))]));
  if (data.pages > 1) parts.push(pager(data, pageKey));
  return parts;
}

function show({ run, sweep }) {
  const { title, status } = (sweep ?? run).head;
  document.title = `${title}: ${status}`;
  document.querySelector("#sweep").hidden = !sweep;
  document.querySelector("#follow").hidden = !(choice.has("run") || choice.has("runs_page"));
  fill("#sweep header", sweep?.head, head);
  fill("#runs", sweep && { ...sweep.runs, shown: sweep.shown }, (runs) => listing(runs, "runs_page"));
  fill("#run header", run.head, head);
  fill("#facts", run.facts, (facts) => facts.map(fact));
  showPlots(run.plots);
  for (const name of ["devices", "events"]) {
    document.getElementById(name).parentElement.hidden = !run[name];
    fill(`#${name}`, run[name], (data) => listing(data, `${name}_page`));
  }
}

async function refresh() {
  clearTimeout(timer);
  const request = ++requests;
  const view = await fetch(`data?${choice}`).then((response) => response.json()).catch(() => null);
  if (request !== requests) return; // A click has asked again meanwhile.
  const isBehind = view?.run.behind || view?.sweep?.behind;
  timer = setTimeout(refresh, isBehind ? CATCH_UP_MS : REFRESH_MS);
  document.querySelector("#offline").hidden = view !== null;
  if (view) show(view);
}

document.querySelector("#follow").onclick = () => choose({ run: null, runs_page: null });
refresh();
