// What is inside a model, and the memory calculator: the figures of `pagoda inspect` and `pagoda plan`.

import { get } from "./api.js";
import { byId, bytes, count, fillBars, fillChoices, fillList } from "./view.js";

let models = [];
let latest = 0; // of the calculator's requests, whose answers may come in any order

function showAnatomy(model) {
  const facts = [
    ["Family", model.family],
    ["Parameters", count(model.parameters)],
    model.experts > 0 && ["Active a token", `${count(model.active_parameters)}, in ${model.active_experts} of ${model.experts} experts`],
    ["Layers × width", `${model.layers} × ${count(model.hidden_size)}`],
    ["Heads", `${model.heads}, with ${model.kv_heads} KV (${model.attention})`],
    model.window && ["Window", `${count(model.window)} tokens`],
    ["Context", `${count(model.context)} tokens`],
    ["Bits a weight", model.bits_per_weight.toFixed(1)],
    ["KV a token, f16", bytes(model.kv_bytes_per_token)],
  ];
  fillList("blueprint", facts.filter(Boolean));
  const { embedding, output, attention, feed_forward, norms } = model.parameters_by_part;
  const parts = { "Embedding and output": embedding + output, Attention: attention, "Feed-forward": feed_forward, Norms: norms };
  const shares = Object.entries(parts).map(([name, value]) => [name, value / model.parameters]);
  fillBars("parts", shares.map(([name, share]) => [name, share, `${(100 * share).toFixed(1)}%`]));
}

function showFit(fit) {
  const sizes = { Weights: fit.weights_bytes, "KV cache": fit.kv_bytes, Overhead: fit.overhead_bytes, Total: fit.total_bytes };
  const whole = Math.max(fit.total_bytes, fit.memory_bytes);
  fillBars("memory", Object.entries(sizes).map(([name, size]) => [name, size / whole, bytes(size)]));
  const gap = bytes(Math.abs(fit.memory_bytes - fit.total_bytes));
  byId("verdict").textContent =
    (fit.fits ? `It fits, with ${gap} to spare.` : `It is ${gap} over.`) +
    ` Longest context: ${count(fit.longest_context)} tokens. Most users: ${count(fit.most_users)}.`;
}

async function calculate() {
  const request = ++latest;
  const fields = Object.fromEntries(new FormData(byId("plan")));
  const fit = await get("page/plan", { ...fields, model: byId("model").value }).catch((error) => error);
  if (request !== latest) return;
  byId("verdict").className = fit.fits ? "" : "failed";
  if (!(fit instanceof Error)) return showFit(fit);
  byId("verdict").textContent = fit.message;
  fillBars("memory", []);
}

function showChosen() {
  showAnatomy(models[byId("model").selectedIndex]);
  return calculate();
}

export async function listModels() {
  models = await get("page/models");
  fillChoices(byId("model"), models.map((model) => model.name));
  await showChosen();
}

byId("model").addEventListener("change", showChosen);
byId("plan").addEventListener("input", calculate);
