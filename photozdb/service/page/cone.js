// The search around a position, which writes its query in the editor.
import { $, Task, counted, report, reportError } from "./dom.js";
import { offer } from "./editor.js";
import { parseNumber, parsePosition, rounded } from "./numbers.js";
import { skyMap } from "./skymap.js";
import { json } from "./tap.js";

const PER_DEGREE = { arcsec: 3600, arcmin: 60, deg: 1 };
const mapping = new Task($("map-caption"));
// The last position that the page wrote, which it may replace.
let suggested = "";

export function startCone({ tables }, run) {
  $("sky").hidden = !tables.length;
  if (!tables.length) return;
  const chosen = () => tables[$("catalog").selectedIndex];
  $("catalog").append(...tables.map(({ name, rows }) => new Option(`${name} (${counted(rows, "row")})`, name)));
  $("catalog").onchange = () => showCatalog(chosen());
  $("cone").onsubmit = (event) => {
    event.preventDefault();
    try {
      offer(search(chosen()));
    } catch (error) {
      return reportError($("cone-status"), error);
    }
    report($("cone-status"), "");
    run();
  };
  showCatalog(chosen());
}

function suggest([ra, dec]) {
  $("position").value = suggested = `${rounded(ra, 5)} ${dec < 0 ? "" : "+"}${rounded(dec, 5)}`;
}

function showCatalog({ name, description, position }) {
  $("catalog-about").textContent = description;
  if (position && ["", suggested].includes($("position").value)) suggest(position);
  $("map").replaceChildren();
  mapping.start("Mapping the catalog…", async (signal) => {
    if (!position) return report($("map-caption"), "This catalog has no positions.");
    const coverage = await json(`coverage?${new URLSearchParams({ table: name })}`, { signal });
    $("map").replaceChildren(skyMap(coverage, suggest));
    report($("map-caption"), "The catalog’s coverage. Click to pick a position.");
  });
}

function search({ name, position, alias, selected }) {
  if (!position) throw new Error(`${name} has no positions. Query it with ADQL below.`);
  const centre = parsePosition($("position").value)
    .map((angle) => rounded(angle, 7))
    .join(", ");
  const [radius, unit] = [parseNumber($("radius").value, "the radius"), $("radius-unit").value];
  if (!(radius > 0)) throw new Error("the radius must be above 0.");
  const distance = `DISTANCE(ra, dec, ${centre})`;
  return [
    `SELECT ROUND(3600 * ${distance}, 2) AS arcsec,`,
    `  ${selected}`,
    `FROM ${name} AS ${alias}`,
    `WHERE ${distance} <= ${radius}${unit === "deg" ? "" : ` / ${PER_DEGREE[unit]}`}`,
    "ORDER BY 1",
  ].join("\n");
}
