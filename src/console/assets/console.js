// Keeps a page current, searches as the user types, and reviews an edit. The server renders everything.

const PAUSE_MS = 1000;

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/**
 * Leaves alone the start that has not changed, since replacing it would end a selection there.
 * @param {Text} shown
 * @param {string} fresh
 */
function patchText(shown, fresh) {
  if (shown.data === fresh) return;
  let same = 0;
  while (same < fresh.length && shown.data[same] === fresh[same]) same++;
  shown.replaceData(same, shown.length, fresh.slice(same));
}

/**
 * Makes `shown` like `fresh` with few changes, so that focus, selection and scrolling survive.
 * @param {Element} shown
 * @param {Element} fresh
 */
function patch(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const keyed = new Map([...shown.childNodes].map((node) => [keyOf(node), node]));
  let next = shown.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const key = keyOf(wanted);
    const like = key ? keyed.get(key) : next && !keyOf(next) && next.nodeName === wanted.nodeName ? next : null;
    if (like && like === next) next = like.nextSibling;
    else shown.insertBefore(like ?? wanted, next);
    if (like instanceof Element && wanted instanceof Element) {
      if (!like.isEqualNode(wanted)) patch(like, wanted);
    } else if (like instanceof Text && wanted instanceof Text) patchText(like, wanted.data);
  }
  while (next) {
    const stale = next;
    next = next.nextSibling;
    stale.remove();
  }
}

let latestRequest = 0;

/**
 * Fetches a page, and patches the elements that match `selector` from it, unless a later call has begun.
 * @param {string} selector
 * @param {string} address
 * @param {RequestInit} [options]
 * @returns {Promise<Document | undefined>}
 */
async function update(selector, address, options) {
  const request = ++latestRequest;
  const reply = await fetch(address, { ...options, signal: AbortSignal.timeout(10_000) });
  // The session is over, and the login page will lead back here.
  if (reply.redirected) location.reload();
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (request !== latestRequest) return undefined;
  const focused = document.activeElement;
  for (const shown of document.querySelectorAll(selector)) {
    const fresh = page.getElementById(shown.id);
    if (fresh) patch(shown, fresh);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  return page;
}

/** @param {HTMLFormElement} form */
const fieldsOf = (form) => new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, `${value}`]));

/** @param {HTMLElement} button */
async function stayLive(button) {
  /** @param {string} state */
  const show = (state) => {
    button.dataset.state = state;
    button.textContent = state;
  };
  const isPaused = () => button.dataset.state === "Paused";
  button.addEventListener("click", () => show(isPaused() ? "Live" : "Paused"));
  button.hidden = false;
  show("Live");
  for (let took = 0; ; ) {
    // A long list is fetched less often, so that it leaves the browser free.
    await new Promise((resume) => setTimeout(resume, Math.max(PAUSE_MS - took, Math.min(took * 3, 5000))));
    if (isPaused() || document.hidden) continue;
    const start = performance.now();
    document.dispatchEvent(new Event("refresh"));
    const state = await update("[data-live]", location.href).then(
      () => "Live",
      () => "Not updating",
    );
    if (!isPaused()) show(state);
    took = performance.now() - start;
  }
}

/** @param {HTMLFormElement} form */
function searchAsTyped(form) {
  form.addEventListener("input", () => {
    history.replaceState(null, "", `?${fieldsOf(form)}`);
    // The button in the header tells of a failure, and the next refresh searches again.
    update("[data-live]", location.href).catch(() => {});
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    /** @type {HTMLElement | null} */ (form.querySelector("[type=search]"))?.focus();
  });
}

/** @param {HTMLFormElement} form */
function reviewAsTyped(form) {
  const review = async () => {
    const page = await update("[data-review]", form.dataset.reviewAt ?? "", { method: "POST", body: fieldsOf(form) });
    for (const field of page?.querySelectorAll("[aria-invalid]") ?? []) {
      document.getElementById(field.id)?.setAttribute("aria-invalid", field.getAttribute("aria-invalid") ?? "false");
    }
  };
  const admitFailure = () => form.querySelector("#review")?.replaceChildren("The console cannot check this now.");
  let timer = 0;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => review().catch(admitFailure), 150);
  });
}

const [live, search, settings] = ["live", "search", "settings"].map((id) => document.getElementById(id));
if (live && document.querySelector("[data-live]")) stayLive(live);
if (search instanceof HTMLFormElement) searchAsTyped(search);
if (settings instanceof HTMLFormElement) reviewAsTyped(settings);
