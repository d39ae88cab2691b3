// Draws the explorer from the state of its controls alone, so that it agrees with them after Back or a reload.
const data = JSON.parse(byId("data").textContent);
const designs = data.values.map((_, design) => design);
// Designs that differ only in a setting that does not apply share an id, and are listed once.
const distinct = (some) => [...new Map([...some].reverse().map((design) => [data.ids[design], design])).values()].sort((a, b) => a - b);
const [LENGTH, ERROR] = [0, 1];
const [PAGE_ROWS, MAX_VECTOR_POINTS] = [25, 2000];
const efficient = new Set(data.efficient);
const listing = { designs: [], column: LENGTH, sign: 1, rows: PAGE_ROWS };

const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
const axis = (field, title, isShare, zero = false) => ({ field, type: "quantitative", title, axis: isShare ? { format: "~%" } : {}, scale: { zero, padding: 10 } });
const dashed = (along, places) => ({
  data: { values: places.map((at) => ({ at })) },
  mark: { type: "rule", strokeDash: [5, 4], color: "#555" },
  encoding: { [along]: { field: "at", type: "quantitative" } },
});
const chart = (width, height, layer) => ({ width, height, autosize: { type: "fit-x", contains: "padding" }, layer, config: data.config });

function shown(value) {
  if (value === null) return "";
  return Number.isInteger(value) ? String(value) : value.toFixed(Math.abs(value) < 1 ? 4 : 2);
}

function readBox(column, at) {
  const box = byId(`limit-${at}`);
  const { limits, fault } = readLimits(box.value, column);
  box.ariaInvalid = Boolean(fault);
  byId(`reading-${at}`).textContent = fault ? `Not applied: ${fault}.` : limits.map((limit) => limit.words).join(" and ");
  if (box.value) box.closest(".optional")?.setAttribute("open", "");
  return { limits, fault };
}

function update() {
  const boxes = data.columns.map(readBox);
  const levels = data.factors.map((_, at) => byId(`level-${at}`).selectedIndex - 1);
  const chosen = distinct(designs.filter((design) => levels.every((level, at) => level < 0 || data.levels[design][at] === level)));
  const meets = (design) => boxes.every(({ limits }, at) => limits.every((limit) => limit.holds(data.values[design][at])));
  const meeting = chosen.filter(meets);
  const unread = data.columns.filter((_, at) => boxes[at].fault).map((column) => ` The limit on ${column.name} is not applied.`);
  byId("count").textContent = `Designs that match: ${meeting.length} of ${distinct(designs).length}.${unread.join("")}`;
  listing.designs = meeting;
  listing.columns = data.columns.flatMap((column, at) => (column.is_key || boxes[at].limits.length ? [at] : []));
  list();
  drawFrontier(chosen, new Set(meeting), boxes);
}

function list() {
  const { columns, column, sign, rows } = listing;
  const value = (design) => data.values[design][column] ?? sign * Infinity;
  const sorted = listing.designs.toSorted((first, second) => sign * (value(first) - value(second)) || 0);
  const cell = (tag, child, className) => {
    const made = element(tag, "", className);
    made.append(child);
    return made;
  };
  const headings = columns.map((at) => {
    const button = Object.assign(element("button", ""), { id: `sort-${at}`, ariaLabel: data.columns[at].name, onclick: () => sortBy(at) });
    button.append(...data.columns[at].name.split(/(?<=_)/).flatMap((part) => [part, element("wbr", "")]));
    return Object.assign(cell("th", button, "number"), { scope: "col", ariaSort: at !== column ? null : sign > 0 ? "ascending" : "descending" });
  });
  byId("designs").tHead.rows[0].replaceChildren(element("th", data.factors.map((factor) => factor.name).join(" · ")), ...headings);
  byId("designs").tBodies[0].replaceChildren(
    ...sorted.slice(0, rows).map((design) => {
      const row = Object.assign(element("tr", ""), { onclick: () => openDesign(design) });
      row.append(Object.assign(cell("th", element("button", data.names[design])), { scope: "row" }), ...columns.map((at) => element("td", shown(data.values[design][at]), "number")));
      return row;
    }),
  );
  byId("paging").hidden = sorted.length <= rows;
  byId("paging").firstChild.textContent = `The first ${rows} of ${sorted.length} are listed.`;
}

function sortBy(column) {
  Object.assign(listing, { sign: listing.column === column ? -listing.sign : 1, column });
  list();
  byId(`sort-${column}`).focus();
}

async function drawFrontier(chosen, meeting, boxes) {
  const factor = data.factors[data.color];
  const rows = (some) => ({
    values: some.map((design) => {
      const [x, y] = data.values[design];
      return { design, x, y, label: data.labels[design], level: factor?.levels[data.levels[design][data.color]] };
    }),
  });
  const place = { x: axis("x", "Mean test length, in items"), y: axis("y", data.titles.error, true) };
  const tooltip = [{ field: "label", title: "design" }, { field: "x", title: "items", format: ".2f" }, { field: "y", title: "error rate", format: ".2%" }];
  const legend = factor?.levels.length <= 12 ? { title: factor.name, ...legendOf(factor.levels, document.body.clientWidth - 70) } : null;
  const color = factor ? { field: "level", type: "nominal", scale: { domain: factor.levels, range: data.colors }, legend } : { value: "#555" };
  const layers = [
    { data: rows(chosen.filter((design) => !meeting.has(design))), mark: { type: "point", color: "#ccc" }, encoding: { ...place, tooltip } },
    { data: rows([...meeting].filter((design) => efficient.has(design))), mark: { type: "point", filled: false, size: 220, color: "#555", strokeWidth: 1 }, encoding: place },
    { name: "meeting", data: rows([...meeting]), mark: { type: "point", size: 70, cursor: "pointer" }, encoding: { ...place, color, tooltip } },
    ...[LENGTH, ERROR].filter((at) => boxes[at].limits.length).map((at) => dashed("xy"[at], boxes[at].limits.map((limit) => limit.bound))),
  ];
  const { view } = await drawn(byId("frontier"), chart(document.body.clientWidth, 300, layers), chosen.length > MAX_VECTOR_POINTS ? "canvas" : "svg");
  view.addEventListener("click", (_, item) => item?.datum?.label !== undefined && openDesign(item.datum.design));
}

function openDesign(design) {
  const panel = byId("opened");
  const estimate = (at) => {
    const [low, high] = data.intervals[design][at];
    return shown(data.values[design][at]) + (low < high ? ` (${shown(low)} to ${shown(high)})` : "");
  };
  const cautions = data.cautions.filter(({ details }) => details[design]);
  panel.hidden = false;
  panel.querySelector("h3").textContent = data.labels[design];
  panel.querySelector(".about").replaceChildren(
    element("p", `Mean length ${estimate(LENGTH)}, and error rate ${estimate(ERROR)} (95% intervals).`),
    ...cautions.map(({ text, details }) => element("p", `Take care: ${text} (${details[design]}).`, "notice")),
    element("p", `For a page on this design alone, run sweep report with --design ${data.ids[design]}`),
  );
  const known = data.columns.flatMap((column, at) => (data.values[design][at] === null ? [] : [[column, data.values[design][at]]]));
  panel.querySelector("dl").replaceChildren(...known.flatMap(([column, value]) => [element("dt", `${column.name} = ${shown(value)}`), element("dd", column.meaning)]));
  const bins = data.curves[design] ?? [];
  ["Mean test length", "Error rate", data.titles.passed].forEach((title, at) => {
    const holder = panel.querySelector(".curves").children[at];
    const values = bins.map((bin) => ({ x: bin[0], y: bin[at + 1] }));
    const curve = { data: { values }, mark: { type: "line", color: "#0072B2" }, encoding: { x: axis("x", data.titles.theta), y: axis("y", title, at > 0, true) } };
    holder.hidden = values.every(({ y }) => y === null);
    if (!holder.hidden) drawn(holder, chart(290, 170, [curve, dashed("x", data.cuts[design])]));
  });
  panel.querySelector("h3").focus(); // which brings it into view, for the keyboard too
}

byId("paging").lastChild.addEventListener("click", () => {
  const last = listing.rows;
  listing.rows += PAGE_ROWS;
  list();
  byId("designs").tBodies[0].rows[last].querySelector("button").focus();
});
update();
addEventListener("resize", () => matchMedia("print").matches || update());
byId("controls").addEventListener("input", update);
byId("controls").addEventListener("submit", (event) => event.preventDefault());
// A browser puts back what was typed only once the page has loaded.
addEventListener("pageshow", () => setTimeout(update));
