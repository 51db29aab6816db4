// The open chat: its messages on the screen, and the reply that is being written.

import { streamChat } from "./api.js";
import { byId, notify } from "./dom.js";
import { MessageView } from "./message.js";
import { deletePictures, keepPicture } from "./pictures.js";
import { requestFor } from "./settings.js";
import { saveChat } from "./store.js";

const list = byId("messages");
const scroller = byId("scroller");

let chat;
let running = null;
let following = true;
let onSaved;

export const currentChat = () => chat;

export function startConversation(whenSaved) {
  onSaved = whenSaved;
  // The view follows a growing reply until the reader scrolls up.
  let lastTop = 0;
  scroller.onscroll = () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
    following = atEnd || (following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  };
  list.addEventListener("click", () => (following &&= running !== null));
  new ResizeObserver(() => following && (scroller.scrollTop = scroller.scrollHeight)).observe(list);
  addEventListener("pagehide", stop);
}

export function open(next) {
  stop();
  chat = next;
  following = true;
  list.replaceChildren();
  chat.messages.forEach(show);
}

/** Takes images as data: URLs. False if a reply is still being written. */
export function send(content, urls) {
  if (running) return false;
  add({ role: "user", content, images: urls.length > 0 ? urls.map(keepPicture) : undefined });
  reply();
  return true;
}

export function stop() {
  running?.end("stopped");
}

function store() {
  saveChat(chat);
  onSaved();
}

function add(message) {
  chat.messages.push(message);
  return show(message, chat.messages.length - 1);
}

function dropFrom(index) {
  stop();
  deletePictures(chat.messages.slice(index + 1));
  chat.messages.length = index;
  for (const article of [...list.children].slice(index)) article.remove();
}

function show(message, index) {
  const view = new MessageView(message, {
    regenerate() {
      dropFrom(index);
      reply();
    },
    edit(content) {
      if (message.role === "user") {
        dropFrom(index);
        add({ ...message, content });
        reply();
      } else {
        message.content = content;
        view.update();
        store();
      }
    },
  });
  list.append(view.element);
  return view;
}

function setRunning(next) {
  running = next;
  const hadFocus = list.contains(document.activeElement) || document.activeElement.matches("body, #send, #stop");
  list.ariaBusy = byId("send").hidden = running !== null;
  byId("stop").hidden = running === null;
  byId("status").textContent = running ? "The model is writing." : "The reply has ended.";
  if (hadFocus && !matchMedia("(pointer: coarse)").matches) byId("input").focus();
}

function speedFacts(tokens, milliseconds) {
  const speed = tokens > 1 && milliseconds > 0 && `${((1000 * (tokens - 1)) / milliseconds).toFixed(1)} tokens/s`;
  return [tokens && `${tokens} ${tokens === 1 ? "token" : "tokens"}`, speed];
}

async function reply() {
  notify("");
  store();
  const body = requestFor(chat.messages);
  const message = { role: "assistant", content: "", reasoning: "" };
  const view = add(message);
  const connection = new AbortController();
  const end = (...facts) => {
    if (connection.signal.aborted) return;
    connection.abort();
    message.facts = facts.filter(Boolean).join(" · ");
    view.update();
    setRunning(null);
    store();
  };
  following = true;
  setRunning({ end });

  let firstAt, tokens, finish;
  try {
    for await (const chunk of streamChat(await body, connection.signal)) {
      if (connection.signal.aborted) return;
      const { delta = {}, finish_reason: reason } = chunk.choices[0] ?? {};
      message.content += delta.content ?? "";
      message.reasoning += delta.reasoning_content ?? "";
      if (message.content || message.reasoning) firstAt ??= performance.now();
      finish = reason ?? finish;
      tokens = chunk.usage?.completion_tokens ?? tokens;
      view.update({ writing: true });
    }
    end(...speedFacts(tokens, performance.now() - firstAt), finish === "length" && "cut off at the token limit");
  } catch (error) {
    if (connection.signal.aborted) return;
    message.problem = error instanceof TypeError ? "The server cannot be reached. Is it running?" : error.message;
    end();
  }
}
