// A result's first rows, as a table.
import { $, element } from "./dom.js";
import { causes, flagWords } from "./flags.js";

// By UCD or unit.
const DECIMALS = { "stat.probability": 3, deg: 6, mag: 3 };

export const clearResults = () => $("results").replaceChildren();

/** `choose` is called with the object of a row that is clicked. */
export function showResults({ fields, rows }, { flag_description, models }, choose) {
  const bands = [...new Set(models.flatMap((model) => model.bands))];
  const formatters = fields.map((field, place) =>
    formatter(
      field,
      rows.map(({ cells }) => cells[place]),
    ),
  );

  function cell(text, place, object) {
    const field = fields[place];
    if (text && field.description.startsWith(flag_description)) {
      const flags = flagWords(Number(text), causes(object ?? {}, bands));
      const title = flags.map(({ words, meaning }) => `${words}. ${meaning}`).join("\n");
      return element(
        "td",
        { title },
        text,
        element("span", { className: "faint" }, ` ${flags.map(({ words }) => words).join("; ")}`),
      );
    }
    return element(
      "td",
      { title: text.slice(0, 1000), className: field.isArray ? "" : "number" },
      formatters[place](text),
    );
  }

  function line({ cells, object }) {
    const row = element("tr", {}, ...cells.map((text, place) => cell(text, place, object)));
    if (!object) return row;
    row.tabIndex = 0;
    row.onkeydown = (event) => event.key === "Enter" && row.click();
    row.onclick = () => {
      $("results").querySelector("[aria-current]")?.removeAttribute("aria-current");
      row.setAttribute("aria-current", "true");
      choose(object);
    };
    return row;
  }

  const heads = fields.map(({ name, unit, description, isArray }) => {
    const className = isArray || description.startsWith(flag_description) ? "" : "number";
    return element("th", { title: description, className }, name, unit && element("small", {}, unit));
  });
  const head = element("thead", {}, element("tr", {}, ...heads));
  $("results").replaceChildren(element("table", {}, head, element("tbody", {}, ...rows.map(line))));
  $("results").scrollIntoView({ block: "nearest" });
}

/** How to write a column's numbers. The whole value is in a cell's title, and in a download. */
function formatter({ datatype, isArray, unit, ucd }, texts) {
  if (isArray || !["float", "double"].includes(datatype)) return (text) => text;
  const sizes = texts.map((text) => Math.abs(text)).filter(Number.isFinite);
  const [largest, decimals] = [Math.max(...sizes), DECIMALS[ucd] ?? DECIMALS[unit] ?? 4];
  const isScientific = largest >= 1e15 || (largest > 0 && largest < 0.01 && !(ucd in DECIMALS));
  const write = (number) =>
    isScientific ? number.toExponential(4) : number.toFixed(sizes.every(Number.isInteger) ? 0 : decimals);
  return (text) => (text && Number.isFinite(Number(text)) ? write(Number(text)) : text);
}
