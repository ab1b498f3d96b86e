// The page's requests. For queries it is an ordinary TAP client.

export const SHOWN_ROWS = 200;
// The columns that the service adds when it is asked for each row's object.
const OBJECT = "_photozdb_object.";

const parse = (xml) => new DOMParser().parseFromString(xml, "text/xml");
const failureIn = (votable) => votable.querySelector('INFO[name="QUERY_STATUS"][value="ERROR"]')?.textContent;

/** The response's text. An Error from a refusal has its `status`, and the `span` of a mistake in the query. */
export async function request(path, options = {}) {
  let response, text;
  try {
    response = await fetch(path, options);
    text = await response.text();
  } catch {
    throw new Error("the service cannot be reached. Check your connection, and try again.");
  }
  if (response.ok) return text;
  const message =
    failureIn(parse(text)) ?? `the service answered “${response.status} ${response.statusText}”. Try later.`;
  const span = response.headers.get("query-span")?.split(" ").map(Number);
  throw Object.assign(new Error(message), { status: response.status, span });
}

export const json = async (path, options) => JSON.parse(await request(path, options));

/** Options for `request` that send the parameters. Those that are empty are left out. */
export function post(parameters, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ LANG: "ADQL", ...parameters })) if (value) body.set(name, value);
  return { method: "POST", body, signal };
}

export async function firstRows(parameters, signal) {
  return table(await request("tap/sync", post({ ...parameters, MAXREC: SHOWN_ROWS, OBJECTS: "true" }, signal)));
}

/** A VOTable's `fields`, its `rows` as `cells` of text and their `object`, and what it says of itself. */
function table(xml) {
  const votable = parse(xml);
  if (failureIn(votable)) throw new Error(failureIn(votable));
  if (votable.querySelector("parsererror")) throw new Error("the answer broke off. Run the query again.");
  const every = [...votable.querySelectorAll("FIELD")].map((field) => ({
    name: field.getAttribute("name"),
    unit: field.getAttribute("unit"),
    ucd: field.getAttribute("ucd"),
    datatype: field.getAttribute("datatype"),
    isArray: field.hasAttribute("arraysize"),
    description: field.textContent,
  }));
  const fields = every.filter(({ name }) => !name.startsWith(OBJECT));
  const inputs = every.slice(fields.length).map(({ name }) => name.slice(OBJECT.length));
  const rows = [...votable.querySelectorAll("TR")].slice(0, SHOWN_ROWS).map((row) => {
    const cells = [...row.children].map((cell) => cell.textContent);
    const object = Object.fromEntries(inputs.map((name, place) => [name, cells[fields.length + place]]));
    return { cells: cells.slice(0, fields.length), object: inputs.length ? object : null };
  });
  return {
    fields,
    rows,
    warnings: votable.querySelector('INFO[name="WARNING"]')?.getAttribute("value").split("\n") ?? [],
    hasMore: votable.querySelector('INFO[value="OVERFLOW"]') !== null,
    models: JSON.parse(votable.querySelector('PARAM[name="photozdb"]')?.getAttribute("value") ?? "{}").models ?? [],
  };
}

function summary(xml) {
  const job = parse(xml);
  const text = (name) => job.querySelector(name)?.textContent;
  return {
    id: text("jobId"),
    phase: text("phase"),
    error: text("message"),
    rows: Number(text("rows")),
    isCutShort: text("overflowed") === "true",
    warnings: [...job.querySelectorAll("warning")].map((warning) => warning.textContent),
  };
}

export const submitJob = async (parameters) =>
  summary(await request("tap/async", post({ ...parameters, PHASE: "RUN" })));
export const jobSummary = async (id) => summary(await request(`tap/async/${id}`));
export const deleteJob = (id) => request(`tap/async/${id}`, post({ ACTION: "DELETE" }));
export const resultOf = (id) => `tap/async/${id}/results/result`;

/** The first rows of a job's VOTable, of which only the start is fetched. */
export async function firstRowsOf(id, signal) {
  const start = await request(resultOf(id), { headers: { range: "bytes=0-3000000" }, signal });
  const rows = start.slice(0, start.lastIndexOf("</TR>"));
  return table(start.endsWith("</VOTABLE>\n") ? start : `${rows}</TR></TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>`);
}
