// Starts the page, and runs its frame: the composer, the list of chats and the two sides.

import { request } from "./api.js";
import { attached, clearAttached, startAttachments } from "./attachments.js";
import { currentChat, open, send, startConversation, stop } from "./conversation.js";
import { byId, element, fitToText, makeComposer, notify } from "./dom.js";
import { startLivePanel } from "./live.js";
import { startSettings } from "./settings.js";
import { deleteChat, loadChats, newChat } from "./store.js";

const SIDES = ["chats", "live"];
const narrow = matchMedia("(width < 60rem)");
const input = byId("input");

function showSide(side, shown) {
  byId(side).hidden = !shown;
  byId(`toggle-${side}`).ariaExpanded = shown;
}

function arrangeSides() {
  for (const side of SIDES) showSide(side, !narrow.matches);
}

function closeOverlays() {
  if (narrow.matches) arrangeSides();
}

function listChats() {
  const entry = (chat) => {
    const title = chat.messages[0].content.trim().slice(0, 80) || "An image";
    const opener = element("button", { className: "open", title, onclick: () => pick(chat.id) }, title);
    opener.ariaCurrent = chat.id === currentChat().id;
    const remover = element("button", { className: "delete", ariaLabel: `Delete "${title}"` }, "×");
    remover.onclick = () => confirm(`Delete "${title}"?`) && remove(chat);
    return element("li", {}, opener, remover);
  };
  byId("chat-list").replaceChildren(...loadChats().map(entry));
  history.replaceState(null, "", currentChat().messages.length > 0 ? `#${currentChat().id}` : location.pathname);
}

/** Opens a stored chat, or else a new one. */
function openChat(id) {
  stop();
  open(loadChats().find((chat) => chat.id === id) ?? newChat());
  listChats();
}

function pick(id) {
  if (id !== currentChat().id) openChat(id);
  closeOverlays();
  input.focus();
}

function remove(chat) {
  if (chat.id === currentChat().id) openChat();
  deleteChat(chat);
  listChats();
  byId("new-chat").focus();
}

async function showModel() {
  const models = await (await request("v1/models")).json();
  byId("model").textContent = models.data[0].id;
}

for (const side of SIDES) {
  byId(`toggle-${side}`).onclick = () => {
    const shown = byId(side).hidden;
    closeOverlays();
    showSide(side, shown);
  };
}
narrow.onchange = arrangeSides;
document.querySelector("main").addEventListener("pointerdown", closeOverlays);
byId("new-chat").onclick = () => pick();
byId("stop").onclick = stop;
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if ((input.value.trim() === "" && attached().length === 0) || !send(input.value, attached())) return;
  clearAttached();
  input.value = "";
  fitToText(input);
};
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || event.target.closest("dialog, .editor")) return;
  stop();
  closeOverlays();
});
addEventListener("storage", listChats);

makeComposer(input);
arrangeSides();
startSettings();
startAttachments();
startConversation(listChats);
openChat(location.hash.slice(1));
startLivePanel();
showModel().catch((error) => notify(error.message));
