// What the browser keeps. Each chat is a record of its own, so two tabs do not overwrite each other's.
//
// A record is {version, value}. One of another version, or a damaged one, is left as it is and not shown.
// Version 1 of a chat is {id, updated, messages: [{role, content, images?, reasoning?, facts?, problem?}]}.
// `images` has ids of pictures.js.

import { notify } from "./dom.js";
import { deletePictures } from "./pictures.js";

const VERSION = 1;
const CHAT = "varve.chat.";

export function load(name) {
  try {
    const record = JSON.parse(localStorage.getItem(name));
    return record?.version === VERSION ? record.value : undefined;
  } catch {
    return undefined;
  }
}

export function save(name, value) {
  try {
    localStorage.setItem(name, JSON.stringify({ version: VERSION, value }));
  } catch {
    notify("This browser has no room to keep that. Delete old chats, or allow this page to store data.");
  }
}

function storedNames() {
  try {
    return Object.keys(localStorage);
  } catch {
    return [];
  }
}

const isMessage = (message) =>
  ["user", "assistant"].includes(message?.role) &&
  typeof message.content === "string" &&
  Array.isArray(message.images ?? []);
const isChat = (chat) => Array.isArray(chat?.messages) && chat.messages.length > 0 && chat.messages.every(isMessage);

/** The latest first. */
export function loadChats() {
  const chats = storedNames().filter((name) => name.startsWith(CHAT)).map(load);
  return chats.filter(isChat).sort((a, b) => b.updated - a.updated);
}

export const newChat = () => ({ id: crypto.getRandomValues(new Uint32Array(2)).join("-"), messages: [] });
export const saveChat = (chat) => save(CHAT + chat.id, Object.assign(chat, { updated: Date.now() }));

export function deleteChat(chat) {
  localStorage.removeItem(CHAT + chat.id);
  deletePictures(chat.messages);
}
