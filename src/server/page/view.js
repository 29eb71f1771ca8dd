// Builds the page's elements. Text only ever becomes text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, content = [], className = "") {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...[content].flat());
  return element;
}

export const count = (value) => Math.round(value).toLocaleString("en");

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

export function fillList(id, entries) {
  byId(id).replaceChildren(...entries.map(([name, value]) => make("div", [make("dt", name), make("dd", value)])));
}

// `columns` maps each heading to a function of the row.
export function fillTable(id, columns, rows) {
  const line = (tag, cells) => make("tr", cells.map((cell) => make(tag, cell)));
  const lines = rows.map((row) => line("td", Object.values(columns).map((cell) => cell(row))));
  byId(id).replaceChildren(...(rows.length ? [line("th", Object.keys(columns)), ...lines] : []));
}

// Each entry is a name, a share from 0 to 1, and its figure.
export function fillBars(id, entries) {
  const cells = entries.flatMap(([name, share, figure]) => {
    const bar = make("div", [], "bar");
    bar.style.setProperty("--share", `${100 * share}%`);
    return [make("span", name), bar, make("span", figure)];
  });
  byId(id).replaceChildren(...cells);
}

export function fillChoices(select, names) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
}
