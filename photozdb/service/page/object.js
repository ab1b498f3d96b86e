// The form for one object's magnitudes, typed in or taken from a row.
import { answer } from "./answer.js";
import { $, Task, element, report } from "./dom.js";
import { parseNumber, rounded } from "./numbers.js";
import { json } from "./tap.js";

const task = new Task($("object-status"));
let models;
// The text of each input by its name, for every model. A row also gives its id and position.
let values = {};

const chosen = () => models[$("model").selectedIndex];
const inputsOf = ({ bands, errors, features }) => [...bands, ...errors, ...features];

export function startObject(holdings) {
  models = holdings.models;
  $("model").append(...models.map(({ reference }) => new Option(reference)));
  $("model").value = holdings.tables.find((table) => table.model)?.model ?? models[0].reference;
  $("object-form").onsubmit = (event) => {
    event.preventDefault();
    estimate();
  };
  $("model").onchange = $("kind").onchange = () => {
    showInputs();
    if (inputsOf(chosen()).some((name) => values[source(name)])) estimate();
  };
  $("clear").onclick = () => {
    values = {};
    showInputs();
  };
  showInputs();
}

/** With the model that the row's query used, or else one that takes its bands. */
export function showObject(object, reference, kind) {
  values = { ...object };
  const shared = ({ bands, optional }) => bands.filter((band) => band in values && !optional.includes(band)).length;
  const fits = (model) => shared(model) === model.bands.length - model.optional.length;
  const model =
    models.find((model) => model.reference === reference && shared(model)) ?? [chosen(), ...models].find(fits);
  // What the row lacks was not observed, even if it has the same letter in other filters.
  for (const name of inputsOf(model ?? chosen())) values[name] ??= "";
  $("model").value = (model ?? chosen()).reference;
  $("kind").value = kind ?? "";
  showInputs();
  if (model) estimate();
  else report($("object-status"), "", ["none of this service’s models takes that row’s bands."]);
}

/** The name under which an input's value is kept: its own, or that of the same letter in other filters. */
function source(name) {
  const letter = (text) => /(?:^|_)([ugrizy](?:_err)?)$/.exec(text)?.[1];
  const isInput = (other) => models.some((model) => inputsOf(model).includes(other));
  const others = Object.keys(values).filter(
    (other) => values[other] && isInput(other) && letter(other) === letter(name),
  );
  return name in values || !letter(name) ? name : (others[0] ?? name);
}

function clearAnswer() {
  task.cancel();
  $("answer").replaceChildren();
}

function showInputs() {
  const { bands, errors, features, optional, kinds } = chosen();
  const input = (name, placeholder) => {
    const text = values[source(name)] ?? "";
    const value =
      text.length > 8 && Number.isFinite(Number(text)) && Math.abs(text) > 1e-2 ? rounded(Number(text), 3) : text;
    const node = element("input", {
      name,
      value,
      placeholder,
      inputMode: "decimal",
      autocomplete: "off",
      ariaLabel: name,
    });
    node.oninput = () => {
      values[name] = node.value;
      delete values.id;
      clearAnswer();
    };
    return node;
  };
  const fields = [
    ...bands.map((band, place) => [
      band,
      input(band, optional.includes(band) ? "optional" : ""),
      errors[place] && input(errors[place], "± error"),
    ]),
    ...features.map((feature) => [feature, input(feature, "optional")]),
  ];
  $("inputs").replaceChildren(...fields.map((parts) => element("label", {}, ...parts)));
  $("kind-label").hidden = kinds.length < 2;
  clearAnswer();
}

function estimate() {
  const model = chosen();
  $("answer").replaceChildren();
  return task.start("Estimating…", async (signal) => {
    const given = inputsOf(model).filter((name) => values[source(name)]?.trim());
    const inputs = Object.fromEntries(given.map((name) => [name, parseNumber(values[source(name)], name)]));
    const kind = model.kinds.length > 1 ? $("kind").value : "";
    const asked = new URLSearchParams({ model: model.reference, kind, inputs: JSON.stringify(inputs) });
    const estimates = await json(`object?${asked}`, { signal });
    const borrowed = model.bands.filter((band) => source(band) !== band);
    const doubt = `${borrowed.map(source).join(", ")} were given for other filters than this model’s ${borrowed.join(", ")}.`;
    report($("object-status"), "", borrowed.length ? [doubt] : []);
    $("answer").replaceChildren(...answer(estimates, { model, kind, inputs, id: values.id }));
    $("answer").scrollIntoView({ block: "nearest" });
  });
}
