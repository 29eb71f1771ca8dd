// The chat box.

import { call, events } from "./api.js";
import { byId, make } from "./view.js";

const form = byId("chat");
const turns = byId("turns");
let messages = [];
let running = null;

function addTurn(className, text = "") {
  return turns.appendChild(make("p", text, className));
}

async function answer(text, signal) {
  const asked = [...messages, { role: "user", content: text }];
  addTurn("user", text);
  const reasoning = addTurn("reasoning");
  const content = addTurn("assistant");
  const body = JSON.stringify({ model: form.elements.model.value, messages: asked, stream: true });
  try {
    for await (const event of events(await call("v1/chat/completions", { method: "POST", body, signal }))) {
      if (event.error) throw new Error(event.error.message);
      reasoning.append(event.choices[0].delta.reasoning ?? "");
      content.append(event.choices[0].delta.content ?? "");
      turns.scrollTop = turns.scrollHeight;
    }
  } catch (error) {
    if (!signal.aborted) return addTurn("failed", error.message);
  }
  if (content.isConnected) messages = [...asked, { role: "assistant", content: content.textContent }];
}

form.elements.send.addEventListener("click", (event) => {
  if (!running) return;
  event.preventDefault();
  running.abort();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = form.elements.text.value;
  form.elements.text.value = "";
  running = new AbortController();
  form.elements.send.textContent = "Stop";
  await answer(text, running.signal);
  running = null;
  form.elements.send.textContent = "Send";
});

form.addEventListener("reset", (event) => {
  event.preventDefault(); // the chosen model stays
  running?.abort();
  messages = [];
  turns.replaceChildren();
});
