// The start of the review in the app: decisions go to the server, and pictures come from it.

import { area, shared } from "./boxes.js";
import { byId } from "./dom.js";
import { start } from "./review.js";
import { get, holdLinks, post } from "./server.js";

const TILE = 512; // pixels, as sent

const asked = Object.fromEntries(new URLSearchParams(location.search)); // which sample, and which check of it
const addressOf = (name, more) => `${name}?${new URLSearchParams({ ...asked, ...more })}`;

class ServerStore {
  isServer = true;

  constructor({ version, decisions }) {
    Object.assign(this, { version, seen: decisions.length });
  }

  append = (decisions) => post(addressOf("decisions", { version: this.version }), { decisions });

  async news() {
    const decisions = await get(addressOf("decisions", { version: this.version, from: this.seen }));
    this.seen += decisions.length;
    return decisions;
  }
}

function source(version) {
  function tile(image, wanted, scale, layer) {
    const window = shared(wanted, [0, 0, ...image.size]);
    const [x1, y1, x2, y2] = window;
    const key = addressOf("picture", { version, image: image.number, layer, x1, y1, x2, y2, scale });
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
  const data = await get(addressOf("grains"));
  const requestGuidance = (sample, further, may_draw) => get(addressOf("guidance", { version: data.version, further, may_draw }));
  const sync = await start(data, new ServerStore(data), source(data.version), { requestGuidance });
  // A link waits for the last answers, so that the next screen has them.
  holdLinks(() => sync.isWaiting, () => sync.settled().then(() => true));
} catch (error) {
  Object.assign(byId("trouble"), { textContent: error.message, hidden: false });
}
