/** A replica's /metrics: its text, its samples, and the sum of those that have some labels. */
export async function scrape(gateway) {
  const response = await fetch(`${gateway.adminUrl}/metrics`);
  const text = await response.text();
  const samples = [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(
    ([, name, written = '', value]) => {
      const pairs = [...written.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
      const labels = Object.fromEntries(pairs.map(([, label, content]) => [label, content]));
      return { name, labels, value: Number(value) };
    },
  );
  function sum(name, labels = {}) {
    const wanted = Object.entries(labels);
    const matches = samples.filter(
      (sample) =>
        sample.name === name && wanted.every(([label, value]) => sample.labels[label] === value),
    );
    return matches.length ? matches.reduce((total, { value }) => total + value, 0) : undefined;
  }
  return { response, text, samples, sum };
}
