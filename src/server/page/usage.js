// Users and what they have used: everyone's for an admin, and otherwise one's own.

import { get } from "./api.js";
import { byId, count, fillTable } from "./view.js";

const DAYS = 30;
const limit = (value) => (value === null ? "" : count(value));

export async function showUsage(isAdmin) {
  const since = new Date(Date.now() - DAYS * 86_400_000).toISOString().slice(0, 10);
  const usage = await get(isAdmin ? "admin/usage" : "v1/usage", { since });
  const users = isAdmin ? (await get("admin/users")).data : [];
  byId("usage-title").textContent = `${isAdmin ? "Users, and their" : "Your"} usage in the last ${DAYS} days`;
  byId("usage").closest("section").hidden = users.length + usage.data.length === 0;
  const settings = {
    Name: (user) => user.name,
    Role: (user) => [user.role, user.gateway && "gateway", user.background && "background"].filter(Boolean).join(", "),
    Weight: (user) => user.weight,
    "At once": (user) => limit(user.max_concurrent),
    "Requests a minute": (user) => limit(user.requests_per_minute),
    "Tokens a day": (user) => limit(user.tokens_per_day),
    Context: (user) => limit(user.context),
  };
  fillTable("users", settings, users);
  const tallies = {
    Day: (row) => row.day,
    User: (row) => row.user,
    Requests: (row) => count(row.requests),
    "Prompt tokens": (row) => count(row.prompt_tokens),
    Cached: (row) => count(row.cached_tokens),
    Generated: (row) => count(row.generated_tokens),
  };
  fillTable("usage", tallies, usage.data.reverse());
}
