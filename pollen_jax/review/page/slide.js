// The selected grain in its slide, where missed grains are boxed with the mouse.

const STATE_COLOURS = { open: "#1f6fb2", confirmed: "#1c8a4d", changed: "#c26400", added: "#c26400", rejected: "#c23232" };
const LEAST_DRAG = 6; // screen pixels; less is a click
const canvas = byId("slide");
let selected = null;
let view = 0;
let dragged = null; // a box in the slide's pixels

const viewsImage = () => data.images[data.views[view].image];

async function showSlide() {
  if (!data.views.length) return;
  const shown = view;
  const picture = await pictureOf(shown);
  if (shown !== view) return;
  const [x1, y1, x2, y2] = data.views[view].window;
  const stage = byId("stage");
  const fit = Math.min(stage.clientWidth / (x2 - x1), stage.clientHeight / (y2 - y1));
  canvas.style.width = `${(x2 - x1) * fit}px`;
  canvas.style.height = `${(y2 - y1) * fit}px`;
  canvas.width = (x2 - x1) * fit * devicePixelRatio;
  canvas.height = (y2 - y1) * fit * devicePixelRatio;
  const context = canvas.getContext("2d");
  paintView(context, picture, view, x1, y1, fit * devicePixelRatio);
  for (const item of itemsInView()) {
    const isFaint = taxonOf(item) === null;
    context.setLineDash(isFaint ? [4 / fit, 4 / fit] : []);
    if (item.id === selected?.id) paintBox(context, item.box, "#ffd400", 7 * devicePixelRatio);
    paintBox(context, item.box, STATE_COLOURS[stateOf(item)], 1.5 * devicePixelRatio);
  }
  context.setLineDash([]);
  if (dragged) paintBox(context, dragged, STATE_COLOURS.added, 2 * devicePixelRatio);
}

function itemsInView() {
  const [x1, y1, x2, y2] = data.views[view].window;
  const name = viewsImage();
  return everyItem().filter(({ image, box }) => image === name && box[2] > x1 && box[0] < x2 && box[3] > y1 && box[1] < y2);
}

function pointOf(event) {
  const [x1, y1, x2, y2] = data.views[view].window;
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const along = (share, low, high) => Math.round(10 * (low + Math.min(1, Math.max(0, share)) * (high - low))) / 10;
  return [along((event.clientX - left) / width, x1, x2), along((event.clientY - top) / height, y1, y2)];
}

canvas.onpointerdown = (down) => {
  const [x, y] = pointOf(down);
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (move) => {
    const [u, v] = pointOf(move);
    const isDrag = Math.min(Math.abs(move.clientX - down.clientX), Math.abs(move.clientY - down.clientY)) > LEAST_DRAG;
    dragged = isDrag && u !== x && v !== y ? [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)] : null;
    showSlide();
  };
  canvas.onpointerup = async () => {
    canvas.onpointermove = canvas.onpointerup = null;
    if (dragged) {
      const taxon = await pickTaxon();
      if (taxon) decide(() => decisions.added.push({ image: viewsImage(), box: dragged, taxon }));
      dragged = null;
      if (taxon) select(addedItems().at(-1), null, view);
      showSlide();
      return;
    }
    const under = itemsInView().filter(({ box }) => x >= box[0] && x <= box[2] && y >= box[1] && y <= box[3]);
    under.sort((a, b) => a.box[2] - a.box[0] - (b.box[2] - b.box[0]));
    if (under.length) select(under[0], "center", view);
  };
};

new ResizeObserver(showSlide).observe(byId("stage"));
