import { startCone } from "./cone.js";
import { $, Task, report } from "./dom.js";
import { startObject } from "./object.js";
import { run, startQueries } from "./queries.js";
import { showReference } from "./reference.js";
import { json } from "./tap.js";
import { startUpload } from "./upload.js";

$("address").append(new URL("tap", location.href).href);
for (const link of document.querySelectorAll("nav a")) {
  // The address's fragment holds the query.
  link.onclick = (event) => {
    event.preventDefault();
    document.querySelector(link.hash).scrollIntoView();
  };
}

new Task($("page-status")).start("Loading the archive…", async () => {
  const holdings = await json("holdings");
  startQueries(holdings);
  startCone(holdings, run);
  startUpload(holdings, run);
  startObject(holdings);
  showReference(holdings);
  report($("page-status"), "");
  document.querySelector("main").hidden = false;
});
