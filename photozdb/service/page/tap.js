// The page is an ordinary client of /tap/sync.

/** The response's content. A refusal, or an error after the first rows, is thrown with the service's message. */
export async function send(query, { upload, ...parameters } = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ LANG: "ADQL", QUERY: query, ...parameters })) body.set(name, value);
  if (upload) {
    body.set("UPLOAD", "mine,param:mine");
    body.set("mine", upload);
  }
  const response = await fetch("tap/sync", { method: "POST", body });
  const content = await response.blob();
  if (content.type.includes("votable")) {
    const failure = /<INFO name="QUERY_STATUS" value="ERROR">[^<]*<\/INFO>/.exec(await content.slice(-200000).text());
    if (failure) throw new Error(parse(failure[0]).documentElement.textContent);
  }
  if (!response.ok) throw new Error(`the service answered ${response.status}. Try again in a moment.`);
  return content;
}

/** A result as `fields`, `rows` of text, `warnings`, and whether it `overflowed`. */
export async function table(query, options) {
  const votable = parse(await (await send(query, options)).text());
  const fields = [...votable.querySelectorAll("FIELD")].map((field) => ({
    name: field.getAttribute("name"),
    unit: field.getAttribute("unit") ?? "",
    datatype: field.getAttribute("datatype"),
    isArray: field.hasAttribute("arraysize"),
    description: field.textContent,
  }));
  const rows = [...votable.querySelectorAll("TR")].map((row) => [...row.children].map((cell) => cell.textContent));
  const warnings = [...votable.querySelectorAll('INFO[name="WARNING"]')].map((info) => info.getAttribute("value"));
  return { fields, rows, warnings, overflowed: votable.querySelector('INFO[value="OVERFLOW"]') !== null };
}

function parse(xml) {
  return new DOMParser().parseFromString(xml, "text/xml");
}
