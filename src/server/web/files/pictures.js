// The images of chats, as data: URLs by id. They would overfill localStorage, so IndexedDB keeps them.

import { element, notify } from "./dom.js";

const VERSION = 1;
const STORE = "pictures";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;
/** Those of this visit, which work even where the browser keeps nothing. */
const recent = new Map();

async function inStore(mode, use, done = settled) {
  database ??= settled(
    Object.assign(indexedDB.open("varve", VERSION), {
      onupgradeneeded: (event) => event.target.result.createObjectStore(STORE),
    }),
  );
  return done(use((await database).transaction(STORE, mode).objectStore(STORE)));
}

const committed = (request) =>
  new Promise((resolve, reject) => Object.assign(request.transaction, { oncomplete: resolve, onabort: reject }));

/** Returns its id. Loading waits until it is stored, so a message that was sent keeps its images. */
export function keepPicture(url) {
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  const stored = inStore("readwrite", (store) => store.put(url, id), committed);
  recent.set(id, stored.catch(() => notify("This browser has no room to keep that image.")).then(() => url));
  return id;
}

/** Undefined if it is gone. */
export async function loadPicture(id) {
  return recent.get(id) ?? inStore("readonly", (store) => store.get(id)).catch(() => undefined);
}

export function deletePictures(messages) {
  for (const id of messages.flatMap((message) => message.images ?? [])) {
    recent.delete(id);
    inStore("readwrite", (store) => store.delete(id)).catch(() => {});
  }
}

export function pictureView(id) {
  const view = element("img", { alt: "An image" });
  loadPicture(id).then((url) => (url ? (view.src = url) : (view.alt = "An image that is no longer stored")));
  return view;
}
