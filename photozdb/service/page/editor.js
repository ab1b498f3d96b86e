// The query's text. It is kept in the page's address, and each earlier one in a list.
import { $, element } from "./dom.js";
import { recall, remember } from "./storage.js";

const KEPT_QUERIES = 40;
// The last text that the page wrote, which needs no keeping unless it is run.
let offered;
let retry;

export const query = () => $("query").value;
export const link = () => new URL(`#${new URLSearchParams({ query: query() })}`, location.href).href;
const linked = () => new URLSearchParams(location.hash.slice(1)).get("query");

export function startEditor(first) {
  show(linked() ?? recall("queries")[0] ?? (offered = first));
  showHistory();
  $("query").oninput = () => {
    mark();
    putInAddress();
  };
  $("history").onchange = () => offer($("history").value);
  addEventListener("popstate", () => linked() !== null && replace(linked()));
  addEventListener("pagehide", () => query() !== offered && keep());
}

/** Put a query in the editor. The one that it replaces is in the list, and under the browser's Back. */
export function offer(text) {
  if (text !== query()) {
    putInAddress();
    replace(text);
    putInAddress("pushState");
  }
  offered = text;
  showHistory();
}

/** Browsers limit how often the address may change, and then throw or ignore it. */
export function putInAddress(method = "replaceState") {
  try {
    history[method](null, "", link());
  } catch {}
  clearTimeout(retry);
  if (linked() !== query()) retry = setTimeout(putInAddress, 1000);
}

export function keep() {
  if (query().trim()) remember("queries", [...new Set([query(), ...recall("queries")])].slice(0, KEPT_QUERIES));
  showHistory();
}

function replace(text) {
  if (query() !== offered) keep();
  show(text);
}

function show(text) {
  Object.assign($("query"), { value: text, rows: Math.min(14, Math.max(6, text.split("\n").length + 1)) });
  mark();
}

function showHistory() {
  const options = recall("queries").map((text) => new Option(text.replace(/\s+/g, " ").slice(0, 120), text));
  $("history").replaceChildren(element("option", { disabled: true, selected: true }, "Earlier queries"), ...options);
  $("history").hidden = !options.length;
}

/** Show the place of a mistake, or none. The service counts code points, and a form sends it each line's end as two. */
export function mark(span) {
  $("mistake").hidden = !span;
  if (!span) return;
  const text = [...query().replaceAll("\n", "\r\n")];
  const parts = [text.slice(0, span[0]), text.slice(...span), text.slice(span[1])];
  const [before, word, after] = parts.map((part) => part.join("").replaceAll("\r", ""));
  const line = [before.split("\n").at(-1).slice(-80), element("mark", {}, word), after.split("\n")[0].slice(0, 80)];
  $("mistake").replaceChildren(...line);
  $("query").focus();
  $("query").setSelectionRange(before.length, before.length + word.length);
}
