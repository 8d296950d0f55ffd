// Views of the slides, decoded only when they are needed.

const CACHED_VIEWS = 40;
const CARD_PIXELS = 156;
const encodedViews = document.querySelectorAll("script.picture");
const decodedViews = new Map();

/** Resolves to null for an image that could not be read. */
function pictureOf(view) {
  let picture = decodedViews.get(view);
  if (!picture) {
    const image = new Image();
    picture = new Promise((resolve) => {
      image.onload = () => resolve(image);
      image.onerror = () => resolve(null);
    });
    image.src = `data:image/jpeg;base64,${encodedViews[view].textContent}`;
  }
  decodedViews.delete(view);
  decodedViews.set(view, picture);
  if (decodedViews.size > CACHED_VIEWS) decodedViews.delete(decodedViews.keys().next().value);
  return picture;
}

/** Draw a view so that the slide's point (left, top) is the canvas's corner. */
function paintView(context, picture, view, left, top, zoom) {
  const [x1, y1, x2, y2] = data.views[view].window;
  context.imageSmoothingQuality = "high";
  context.setTransform(zoom, 0, 0, zoom, -left * zoom, -top * zoom);
  if (picture) context.drawImage(picture, x1, y1, x2 - x1, y2 - y1);
}

function paintBox(context, [x1, y1, x2, y2], colour, pixels) {
  context.strokeStyle = colour;
  context.lineWidth = pixels / context.getTransform().a;
  context.strokeRect(x1, y1, x2 - x1, y2 - y1);
}

async function paintGrain(canvas, item) {
  const [x1, y1, x2, y2] = item.box;
  const side = 1.3 * Math.max(x2 - x1, y2 - y1);
  const picture = await pictureOf(item.view);
  canvas.width = canvas.height = CARD_PIXELS;
  const context = canvas.getContext("2d");
  context.fillStyle = "#eceef0";
  context.fillRect(0, 0, CARD_PIXELS, CARD_PIXELS);
  paintView(context, picture, item.view, (x1 + x2 - side) / 2, (y1 + y2 - side) / 2, CARD_PIXELS / side);
  paintBox(context, item.box, "#0006", 1);
}
