// Text from the service or the user enters the page only as text nodes and properties, never as HTML.
import { plot } from "./plot.js";
import { send, table } from "./tap.js";

const SHOWN_ROWS = 200;
// By bit, lowest first.
const FLAGS = [
  "a band is missing",
  "a band was not detected",
  "a band is out of range, and was left out",
  "W1 and W2 look like Vega magnitudes, and were left out",
  "no estimate",
  "unlike the training set",
  "likelier a contaminant",
];

const $ = (id) => document.getElementById(id);

function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

/** An event handler that runs `work`, and shows in `status` what it returns or throws. */
function action(button, status, work) {
  return async (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    Object.assign(status, { className: "", textContent: "Running…" });
    try {
      status.textContent = await work();
    } catch (error) {
      Object.assign(status, { className: "error", textContent: `Error: ${error.message}` });
    }
    button.disabled = false;
  };
}

function showHoldings({ tables, models, examples, limits }) {
  const entry = (name, about) => [name, element("small", {}, about.filter(Boolean).join(" · "))];
  for (const { table_name, description, columns } of tables) {
    const items = columns.map((c) => element("li", {}, ...entry(c.column_name, [c.unit, c.description])));
    const summary = element("summary", {}, ...entry(table_name, [description]));
    $("catalogs").append(element("details", {}, summary, element("ul", {}, ...items)));
  }
  if (!tables.length) $("catalogs").append("None. Upload a table of your own.");
  for (const model of models) {
    const score = model.delta_0_1 && `δ0.1 ${model.delta_0_1.toFixed(1)}% held out`;
    const about = [model.default && "default", model.method, model.filters, model.bands.join(" "), score];
    $("models").append(element("li", {}, ...entry(element("b", {}, model.reference), about)));
    $("model").append(new Option(model.reference));
  }
  for (const [title, query] of Object.entries(examples)) {
    $("examples").append(element("button", { type: "button", onclick: () => ($("query").value = query) }, title));
  }
  $("query").value ||= examples["Photometric redshifts"] ?? Object.values(examples)[0];
  $("limits").append(`${limits.seconds} s and ${limits.rows.toLocaleString("en")} rows a query. `);
  $("limits").append(`Uploads of ${limits.upload_mb} MB. Async jobs may run for ${limits.job_seconds} s.`);
  $("model").onchange = () => showBands(models[$("model").selectedIndex]);
  showBands(models[0]);
}

function showBands({ bands }) {
  const input = (name) => element("input", { name, type: "number", step: "any" });
  $("bands").replaceChildren(...bands.map((band) => element("label", { className: "stacked" }, band, input(band))));
}

function cell(text, { datatype, isArray }) {
  const isRounded = ["float", "double"].includes(datatype) && !isArray && text && Number.isFinite(Number(text));
  return element("td", { title: text.slice(0, 1000) }, isRounded ? Number(Number(text).toPrecision(9)) : text);
}

async function run() {
  $("results").replaceChildren();
  const { fields, rows, warnings, overflowed } = await table($("query").value, { MAXREC: SHOWN_ROWS, upload: $("upload").files[0] });
  const heads = fields.map((f) => element("th", { title: f.description }, f.name, element("small", {}, f.unit)));
  const lines = rows.map((row) => element("tr", {}, ...row.map((text, index) => cell(text, fields[index]))));
  $("results").append(element("table", {}, element("thead", {}, element("tr", {}, ...heads)), element("tbody", {}, ...lines)));
  const count = overflowed ? `The first ${SHOWN_ROWS} rows. Download for the rest.` : `${rows.length} row${rows.length === 1 ? "" : "s"}.`;
  return [count, ...warnings].join(" Warning: ");
}

async function download() {
  const [format] = $("format").selectedOptions;
  const content = await send($("query").value, { RESPONSEFORMAT: format.value, upload: $("upload").files[0] });
  const link = element("a", { href: URL.createObjectURL(content), download: `result.${format.dataset.suffix ?? format.value}` });
  link.click();
  URL.revokeObjectURL(link.href);
  return `Downloaded ${link.download}.`;
}

async function plotObject() {
  $("figure").replaceChildren();
  const model = `'${$("model").value.replaceAll("'", "''")}'`;
  const magnitudes = [...$("bands").querySelectorAll("input")].map((input) => input.value || "NULL");
  const calls = ["photoz", "photoz_lo", "photoz_hi", "photoz_flag", "photoz_pdf"].map((name) => `${name}(${model}, ${magnitudes})`);
  const { rows } = await table(`SELECT ${calls}, photoz_grid(${model})`);
  if (!rows[0][0]) throw new Error("too few usable bands for an estimate. Give more magnitudes.");
  const [[peak], [low], [high], [flag], density, grid] = rows[0].map((text) => text.split(" ").map(Number));
  $("figure").append(plot(grid, density, { peak, low, high }));
  const notes = FLAGS.filter((_, bit) => flag & (1 << bit)).join("; ");
  return `z = ${peak.toFixed(3)}, central 68% from ${low.toFixed(3)} to ${high.toFixed(3)}.` + (notes && ` Flagged: ${notes}.`);
}

$("address").append(new URL("tap", location.href).href);
$("ask").onsubmit = action($("run"), $("status"), run);
$("download").onclick = action($("download"), $("status"), download);
$("object").onsubmit = action($("plot"), $("estimate"), plotObject);
$("query").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("ask").requestSubmit();
};
showHoldings(await (await fetch("holdings")).json());
