// Draws each figure at the width that the page has, and opens what is folded for printing.
const byId = (id) => document.getElementById(id);
const figures = JSON.parse(byId("figures").textContent);
const [NARROWEST_PANEL, WIDEST_PANEL, GAP] = [230, 560, 22]; // in pixels

const ERRORS_ONLY = 1; // Vega would warn of every layer that has no rows

// With `ast`, Vega interprets its expressions, since the page allows no code to be made from text.
const drawn = (holder, spec, renderer = "svg") => vegaEmbed(holder, spec, { actions: false, ast: true, renderer, logLevel: ERRORS_ONLY });

// As many columns as have room for the longest label.
function legendOf(labels, width) {
  const column = Math.min(width, 40 + 7 * Math.max(...[...labels].map((label) => label?.length ?? 0), 1));
  return { columns: Math.floor(width / column), labelLimit: width - 30 };
}

function fitted({ data, ...spec }, width) {
  const names = Object.keys(data);
  const values = (data.kind ?? []).map((_, row) => Object.fromEntries(names.map((name) => [name, data[name][row]])));
  const { margin } = spec.usermeta;
  const [left, each] = spec.resolve.scale.y ? [0, margin + GAP] : [margin, GAP];
  const columns = Math.max(1, Math.min(spec.columns, Math.floor((width - left) / (NARROWEST_PANEL + each))));
  const panel = Math.min(WIDEST_PANEL, Math.floor((width - left) / columns) - each);
  const legend = { ...spec.config.legend, ...legendOf(new Set(data.level), width - margin) };
  return { ...spec, data: { values }, columns, spec: { ...spec.spec, width: panel }, config: { ...spec.config, legend } };
}

let drawnAt = 0;
async function drawAll() {
  const width = document.body.clientWidth;
  if (width === drawnAt || matchMedia("print").matches) return;
  drawnAt = width;
  for (const holder of document.querySelectorAll("[data-figure]")) {
    // What is folded away has no width yet, and will have the page's.
    const { view } = await drawn(holder, fitted(figures[holder.dataset.figure], holder.closest("section") ? holder.parentElement.clientWidth : width));
    holder.parentElement.querySelector("a").href = `data:image/svg+xml,${encodeURIComponent(await view.toSVG())}`;
    await new Promise((resume) => setTimeout(resume));
    if (width !== drawnAt) return;
  }
  document.body.dataset.drawnAt = width;
}
drawAll();
addEventListener("resize", drawAll);

// A table that is wider than the screen says so, and can be scrolled from the keyboard.
const overflow = new ResizeObserver((entries) => {
  for (const box of entries.map(({ target }) => target.closest(".scroll"))) {
    const isWider = box.classList.toggle("wider", box.scrollWidth > box.clientWidth + 1);
    if (isWider) box.tabIndex = 0;
    else box.removeAttribute("tabindex");
  }
});
for (const part of document.querySelectorAll(".scroll, .scroll > table")) overflow.observe(part);

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open], .optional)")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});
