// The images that wait in the composer: pasted, dropped or picked.

import { byId, element, notify } from "./dom.js";

const TYPES = ["image/jpeg", "image/png", "image/webp"];
const MOST_MEGABYTES = 20;
const tray = byId("attachments");

export const attached = () => [...tray.querySelectorAll("img")].map((image) => image.src);
export const clearAttached = () => tray.replaceChildren();

const urlOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });

async function attach(files) {
  notify("");
  for (const file of [...files]) {
    if (!TYPES.includes(file.type)) {
      notify(`${file.name} is not a JPEG, PNG or WebP image. Convert it to one of those.`);
    } else if (file.size > MOST_MEGABYTES * 2 ** 20) {
      notify(`${file.name} is larger than ${MOST_MEGABYTES} MB. Scale it down.`);
    } else {
      const image = element("img", { src: await urlOf(file), alt: file.name });
      const label = `Remove ${file.name}`;
      const button = element("button", { type: "button", ariaLabel: label, title: label }, image);
      button.onclick = () => button.remove();
      tray.append(button);
    }
  }
}

export function startAttachments() {
  const picker = Object.assign(byId("picker"), { accept: TYPES.join() });
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => attach(picker.files).finally(() => (picker.value = ""));
  addEventListener("paste", (event) => {
    // Word processors put a picture of the copied text beside it.
    if (event.clipboardData.files.length === 0 || event.clipboardData.types.includes("text/rtf")) return;
    event.preventDefault();
    attach(event.clipboardData.files);
  });
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length === 0) return;
    event.preventDefault();
    attach(event.dataTransfer.files);
  });
}
