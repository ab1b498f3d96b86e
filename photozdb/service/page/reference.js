// The lists of functions, models, flags, columns and limits.
import { $, counted, definitions, element } from "./dom.js";
import { flagWords } from "./flags.js";

const code = (text) => element("code", {}, text);

export function showReference({ tables, models, functions, limits }) {
  $("functions").append(...definitions(Object.entries(functions).map(([form, meaning]) => [code(form), meaning])));
  $("models").append(...definitions(models.map((model) => [code(model.reference), about(model)])));
  $("flags").append(...definitions(flagWords(-1).map(({ bit, words, meaning }) => [bit, `${words}. ${meaning}`])));
  for (const { name, rows, description, columns } of tables) {
    const items = columns.map(({ name, unit, description }) => [
      code(name),
      [description, unit && `[${unit}]`].join(" "),
    ]);
    const summary = element("summary", {}, "Columns of ", code(name), ` (${counted(rows, "row")})`);
    $("catalogs").append(
      element("details", {}, summary, element("p", {}, description), element("dl", {}, ...definitions(items))),
    );
  }
  $("limits").append(
    `A query may run for ${limits.seconds} s, or ${limits.job_seconds} s as a job, and give ${counted(limits.rows, "row")}.`,
  );
}

function about({ is_default, method, takes, kinds, features, delta_0_1 }) {
  return [
    is_default && "The default.",
    `Takes ${[takes, ...features].join("; ")}.`,
    kinds.length && `Trained on: ${kinds.join(", ")}.`,
    `Method ${method}.`,
    delta_0_1 && `${delta_0_1.toFixed(1)}% of held-out rows are within 0.1(1+z).`,
  ]
    .filter(Boolean)
    .join(" ");
}
