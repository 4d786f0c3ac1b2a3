// Keep the page current: wait for a change, fetch the page again, and say so when the server cannot be reached.

import { morph } from "./morph.js";
import { request } from "./request.js";

const WAIT_SECONDS = 25;
const SLACK_SECONDS = 10;
const NOTICE_MS = 3000;
const RESTLESS_AFTER = 40;
const RESTLESS_PAUSE_MS = 1000;

const page = document.body.dataset;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const next = (name) => new Promise((resolve) => document.addEventListener(name, resolve, { once: true }));
let asking = new AbortController();
let drawings = 0;
let noticeTimer;

export function announce(text) {
  const notice = Object.assign(document.getElementById("notice"), { textContent: text, hidden: !text });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS + 30 * text.length);
}

// A page that is only following leaves the notice that a form has set for the page that it leads to.
async function redraw(why = "following") {
  const drawing = ++drawings;
  const response = await request(page.address, { why, signal: AbortSignal.timeout(SLACK_SECONDS * 3000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (why !== "following") announce(fresh.getElementById("notice").textContent);
  if (drawing !== drawings) return;
  const address = page.address;
  morph(document.getElementById("app"), fresh.getElementById("app"));
  // A form that is kept as it stands must follow a new sign-in too.
  for (const field of document.getElementsByName("csrf")) field.value = fresh.querySelector("[name=csrf]").value;
  Object.assign(page, fresh.body.dataset);
  document.title = fresh.title;
  if (page.address !== address) document.dispatchEvent(new Event("arrived"));
}

// After a form. A failure is for `follow` to tell of: it must not read as if the form had failed.
export const tryToRedraw = (why) => redraw(why).catch(() => {});

// A form from before a new sign-in is not sent again by itself, since that may be another person's.
export async function post(url, body) {
  try {
    return await request(url, { method: "POST", body });
  } catch (error) {
    if (error.code === "stale_form") await tryToRedraw();
    throw error;
  }
}

async function changed() {
  const wait = Number(page.every) || WAIT_SECONDS;
  asking = new AbortController();
  const signal = AbortSignal.any([asking.signal, AbortSignal.timeout((wait + SLACK_SECONDS) * 1000)]);
  const response = await request(`${page.changes}&cursor=${page.cursor}&wait=${wait}`, { signal });
  const answer = await response.json();
  if (!answer.changed) page.cursor = answer.cursor;
  return answer.changed || Boolean(page.every);
}

function tell(message) {
  const notice = document.getElementById("connection");
  if (notice.textContent !== message) notice.textContent = message;
  notice.hidden = !message;
}

function trouble(error) {
  if (error.status === 401) return "You are signed out. To keep what you typed, sign in again in another tab.";
  if (error.status === 403 || error.status === 404) return `This page is no longer current. ${error.message}`;
  return "Connection lost, so this page may be out of date. Reconnecting…";
}

export async function follow() {
  // A browser has six connections for a host, so a tab that nobody sees gives its own back.
  document.addEventListener("visibilitychange", () => document.hidden && asking.abort());
  addEventListener("offline", () => asking.abort(new Error("offline")));
  announce(document.getElementById("notice").textContent);
  let failures = 0;
  let rush = 0;
  for (;;) {
    while (document.hidden) await next("visibilitychange");
    const began = performance.now();
    try {
      const stale = failures > 0 || (await changed());
      rush = performance.now() - began < 150 ? rush + 1 : 0;
      if (stale) await redraw();
      failures = 0;
      tell("");
      // On a board that never rests, drawing without a break would only take the server's time.
      if (rush > RESTLESS_AFTER) await pause(RESTLESS_PAUSE_MS);
    } catch (error) {
      if (error.name === "AbortError") continue;
      // One failure alone is what leaving the page, or a restored board, looks like.
      if (failures++) tell(trouble(error));
      await pause(Math.min(150 * failures, error.status < 500 ? 10_000 : 2000));
    }
  }
}
