// The settings dialog. Its fields are named as the request's are, and an empty one is left to the model.

import { byId } from "./dom.js";
import { load, save } from "./store.js";

const form = byId("settings").querySelector("form");
const fields = [...form.querySelectorAll("[name]")];

const valid = () => fields.filter((field) => field.value !== "" && field.validity.valid);
const values = () => Object.fromEntries(valid().map((f) => [f.name, f.type === "number" ? f.valueAsNumber : f.value]));

function applyTheme() {
  document.documentElement.dataset.theme = form.elements.theme.value;
}

function changed() {
  applyTheme();
  save("varve.settings", values());
}

export function startSettings() {
  const stored = load("varve.settings") ?? {};
  for (const field of fields) field.value = stored[field.name] ?? "";
  applyTheme();
  form.addEventListener("input", changed);
  form.addEventListener("reset", () => setTimeout(changed));
  byId("open-settings").onclick = () => byId("settings").showModal();
}

/** The body of the request that continues these messages. */
export function requestFor(messages) {
  const { system, theme, ...sampling } = values();
  const turns = messages
    .filter((message) => message.content || message.reasoning)
    .map(({ role, content, reasoning }) => ({ role, content, reasoning_content: reasoning || undefined }));
  return { ...sampling, model: "varve", messages: system ? [{ role: "system", content: system }, ...turns] : turns };
}
