// The start of the page on disk, whose pictures follow this script in the same file.

import { touches } from "./boxes.js";
import { BrowserStore } from "./browser_store.js";
import { leftInLocalStorage } from "./decision_files.js";
import { byId } from "./dom.js";
import { start } from "./review.js";

/** The page is in use while the browser still reads it, so a picture may be yet to come. */
async function addressOf(id) {
  while (document.readyState === "loading" && !byId(id)?.nextElementSibling) {
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return `data:image/jpeg;base64,${byId(id)?.textContent ?? ""}`;
}

function tiles(image, window, zoom, layer) {
  return image.parts
    .filter((part) => touches(part.box, window))
    .map((part) => {
      const key = `picture-${image.number}-${part.index}-${layer}`;
      return { key, window: part.box, address: () => addressOf(key) };
    });
}

const data = JSON.parse(byId("data").textContent);
start(data, new BrowserStore(data), { forSlide: tiles, forGrain: tiles }, { earlierWork: leftInLocalStorage });
