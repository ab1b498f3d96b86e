// One object's p(z), as SVG.

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [760, 300, 60, 745, 12, 255];

function shape(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

/** Round numbers from 0 up to `top`. */
function ticks(top) {
  const power = 10 ** Math.floor(Math.log10(top / 8));
  const step = power * [1, 2, 5, 10].find((factor) => top / (factor * power) <= 8);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, index) => Number((index * step).toPrecision(6)));
}

export function plot(grid, density, { peak, low, high }) {
  const [zTop, densityTop] = [grid.at(-1), 1.05 * Math.max(...density)];
  const x = (redshift) => LEFT + ((RIGHT - LEFT) * redshift) / zTop;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / densityTop;
  const label = (text, attributes) => shape("text", { "text-anchor": "middle", ...attributes }, text);
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Probability density against redshift" },
    shape("rect", { class: "interval", x: x(low), y: TOP, width: x(high) - x(low), height: BOTTOM - TOP }),
    shape("line", { class: "peak", x1: x(peak), x2: x(peak), y1: TOP, y2: BOTTOM }),
    shape("path", { class: "axis", d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}` }),
    shape("polyline", { class: "density", points: grid.map((z, index) => `${x(z)},${y(density[index])}`).join(" ") }),
    ...ticks(zTop).map((tick) => label(tick, { x: x(tick), y: BOTTOM + 18 })),
    ...ticks(densityTop).map((tick) => label(tick, { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" })),
    label("redshift", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 6 }),
    label("p(z)", { transform: `translate(14, ${(TOP + BOTTOM) / 2}) rotate(-90)` }),
  );
}
