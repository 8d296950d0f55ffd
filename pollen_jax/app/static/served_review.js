// The start of the review in the app: decisions go to the server, and pictures come from it.

import { area, shared } from "./boxes.js";
import { byId } from "./dom.js";
import { start } from "./review.js";
import { get, post } from "./server.js";

const TILE = 512; // pixels, as sent

class ServerStore {
  isServer = true;

  constructor({ digest, decisions }) {
    Object.assign(this, { digest, seen: decisions.length });
  }

  append = (decisions) => post("decisions", { decisions });

  async news() {
    const { digest, decisions } = await get(`decisions?from=${this.seen}`);
    if (digest !== this.digest) throw new Error("There is a newer count. Reload this page to review it.");
    this.seen += decisions.length;
    return decisions;
  }
}

function source(digest) {
  function tile(image, wanted, scale, layer) {
    const window = shared(wanted, [0, 0, ...image.size]);
    const [x1, y1, x2, y2] = window;
    const key = `picture?${new URLSearchParams({ digest, image: image.number, layer, x1, y1, x2, y2, scale })}`;
    return area(window) ? [{ key, window, address: () => key }] : [];
  }
  // In factors of two, and never coarser than the screen, so that a tile serves many zooms.
  const scaleFor = (zoom) => Math.min(1, 2 ** Math.ceil(Math.log2(zoom)));

  function forSlide(image, window, zoom, layer) {
    const side = TILE / scaleFor(zoom);
    const [left, top, right, bottom] = shared(window, [0, 0, ...image.size]);
    const tiles = [];
    for (let y = top - (top % side); y < bottom; y += side) {
      for (let x = left - (left % side); x < right; x += side) {
        tiles.push(...tile(image, [x, y, x + side, y + side].map(Math.round), scaleFor(zoom), layer));
      }
    }
    return tiles;
  }

  const forGrain = (image, window, zoom, layer) => tile(image, window.map((edge, n) => (n < 2 ? Math.floor : Math.ceil)(edge)), scaleFor(zoom), layer);
  return { forSlide, forGrain };
}

try {
  const data = await get("grains");
  const requestGuidance = (sample, further, may_draw) => get(`guidance?${new URLSearchParams({ digest: data.digest, further, may_draw, ...(sample && { sample }) })}`);
  await start(data, new ServerStore(data), source(data.digest), { requestGuidance });
} catch (error) {
  Object.assign(byId("trouble"), { textContent: error.message, hidden: false });
}
