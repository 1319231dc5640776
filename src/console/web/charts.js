import { Chart, linearAxis, logarithmicAxis } from "./chart.js";
import { byId, h, patch } from "./dom.js";
import * as format from "./format.js";

const charts = [
  {
    chart: new Chart({ format: format.rate, tick: format.figure, axis: linearAxis(1) }),
    title: () => "Requests a second",
    measure: (tally) => tally.rate,
  },
  {
    chart: new Chart({ format: format.seconds, axis: logarithmicAxis }),
    title: (percentile) => `Time to first token, p${percentile}`,
    measure: (tally, percentile) => tally.firstToken(percentile),
  },
  {
    chart: new Chart({ format: format.percent, axis: linearAxis(1) }),
    title: () => "Cache hits, estimated",
    measure: (tally) => tally.cacheHits,
  },
];
byId("charts").append(...charts.map(({ chart }) => chart.element));

export function showCharts({ traffic, palette, percentile }) {
  const charted = [...palette.colours.keys()].map((name) => ({ name, colour: palette.classOf(name) }));
  const all = traffic.tally(null);
  for (const { chart, title, measure } of charts) {
    const read = (tally) => measure(tally, percentile);
    chart.show({
      title: title(percentile),
      total: read(all),
      end: traffic.latest,
      span: traffic.span,
      lines: charted.map((line) => ({ ...line, points: traffic.series(line.name, read) })),
    });
  }
  patch(
    byId("legend"),
    charted.map(({ name, colour }) => h("li", h(`i.swatch.${colour}`), h("bdi", { title: name }, format.modelLabel(name)))),
    palette.chosen && h("li", h("button.link", { "data-action": "busiest" }, "Show the busiest")),
  );
}
