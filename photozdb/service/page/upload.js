// The user's own file, which goes with each query that names it.
import { $, Task, counted, definitions, report } from "./dom.js";
import { offer } from "./editor.js";
import { json, post } from "./tap.js";

const task = new Task($("upload-status"));
// A copy of the file, which can then be edited or moved without failing later queries.
let content;

const parameters = () => ({
  UPLOAD: "mine,param:mine",
  mine: content,
  ...Object.fromEntries(new FormData($("upload-options"))),
});

export function uploadFor(query) {
  if (!/\bTAP_UPLOAD\b/i.test(query)) return {};
  if (!content) throw new Error("this query reads a file of your own. Choose one above.");
  return parameters();
}

/** `run` runs the query that is offered for a file. */
export function startUpload({ filters, limits }, run) {
  $("upload-hint").append(`CSV, FITS, VOTable, Parquet and more, up to ${limits.upload_mb} MB. It is not kept.`);
  $("upload-options").FILTERS.append(...filters.map((name) => new Option(name)));
  $("upload-options").onchange = () => read(limits, run);
  $("upload").onchange = () => {
    reset();
    if ($("upload").files.length) read(limits, run);
  };
  $("remove-upload").onclick = () => {
    $("upload").value = "";
    reset();
  };
}

function reset() {
  task.cancel();
  content = null;
  $("decisions").replaceChildren();
  $("upload-options").reset();
  $("upload-options").hidden = $("remove-upload").hidden = !$("upload").files.length;
}

function read(limits, run) {
  const [file] = $("upload").files;
  $("decisions").replaceChildren();
  return task.start(`Reading ${file.name}…`, async (signal) => {
    if (file.size > limits.upload_mb * 1e6)
      throw new Error(`${file.name} is over ${limits.upload_mb} MB. Send it in pieces.`);
    const copy = content ?? new Blob([await file.arrayBuffer()]);
    signal.throwIfAborted();
    content = copy;
    const { rows, decisions, problem, query } = await json("upload", post(parameters(), signal));
    report(
      $("upload-status"),
      `${file.name} has ${counted(rows, "row")}. Queries call it TAP_UPLOAD.mine.`,
      problem ? [problem] : [],
    );
    $("decisions").replaceChildren(...definitions(Object.entries(decisions)));
    offer(query);
    if (!problem) run();
  });
}
