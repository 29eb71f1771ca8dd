// Signs in if the daemon asks for a key, and keeps the page up to date while it is visible.

import "./chat.js";
import { get, key } from "./api.js";
import { listModels } from "./model.js";
import { showPool, showRequests } from "./pool.js";
import { showUsage } from "./usage.js";
import { byId, fillChoices } from "./view.js";

const POLL_MS = 400;
const POLLS_PER_USAGE = 12;

async function refresh(poll) {
  const status = await get("page/status");
  document.querySelector("main").hidden = false;
  byId("who").textContent = key.get() ? status.user : "";
  showPool(status);
  showRequests(status);
  if (poll === 0) {
    fillChoices(byId("chat").elements.model, (await get("v1/models")).data.map((model) => model.id));
    await listModels();
  }
  if (poll % POLLS_PER_USAGE === 0) await showUsage(status.is_admin);
}

function complain(message) {
  Object.assign(byId("trouble"), { textContent: message, hidden: !message });
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  key.set(event.target.elements.key.value.trim());
  location.reload();
});

byId("sign-out").hidden = !key.get();
byId("sign-out").addEventListener("click", () => {
  key.forget();
  location.reload();
});

for (let poll = 0; ; ) {
  try {
    if (!document.hidden || poll === 0) await refresh(poll++);
    complain("");
  } catch (error) {
    if (error.status === 401 || error.status === 403) {
      complain(key.get() ? error.message : "");
      document.querySelector("main").hidden = true;
      byId("sign-in").hidden = false;
      break;
    }
    complain(`The daemon does not answer: ${error.message}`);
    poll = 0; // it may come back with other models
  }
  await new Promise((resume) => setTimeout(resume, POLL_MS));
}
