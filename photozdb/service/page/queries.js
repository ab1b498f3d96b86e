// Running the editor's query: at once, as a job, or as a download.
import { $, Task, counted, element, report } from "./dom.js";
import { keep, link, mark, offer, putInAddress, query, startEditor } from "./editor.js";
import { resumeJobs, startJob } from "./jobs.js";
import { showObject } from "./object.js";
import { clearResults, showResults } from "./results.js";
import { firstRows, firstRowsOf } from "./tap.js";
import { uploadFor } from "./upload.js";

const task = new Task($("status"));
let holdings;

export function startQueries(given) {
  holdings = given;
  startEditor(Object.values(holdings.examples)[0]);
  for (const [title, text] of Object.entries(holdings.examples)) {
    $("examples").append(element("button", { onclick: () => offer(text) }, title));
  }
  $("run").onclick = run;
  $("query").onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run();
  $("cancel").onclick = () => {
    task.cancel();
    setRunning(false);
    report($("status"), "Cancelled.");
  };
  $("as-job").onclick = () => submit(false);
  $("download").onclick = () => submit(true);
  $("copy-link").onclick = copyLink;
  resumeJobs(showJob);
}

function setRunning(isRunning) {
  $("cancel").hidden = !isRunning;
  $("as-job").textContent = isRunning ? "Continue as a job" : "Run as a job";
}

function parameters() {
  keep();
  mark();
  return { QUERY: query(), ...uploadFor(query()) };
}

export function run() {
  const text = query();
  clearResults();
  return task.start("Running…", async (signal) => {
    setRunning(true);
    try {
      show(await firstRows(parameters(), signal), text);
    } catch (error) {
      if (query() === text) mark(error.span);
      throw error;
    } finally {
      if (!signal.aborted) setRunning(false);
    }
  });
}

function submit(isDownload) {
  setRunning(false);
  return task.start("Sending…", async (signal) => {
    await startJob(
      { ...parameters(), RESPONSEFORMAT: $("format").value, MAXREC: holdings.limits.rows },
      showJob,
      isDownload,
    );
    if (!signal.aborted) report($("status"), "");
  });
}

function showJob(job, { rows, warnings }) {
  setRunning(false);
  return task.start("Fetching…", async (signal) => {
    const result = await firstRowsOf(job.id, signal);
    show({ ...result, warnings, hasMore: rows > result.rows.length }, job.query);
  });
}

function show(result, text) {
  const { rows, hasMore, warnings } = result;
  const models = result.models.map(({ model, version }) => `${model}@${version}`);
  const kind = /'[^']*:\s*(galaxy|quasar|qso)\s*'/i.exec(text)?.[1].toLowerCase().replace("qso", "quasar");
  const sentences = [
    hasMore ? `The first ${counted(rows.length, "row")}. Download for the rest.` : `${counted(rows.length, "row")}.`,
    models.length && `Estimates by ${[...new Set(models)].join(" and ")}.`,
    rows[0]?.object && "Click a row for its p(z).",
  ];
  report($("status"), sentences.filter(Boolean).join(" "), warnings);
  showResults(result, holdings, (object) => showObject(object, models.at(-1), kind));
}

async function copyLink() {
  putInAddress();
  try {
    await navigator.clipboard.writeText(link());
    report($("status"), "Copied a link that opens this query.");
  } catch {
    // Browsers give the clipboard only to pages that came by HTTPS.
    report($("status"), "The page’s address opens this query. Copy it from the address bar.");
  }
}
