// The map of the pool, and the requests that are using it.

import { byId, bytes, count, fillList, fillTable, make } from "./view.js";

const STATES = { u: "in_use", s: "shared", c: "cached", f: "free" };
const LEAST_CELLS = 256;
const MAP_HEIGHT = 200;
const SPEED_WINDOW_MS = 3000;

// Pages are taken from the start of the pool, so the map shows only as far as they have come, doubling as it grows.
function drawMap(cells, mostCells) {
  const shown = Math.min(mostCells, 2 ** Math.ceil(Math.log2(Math.max(cells.length, LEAST_CELLS))));
  const canvas = byId("map");
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const fitting = Math.sqrt((width * MAP_HEIGHT * devicePixelRatio) / shown);
  const columns = Math.ceil(width / Math.max(2, Math.min(fitting, 24 * devicePixelRatio)));
  const pitch = width / columns;
  Object.assign(canvas, { width, height: Math.ceil(Math.ceil(shown / columns) * pitch) });

  const style = getComputedStyle(canvas);
  const colours = Object.fromEntries(Object.entries(STATES).map(([letter, state]) => [letter, style.getPropertyValue(`--${state}`)]));
  const context = canvas.getContext("2d");
  const side = Math.max(1, Math.floor(pitch * 0.86));
  for (let cell = 0; cell < shown; cell++) {
    context.fillStyle = colours[cells[cell] ?? "f"];
    context.fillRect(Math.round((cell % columns) * pitch), Math.round(Math.floor(cell / columns) * pitch), side, side);
  }
  return shown;
}

export function showPool({ map, pages, page_bytes, pages_saved, is_admin }) {
  const counts = { in_use: map.in_use, shared: map.shared, cached: map.cached };
  if (is_admin) counts.free = pages - map.in_use - map.shared - map.cached;
  const legend = Object.entries(counts).map(([state, value]) => {
    const item = make("li", `${count(value)} ${state.replace("_", " ")}`, state);
    item.style.setProperty("--colour", `var(--${state})`);
    return item;
  });
  byId("legend").replaceChildren(...legend);
  byId("pool-title").textContent = is_admin ? "The pool" : "Your pages";

  const shown = drawMap(map.cells, Math.ceil(pages / map.pages_per_cell)) * map.pages_per_cell;
  byId("pool-note").textContent = [
    `The pool has ${count(pages)} pages of ${bytes(page_bytes)}.`,
    map.pages_per_cell > 1 ? `A square stands for ${map.pages_per_cell} of them.` : "",
    is_admin && shown < pages ? `The first ${count(shown)} are shown, and the rest have never been needed.` : "",
    pages_saved ? `Sharing saves ${bytes(pages_saved * page_bytes)}.` : "",
  ].join(" ");
}

let history = [];

export function showRequests({ requests, usage }) {
  const time = performance.now();
  history = [...history.filter((old) => time - old.time < SPEED_WINDOW_MS), { time, usage }];
  const [oldest] = history;
  const speed = (field) => count(Math.max(0, (1000 * (usage[field] - oldest.usage[field])) / (time - oldest.time || 1)));
  fillList("speeds", [
    ["Tokens a second, out", speed("generated_tokens")],
    ["Tokens a second, in", speed("prompt_tokens")],
    ["From the cache", `${count((100 * usage.cached_tokens) / (usage.prompt_tokens || 1))}%`],
  ]);
  const columns = {
    User: (request) => request.user,
    Model: (request) => request.model,
    Age: (request) => `${request.seconds.toFixed(1)} s`,
    In: (request) => count(request.usage.prompt_tokens),
    Cached: (request) => count(request.usage.cached_tokens),
    Out: (request) => count(request.usage.generated_tokens),
  };
  fillTable("requests", columns, requests);
}
