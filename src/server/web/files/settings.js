// The settings dialog. Its fields are named as the request's are, and an empty one is left to the model.

import { byId } from "./dom.js";
import { loadPicture } from "./pictures.js";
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

async function turnFor({ role, content, reasoning, images = [] }) {
  const urls = (await Promise.all(images.map(loadPicture))).filter(Boolean);
  const parts = [...urls.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text: content }];
  return { role, content: urls.length > 0 ? parts : content, reasoning_content: reasoning || undefined };
}

/** The body of the request that continues these messages. */
export async function requestFor(messages) {
  const { system, theme, ...sampling } = values();
  const said = messages.filter((message) => message.content || message.reasoning || message.images);
  const turns = await Promise.all(said.map(turnFor));
  return { ...sampling, model: "varve", messages: system ? [{ role: "system", content: system }, ...turns] : turns };
}
