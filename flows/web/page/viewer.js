// An event's pictures: the chosen box close up beside its frame, which can be zoomed, and a strip of all its frames.
import { onKeys } from "./controls.js";
import { address, fileName, fill, h, percent, picture } from "./parts.js";

const MOST_ZOOM = 12, STEP = 1.6, DRAG = 5; // the last in pixels

const source = ({ id, key, frame }, more) => address("/photo", { id, key, frame, ...more });
export const timeInWords = (time) => time?.replace("T", " ") ?? "";

/** A frame that the wheel, a drag, a tap and two buttons zoom. The zoom stays when another picture takes its place. */
function zoomable(onZoom) {
  const sheet = h(".sheet-of-frame"), element = h(".window", sheet);
  let scale = 1, x = 0, y = 0, down = null, hasMoved = false;

  function show() {
    const { clientWidth: width, clientHeight: height } = element;
    x = Math.min(0, Math.max(width * (1 - scale), x));
    y = Math.min(0, Math.max(height * (1 - scale), y));
    Object.assign(sheet.style, { width: `${100 * scale}%`, height: `${100 * scale}%`, left: `${x}px`, top: `${y}px` });
    element.dataset.zoom = scale.toFixed(1);
  }
  /** The point of the screen that `around` names stays where it is. */
  function zoom(factor, around) {
    const place = element.getBoundingClientRect(), next = Math.min(MOST_ZOOM, Math.max(1, scale * factor));
    const [across, along] = around ? [around.clientX - place.left, around.clientY - place.top] : [place.width / 2, place.height / 2];
    [x, y, scale] = [across - ((across - x) * next) / scale, along - ((along - y) * next) / scale, next];
    show();
    onZoom();
  }
  element.addEventListener("wheel", (event) => {
    if (scale === 1 && event.deltaY > 0) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event);
  }, { passive: false });
  element.addEventListener("pointerdown", (event) => ([down, hasMoved] = [{ from: event, x, y }, false]));
  element.addEventListener("pointermove", (event) => {
    if (!down || !event.buttons) return;
    const [across, along] = [event.clientX - down.from.clientX, event.clientY - down.from.clientY];
    if (!(hasMoved ||= Math.hypot(across, along) > DRAG)) return;
    [x, y] = [down.x + across, down.y + along];
    show();
  });
  element.addEventListener("click", (event) => hasMoved || event.target.closest(".outline") || zoom(scale > 1 ? 0 : STEP ** 3, event));
  element.addEventListener("dragstart", (event) => event.preventDefault());
  show();
  return { element, sheet, zoom, isZoomed: () => scale > 1 };
}

/**
 * `stills` are the event's pictures with their boxes. It leads with the clearest of the subjects `asked`, by default of all
 * boxes, and `onChoose` hears of each step. Its keys work until the signal aborts.
 */
export function eventViewer(stills, { asked, signal, onChoose } = {}) {
  // Boxes in the very same place are one subject.
  stills = stills.map((still) => ({ ...still, boxes: [...Map.groupBy(still.boxes, (each) => each.key).values()].map(([first]) => first) }));
  const isAsked = (box) => !asked || asked.some((each) => each.key === box.key);
  const clearest = (boxes) => [...boxes].sort((one, other) => isAsked(other) - isAsked(one) || other.clarity - one.clarity)[0];
  const [close, outlines, caption] = [h("figure.close"), h(".outlines"), h("span.note")];
  const thumbs = stills.map((still) => {
    const box = clearest(still.boxes), own = still.boxes.some(isAsked);
    const thumb = picture(still, { src: source(still, box ? { box: box.box, view: "crop" } : { view: "plain" }) });
    thumb.classList.add("optional"); // One broken file must not block its event.
    thumb.classList.toggle("blank", !own);
    thumb.addEventListener("click", () => choose(stills.indexOf(still)));
    return thumb;
  });
  const frame = zoomable(() => {
    const image = whole.querySelector("img");
    if (image && frame.isZoomed() && !image.src.includes("size=full")) image.src = source(stills[place], { view: "plain", size: "full" });
  });
  let place, box, whole, crop;

  function drawOutlines() {
    const { boxes } = stills[place];
    fill(outlines, boxes.map((each) => {
      const name = each.class_name ?? each.was ?? "";
      const outline = h(`span.outline${each === box ? ".chosen" : ""}`, { "data-box": each.box, onclick: () => choose(place, each) },
        boxes.length > 1 && !!name && h("span", name));
      const [left, top, width, height] = each.area.map((share) => `${100 * share}%`);
      Object.assign(outline.style, { left, top, width, height });
      return outline;
    }));
    const words = box?.class_name && `${box.class_name}, ${box.checked ? "checked" : percent(box.probability)}`;
    fill(close, crop, h("figcaption", words || (box ? "Close up" : stills[place].problem ? `No answer: ${stills[place].problem}` : "This frame has no box")));
  }

  function choose(next, wanted) {
    const still = stills[next], isSame = next === place;
    [place, box] = [next, wanted ?? clearest(still.boxes)];
    crop = box ? picture(still, { src: source(still, { box: box.box, view: "crop", size: "large" }) }) : h("span.frame");
    if (!isSame) {
      whole = picture(still, { src: source(still, { view: "plain", size: frame.isZoomed() ? "full" : "large" }) });
      whole.querySelector("img").addEventListener("load", ({ target }) => outlines.style.setProperty("--shape", target.naturalWidth / target.naturalHeight));
      fill(frame.sheet, whole, outlines);
    }
    const name = fileName(still.name) + (still.frame == null ? "" : `, frame ${still.frame}`);
    fill(caption, [`${place + 1} of ${stills.length}`, name, timeInWords(still.time), still.was_set_back && "the clock was set back"].filter(Boolean).join(" · "));
    caption.title = still.name;
    thumbs.forEach((thumb, number) => (thumb.ariaCurrent = number === place ? "true" : null));
    if (strip.isConnected) strip.scrollTop = thumbs[place].offsetTop - strip.offsetTop - 4;
    drawOutlines();
    onChoose?.();
  }
  const step = (by) => choose((place + by + stills.length) % stills.length);
  const nextBox = () => box && choose(place, stills[place].boxes[(stills[place].boxes.indexOf(box) + 1) % stills[place].boxes.length]);
  const zoomIn = () => {
    const chosen = outlines.querySelector(".chosen")?.getBoundingClientRect();
    frame.zoom(STEP, chosen && !frame.isZoomed() ? { clientX: chosen.x + chosen.width / 2, clientY: chosen.y + chosen.height / 2 } : undefined);
  };
  // These save nothing, so they are no buttons, which would rest after each press.
  const tool = (sign, label, action) => h("span.tool", { role: "button", tabindex: 0, "aria-label": label, title: label, onclick: action,
    onkeydown: (event) => event.key === " " && action(event.preventDefault()) }, sign);
  const tools = h(".tools", caption,
    stills.length > 1 && [tool("‹", "Previous frame (,)", () => step(-1)), tool("›", "Next frame (.)", () => step(1))],
    tool("−", "Zoom out (-)", () => frame.zoom(1 / STEP)), tool("+", "Zoom in (+)", zoomIn));
  const strip = h(".strip", thumbs), hasBoxes = stills.some((still) => still.boxes.length);
  const element = h(`.event-viewer${hasBoxes ? "" : ".without-boxes"}`, close, frame.element, tools, strip);
  onKeys(signal, { ",": () => step(-1), ".": () => step(1), b: nextBox, "+": zoomIn, "=": zoomIn, "-": () => frame.zoom(1 / STEP) });

  const lead = clearest(stills.flatMap((still) => still.boxes));
  choose(Math.max(0, stills.findIndex((still) => (lead ? still.boxes.includes(lead) : asked?.[0].id === still.id))), lead);
  const thumbsOf = (subjects) => thumbs.filter((thumb) => subjects.some(({ id }) => id === thumb.dataset.photo));
  return {
    element,
    chosen: () => ({ still: stills[place], box }),
    photo: () => (box ? crop : thumbs[place]),
    /** What must be on the screen for a decision on these subjects: the large picture, and each one's frame in the strip. */
    needs: (subjects) => ({ inView: [box ? crop : frame.isZoomed() ? thumbs[place] : whole], seen: thumbsOf(subjects) }),
    isReadable: (subject) => thumbsOf([subject]).some((thumb) => thumb.dataset.state !== "missing"),
    /** Take over the boxes' classes from the same event, read anew. */
    update(fresh) {
      const now = new Map(fresh.flatMap((still) => still.boxes).map((each) => [each.key, each]));
      for (const each of stills.flatMap((still) => still.boxes)) Object.assign(each, now.get(each.key));
      drawOutlines();
    },
  };
}
