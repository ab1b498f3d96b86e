// Queries that go on in the service, whether or not the page stays open. A download is one too, since only a job can
// say, in every format, that its result has a warning or was cut short.
import { $, counted, element, report, reportError } from "./dom.js";
import { offer } from "./editor.js";
import { recall, remember } from "./storage.js";
import { deleteJob, jobSummary, resultOf, submitJob } from "./tap.js";

const WAITING = { PENDING: "Waiting…", QUEUED: "Waiting for its turn…", EXECUTING: "Running…" };

const forget = (id) =>
  remember(
    "jobs",
    recall("jobs").filter((job) => job.id !== id),
  );
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** `show` is called with a finished job whose rows are to be shown. */
export function resumeJobs(show) {
  for (const job of recall("jobs")) follow(job, show, false);
}

export async function startJob(parameters, show, isDownload) {
  const { id } = await submitJob(parameters);
  const job = { id, query: parameters.QUERY, format: parameters.RESPONSEFORMAT };
  remember("jobs", [...recall("jobs"), job]);
  follow(job, show, isDownload);
  $("jobs").firstChild.scrollIntoView({ block: "center" });
}

async function follow(job, show, isDownload) {
  const status = element("p", { className: "status", role: "status" }, WAITING.PENDING);
  const remove = element("button", {}, "Cancel");
  const text = element("button", { className: "query", title: job.query, onclick: () => offer(job.query) }, job.query);
  const item = element("li", {}, element("div", { className: "row" }, text, remove), status);
  remove.onclick = async () => {
    try {
      await deleteJob(job.id);
    } catch (error) {
      if (error.status !== 404) return reportError(status, error);
    }
    forget(job.id);
    item.remove();
  };
  $("jobs").prepend(item);

  const summary = await ended(job, item, status);
  remove.textContent = "Remove";
  if (!summary) return;
  if (summary.phase !== "COMPLETED") return reportError(status, new Error(summary.error ?? "the job was stopped."));
  const name = `result.${job.format.replace("votable", "vot")}`;
  const link = element("a", { href: resultOf(job.id), download: name, className: "button" }, `Save ${name}`);
  remove.before(link);
  if (job.format === "votable") link.before(element("button", { onclick: () => show(job, summary) }, "Show"));
  if (isDownload) link.click();
  const cut = summary.isCutShort ? ["the result was cut short at the service’s limit. Narrow the query."] : [];
  const rows = counted(summary.rows, "row");
  report(status, isDownload ? `Saving ${rows} as ${name}.` : `Finished, with ${rows}.`, [...cut, ...summary.warnings]);
}

/** The job's summary once it has ended, or nothing if it is gone. A lost connection is waited out. */
async function ended(job, item, status) {
  for (let wait = 100; item.isConnected; wait = Math.min(2 * wait, 2000)) {
    try {
      const summary = await jobSummary(job.id);
      if (!(summary.phase in WAITING)) return summary;
      report(status, WAITING[summary.phase]);
    } catch (error) {
      reportError(status, error);
      if (error.status === 404) return forget(job.id);
    }
    await pause(wait);
  }
}
