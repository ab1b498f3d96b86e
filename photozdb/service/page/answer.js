// What a model says of one object: its redshift, kind, p(z) and flags.
import { definitions, element } from "./dom.js";
import { causes, flagWords } from "./flags.js";
import { percent } from "./numbers.js";
import { plot } from "./plot.js";

export function answer(estimates, { model, kind, inputs, id }) {
  const { z, z_lo, z_hi, z_alt, odds, p_target, flag, pdf, passed, out_of_range } = estimates;
  const magnitudes = Object.fromEntries(passed.map((band) => [band, inputs[band]]));
  const flags = flagWords(flag, { ...causes(magnitudes, passed), 4: out_of_range }).map(({ words, meaning }) =>
    element("li", {}, element("b", {}, words), `. ${meaning}`),
  );
  const flagList = element("ul", { className: "flags" }, ...flags);
  if (z === null) {
    const needed = model.bands.filter((band) => !model.optional.includes(band)).join(", ");
    const advice = model.has_density ? "three usable bands, two of them detected" : `all of ${needed}`;
    return [
      element("p", { className: "headline" }, "No estimate"),
      element("p", {}, `${model.reference} needs ${advice}.`),
      flagList,
    ];
  }

  const kinds = model.kinds.length > 1 ? model.kinds : [];
  const assumed = kind || model.kinds.filter((name) => name !== "star").join(" or a ");
  const likeliest = kinds.find((name) => estimates[`p_${name}`] > 0.5);
  const context = [
    assumed && `if it is a ${assumed}.`,
    kinds.length && (likeliest ? `It looks like a ${likeliest}.` : "Its kind is unclear."),
    id && `Object ${id}.`,
    `Model ${model.reference}.`,
  ].filter(Boolean);
  const facts = [
    pdf && ["68% interval", `${z_lo.toFixed(3)} to ${z_hi.toFixed(3)}`],
    pdf && ["odds", `${percent(odds)} of p(z) lies within 0.1(1+z) of it`],
    pdf && ["second peak", z_alt === null ? "none" : `z = ${z_alt.toFixed(3)}`],
    ...kinds.map((name) => [name, bar(estimates[`p_${name}`])]),
    !kinds.length && Number.isFinite(p_target) && ["no contaminant", bar(p_target)],
    !pdf && ["p(z)", `not given by the method ${model.method}`],
  ];
  return [
    element(
      "p",
      { className: "headline" },
      `z = ${z.toFixed(3)} `,
      element("span", { className: "faint" }, context.join(" ")),
    ),
    flagList,
    pdf && plot(estimates),
    element("dl", {}, ...definitions(facts.filter(Boolean))),
  ].filter(Boolean);
}

function bar(probability) {
  return element("span", { className: "bar" }, element("progress", { value: probability }), percent(probability));
}
