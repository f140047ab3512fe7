// Keeps a page current. The socket carries only "changed"; the page then fetches itself and patches what differs,
// which is what keeps scroll, focus, selection and open rows.

const MIN_GAP_MS = 500;
const SILENCE_MS = 15000; // The server sends a message every few seconds even when nothing changes.
const LONGEST_RETRY_MS = 5000;
const LOGGED_OUT = 4401;

const badge = document.getElementById("connection");
const notice = document.getElementById("offline");
const pauseButton = document.getElementById("pause");

let connected = null; // Not known until the first attempt ends.
let answering = true;
let paused = false;
let stale = false;
let refreshing = false;
let slowed = false;

// Patching

function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(node, true));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (!inUse(old)) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("input, textarea") || (old.matches("select") && inUse(old))) return;
  const chosen = old.matches("select") ? old.value : null;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  if (chosen !== null) old.value = chosen;
}

// Children are paired by id, and those without one by their order among others of the same tag.
function keyed(parent) {
  const seen = {};
  return new Map([...parent.childNodes].map((node) => {
    const kind = `${node.nodeName}#${node.id ?? ""}`;
    seen[kind] = (seen[kind] ?? 0) + 1;
    return [`${seen[kind]} ${kind}`, node];
  }));
}

function patchChildren(parent, freshParent) {
  const present = keyed(parent);
  const wanted = keyed(freshParent);
  for (const [key, node] of present) if (!wanted.has(key)) node.remove();
  let cursor = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const old = present.get(key);
    if (old) patch(old, fresh);
    // Moving a node drops its focus and selection, so the nodes ahead of it give way instead.
    if (old && old !== cursor && inUse(old)) {
      while (cursor !== old) {
        cursor = cursor.nextSibling;
        cursor.previousSibling.remove();
      }
    }
    if (old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old ?? fresh, cursor);
  }
}

// Refreshing

function showState() {
  const offline = connected === false || !answering;
  const live = slowed ? ["Live, slowed", "warn"] : ["Live", "good"];
  const [text, tone] =
    offline ? ["Disconnected", "bad"] : paused ? ["Paused", "warn"] : connected ? live : ["Connecting", "idle"];
  if (badge.textContent !== text) badge.textContent = text;
  badge.className = `badge ${tone}`;
  notice.hidden = !offline;
  pauseButton.textContent = paused ? "Resume" : "Pause";
}

async function fetchAndPatch() {
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(SILENCE_MS) });
  if (response.type === "opaqueredirect") return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh) throw new Error(`The server answered ${response.status}`);
  if (paused) return;
  document.title = page.title;
  patch(document.getElementById("live"), fresh);
}

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale && !paused && !document.hidden) {
    stale = false;
    const gap = new Promise((resolve) => setTimeout(resolve, MIN_GAP_MS));
    answering = await fetchAndPatch().then(() => true, () => false);
    showState();
    await gap;
  }
  refreshing = false;
}

function connect(retryMs) {
  const socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/ws/`);
  let watchdog = setTimeout(drop, SILENCE_MS);

  // A dead connection can take minutes to close, so this does not wait for it.
  function drop() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    connected = false;
    showState();
    refresh(); // Pages may answer though the socket does not, and this is how a login that has ended is noticed.
    setTimeout(connect, retryMs * (0.5 + Math.random() / 2), Math.min(retryMs * 2, LONGEST_RETRY_MS));
  }

  socket.onclose = (event) => (event.code === LOGGED_OUT ? location.reload() : drop());
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(drop, SILENCE_MS);
    retryMs = MIN_GAP_MS;
    connected = true;
    slowed = data !== "changed";
    showState();
    if (data !== "waiting") refresh();
  };
}

pauseButton.addEventListener("click", () => {
  paused = !paused;
  showState();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("find").focus();
});
// After Back, the browser restores what was typed last, which is not what the address and the rows say.
window.addEventListener("pageshow", ({ persisted }) => {
  if (!persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  setTimeout(() => document.querySelectorAll("form.filters").forEach((form) => form.reset()));
});
// Empty fields would only clutter an address that people share.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

connect(MIN_GAP_MS);
