// The mouse in the image: click to select, drag to draw, move or resize, and pan and zoom.

import { area, holds, middle } from "./boxes.js";
import { byId } from "./dom.js";
import { isVisible } from "./review_state.js";

const [LEAST_DRAG, GRIP] = [5, 6]; // screen pixels

/** `on` has `click(grain, event)`, `draw(box)` and `reshape(grain, box)`. */
export function followPointer(stage, selection, on) {
  const { canvas } = stage;

  /** Which of the selected box's four edges a drag from this point takes along, if any. */
  function gripAt(point) {
    const { focus } = selection;
    if (!focus?.taxon || focus.image !== stage.part.image || selection.grains.size > 1) return null;
    const { box } = focus;
    const reach = Math.min(GRIP / stage.zoom, (box[2] - box[0]) / 4, (box[3] - box[1]) / 4);
    if (!holds(box.map((edge, n) => edge + (n < 2 ? -GRIP : GRIP) / stage.zoom), point)) return null;
    const edges = box.map((edge, n) => (n < 2 ? point[n] < edge + reach : point[n - 2] > edge - reach));
    return edges.some(Boolean) ? edges : edges.fill(true);
  }

  const isPanning = (event) => event.button > 0 || event.buttons > 1 || event.shiftKey || byId("pan").ariaPressed === "true";

  function cursorAt(event) {
    const edges = gripAt(stage.pointOf(event));
    if (isPanning(event)) return "grab";
    if (!edges || edges.every(Boolean)) return edges ? "move" : "crosshair";
    return `${edges[1] ? "n" : edges[3] ? "s" : ""}${edges[0] ? "w" : edges[2] ? "e" : ""}-resize`;
  }

  /** In order, within the image, and to a tenth of a pixel. Null if little is left. */
  function tidy([a, b, c, d]) {
    const { region } = stage.part.image;
    const ordered = [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
    const box = ordered.map((edge, n) => Math.round(10 * Math.min(region[2 + (n % 2)], Math.max(region[n % 2], edge))) / 10);
    return Math.min(box[2] - box[0], box[3] - box[1]) > Math.max(1, LEAST_DRAG / stage.zoom) ? box : null;
  }

  const hover = (event) => stage.part && (canvas.style.cursor = cursorAt(event));

  canvas.onpointermove = hover;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (down) => {
    if (!stage.part) return;
    const { image } = stage.part;
    const [start, centre, grain] = [stage.pointOf(down), middle(stage.window), selection.focus];
    const edges = gripAt(start);
    let isDrag = false;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => {
      const pixels = [move.clientX - down.clientX, move.clientY - down.clientY];
      isDrag ||= Math.hypot(...pixels) > LEAST_DRAG;
      if (!isDrag) return;
      const shift = pixels.map((length) => length / stage.zoom);
      if (isPanning(down)) return stage.panTo(centre.map((at, n) => at - shift[n]));
      stage.sketch = tidy(edges ? grain.box.map((edge, n) => edge + edges[n] * shift[n % 2]) : [...start, ...stage.pointOf(move)]);
      stage.paint();
    };
    canvas.onpointerup = canvas.onpointercancel = async (up) => {
      [canvas.onpointermove, canvas.onpointerup, canvas.onpointercancel] = [hover, null, null];
      byId("cards").focus({ preventScroll: true });
      if (up.type === "pointerup" && image === stage.part.image) {
        if (stage.sketch) await (edges ? on.reshape(grain, stage.sketch) : on.draw(stage.sketch));
        else if (!isDrag && !down.button) {
          const under = image.grains.filter((one) => isVisible(one) && holds(one.box, start));
          on.click(under.sort((a, b) => area(a.box) - area(b.box))[0], down);
        }
      }
      stage.sketch = null;
      stage.paint();
    };
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    if (stage.part) stage.zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.003)), stage.pointOf(event));
  }, { passive: false });
}
