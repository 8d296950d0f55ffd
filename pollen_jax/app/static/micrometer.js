// Two marks on a photograph of a stage micrometer.

import { showFault } from "./faults.js";
import { request } from "./server.js";

const ARM = 40; // of a mark's cross, in the canvas's pixels

export function takeMicrometer() {
  const form = document.querySelector("#micrometer form");
  if (!form) return;
  const [canvas, picture, fields] = [form.querySelector("canvas"), new Image(), form.elements];
  const marks = () => [1, 2].map((n) => [fields[`x${n}`].valueAsNumber, fields[`y${n}`].valueAsNumber]);
  let next = 1; // the mark that a click puts

  function draw() {
    if (!picture.src) return;
    const [context, zoom] = [canvas.getContext("2d"), canvas.width / fields.width.value];
    const [first, second] = marks();
    context.drawImage(picture, 0, 0);
    Object.assign(context, { strokeStyle: "#e0002a", lineWidth: 2 });
    context.beginPath();
    for (const [x, y] of [first, second].map((mark) => mark.map((value) => value * zoom))) {
      context.moveTo(x - ARM, y), context.lineTo(x + ARM, y), context.moveTo(x, y - ARM), context.lineTo(x, y + ARM);
    }
    context.moveTo(first[0] * zoom, first[1] * zoom), context.lineTo(second[0] * zoom, second[1] * zoom);
    context.stroke();
    const pixels = Math.hypot(first[0] - second[0], first[1] - second[1]);
    form.querySelector("output").value = pixels ? `The marks are ${Math.round(pixels)} pixels apart.` : "";
  }

  form.querySelector("[type=file]").onchange = async ({ target: { files: [file] } }) => {
    try {
      const { jpeg, size } = await (await request(`micrometer?${new URLSearchParams({ name: file.name })}`, { method: "PUT", body: file })).json();
      picture.src = `data:image/jpeg;base64,${jpeg}`;
      await picture.decode();
      [fields.width.value, fields.height.value] = size;
      [canvas.width, canvas.height, canvas.parentNode.hidden] = [picture.width, picture.height, false];
      showFault(form, "");
      draw();
    } catch (error) {
      showFault(form, file && error.message);
    }
  };
  canvas.onclick = ({ clientX, clientY }) => {
    const { left, top, width } = canvas.getBoundingClientRect();
    [fields[`x${next}`].value, fields[`y${next}`].value] = [clientX - left, clientY - top].map((offset) => Math.round((offset * fields.width.value) / width));
    next = 3 - next;
    draw();
  };
  form.oninput = draw;
}
