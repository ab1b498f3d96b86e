// A result's first rows, as a table.
import { $, element } from "./dom.js";
import { causes, flagWords } from "./flags.js";
import { rounded } from "./numbers.js";

// A column keeps this many decimals, or more where its values are small.
const DECIMALS = { deg: 6, mag: 3 };

export const clearResults = () => $("results").replaceChildren();

/** `choose` is called with the object of a row that is clicked. */
export function showResults({ fields, rows }, { flag_description, models }, choose) {
  const bands = [...new Set(models.flatMap((model) => model.bands))];

  function cell(text, field, object) {
    const isNumber = !field.isArray && field.datatype !== "boolean";
    if (text && field.description.startsWith(flag_description)) {
      const flags = flagWords(Number(text), causes(object ?? {}, bands));
      const title = flags.map(({ words, meaning }) => `${words}. ${meaning}`).join("\n");
      return element("td", { title }, text, element("span", { className: "faint" }, ` ${flags.map(({ words }) => words).join("; ")}`));
    }
    const shown = ["float", "double"].includes(field.datatype) && isNumber ? decimal(text, field) : text;
    return element("td", { title: text.slice(0, 1000), className: isNumber ? "number" : "" }, shown);
  }

  function line({ cells, object }) {
    const row = element("tr", {}, ...cells.map((text, place) => cell(text, fields[place], object)));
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

/** The whole value is in the cell's title, and in a download. */
function decimal(text, { unit }) {
  const [number, decimals] = [Number(text), DECIMALS[unit] ?? 4];
  if (!text || !Number.isFinite(number) || Math.abs(number) >= 1e15) return text;
  if (number && Math.abs(number) < 10 ** (2 - decimals) && unit !== "mag") return number.toExponential(3);
  return Number.isInteger(rounded(number, 12)) && !unit ? String(rounded(number, 0)) : number.toFixed(decimals);
}
