// One object's p(z), as SVG with a legend.
import { element, shape } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [400, 220, 44, 390, 8, 182];

/** Round numbers from 0 up to `top`. */
function ticks(top) {
  const power = 10 ** Math.floor(Math.log10(top / 6));
  const step = power * [1, 2, 5, 10].find((factor) => top / (factor * power) <= 6);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, place) => Number((place * step).toPrecision(6)));
}

/** The points from 0 to a little past where p(z) ends, so that a nearby galaxy's is not a spike at the edge. */
function visible(grid, pdf, marks) {
  const floor = Math.max(...pdf) / 200;
  const end = Math.max(grid[pdf.findLastIndex((density) => density > floor)], ...marks);
  return grid.map((z, place) => [z, pdf[place]]).filter(([z]) => z <= 1.2 * end + 0.1);
}

export function plot({ grid, pdf, z, z_lo, z_hi, z_alt }) {
  const curve = visible(grid, pdf, [z, z_hi, z_alt]);
  const [zTop, densityTop] = [curve.at(-1)[0], 1.05 * Math.max(...pdf)];
  const x = (redshift) => LEFT + ((RIGHT - LEFT) * redshift) / zTop;
  const y = (density) => BOTTOM - ((BOTTOM - TOP) * density) / densityTop;
  const points = (pairs) => pairs.map(([redshift, density]) => `${x(redshift)},${y(density)}`).join(" ");
  const label = (text, attributes) => shape("text", { "text-anchor": "middle", ...attributes }, String(text));
  const upright = (name, redshift) =>
    shape("line", { class: name, x1: x(redshift), x2: x(redshift), y1: TOP, y2: BOTTOM });
  const graph = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Probability density against redshift" },
    shape("rect", { class: "interval", x: x(z_lo), y: TOP, width: x(z_hi) - x(z_lo), height: BOTTOM - TOP }),
    shape("path", {
      class: "axis",
      d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}${ticks(zTop)
        .map((tick) => `M${x(tick)},${BOTTOM}v4`)
        .join("")}`,
    }),
    shape("polyline", { class: "density", points: points(curve) }),
    upright("peak", z),
    z_alt !== null && upright("second", z_alt),
    ...ticks(zTop).map((tick) => label(tick, { x: x(tick), y: BOTTOM + 17 })),
    ...ticks(densityTop).map((tick) => label(tick, { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" })),
    label("redshift", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 3 }),
    label("p(z)", { transform: `translate(11, ${(TOP + BOTTOM) / 2}) rotate(-90)` }),
  );
  const keys = {
    density: "p(z)",
    peak: "estimate",
    interval: "central 68%",
    ...(z_alt !== null && { second: "second peak" }),
  };
  const legend = Object.entries(keys).map(([name, text]) => element("span", { className: `key key-${name}` }, text));
  return element("figure", {}, graph, element("figcaption", {}, ...legend));
}
