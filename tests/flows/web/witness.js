// Runs in each tab before the page does. It owns the clock, so that no test depends on the machine's speed, and it notes
// by its own means which pictures could be seen when something was saved.
window.witness = (() => {
  // While it runs, every moment passes at once. While it is stopped, only `wait` moves it.
  let now = 0, isStopped = false, nRequests = 0, nInputs = 0;
  performance.now = () => (isStopped ? now : (now += 1000));
  Object.defineProperty(Event.prototype, "timeStamp", { get: () => (isStopped ? now : Infinity) });

  // The page need not watch a clock that stands still.
  const later = setTimeout.bind(window);
  window.setTimeout = (action, delay) => (isStopped && delay < 100 ? 0 : later(action, delay));

  const idOf = (image) => new URL(image.src).searchParams.get("id");
  const firstSeen = new WeakMap(), saves = [];
  let atInput = new Map();

  /** The loaded photos of which a third or more lies between the bars, with no dialog over them. */
  function visible() {
    if (!document.querySelector(".pending")) return []; // the report
    const dialog = [...document.querySelectorAll("dialog[open]")].at(-1), nav = document.querySelector("nav").getBoundingClientRect();
    const top = dialog ? 0 : document.querySelector(".pending").getBoundingClientRect().bottom;
    const bottom = !dialog && nav.top > innerHeight / 2 ? nav.top : innerHeight;
    return [...(dialog ?? document).querySelectorAll("img[src*='/photo?']")].filter((image) => {
      const place = image.getBoundingClientRect(), height = Math.min(place.bottom, bottom) - Math.max(place.top, top);
      return image.complete && image.naturalWidth > 0 && !image.closest(".choice, .heading") && height > place.height / 3;
    });
  }

  /** For how long each photo that counts has been there. In the grid, one that was scrolled past counts too. */
  function look() {
    const images = visible();
    for (const image of images) if (!firstSeen.has(image)) firstSeen.set(image, now);
    const passed = [...document.querySelectorAll(".tick img")].filter((image) => firstSeen.has(image)), ages = new Map();
    for (const image of [...images, ...passed]) ages.set(idOf(image), Math.max(ages.get(idOf(image)) ?? 0, now - firstSeen.get(image)));
    return ages;
  }
  for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, () => (nInputs++, (atInput = look())), true);

  const fetchFirst = fetch;
  window.fetch = async (url, options) => {
    const save = /decide|take-back/.test(url) && { url, sent: JSON.parse(options.body), seen: Object.fromEntries(atInput), input: nInputs };
    nRequests++;
    try {
      const reply = await fetchFirst(url, options), blob = await reply.blob(), text = await blob.text();
      if (save && reply.ok) saves.push({ ...save, reply: JSON.parse(text) });
      return { ok: reply.ok, status: reply.status, headers: reply.headers, text: async () => text, blob: async () => blob };
    } finally {
      nRequests--;
    }
  };

  const PATIENCE = 90_000; // milliseconds. Playwright itself would wait for `idle` for ever.
  const turn = () => new Promise((resolve) => later(resolve, 5));
  return {
    stop: () => void (isStopped = true),
    takeSaves: () => saves.splice(0),
    visible: () => visible().map(idOf),
    wait(milliseconds) {
      for (const step of [0, milliseconds]) {
        now += step;
        look();
        dispatchEvent(new Event("resize")); // The page looks at the screen again.
      }
    },
    /** Resolves when the page has nothing left to do. */
    async idle({ withPictures = true, withNews = false } = {}) {
      if (withNews) await (await import("/page/following.js")).follow();
      const busy = `dialog:not([open]), .waiting${withPictures ? ", [data-state=loading]" : ""}`;
      for (let nQuiet = 0, end = Date.now() + PATIENCE; nQuiet < 3; await turn()) {
        nQuiet = nRequests || document.querySelector(busy) ? 0 : nQuiet + 1;
        if (Date.now() > end) throw new Error(`The page stays busy: ${nRequests} requests, ${document.querySelector(busy)?.outerHTML}`);
      }
      for (const _ of isStopped ? [] : [1, 2]) dispatchEvent(new Event("resize"));
    },
  };
})();
