// Draws the charts one by one, so that the page can be read meanwhile.
(async () => {
  for (const place of document.querySelectorAll(".chart")) {
    const spec = JSON.parse(place.textContent);
    // Thousands of SVG elements would make scrolling and zooming slow.
    const renderer = spec.data.values.length > 2000 ? "canvas" : "svg";
    const fitted = { ...spec, width: "container", autosize: { type: "fit-x", contains: "padding" } };
    try {
      await vegaEmbed(place, fitted, { mode: "vega-lite", actions: false, renderer });
    } catch (error) {
      place.textContent = `This chart could not be drawn: ${error.message}`;
      console.error(error);
    }
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
})();
