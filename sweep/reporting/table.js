// The table of all conditions. The first columns are the factors, and the last is the condition's id.
const { columns, levels, rows } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const table = document.getElementById("conditions");
const more = document.getElementById("more");
const filters = columns.map(() => () => true);
let shown = PAGE;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function asText(value) {
  if (typeof value !== "number") return value ?? "";
  return Number.isInteger(value) ? String(value) : value.toFixed(Math.abs(value) < 1 ? 4 : 2);
}

function typedFilter(text) {
  const [, sign, bound] = text.match(/^\s*([<>]=?)\s*(-?[\d.]+)\s*$/) ?? [];
  if (!sign) return (value) => asText(value).startsWith(text.trim());
  const side = sign[0] === "<" ? -1 : 1;
  return (value) => value !== null && (side * (value - bound) > 0 || (sign.length > 1 && value === +bound));
}

function sortBy(column, heading) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const key = (row) => (levels[column] ? levels[column].indexOf(row[column]) : row[column]);
  rows.sort((one, other) => {
    const [first, second] = [key(one), key(other)];
    return (first === null) - (second === null) || direction * ((first > second) - (first < second));
  });
  render();
}

function render() {
  const matching = rows.filter((row) => row.every((value, column) => filters[column](value)));
  table.tBodies[0].replaceChildren();
  for (const row of matching.slice(0, shown)) {
    const line = add(table.tBodies[0], "tr");
    for (const value of row) {
      add(line, "td", { textContent: asText(value), className: typeof value === "number" ? "number" : "" });
    }
  }
  document.getElementById("count").textContent = `${matching.length} of ${rows.length} rows match.`;
  more.hidden = matching.length <= shown;
}

const [headings, controls] = [add(table.tHead, "tr"), add(table.tHead, "tr")];
columns.forEach((name, column) => {
  const heading = add(headings, "th");
  add(heading, "button", { textContent: name, onclick: () => sortBy(column, heading) });
  const control = add(add(controls, "td"), levels[column] ? "select" : "input", { ariaLabel: `Filter ${name}` });
  for (const level of levels[column] ? ["(all)", ...levels[column]] : []) add(control, "option", { textContent: level });
  control.oninput = () => {
    const level = levels[column]?.[control.selectedIndex - 1];
    filters[column] = levels[column] ? (value) => level === undefined || value === level : typedFilter(control.value);
    shown = PAGE;
    render();
  };
});
more.onclick = () => {
  shown += 5 * PAGE;
  render();
};
render();
