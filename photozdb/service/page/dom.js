// Text from the service or the user enters the page only as text nodes and properties, never as HTML.

export const $ = (id) => document.getElementById(id);

/** Children that are false, null or empty are left out. */
export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.filter(Boolean));
  return node;
}

/** The children of a <dl>, from pairs of a term and its meaning. */
export const definitions = (pairs) =>
  pairs.flatMap(([term, meaning]) => [element("dt", {}, term), element("dd", {}, meaning)]);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function report(status, text, warnings = []) {
  const notes = warnings.map((warning) => element("span", { className: "warning" }, `Warning: ${warning}`));
  status.replaceChildren(...[text, ...notes].filter(Boolean));
}

export function reportError(status, error) {
  status.replaceChildren(element("span", { className: "error" }, `Error: ${error.message}`));
}

/** One request at a time: each cancels the one before, so that a late answer never replaces a newer one. */
export class Task {
  #controller;

  constructor(status) {
    this.status = status;
  }

  /** `work` is given an AbortSignal. What it throws is shown, unless it was cancelled. */
  async start(waiting, work) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    report(this.status, waiting);
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) reportError(this.status, error);
    }
  }

  cancel() {
    this.#controller?.abort();
    report(this.status, "");
  }
}
