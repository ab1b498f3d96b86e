// A catalog's coverage in Hammer's equal-area projection, with RA 180° in the middle and east to the left.
import { counted, shape } from "./dom.js";

const [WIDTH, HEIGHT] = [360, 180];
const steps = (from, to, step) => Array.from({ length: (to - from) / step + 1 }, (_, place) => from + place * step);

function project([ra, dec]) {
  const [longitude, latitude] = [((180 - ra) * Math.PI) / 360, (dec * Math.PI) / 180];
  const scale = Math.sqrt(1 + Math.cos(latitude) * Math.cos(longitude));
  return [
    (WIDTH / 2) * (1 + (Math.cos(latitude) * Math.sin(longitude)) / scale),
    (HEIGHT / 2) * (1 - Math.sin(latitude) / scale),
  ];
}

const points = (positions) => positions.map((position) => project(position).map((n) => n.toFixed(1))).join(" ");
const meridian = (ra) => steps(-90, 90, 5).map((dec) => [ra, dec]);

/** Each cell is the position of one of its objects, and their number. `choose` is given the nearest to a click. */
export function skyMap({ degrees, cells }, choose) {
  const most = Math.max(...cells.map(([, , count]) => count));
  const tiles = cells.map(([ra, dec, count]) => {
    const [west, south] = [ra, Math.min(dec, 89.9)].map((angle) => degrees * Math.floor(angle / degrees));
    const corners = [
      [west, south],
      [west + degrees, south],
      [west + degrees, south + degrees],
      [west, south + degrees],
    ];
    const opacity = 0.3 + (0.7 * count) / most;
    return shape(
      "polygon",
      { class: "cell", points: points(corners), opacity },
      shape("title", {}, counted(count, "object")),
    );
  });
  const lines = [
    ...steps(60, 300, 60).map(meridian),
    ...steps(-60, 60, 30).map((dec) => steps(0, 360, 10).map((ra) => [ra, dec])),
  ];
  const label = (text, position, dx, dy) => {
    const [x, y] = project(position);
    return shape("text", { x: x + dx, y: y + dy, "text-anchor": "middle" }, text);
  };
  const marker = shape("circle", { class: "marker", r: 0 });
  const map = shape(
    "svg",
    { viewBox: `-12 -8 ${WIDTH + 24} ${HEIGHT + 16}`, role: "img", "aria-label": "The catalog’s coverage of the sky" },
    shape("polygon", { class: "globe", points: points([...meridian(0), ...meridian(360).reverse()]) }),
    ...tiles,
    ...lines.map((line) => shape("polyline", { class: "grid", points: points(line) })),
    ...steps(60, 300, 60).map((ra) => label(`${ra / 15}h`, [ra, 0], 0, 12)),
    ...[-60, -30, 30, 60].map((dec) =>
      label(`${dec > 0 ? "+" : "−"}${Math.abs(dec)}°`, [360, dec], -17, dec > 0 ? -1 : 9),
    ),
    marker,
  );
  map.onclick = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(map.getScreenCTM().inverse());
    const away = (cell) => Math.hypot(project(cell)[0] - x, project(cell)[1] - y);
    const nearest = cells.reduce((best, cell) => (away(cell) < away(best) ? cell : best));
    const [cx, cy] = project(nearest);
    for (const [key, value] of Object.entries({ cx, cy, r: 5 })) marker.setAttribute(key, value);
    choose(nearest);
  };
  return map;
}
