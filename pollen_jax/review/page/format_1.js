// Decisions from a file of format 1, with the ids that format_1.py gives them.

export function fromFormat1({ taxa = {}, added = [], checked_images = [] }, review) {
  const decision = (image, about, verdict, box, taxon) => ({
    id: `format 1 ${review.count}|${about || image.name}|${verdict}|${taxon}`,
    ...{ time: 0, count: review.count, image: image.name, digest: image.digest, about, verdict, box, taxon },
    apart: about.startsWith("drawn"),
  });
  const places = new Map();
  return [
    ...Object.entries(taxa).map(([number, taxon]) => {
      const { image, found } = review.items[number];
      return decision(image, number, taxon === null ? "no grain" : "grain", found.box, taxon?.trim() ?? found.taxon ?? "");
    }),
    ...added.map(({ image, box, taxon }) => {
      const place = [image, ...box.map(Math.floor)].join();
      places.set(place, (places.get(place) ?? 0) + 1);
      return decision(review.imageCalled.get(image), `drawn ${place} ${places.get(place)}`, "grain", box, taxon.trim());
    }),
    ...checked_images.map((name) => review.imageCalled.get(name)).map((image) => decision(image, "", "checked", image.region, "")),
  ];
}
